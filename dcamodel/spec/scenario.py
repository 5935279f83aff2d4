"""A machine and its workloads: the input of every command."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from dcamodel.base import errors, limits
from dcamodel.base.errors import Faults, InputError, located, refuse_faults, shown, unknown
from dcamodel.base.masks import format_cpu_list
from dcamodel.spec import keys
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.machine.presets import find_preset
from dcamodel.spec.observed import Measured, contradictions
from dcamodel.spec.values import parse_choice
from dcamodel.spec.workload.kinds import (
    IMPLIABLE,
    Memory,
    Network,
    Storage,
    Workload,
    implied_defaults,
)

FORMAT_VERSION = 1
_KINDS: dict[str, type[Workload]] = {"network": Network, "storage": Storage, "memory": Memory}


@dataclass(frozen=True)
class Scenario:
    """A checked, frozen scenario. Make one with `load`, `build` or `from_dict`."""

    machine: Machine
    workloads: tuple[Workload, ...]

    def __post_init__(self) -> None:
        _check_count(len(self.workloads))
        refuse_faults(self, self.faults())
        for index, workload in enumerate(self.workloads):
            with located(f"workload {workload.name!r}"):
                refuse_faults(workload, self.misfits(workload))
                self._check_apart(workload, self.workloads[:index])
        settled = (self._placed(self._plugged_in(workload)) for workload in self.workloads)
        object.__setattr__(self, "workloads", tuple(settled))

    def _placed(self, flow: Workload) -> Workload:
        """Figures that do not yet say where they were seen were seen here."""
        if not isinstance(flow, Network) or not flow.observed:
            return flow
        if not flow.observed.to_dict():
            return dataclasses.replace(flow, observed=None)
        under = flow.observed.under or self.unobserved()
        with located(f"workload {flow.name!r}: observed"):
            for fault in contradictions(under.network(flow.name)[1], flow.observed):
                raise InputError(fault)
        return dataclasses.replace(flow, observed=dataclasses.replace(flow.observed, under=under))

    def network(self, name: str) -> tuple[int, Network]:
        """The network workload of this name, with its position; or else the only one."""
        flows = [(n, each) for n, each in enumerate(self.workloads) if isinstance(each, Network)]
        for index, flow in flows:
            if flow.name == name or len(flows) == 1:
                return index, flow
        raise unknown("network workload", name, [flow.name for _, flow in flows])

    def unobserved(self) -> "Scenario":
        """The settings alone."""
        workloads = (
            dataclasses.replace(each, observed=None) if isinstance(each, Network) else each
            for each in self.workloads
        )
        return Scenario(self.machine, tuple(workloads))

    def figures_seen(self, index: int) -> Measured | None:
        """What a workload showed with these very settings."""
        seen = getattr(self.workloads[index], "observed", None)
        return seen if seen and seen.under == self.unobserved() else None

    def _plugged_in(self, workload: Workload) -> Workload:
        """A device's link is no faster than this CPU's slots."""
        if isinstance(workload, Memory) or not workload.pcie:
            return workload
        link = workload.pcie._replace(slot_generation=self.machine.widest_slot.generation)
        return workload if link == workload.pcie else dataclasses.replace(workload, pcie=link)

    @property
    def cores(self) -> int:
        return sum(workload.cores for workload in self.workloads)

    def faults(self) -> Faults:
        beyond = self.cores > limits.CORES
        yield f"cores: {{0.cores}} in all is above the limit of {limits.CORES}", beyond

    def misfits(self, workload: Workload) -> Faults:
        """What a workload asks that this machine lacks."""
        ways, clusters = self.machine.llc_ways, self.machine.snc
        beyond = self.cat_mask(workload) > self.machine.full_mask
        yield f"cat_mask: {{0.cat_mask:#05x}} has ways beyond the LLC's {ways}", beyond
        yield f"min_ways: is more than the LLC's {ways} ways", workload.min_ways > ways
        beyond = workload.node != "interleave" and workload.node >= clusters
        yield f"node: a socket has only {clusters} (machine.snc), counted from 0", beyond

    def _check_apart(self, workload: Workload, earlier: tuple[Workload, ...]) -> None:
        for other in earlier:
            if other.name == workload.name:
                raise InputError("name: is used twice")
            if both := set(workload.cpus or ()) & set(other.cpus or ()):
                raise InputError(f"cores: CPUs {format_cpu_list(both)} also run {other.name!r}")

    def cat_mask(self, workload: Workload) -> int:
        """The ways that a workload's cores may allocate in."""
        return self.machine.full_mask if workload.cat_mask is None else workload.cat_mask

    @classmethod
    def build(cls, preset: str, **settings: object) -> "Scenario":
        """A scenario with one workload, from machine and workload keys side by side.

        >>> Scenario.build("xeon-gold-6140", cores=4, rx_ring=1024, packet_bytes=1500, rate="100G")
        """
        tables: dict[str, Any] = {"machine": {"preset": preset}, "workload": [{}]}
        return cls.from_dict(_with_changes(tables, settings))

    @classmethod
    def from_dict(cls, tables: Mapping[str, Any]) -> "Scenario":
        """A scenario from the tables of a scenario file."""
        errors.check_format_version(tables.get("format_version", FORMAT_VERSION), FORMAT_VERSION)
        for name in tables:
            if name not in ("format_version", "machine", "workload"):
                raise unknown("table", name, ("machine", "workload"))
        with located("machine"):
            machine = _parse_machine(tables.get("machine", {}))
        listed = tables.get("workload", [])
        listed = listed if isinstance(listed, list | tuple) else [listed]
        _check_count(len(listed))
        return cls(machine, tuple(_parse_workload(*entry) for entry in enumerate(listed, 1)))

    def to_dict(self) -> dict[str, Any]:
        """The tables of a scenario file that gives this scenario."""
        preset = find_preset(self.machine.preset)
        overrides = keys.dump_table(self.machine, keys.MACHINE, preset)
        return {
            "format_version": FORMAT_VERSION,
            "machine": {"preset": preset.preset, **overrides},
            "workload": [self._dump_workload(index) for index in range(len(self.workloads))],
        }

    def _dump_workload(self, index: int) -> dict[str, Any]:
        workload = self.workloads[index]
        table = {"kind": workload.kind, **keys.dump_table(workload, keys.WORKLOAD[workload.kind])}
        if workload.cpus:
            table["cores"] = list(workload.cpus)
        if isinstance(workload, Network) and workload.stride_given:
            table["stride_bytes"] = workload.stride_bytes
        if self.figures_seen(index):
            del table["observed"]["under"]
        return table

    def replace(self, changes: Mapping[str, object] | None = None, /, **more: object) -> "Scenario":
        """A copy with some keys changed. Values are as in a file, and None removes a key.

        A key may be qualified, as in `queues.rx`, `router.rate` or `machine.cores`.

        >>> scenario.replace({"queues.rx": 200}, rx_ring=512, ddio_ways=4)
        """
        tables, changes = self.to_dict(), {**(changes or {}), **more}
        named = [locate_key(tables, key) for key in changes if "observed." in key]
        for index, table in enumerate(tables["workload"]):
            workload = self.workloads[index]  # what it states stays, whatever a new stack implies
            table |= {key: getattr(workload, key) for key in workload.stated}
            if "under" not in table.get("observed", {"under": None}):
                table["observed"]["under"] = self.unobserved()
            elif any(owner == index for owner, _ in named):
                table.pop("observed", None)  # a new figure does not join those of other settings
        return self.from_dict(_with_changes(tables, changes))

    def with_workload(self, **settings: object) -> "Scenario":
        """A copy with one more workload, given by the keys of a `[[workload]]` table."""
        added = _parse_workload(len(self.workloads) + 1, settings)
        return dataclasses.replace(self, workloads=(*self.workloads, added))


