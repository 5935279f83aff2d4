"""What the commands that touch a host share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dcamodel.cli.output import print_json, warn
from dcamodel.host.changes import Changes
from dcamodel.host.checks import Permissions
from dcamodel.host.kernel import Host
from dcamodel.spec import keys
from dcamodel.spec.errors import located

REAL_ROOT = Path("/")
Root = Annotated[Path, Parameter(help="Stands for / in every host path, the journal's included.")]
Yes = Annotated[bool, Parameter(help="Make the changes. Without it, nothing is written.")]
AllowUnverified = Annotated[
    bool, Parameter(help="Write DDIO registers on Xeons where their effect is unverified.")
]
Unprotect = Annotated[
    tuple[str, ...],
    Parameter(help="A NIC that may lose DDIO along with a device on its root port. Repeatable."),
]


def open_host(root: Path) -> Host:
    return Host(root)


def permissions_from(
    allow_unverified: bool, unprotect: Sequence[str], sockets: Sequence[int] = ()
) -> Permissions:
    with located("--unprotect"):
        nics = tuple(keys.NETWORK["device"].parse(name) for name in unprotect)
    return Permissions(allow_unverified=allow_unverified, unprotected=nics, sockets=tuple(sockets))


def print_changes(changes: Changes, *, made: bool, json: bool, if_none: str, if_made: str) -> None:
    warn(changes.warnings)
    if json:
        writes = [{"path": str(write.path), "change": write.change} for write in changes.writes]
        print_json({"dry_run": not made, "writes": writes, "warnings": changes.warnings})
        return
    for write in changes.writes:
        print(f"{'wrote' if made else 'would write'} {write}")
    if not changes.writes:
        print(if_none)
    else:
        print(if_made if made else "Dry run: nothing was changed. Add --yes to make these writes.")
