"""Trials of rings and DDIO ways on a running host, under its own traffic."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from statistics import fmean
from typing import Any

from dcamodel.base import signals
from dcamodel.base.errors import InputError, unknown
from dcamodel.base.files import StrPath
from dcamodel.base.masks import top_ways
from dcamodel.base.units import format_percent
from dcamodel.host import counters
from dcamodel.host.change import changes
from dcamodel.host.change.changes import Changes
from dcamodel.host.change.checks import CheckedPlan, Permissions, ring_settings
from dcamodel.host.change.settings import Rings, Setting
from dcamodel.host.kernel import Host, host_at
from dcamodel.runtime.sources.counters import Feed
from dcamodel.runtime.sources.nics import Arrivals, Nic, receivers, tolerated_loss
from dcamodel.spec.plan import Plan, RingPlan
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.under_plan import ring_changes
from dcamodel.spec.workload.kinds import Network
from dcamodel.traces.text.streams import Warn, ignore

LIVE_KEYS = ("rx_ring", "tx_ring", "ddio_ways")
LINK_PATIENCE_S = 30.0  # for traffic to return after a ring is changed
_LONGEST_LOOK_S = 1.0
_LEAST_LOOKS = 4
_LEAST_SECONDS = 0.04  # perf counts no faster than each 10 ms
_COLLAPSE = 0.5  # of the packets a second; a sender that backs off leaves no drops to count


class LiveTrials:
    """Trials can be previewed at any time, and run only within `begun`.

    Every NIC of the scenario is watched for loss, and the figures are one workload's.
    """

    def __init__(
        self,
        scenario: Scenario,
        *,
        root: StrPath | Host = "/",
        seconds: float = 10.0,
        workload: str | None = None,
        allow_unverified: bool = False,
        warn: Warn = ignore,
    ) -> None:
        if seconds < _LEAST_SECONDS:
            raise InputError(f"a trial must last at least {_LEAST_SECONDS} s")
        self._scenario, self._host, self._warn = scenario, host_at(root), warn
        self._permissions = Permissions(allow_unverified=allow_unverified)
        self._looks = max(_LEAST_LOOKS, round(seconds / _LONGEST_LOOK_S))
        self._look_s = seconds / self._looks
        flows = receivers(scenario.workloads)
        flow = _subject(flows, workload)
        self._device = str(flow.device)
        self._nics = {w.device: Nic(self._host.root, w.device) for w in flows if w.device}
        self._found: list[Setting] = []
        self._refusals = dict.fromkeys(LIVE_KEYS, "")  # why each cannot be tried
        try:
            ways, _ = self._ways(scenario)
        except InputError as error:
            ways, self._refusals["ddio_ways"] = [], str(error)
        self._take_as_found(ways)
        self._find_rings(flow)
        self.knobs = tuple(key for key, refusal in self._refusals.items() if not refusal)
        if not self.knobs:
            raise InputError("; ".join(dict.fromkeys(self._refusals.values())))
        self._arrived: Sequence[int] | None = None  # signals, once the trials have begun
        self._memory: Feed | None = None
        self._usual: dict[str, list[Arrivals]] = {}  # each NIC's looks at the present setting
        self._present: dict[str, Any] = {}

    @contextmanager
    def begun(self) -> Iterator[None]:
        """Leave the host as it was, however the block ends. A signal acts once that is done."""
        with ExitStack() as stack:
            try:
                command = counters.memory_command(self._host, self._look_s)
                self._memory = stack.enter_context(closing(Feed(command, self._look_s, self._host)))
            except InputError as error:
                self._warn(f"memory traffic will not be measured, so only loss can decide: {error}")
            with changes.borrowed(self._host, self._found, self._warn) as self._arrived:
                yield

    def preview(self, keys: Mapping[str, Any]) -> Changes:
        """The writes that this trial needs now. Raises InputError if the host would refuse it."""
        wanted, warnings = self._settings(keys)
        writes = [write for setting in wanted for write in setting.writes(self._host)]
        return Changes(writes, warnings, dry_run=True, verdict="This is the present setting.")

    def trial(self, keys: Mapping[str, Any]) -> dict[str, Any]:
        """A measurement under these keys. The setting stays until the next, unless it did harm."""
        if self._arrived is None:
            raise InputError("this is a dry run; add --yes to try settings on this host")
        signals.require_none(self._arrived)
        wanted, _ = self._settings(keys)
        if not self._present:
            self._present, self._usual, _ = self._measure()
        if wanted == self._found:
            self._set(wanted)
            return dict(self._present)
        try:
            self._set(wanted)
            self._await_traffic()
            measured, _, harm = self._measure()
        except InputError:
            self._set(self._found)
            raise
        if harm:
            self._set(self._found)
            setting = ", ".join(f"{key} = {value}" for key, value in keys.items())
            self._warn(f"the trial of {setting} was left early, as {harm}")
        return measured

    def _find_rings(self, flow: Network) -> None:
        if flow.io_stack.rings != "linux":
            own = f"under {flow.io_stack.title} the rings belong to the application, so use --trial"
            self._refusals |= {"rx_ring": own, "tx_ring": own}
            return
        stated = RingPlan(device=self._device, rx_ring=flow.rx_ring, tx_ring=flow.tx_ring)
        (found,) = ring_settings(self._host, [stated])
        self._take_as_found([found])
        self._warn(found.interruption)

    def _take_as_found(self, stated: Sequence[Setting]) -> None:
        for setting in stated:
            if (now := setting.current(self._host)) != setting:
                raise InputError(
                    f"{setting.subject} has {now.state}, where the scenario has {setting.state}; "
                    "correct the scenario, or draft it again with `dcamodel init`"
                )
        self._found += stated

    def _ways(self, scenario: Scenario) -> tuple[list[Setting], list[str]]:
        """On every socket, as a NIC's DDIO is its own socket's, wherever the cores are."""
        machine = scenario.machine
        plan = Plan(ddio_mask=top_ways(machine.ddio_ways, machine.llc_ways))
        checked = CheckedPlan(self._host, plan, self._permissions)
        return checked.settings, checked.warnings

    def _settings(self, keys: Mapping[str, Any]) -> tuple[list[Setting], list[str]]:
        """What `_found` becomes under these keys, and warnings."""
        tried = self._scenario.replace(keys)
        for key in keys:
            if (name := key.rpartition(".")[2]) not in LIVE_KEYS:
                raise InputError(f"{key}: only {', '.join(LIVE_KEYS)} can be tried live")
            if self._refusals[name] and self._scenario.replace({key: keys[key]}) != self._scenario:
                raise InputError(f"{key}: {self._refusals[name]}")
        wanted, warnings = self._ways(tried) if "ddio_ways" in self.knobs else ([], [])
        changed = {each.device: each for each in ring_changes(self._scenario, tried)}
        if others := changed.keys() - {self._device}:
            raise InputError(f"the rings of {min(others)} would change too; name the workload")
        for found in self._found:
            if isinstance(found, Rings):
                own = changed.get(self._device) or RingPlan(device=self._device)
                sizes = {"rx_ring": own.rx_ring or found.rx, "tx_ring": own.tx_ring or found.tx}
                wanted += ring_settings(self._host, [RingPlan(device=self._device, **sizes)])
        return wanted, warnings

    def _set(self, wanted: Sequence[Setting]) -> None:
        for setting in wanted:
            for write in setting.writes(self._host):
                write.carry_out()

    def _look(self) -> dict[str, Arrivals | None]:
        time.sleep(self._look_s)
        signals.require_none(self._arrived or ())
        return {device: nic.read() for device, nic in self._nics.items()}

    def _await_traffic(self) -> None:
        """What is lost while the link is down is the price of the change, not of the setting."""
        deadline_s = time.monotonic() + LINK_PATIENCE_S
        for nic in self._nics.values():
            nic.read()
        while not ((seen := self._look()[self._device]) and seen.offered_per_s):
            if time.monotonic() > deadline_s:
                raise InputError(f"{self._device} took no packet for {LINK_PATIENCE_S:g} s")

    def _measure(self) -> tuple[dict[str, Any], dict[str, list[Arrivals]], str | None]:
        """The measurement, each NIC's looks, and the harm that cut it short."""
        looks: dict[str, list[Arrivals]] = {device: [] for device in self._nics}
        traffic, harm, start_s = [], None, time.monotonic()
        for _ in range(self._looks):
            for device, seen in self._look().items():
                if seen is None:
                    raise InputError(f"the counters of {device} restarted, or cannot be read")
                looks[device].append(seen)
                harm = harm or self._harm(device, seen)
            if self._memory and (bytes_per_s := self._memory.memory_since(start_s)) is not None:
                traffic.append(bytes_per_s)
            if harm:
                break
        offered = [each.offered_per_s for each in looks[self._device]]
        lost = [each.drop_rate for each in looks[self._device]]
        if not any(offered):
            raise InputError(f"{self._device} received nothing, and a trial needs traffic")
        if all(each is None for each in lost):
            raise InputError(f"{self._device} has no counter that would show a loss; use --trial")
        drop_rate = fmean([each or 0.0 for each in lost], offered)
        measured = {"drop_rate": drop_rate, "rate": f"{fmean(offered):.3f} pps"}
        return measured | ({"memory_bytes_per_s": fmean(traffic)} if traffic else {}), looks, harm

    def _harm(self, device: str, seen: Arrivals) -> str | None:
        if not (usual := self._usual.get(device)):
            return None
        worst = max(each.drop_rate or 0.0 for each in usual)
        if (seen.drop_rate or 0.0) > tolerated_loss(worst):
            before, now = map(format_percent, (worst, seen.drop_rate))
            return f"the loss on {device} rose from {before} to {now}"
        if seen.offered_per_s < _COLLAPSE * min(each.offered_per_s for each in usual):
            return f"the traffic on {device} fell to less than half"
        return None


def _subject(flows: Sequence[Network], name: str | None) -> Network:
    """The workload that is named, or else the busiest of the highest priority."""
    if not flows:
        raise InputError("a live trial needs a network workload that receives")
    if name is not None and name not in (names := [flow.name for flow in flows]):
        raise unknown("network workload", name, names)
    flow = max(flows, key=lambda w: (w.name == name, w.priority == "high", w.packets_per_s))
    if not flow.device:
        raise InputError(f"workload {flow.name!r}: a live trial needs its `device`, such as eth0")
    return flow
