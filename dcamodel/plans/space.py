"""The plans that a CPU and an operator allow, the moves between them, and what bars others."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain, combinations, product, zip_longest
from typing import Any, NamedTuple

from dcamodel.base.errors import InputError
from dcamodel.base.masks import format_mask, low_ways, top_ways
from dcamodel.base.units import NetworkRate
from dcamodel.control.inputs import Geometry, Tenant
from dcamodel.model.waiting import busiest_queue
from dcamodel.plans.judgements import JUDGED
from dcamodel.spec.machine.generations import Support
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS, Machine
from dcamodel.spec.plan import Plan, WorkloadPlan, splits_ddio_pair
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.under_plan import settled
from dcamodel.spec.workload.kinds import Network, Workload

OPT_IN_FLAG = "--allow-unverified"
Group = tuple[int, ...]  # tenants that move together, by position
Changes = Mapping[tuple[str, int], int]  # the new value, by what changed and for which tenant


class Setting(NamedTuple):
    """A plan, in a form that is cheap to copy and to hash."""

    masks: tuple[int, ...]
    bypassing: frozenset[int]  # the tenants whose DDIO the plan turns off
    ddio_ways: int
    limits: tuple[tuple[int, float], ...] = ()  # tenants, and their traffic's limits

    def with_masks(self, masks: Mapping[int, int]) -> "Setting":
        return self._replace(masks=tuple(masks.get(*old) for old in enumerate(self.masks)))

    def changes_from(self, old: "Setting") -> Changes:
        changes = {("mask", i): mask for i, mask in enumerate(self.masks) if mask != old.masks[i]}
        changes |= {("switch", i): 1 for i in sorted(self.bypassing ^ old.bypassing)}
        return changes | ({("ddio", 0): self.ddio_ways} if self.ddio_ways != old.ddio_ways else {})

    def changed(self, changes: Changes) -> "Setting":
        return Setting(
            tuple(changes.get(("mask", index), old) for index, old in enumerate(self.masks)),
            self.bypassing ^ {index for what, index in changes if what == "switch"},
            changes.get(("ddio", 0), self.ddio_ways),
            self.limits,
        )


class Space:
    """Every tenant must carry its `workload`."""

    def __init__(self, machine: Machine, tenants: Sequence[Tenant], allow_unverified: bool) -> None:
        if machine.llc_ways < MIN_DDIO_WAYS:
            raise InputError("llc_ways: an LLC with one way leaves nothing to plan")
        self.machine, self.tenants = machine, tuple(tenants)
        self.geometry, self._cpu = Geometry.of(machine), machine.settable
        self._needed = Support.UNVERIFIED if allow_unverified else Support.VERIFIED
        self.workloads = [tenant.workload for tenant in tenants if tenant.workload]
        self.sketches = [_sketch(machine, workload) for workload in self.workloads]
        self._workload = cache(self._settled)
        self._machine = cache(lambda ways: dataclasses.replace(machine, ddio_ways=ways))
        self._fitted = cache(self._fit)
        masks = tuple(tenant.pinned_mask or machine.full_mask for tenant in tenants)
        self.default = Setting(masks, frozenset(), machine.ddio_ways)
        resizable = self._cpu.ddio_ways >= self._needed and machine.ddio_ways > 0
        resizable &= any(tenant.does_io and tenant.ddio for tenant in tenants)
        self.ddio_sizes = range(MIN_DDIO_WAYS, machine.llc_ways + 1) if resizable else range(0)
        self.devices = self._switchable_devices()
        self.groups = self._groups()
        self.limitable = [
            index
            for index, tenant in enumerate(tenants)
            if tenant.demotable and not (tenant.does_io or tenant.high_priority)
        ]

    def plan(self, setting: Setting) -> Plan:
        workloads = [self._planned(*own) for own in _by_tenant(setting)]
        return self.geometry.plan(workloads, setting.ddio_ways)

    def scenario(self, setting: Setting, *, sketched: bool) -> Scenario:
        own = (self._workload(sketched, *each) for each in _by_tenant(setting))
        return Scenario(self._machine(setting.ddio_ways), tuple(own))

    def setting(self, plan: Plan) -> Setting:
        """The plan, less any switch that is out of bounds here."""
        off = {index for index, workload in enumerate(plan.workloads) if not workload.ddio}
        bypassing = frozenset().union(*(device for device in self.devices if device <= off))
        masks = tuple(workload.cat_mask for workload in plan.workloads)
        return Setting(masks, bypassing, plan.ddio_mask.bit_count())

    def allows(self, setting: Setting) -> bool:
        pinned = len({self.machine.full_mask, *self.default.masks})
        shared = {mask for _, mask, _, limit in _by_tenant(setting) if not limit}
        classes = len({self.machine.full_mask, *shared}) + len(setting.limits)
        return classes <= max(self._cpu.cat_classes, pinned)

    def zonings(self) -> Iterator[Setting]:
        """Low priority in one run of ways, and high priority over it or clear of it."""
        top, least = self.machine.llc_ways, self.geometry.min_ways
        shared, ddio = self.geometry.shared_ways, top - self.machine.ddio_ways
        low = {index for index, tenant in enumerate(self.tenants) if not tenant.high_priority}
        storage = {index for index in low if self.tenants[index].kind == "storage"}
        switches = (
            frozenset().union(*(device for device in self.devices if device <= among))
            for among in (low, storage, set())
        )
        zones = [
            (shared, shared + least),
            (0, least),
            (top - MIN_DDIO_WAYS, top),
            (shared, shared + 3),
        ]
        for bypassing, (first, end) in product(dict.fromkeys(switches), zones):
            clear, clear_of_ddio = ((end, top), (end, ddio)) if end < top else [(0, first)] * 2
            for io_run, other_run in (
                ((0, top), (0, ddio)),
                (clear, clear_of_ddio),
                (clear, clear),
                ((0, top), clear_of_ddio),
            ):
                runs = [
                    (io_run if t.does_io else other_run) if t.high_priority else (first, end)
                    for t in self.tenants
                ]
                if all(0 <= start < stop <= top for start, stop in runs):
                    masks = tuple(self._fitted(index, *run) for index, run in enumerate(runs))
                    yield Setting(masks, bypassing, self.machine.ddio_ways)

    def moves(self, setting: Setting) -> dict[object, Iterable[Setting]]:
        """The neighbours of a setting, by what moves, with the likeliest gains first."""
        switched = (setting._replace(bypassing=setting.bypassing ^ each) for each in self.devices)
        return {
            **{group: self._mask_moves(setting, group) for group in self.groups},
            "borders": self._border_moves(setting),
            "ddio": self._ddio_moves(setting),
            **{device: [move] for device, move in zip(self.devices, switched, strict=True)},
        }

    def _mask_moves(self, setting: Setting, group: Group) -> Iterator[Setting]:
        """Another's mask, a sliver at an edge, an edge moved, or any run between two edges."""
        top, least = self.machine.llc_ways, self.geometry.min_ways
        used = sorted({_run_of(mask) for mask in setting.masks}, key=lambda r: (r[1] - r[0], r))
        edges = sorted({0, self.geometry.shared_ways, top - setting.ddio_ways, top}.union(*used))
        first, end = _run_of(setting.masks[group[0]])
        slivers = [(edge + side, edge + side + least) for side in (0, -least) for edge in edges]
        stretched = [(first + a, end + b) for a, b in ((0, 1), (1, 0), (0, -1), (-1, 0))]
        halved = [(first, (first + end) // 2), ((first + end) // 2, end), (first, end + 3)]
        kinds = ([*used, (0, top)], slivers, halved, stretched, combinations(edges, 2))
        for start, stop in filter(None, chain.from_iterable(zip_longest(*kinds))):
            if 0 <= start < stop <= top:
                yield setting.with_masks({i: self._fitted(i, start, stop) for i in group})

    def _border_moves(self, setting: Setting) -> Iterator[Setting]:
        """All the masks that start or end at one edge move it together."""
        runs = [_run_of(mask) for mask in setting.masks]
        top = self.machine.llc_ways
        for edge, step in product(sorted({e for run in runs for e in run} - {0, top}), (-1, 1)):
            moved = [[each + step * (each == edge) for each in run] for run in runs]
            if all(start < stop for start, stop in moved):
                yield setting.with_masks({i: self._fitted(i, *run) for i, run in enumerate(moved)})

    def _ddio_moves(self, setting: Setting) -> Iterator[Setting]:
        """Another size, alone and with the masks that ended at DDIO's ways following it."""
        top = self.machine.llc_ways
        runs = dict(enumerate(map(_run_of, setting.masks)))
        for ways in sorted(self.ddio_sizes, key=lambda ways: abs(ways - setting.ddio_ways) % 2):
            resized = setting._replace(ddio_ways=ways)
            yield resized
            yield resized.with_masks(
                {
                    index: self._fitted(index, first, top - ways)
                    for index, (first, end) in runs.items()
                    if end == top - setting.ddio_ways and first < top - ways
                }
            )

    def left_out(self) -> Iterator[str]:
        """What the search may not try on this CPU, where that could have mattered."""
        cpu, part = self._cpu, self.machine.preset
        users = [tenant for tenant in self.tenants if tenant.does_io and tenant.ddio]
        switched = [t.name for t in users if t.kind == "storage" or not t.high_priority]
        for support, what, matters in (
            (cpu.port_switch, f"turning DDIO off for {' or '.join(switched)}", bool(switched)),
            (cpu.ddio_ways, "resizing DDIO", bool(users)),
        ):
            if matters and support is Support.NONE:
                yield f"{what}, which cannot be set on {part}"
            elif matters and support < self._needed:
                yield f"{what}, which is unverified on {part} ({OPT_IN_FLAG} admits it)"
        if cpu.cat_classes == 1:
            yield f"every mask, as {part} has no CAT"
        elif len(self.tenants) >= cpu.cat_classes:
            yield f"plans with more than {cpu.cat_classes} distinct masks, for want of CAT classes"

    def _planned(self, index: int, mask: int, ddio: bool, limit: float | None) -> WorkloadPlan:
        own = self.tenants[index].planned(mask, ddio)
        return dataclasses.replace(own, bandwidth_limit=limit) if limit else own

    def _settled(self, sketched: bool, index: int, *own: Any) -> Workload:
        workload = (self.sketches if sketched else self.workloads)[index]
        return settled(workload, self._planned(index, *own))

    def _fit(self, index: int, first: int, end: int) -> int:
        """The nearest mask to a run of ways that a tenant may have."""
        tenant, mask = self.tenants[index], low_ways(end - first) << first
        if splits_ddio_pair(mask, self.machine.llc_ways):
            mask |= top_ways(MIN_DDIO_WAYS, self.machine.llc_ways)
        least = max(self.geometry.min_ways, tenant.min_ways)
        return tenant.pinned_mask or self.geometry.widened(mask, least)

    def _switchable_devices(self) -> list[frozenset[int]]:
        """The tenants of each device whose DDIO may go off."""
        by_device: dict[object, list[int]] = {}
        for index, tenant in enumerate(self.tenants):
            if tenant.does_io and tenant.ddio and self._cpu.port_switch >= self._needed:
                by_device.setdefault(tenant.device or index, []).append(index)
        return [
            frozenset(users)
            for users in by_device.values()
            if all(self.tenants[index].ddio_switchable for index in users)
        ]

    def _groups(self) -> list[Group]:
        """On each socket: each priority, each priority with and without I/O, and each tenant."""
        found: dict[tuple[object, ...], list[int]] = {}
        for index, tenant in enumerate(self.tenants):
            role = (tenant.socket, tenant.high_priority, tenant.does_io, index)
            for depth in (2, 3, 4) if not tenant.pinned_mask else ():
                found.setdefault(role[:depth], []).append(index)
        return list(dict.fromkeys(map(tuple, found.values())))


def _by_tenant(setting: Setting) -> Iterator[tuple[int, int, bool, float | None]]:
    """Each tenant's position, mask, whether it keeps DDIO, and new limit."""
    limits = dict(setting.limits)
    for index, mask in enumerate(setting.masks):
        yield index, mask, index not in setting.bypassing, limits.get(index)


def _run_of(mask: int) -> tuple[int, int]:
    """A mask's lowest way, and the way above its highest."""
    return mask.bit_length() - mask.bit_count(), mask.bit_length()


def _sketch(machine: Machine, workload: Workload) -> Workload:
    """A workload that solves tens of times sooner: one size of packet, and a fixed queue."""
    if not isinstance(workload, Network):
        return workload
    if workload.service:
        unhindered = float(busiest_queue(machine, workload, 0.0, 0.0).rx[0])
        rx = min(JUDGED.queue_margin * unhindered, float(workload.rx_slots))
        queues = replace(workload.queues, rx=rx, swing=min(rx, workload.rx_slots - rx))
        workload = replace(workload, service=None, queues=queues)
    if len(workload.packet_sizes) > 1:
        sizes = ((round(workload.mean_packet_bytes), 1.0),)
        rate = NetworkRate(workload.packets_per_s, "pps")
        workload = replace(workload, packet_sizes=sizes, rate=rate)
    return workload


def classes_needed(plan: Plan, llc_ways: int) -> int:
    """Workloads with one mask share a class, the root's if it has every way. A limit needs one."""
    shared = {low_ways(llc_ways), *(w.cat_mask for w in plan.workloads if not w.bandwidth_limit)}
    return len(shared) + sum(bool(workload.bandwidth_limit) for workload in plan.workloads)


def obstacles(plan: Plan, machine: Machine) -> Iterator[str]:
    """What stands between this plan and a host with this CPU."""
    cpu, ddio_ways = machine.settable, plan.ddio_mask.bit_count()
    for workload in plan.workloads:
        name = repr(workload.name)
        if splits_ddio_pair(workload.cat_mask, machine.llc_ways):
            mask = format_mask(workload.cat_mask)
            yield f"No host takes {name}'s mask {mask}, as it has one of the two highest ways."
        if workload.bandwidth_limit and not cpu.mba:
            yield _beyond(Support.NONE, f"{name}'s bandwidth limit", machine)
        if workload.ddio:
            continue
        if cpu.port_switch is not Support.VERIFIED:
            yield _beyond(cpu.port_switch, f"turning off {name}'s DDIO", machine)
        elif workload.device is None:
            yield f"To apply this plan, give {name} its `device`, as its DDIO is to be off."
    classes = classes_needed(plan, machine.llc_ways)
    if classes > 1 and cpu.ddio_ways is Support.NONE:  # off the allow-list
        yield _beyond(Support.NONE, "a CAT mask", machine)
    elif classes > cpu.cat_classes:
        yield (
            f"This plan needs {classes} CAT classes, and {machine.preset} may have "
            f"only {cpu.cat_classes}."
        )
    if ddio_ways < MIN_DDIO_WAYS:
        yield f"No host takes this plan, as it has under {MIN_DDIO_WAYS} DDIO ways."
    elif ddio_ways != machine.ddio_ways and cpu.ddio_ways is not Support.VERIFIED:
        yield _beyond(cpu.ddio_ways, "resizing DDIO", machine)


def _beyond(support: Support, what: str, machine: Machine) -> str:
    if support is Support.NONE:
        return f"`apply` will refuse this plan: {what} cannot be set on {machine.preset}."
    return f"`apply` will need {OPT_IN_FLAG}: {what} is unverified on {machine.preset}."
