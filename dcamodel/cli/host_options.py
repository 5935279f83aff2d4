"""What the commands that touch a host share."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from dcamodel.cli.output import print_error, print_result
from dcamodel.host.change.changes import Changes
from dcamodel.host.kernel import Host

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


def print_changes(changes: Changes, json: bool, done: str) -> None:
    """Once the host is changed, output that fails must not pass for a refusal."""
    try:
        print_result(changes, json)
        sys.stdout.flush()
    except OSError as error:
        if changes.dry_run:
            raise
        print_error(f"{done}, but the list of writes could not be printed: {error.strerror}")
