"""What the commands that touch a host share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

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
