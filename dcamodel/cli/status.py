"""`dcamodel status`."""

from dcamodel.cli import host_options
from dcamodel.cli.host_options import REAL_ROOT, Root
from dcamodel.cli.output import JsonFlag, print_json, warn
from dcamodel.host.diagnosis import read_status
from dcamodel.host.resctrl import ROOT_GROUP
from dcamodel.spec.tables import format_table

_SWITCH = {True: "on", False: "off", None: "unknown"}


def status(*, root: Root = REAL_ROOT, json: JsonFlag = False) -> None:
    """Show this host's CAT and DDIO settings. It writes nothing.

    Example: dcamodel status --json
    """
    report = read_status(host_options.open_host(root))
    warn(report["warnings"])
    if json:
        print_json(report)
        return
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
