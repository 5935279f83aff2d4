"""`dcamodel status`."""

from typing import Any

from dcamodel.base.tables import format_table
from dcamodel.cli import host_options
from dcamodel.cli.host_options import REAL_ROOT, Root
from dcamodel.cli.output import EXIT_CHECK_FAILED, JsonFlag, print_json, warn
from dcamodel.host.inspect.diagnosis import read_status
from dcamodel.host.resctrl import ROOT_GROUP

_SWITCH = {True: "on", False: "off", None: "unknown"}


def status(*, health: bool = False, root: Root = REAL_ROOT, json: JsonFlag = False) -> int:
    """Show this host's CAT and DDIO settings. It writes nothing.

    The exit status is 1 if they have drifted from the plan, or if the controller is unhealthy.

    Example: dcamodel status --json

    Parameters
    ----------
    health
        The controller's health check: print only the verdict, and fail if none is running.
    """
    report = read_status(host_options.open_host(root))
    controller, drift = report["controller"], report["drift"] or []
    problems = list(dict.fromkeys([*drift, *(controller["problems"] if controller else ())]))
    verdicts = [f"{'Drift' if each in drift else 'Unhealthy'}: {each}." for each in problems]
    if controller and not problems:
        verdicts.append("The controller is healthy, at step {step} ({state}).".format(**controller))
    if health and not controller:
        verdicts.append("Unhealthy: no controller is running.")
    passed = not problems and bool(controller or not health)
    warn(report["warnings"])
    if json:
        print_json({**report, "passed": passed})
    elif health:
        print("\n".join(verdicts))
    else:
        print("".join(f"{verdict}\n" for verdict in verdicts), end="\n" * bool(verdicts))
        _print_settings(report)
    return 0 if passed else EXIT_CHECK_FAILED


def _print_settings(report: dict[str, Any]) -> None:
    print(report["cpu"])
    _section(
        ["socket", "DDIO mask", "ways"],
        [
            [socket, setting["ddio_mask"], str(setting["ddio_ways"])]
            for socket, setting in (report["sockets"] or {}).items()
        ],
    )
    _section(
        ["root port", "DDIO", "no-snoop writes", "devices"],
        [
            [
                port["port"],
                _SWITCH[port["ddio"]],
                _SWITCH[port["no_snoop_writes"]],
                ", ".join(f"{address} ({kind})" for address, kind in port["devices"].items()),
            ]
            for port in report["ports"] or ()
        ],
    )
    _section(
        ["resctrl group", "CPUs", "resource", "mask in each cache domain"],
        [
            [
                "(root)" if group["name"] == ROOT_GROUP else group["name"],
                group["cpus"] or "-",
                resource,
                " ".join(f"{domain}={mask}" for domain, mask in masks.items()),
            ]
            for group in report["groups"] or ()
            for resource, masks in group["masks"].items()
        ],
    )
    if report["changed"] is not None:
        print(f"\nChanged by dcamodel: {', '.join(report['changed']) or 'nothing'}.")


def _section(header: list[str], rows: list[list[str]]) -> None:
    if rows:
        print(f"\n{format_table(header, rows, left=len(header))}")
