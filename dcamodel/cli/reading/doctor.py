"""`dcamodel doctor`."""

import sys
from importlib import resources

from dcamodel.base.errors import unknown
from dcamodel.cli import host_options
from dcamodel.cli.host_options import REAL_ROOT, Root
from dcamodel.cli.output import EXIT_CHECK_FAILED, JsonFlag, print_result
from dcamodel.host.inspect.reports import check_up

UNITS = {"controller": "dcamodel.service", "plan": "dcamodel-plan.service"}
_UNIT_PYTHON = "/opt/dcamodel/bin/python"


def doctor(*, unit: str | None = None, root: Root = REAL_ROOT, json: JsonFlag = False) -> int:
    """Report what this host supports, and how to fix each gap. It writes nothing.

    The exit status is 1 if there is a gap. Run it as root, or the registers cannot be read.

    Example: dcamodel doctor

    Parameters
    ----------
    unit
        Print a systemd unit for this installation instead: controller, or plan for a static plan
        at boot.
    """
    if unit is not None:
        print(_unit_text(unit), end="")
        return 0
    checkup = check_up(host_options.open_host(root))
    print_result(checkup, json)
    return 0 if checkup.passed else EXIT_CHECK_FAILED


def _unit_text(name: str) -> str:
    """A packaged unit, set to run this installation."""
    if name not in UNITS:
        raise unknown("unit", name, UNITS)
    text = resources.files("dcamodel.host").joinpath("units", UNITS[name]).read_text("utf-8")
    escaped = sys.executable.replace("%", "%%")
    return text.replace(_UNIT_PYTHON, f'"{escaped}"' if " " in escaped else escaped)
