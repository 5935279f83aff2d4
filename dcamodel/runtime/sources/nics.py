"""What a NIC was offered and what it dropped, by its driver's counters or DPDK's telemetry."""

import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dcamodel.base.errors import InputError
from dcamodel.host.inspect.survey import WatchedPort
from dcamodel.spec.workload.kinds import Network, Workload
from dcamodel.traces.nic.load import load_between
from dcamodel.traces.text.streams import Warn

_SEARCH_EVERY_S = 15.0  # for a port that is missing, as before its DPDK application starts


class Arrivals(NamedTuple):
    offered_per_s: float
    drop_rate: float | None  # None if the port is idle, or has no counter that would show a loss


def tolerated_loss(drop_rate: float) -> float:
    """Beyond this, loss has risen. The figures are judged, not fitted."""
    return 1.2 * drop_rate + 1e-4


def receivers(workloads: Iterable[Workload]) -> list[Network]:
    return [each for each in workloads if isinstance(each, Network) and each.mode != "transmit"]


class Nic:
    """Raises InputError if the host has no such port."""

    def __init__(self, root: Path, device: str) -> None:
        self._port = WatchedPort(root, device, None).port
        self._last: tuple[float, str] | None = None
        self.read()

    def read(self) -> Arrivals | None:
        """Since the last call. None if the counters restarted, as when a ring is changed."""
        last, self._last = self._last, None
        with suppress(InputError):
            text = self._port.statistics()
            self._last = time.monotonic(), text
            if last:
                load = load_between(last[1], text, self._last[0] - last[0])
                return Arrivals(load.packets_per_s or 0.0, load.drop_rate)
        return None


class Losses:
    """The drop rates of a service's workloads, whose ports may come and go."""

    def __init__(self, root: Path, warn: Warn) -> None:
        self._root, self._warn = root, warn
        self._nics: dict[str, Nic] = {}
        self._sought_s: dict[str, float] = {}

    def read(self, workloads: Iterable[Workload]) -> dict[str, float | None]:
        flows = receivers(workloads)
        rates = {device: self._drop_rate(device) for device in {w.device for w in flows} if device}
        for flow in flows:
            if not flow.device and flow.priority == "high":
                self._warn(f"{flow.name} has no `device`, so its dropped packets are not watched")
        return {flow.name: rates[flow.device] for flow in flows if flow.device}

    def _drop_rate(self, device: str) -> float | None:
        seen = self._nics[device].read() if device in self._nics else None
        if seen:
            return seen.drop_rate
        if time.monotonic() >= self._sought_s.get(device, -_SEARCH_EVERY_S) + _SEARCH_EVERY_S:
            self._sought_s[device] = time.monotonic()
            try:
                self._nics[device] = Nic(self._root, device)
            except InputError as error:
                cause = str(error).partition("; --telemetry")[0]  # which is a flag of `init`
                self._warn(f"the packets that {device} drops are not watched: {cause}")
        return None
