"""Values that `dcamodel calibrate` fitted, saved so that other commands can use them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import msgspec

from dcamodel.base import limits
from dcamodel.base.errors import InputError, check_format_version, located, require_known, shown
from dcamodel.base.files import StrPath, read_text, save_text
from dcamodel.spec.edits import as_keys
from dcamodel.spec.keys import with_keys
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network, Queues

FORMAT_VERSION = 1
_IDENTITY = ("preset", "llc_sets", "llc_ways", "l2_sets", "l2_ways", "inclusive")


def machine_identity(machine: Machine) -> dict[str, Any]:
    """What a calibration is tied to. Settings, such as the DDIO ways, may change under it."""
    return {key: getattr(machine, key) for key in _IDENTITY}


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """Fitted scenario keys. `evidence` records how well they fitted, and is never applied."""

    machine: Mapping[str, Any]  # see `machine_identity`
    constants: Mapping[str, float | str] = field(default_factory=dict)  # machine keys
    workloads: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # by name, then key
    rings: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # that held those queues
    evidence: Mapping[str, Any] = field(default_factory=dict)

    def apply(self, scenario: Scenario) -> Scenario:
        """The scenario with the fitted values. Refuses a scenario of another machine."""
        for key, value in machine_identity(scenario.machine).items():
            if self.machine.get(key, value) != value:
                raise InputError(
                    f"the calibration was made for another machine: its {key} is "
                    f"{shown(self.machine[key])}, but the scenario's is {shown(value)}"
                )
        changes: dict[str, object] = {f"machine.{key}": v for key, v in self.constants.items()}
        for name, values in self.workloads.items():
            workload = self._workload_for(name, scenario)
            for key, value in ({**values} | self._carried_over(name, workload, scenario)).items():
                changes[f"{workload.name}.{key}"] = _within_ring(key, value, workload)
            if "service.cost" in values:  # the service predicts the RX queue
                changes[f"{workload.name}.queues.rx"] = None
        with located("calibration"):
            return scenario.replace(changes)

    def made_in(self, scenarios: Sequence[Scenario]) -> "Calibration":
        """With the rings that all these scenarios share, wherever it does not know its own."""
        rings = {}
        for name in self.workloads:
            first, *others = (_rings(self._workload_for(name, each)) for each in scenarios)
            rings[name] = {k: n for k, n in first.items() if all(o.get(k) == n for o in others)}
        return replace(self, rings={**rings, **self.rings})

    def _carried_over(self, name: str, flow: Network, scenario: Scenario) -> dict[str, Any]:
        """The fitted queues that other rings change, just as `recommend` would change them."""
        now = _rings(flow)
        then = {key: size for key, size in self.rings.get(name, {}).items() if key in now}
        if then.items() <= now.items():
            return {}
        queues = {key: v for key, v in self.workloads[name].items() if key.startswith("queues.")}
        bare = replace(
            flow, queues=Queues(), pool_buffers=None, pool_cache=0, observed=None, service=None
        )
        with located("calibration"):
            before = Scenario(scenario.machine, (with_keys(bare, then | queues),))
            followed = as_keys(before, {(0, key): size for key, size in now.items()})
        return {key: followed[key] for key in queues if key in followed}

    def _workload_for(self, name: str, scenario: Scenario) -> Network:
        networks = [each for each in scenario.workloads if isinstance(each, Network)]
        for workload in networks:
            if workload.name == name:
                return workload
        if len(networks) == len(self.workloads) == 1:  # as when flags stand in for the file
            return networks[0]
        raise InputError(
            f"the calibration is for the network workload {shown(name)}, which the scenario lacks"
        )

    def on_top_of(self, earlier: "Calibration") -> "Calibration":
        """With the earlier one's values, wherever this one has none."""
        workloads = {
            name: {**earlier.workloads.get(name, {}), **self.workloads.get(name, {})}
            for name in {**earlier.workloads, **self.workloads}
        }
        constants, rings = {**earlier.constants, **self.constants}, {**earlier.rings, **self.rings}
        return replace(self, constants=constants, workloads=workloads, rings=rings)

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **vars(self)}

    def save(self, path: StrPath) -> None:
        save_text(path, json.dumps(self.to_dict(), indent=2, allow_nan=False) + "\n")


def _rings(flow: Network) -> dict[str, int]:
    rx = {"rx_ring": flow.rx_ring, "rings_per_core": flow.rings_per_core} if flow.rx_slots else {}
    return rx if flow.mode == "receive" else rx | {"tx_ring": flow.tx_slots}


def _within_ring(key: str, value: Any, workload: Network) -> Any:
    """A backlog cannot outgrow a smaller ring, and a pool must fill a larger one."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return value
    if key == "queues.rx" and workload.rx_slots:
        return min(value, workload.rx_slots)
    return max(value, workload.rx_slots) if key == "pool_buffers" else value


def load_calibration(path: StrPath) -> Calibration:
    """Read a file that `dcamodel calibrate` wrote. Its values are checked as they are applied."""
    text = read_text(path, limits.SCENARIO_BYTES)
    with located(path):
        try:
            table = msgspec.json.decode(text, type=dict[str, Any])
            if not {"format_version", "machine"} <= table.keys():
                raise InputError("not a calibration; `dcamodel calibrate` writes one")
            check_format_version(table.pop("format_version"), FORMAT_VERSION)
            require_known("key", table, [each.name for each in fields(Calibration)])
            calibration = msgspec.convert(table, Calibration)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"not a calibration from `dcamodel calibrate`: {error}") from None
        if "preset" not in calibration.machine:
            raise InputError("machine: preset: is required")
    return calibration
