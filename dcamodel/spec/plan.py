"""Settings for a host: what `recommend` and `plan` write, and `apply` reads."""

import difflib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from dcamodel.base import limits
from dcamodel.base.document import HasDict, as_dict
from dcamodel.base.errors import InputError, check_format_version, located, shown, unknown
from dcamodel.base.files import StrPath, read_text
from dcamodel.base.masks import format_cpu_list, format_mask, parse_cpu_list, parse_mask, top_ways
from dcamodel.base.record import Record
from dcamodel.base.units import parse_count
from dcamodel.spec import keys
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS
from dcamodel.spec.values import parse_choice

FORMAT_VERSION = 1
_PLAN_BYTES = 16 << 20
_MISSPELLING_LIKENESS = 0.8


class WorkloadPlan(Record, kw_only=True):
    name: str
    cat_mask: int
    ddio: bool = True
    kind: str = "memory"
    cpus: tuple[int, ...] | None = None
    device: str | None = None
    zone: str | None = None  # where A4 put it, from which a run can resume
    cgroup: str | None = None
    socket: int | None = None  # None where the plan does not say
    device_socket: int | None = None  # None is `socket`
    cores: int | None = None  # how many, as MBA throttles each
    bandwidth_limit: float | None = None  # on its cores' DRAM reads plus writes, in bytes a second
    bandwidth_percent: int | None = None  # the MBA step that was measured to hold it


class RingPlan(Record, kw_only=True):
    """The descriptors in each ring of a kernel driver. None leaves a ring as it is."""

    device: str
    rx_ring: int | None = None
    tx_ring: int | None = None


class Plan(Record, kw_only=True):
    """Masks for one LLC geometry. With no workloads, only the DDIO ways and rings change.

    A plan written by hand may leave the geometry out; its masks must still fit the host.
    """

    llc_sets: int | None = None
    llc_ways: int | None = None
    ddio_mask: int
    workloads: tuple[WorkloadPlan, ...] = ()
    rings: tuple[RingPlan, ...] = ()

    def workload(self, name: str) -> WorkloadPlan:
        for workload in self.workloads:
            if workload.name == name:
                return workload
        raise unknown("workload", name, (workload.name for workload in self.workloads))

    def with_workload(
        self, name: str, *, cat_mask: int | str | None = None, ddio: bool | None = None
    ) -> "Plan":
        """A copy in which one workload has another mask, or its device's DDIO is switched."""
        old = self.workload(name)
        with located(f"{name}: cat_mask"):
            mask = old.cat_mask if cat_mask is None else parse_mask(cat_mask)
        new = replace(old, cat_mask=mask, ddio=old.ddio if ddio is None else ddio)
        return replace(self, workloads=tuple(new if w is old else w for w in self.workloads))

    def with_ddio_ways(self, ways: int) -> "Plan":
        llc_ways = self.llc_ways or self.ddio_mask.bit_length()
        with located("ddio_ways"):
            return replace(self, ddio_mask=top_ways(parse_count(ways, 0, llc_ways), llc_ways))

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "llc_sets": self.llc_sets,
            "llc_ways": self.llc_ways,
            "ddio_ways": self.ddio_mask.bit_count(),
            "ddio_mask": format_mask(self.ddio_mask),
            "workloads": [
                vars(workload)
                | {"cat_mask": format_mask(workload.cat_mask)}
                | {"cpus": workload.cpus and format_cpu_list(workload.cpus)}
                for workload in self.workloads
            ],
            **({"rings": list(map(asdict, self.rings))} if self.rings else {}),
        }

    @classmethod
    def from_dict(cls, document: object) -> "Plan":
        """The plan within the JSON of `recommend` or `plan`. Other keys are ignored."""
        if not isinstance(document, Mapping):
            raise InputError("expected the JSON object that `recommend` or `plan` prints")
        check_format_version(document.get("format_version", FORMAT_VERSION), FORMAT_VERSION)
        if document.get("feasible", True) is not True:
            raise InputError("feasible: no setting met the budget, so there is nothing to apply")
        return cls(**_parse_known(document, _PLAN_KEYS))


PlanLike = HasDict | Mapping[str, Any] | StrPath


def plan_from(given: PlanLike) -> tuple[Plan, list[str]]:
    """The plan in a result, in its JSON or in a file, and warnings about it."""
    if isinstance(given, str | os.PathLike):
        return read_plan(given)
    document = as_dict(given)
    return Plan.from_dict(document), _untried(document)


def read_plan(path: StrPath) -> tuple[Plan, list[str]]:
    """A plan file, and warnings about it."""
    text = read_text(path, _PLAN_BYTES)
    with located(path):
        try:
            document = json.loads(text.replace("\N{NO-BREAK SPACE}", " "), object_pairs_hook=_once)
        except InputError:
            raise
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"not valid JSON: {str(error)[:200]}; "
                "make a plan with `dcamodel plan --json` or `dcamodel recommend --json`"
            ) from None
        plan = Plan.from_dict(document)
    ways, warnings = plan.ddio_mask.bit_count(), _untried(document)
    if (stated := document.get("ddio_ways")) not in (None, ways, str(ways)):
        warnings.append(
            f"{path}: ddio_ways is {shown(stated)}, but ddio_mask has {ways} ways; the mask decides"
        )
    return plan, warnings