def locate_key(tables: Mapping[str, Any], key: str) -> tuple[int | None, str]:
    """Which workload a key means (None for the machine), and its name within that table."""
    machine_keys = ["preset", *keys.MACHINE]
    if key.removeprefix("machine.") in machine_keys and key != "cores":
        return None, key.removeprefix("machine.")
    known, found = machine_keys, []
    for index, table in enumerate(tables["workload"]):
        names = ["kind", *keys.DOTTED[table.get("kind", "network")]]
        qualified = [f"{table.get('name')}.{name}" for name in names]
        if key in qualified:
            return index, names[qualified.index(key)]
        if key in names:
            found.append(index)
        known += names + (qualified if len(tables["workload"]) > 1 else [])
    if not found:
        raise unknown("key", key, keys.offered(known))
    if len(found) > 1:
        choices = " or ".join(f"{tables['workload'][index]['name']}.{key}" for index in found)
        raise InputError(f"{key}: several workloads have this key; write {choices}")
    return found[0], key


def _with_changes(tables: dict[str, Any], changes: Mapping[str, object]) -> dict[str, Any]:
    # The kind decides which other keys exist, so it goes first.
    for key, value in sorted(changes.items(), key=lambda change: not change[0].endswith("kind")):
        index, name = locate_key(tables, key)
        table = tables["machine"] if index is None else tables["workload"][index]
        if name == "kind":
            with located(key):
                value = parse_choice(value, _KINDS)
        if "." in name:
            outer, name = name.split(".")
            table[outer] = table = dict(table.get(outer, {}))
        if value is None:
            table.pop(name, None)
        else:
            table[name] = value
    return tables


def _check_count(workloads: int) -> None:
    if not 1 <= workloads <= limits.WORKLOADS:
        raise InputError(f"needs 1 to {limits.WORKLOADS} [[workload]] tables, has {workloads}")


def _parse_machine(table: object) -> Machine:
    fields = keys.parse_table(table, {"preset": keys.PRESET, **keys.MACHINE})
    with located("preset"):
        preset = find_preset(fields.pop("preset"), fields.get("llc_sets"), fields.get("llc_ways"))
    return dataclasses.replace(preset, **fields)


def _parse_workload(number: int, table: object) -> Workload:
    with located(f"workload {number}"):
        table = errors.require_table(table)
    with located(f"workload {shown(table.get('name', number))}"):
        with located("kind"):
            kind = parse_choice(table.get("kind", "network"), _KINDS)
        fields = keys.parse_table(table, {"kind": keys.Key("kind", str), **keys.WORKLOAD[kind]})
        fields.pop("kind", None)
        fields.setdefault("name", f"{kind}{number}")
        fields["stated"] = tuple(key for key in IMPLIABLE if key in fields)
        return _KINDS[kind](**implied_defaults(fields) | fields)
