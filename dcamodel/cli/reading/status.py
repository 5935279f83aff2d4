"""`dcamodel status`."""

from dcamodel.cli import host_options
from dcamodel.cli.host_options import REAL_ROOT, Root
from dcamodel.cli.output import EXIT_CHECK_FAILED, JsonFlag, print_result
from dcamodel.host.inspect.reports import read_status


def status(*, health: bool = False, root: Root = REAL_ROOT, json: JsonFlag = False) -> int:
    """Show this host's CAT and DDIO settings. It writes nothing.

    The exit status is 1 if they have drifted from the plan, or if the controller is unhealthy.

    Example: dcamodel status --json

    Parameters
    ----------
    health
        The controller's health check: print only the verdict, and fail if none is running.
    """
    found = read_status(host_options.open_host(root), health_check=health)
    print_result(found, json)
    return EXIT_CHECK_FAILED if found.problems else 0