def _untried(document: Mapping[str, Any]) -> list[str]:
    match document:
        case {"rings": [_, *_], "changes": [{"needs_trial": True}, *_]}:
            return ["the advised ring may cost packets; try it first with `dcamodel tune --live`"]
    return []


def splits_ddio_pair(cat_mask: int, llc_ways: int) -> bool:
    """Whether a mask has just one of the two highest ways, which Skylake silently widens."""
    pair = top_ways(min(MIN_DDIO_WAYS, llc_ways), llc_ways)
    return cat_mask & pair not in (0, pair)


def require_distinct(workloads: Sequence[WorkloadPlan]) -> None:
    for index, workload in enumerate(workloads):
        with located(shown(workload.name)):
            for other in workloads[:index]:
                if other.name == workload.name:
                    raise InputError("name: is used twice")
                if both := set(workload.cpus or ()) & set(other.cpus or ()):
                    raise InputError(f"cpus: {format_cpu_list(both)} also run {other.name!r}")
                if _are_nested(workload.cgroup, other.cgroup):
                    raise InputError(f"cgroup: has threads in common with that of {other.name!r}")


def _are_nested(*cgroups: str | None) -> bool:
    outer, inner = sorted(f"{(cgroup or '').strip('/')}/" for cgroup in cgroups)
    return all(cgroups) and inner.startswith(outer)


def _once(pairs: list[tuple[str, object]]) -> dict[str, object]:
    table: dict[str, object] = {}
    for name, value in pairs:
        if name in table and table[name] != value:
            raise InputError(f"{shown(name)} is given twice, with different values")
        table[name] = value
    return table


def _parse_known(table: Mapping[str, Any], known: Mapping[str, keys.Key]) -> dict[str, Any]:
    """Other keys are reports, unless one looks like a known key that is absent."""
    absent = [name for name in known if name not in table]
    for name in table:
        close = difflib.get_close_matches(str(name)[:100].lower(), absent, 1, _MISSPELLING_LIKENESS)
        if close and name not in known:
            raise unknown("key", name, close)
    given = {name: table[name] for name in known if table.get(name) is not None}
    return keys.parse_table(given, known)


def _ddio_mask(value: object) -> int:
    """Zero is how a scenario with DDIO off is written. No host takes it, and `apply` says so."""
    return 0 if value in (0, "0", "0x0", format_mask(0)) else parse_mask(value)


def _cpus(value: object) -> tuple[int, ...]:
    return parse_cpu_list(",".join(map(str, value)) if isinstance(value, list) else str(value))


def _tables(listed: object, known: Mapping[str, keys.Key]) -> Iterator[dict[str, Any]]:
    if not isinstance(listed, list | tuple) or len(listed) > limits.WORKLOADS:
        raise InputError(f"expected a list of up to {limits.WORKLOADS}, got {shown(listed)}")
    for number, table in enumerate(listed, 1):
        if not isinstance(table, Mapping):
            raise InputError(f"expected an object for each, got {shown(table)}")
        with located(shown(table.get("name", number))):
            parsed = _parse_known(table, known)
        yield parsed


def _workloads(listed: object) -> tuple[WorkloadPlan, ...]:
    workloads = tuple(WorkloadPlan(**table) for table in _tables(listed, _WORKLOAD_KEYS))
    require_distinct(workloads)
    return workloads


def _rings(listed: object) -> tuple[RingPlan, ...]:
    return tuple(RingPlan(**table) for table in _tables(listed, _RING_KEYS))


_RING_KEYS = {
    "device": keys.NETWORK["device"]._replace(required=True),
    "rx_ring": keys.NETWORK["rx_ring"]._replace(required=False),
    "tx_ring": keys.NETWORK["tx_ring"],
}
_AS_IN_A_SCENARIO = ("ddio", "device", "cgroup", "socket", "device_socket")
_WORKLOAD_KEYS = {
    "name": keys.NETWORK["name"]._replace(required=True),
    "cat_mask": keys.NETWORK["cat_mask"]._replace(required=True),
    **{name: keys.NETWORK[name] for name in _AS_IN_A_SCENARIO},
    "bandwidth_limit": keys.MEMORY["bandwidth_limit"],
    "kind": keys.Key("kind", lambda value: parse_choice(value, keys.WORKLOAD)),
    "cores": keys.Key("cores", lambda value: parse_count(value, 1, limits.CORES)),
    "bandwidth_percent": keys.Key("bandwidth_percent", lambda value: parse_count(value, 1, 100)),
    "cpus": keys.Key("cpus", _cpus),
    "zone": keys.Key("zone", str),
}
_PLAN_KEYS = {
    "llc_sets": keys.MACHINE["llc_sets"],
    "llc_ways": keys.MACHINE["llc_ways"],
    "ddio_mask": keys.Key("ddio_mask", _ddio_mask, required=True),
    "workloads": keys.Key("workloads", _workloads),
    "rings": keys.Key("rings", _rings),
}
