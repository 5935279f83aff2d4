"""`dcamodel apply`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dcamodel.cli import host_options
from dcamodel.cli.host_options import REAL_ROOT, AllowUnverified, Root, Unprotect, Yes
from dcamodel.cli.output import JsonFlag, warn
from dcamodel.host.changes import apply_plan, preview_plan
from dcamodel.spec.errors import located
from dcamodel.spec.plan import read_plan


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
    Every write is read back, and any failure rolls everything back.
    This has never run on a Xeon: see docs/host.md.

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
    plan, warnings = read_plan(path)
    warn(warnings)
    permissions = host_options.permissions_from(allow_unverified, unprotect, socket)
    host = host_options.open_host(root)
    with located(f"cannot apply {path}"):
        changes = (apply_plan if yes else preview_plan)(host, plan, permissions)
    host_options.print_changes(
        changes,
        made=yes,
        json=json,
        if_none="Nothing to write: the host already has these settings.",
        if_made="Every write read back. `dcamodel restore --yes` undoes them.",
    )
