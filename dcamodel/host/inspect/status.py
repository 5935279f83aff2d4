"""What is set on a host now, and whether that is still the plan."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from dcamodel.base.document import Document, Reported, Table, Verdict
from dcamodel.base.errors import InputError
from dcamodel.base.masks import format_cpu_list, format_mask
from dcamodel.host import ddio, parts, resctrl
from dcamodel.host.change import records
from dcamodel.host.inspect import devices
from dcamodel.host.kernel import Host

_SWITCH = {True: "on", False: "off", None: "unknown"}


@dataclass(frozen=True)
class Status(Reported):
    found: dict[str, Any]  # what cannot be read is None
    warnings: list[str]
    health_check: bool  # only the verdict matters, and a controller must be running

    @property
    def problems(self) -> list[str]:
        controller, drifted = self.found["controller"], self.found["drift"] or []
        problems = [f"Drift: {each}." for each in drifted]
        if controller:
            problems += [f"Unhealthy: {p}." for p in controller["problems"] if p not in drifted]
        elif self.health_check:
            problems.append("Unhealthy: no controller is running.")
        return problems

    def to_dict(self) -> dict[str, Any]:
        return {**self.found, "warnings": self.warnings, "passed": not self.problems}

    def document(self) -> Document:
        if problems := self.problems:
            yield Verdict(problems[0], problems[1:])
        elif controller := self.found["controller"]:
            healthy = "The controller is healthy, at step {step} ({state})."
            yield Verdict(healthy.format(**controller), good=True)
        if not self.health_check:
            yield self.found["cpu"]
            yield from _tables(self.found)
            if (changed := self.found["changed"]) is not None:
                yield f"Changed by dcamodel: {', '.join(changed) or 'nothing'}."


def _tables(found: dict[str, Any]) -> Iterator[Table]:
    sockets = [
        [socket, setting["ddio_mask"], str(setting["ddio_ways"])]
        for socket, setting in (found["sockets"] or {}).items()
    ]
    ports = [
        [
            port["port"],
            _SWITCH[port["ddio"]],
            _SWITCH[port["no_snoop_writes"]],
            ", ".join(f"{address} ({kind})" for address, kind in port["devices"].items()),
        ]
        for port in found["ports"] or ()
    ]
    groups = [
        [
            "(root)" if group["name"] == resctrl.ROOT_GROUP else group["name"],
            group["cpus"] or "-",
            resource,
            " ".join(f"{domain}={mask}" for domain, mask in masks.items()),
        ]
        for group in found["groups"] or ()
        for resource, masks in {**group["masks"], "MB": group["bandwidth"]}.items()
        if masks
    ]
    yield Table(["socket", "DDIO mask", "ways"], sockets, left=3)
    yield Table(["root port", "DDIO", "no-snoop writes", "devices"], ports, left=4)
    yield Table(["resctrl group", "CPUs", "resource", "mask in each cache domain"], groups, left=4)


def read_status(host: Host, *, health_check: bool = False) -> Status:
    warnings: list[str] = []

    def attempt(read: Callable[[Host], Any]) -> Any:
        try:
            return read(host)
        except InputError as error:
            warnings.append(str(error))
            return None

    llc = host.topology.llc
    found = {
        "cpu": host.topology.model_name,
        "llc_sets": llc and llc.sets,
        "llc_ways": llc and llc.ways,
        "sockets": attempt(_socket_status),
        "ports": attempt(_port_status),
        "groups": attempt(_group_status),
        "changed": attempt(lambda _: [old.subject for old in records.read_originals(host)]),
        "drift": attempt(records.find_drift),
        "controller": attempt(_controller_status),
    }
    return Status(found, list(dict.fromkeys(warnings)), health_check)


def _controller_status(host: Host) -> dict[str, Any] | None:
    if (last := records.read_controller(host)) is None:
        return None
    return {"pid": last.pid, "step": last.step, "state": last.state, "problems": last.problems}


def _socket_status(host: Host) -> dict[str, dict[str, Any]]:
    parts.require_xeon(host.topology)
    masks = {id_: ddio.read_ddio_mask(host, id_) for id_ in host.topology.sockets}
    return {
        str(socket): {"ddio_mask": format_mask(mask), "ddio_ways": mask.bit_count()}
        for socket, mask in masks.items()
    }


def _port_status(host: Host) -> list[dict[str, Any]]:
    parts.require_xeon(host.topology)
    rows = []
    for port, functions in devices.endpoints_by_port(host.root).items():
        row: dict[str, Any] = {"port": port, "ddio": None, "no_snoop_writes": None}
        row["devices"] = {function: devices.kind_of(host.root, function) for function in functions}
        rows.append(row)
        try:
            ddio.require_known_port(host, port, allow_unverified=True)
        except InputError:
            continue  # the offset holds something else on this port
        control = ddio.read_control(host, port)
        row["ddio"] = bool(control & ddio.ALLOCATING_WRITES)
        row["no_snoop_writes"] = bool(control & ddio.NO_SNOOP_WRITES)
    return rows


def _group_status(host: Host) -> list[dict[str, Any]]:
    resctrl.read_limits(host)
    with resctrl.locked(host, exclusive=False):
        return [
            {
                "name": group.name,
                "cpus": format_cpu_list(group.cpus()),
                "bandwidth": {str(d): n for d, n in group.throttles().items()},
                "masks": {
                    resource: {str(domain): format_mask(mask) for domain, mask in masks.items()}
                    for resource, masks in group.masks().items()
                },
            }
            for group in (resctrl.GroupFolder(host), *resctrl.groups(host))
        ]
