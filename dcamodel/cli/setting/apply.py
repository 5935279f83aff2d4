"""`dcamodel apply`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dcamodel.cli import host_options
from dcamodel.cli.host_options import REAL_ROOT, AllowUnverified, Root, Unprotect, Yes
from dcamodel.cli.output import JsonFlag, print_error
from dcamodel.host.change import changes


def apply(
    file: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    yes: Yes = False,
    root: Root = REAL_ROOT,
    socket: tuple[int, ...] = (),
    allow_unverified: AllowUnverified = False,
    unprotect: Unprotect = (),
    json: JsonFlag = False,
) -> None:
    """Set a plan on this host. A dry run that prints each write, unless given --yes.

    The whole plan is checked first, and old values are journalled.
    Every write is read back, and any failure or signal rolls everything back.
    This has never run on a Xeon: see docs/reference/host.md.

    Example: dcamodel apply plan.json --yes

    Parameters
    ----------
    file
        The JSON of `dcamodel plan` or `dcamodel recommend`, or - for standard input.
    socket
        A socket whose DDIO ways to set. Repeatable. By default, those of the plan's CPUs, or
        all if it lists none.
    """
    path = "/dev/stdin" if str(file) == "-" else file
    made = changes.apply(
        path,
        yes=yes,
        root=host_options.open_host(root),
        sockets=socket,
        allow_unverified=allow_unverified,
        unprotect=unprotect,
        on_signal=print_error,
    )
    host_options.print_changes(made, json, "the plan is set")
