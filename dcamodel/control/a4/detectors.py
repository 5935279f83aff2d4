"""The questions that A4 asks of a sample. Each answers with its evidence, or with None."""

from collections.abc import Callable

from dcamodel.base.units import LINE_BYTES, format_bytes_per_s, format_percent
from dcamodel.control.a4.state import A4Settings, A4State, HitRates, Reading, Signature
from dcamodel.control.inputs import Sample, Tenant, TenantSample


def signature_of(tenant: Tenant, sample: Sample) -> Signature:
    counters = sample.workloads[tenant.name]
    if tenant.does_io:
        # Storage misses anyway, but a packet's misses are its latency.
        llc_miss = counters.llc_miss if tenant.kind == "network" else None
        return Signature(io_bytes_per_s=counters.io_bytes_per_s or 0.0, llc_miss=llc_miss or 0.0)
    return Signature(l2_miss=counters.l2_miss or 0.0, llc_miss=counters.llc_miss or 0.0)


def reading_of(state: A4State, sample: Sample) -> Reading:
    misses = {t.name: sample.workloads[t.name].llc_miss for t in state.high_priority}
    return Reading(
        hit_rates={name: None if miss is None else 1 - miss for name, miss in misses.items()},
        antagonists={tenant.name: signature_of(tenant, sample) for tenant in state.demoted},
        memory_bytes_per_s=sample.memory_bytes_per_s,
    )


def storage_share(state: A4State, sample: Sample) -> float:
    """All storage's part in the socket's inbound PCIe writes."""
    io = [(t.kind, sample.workloads[t.name].io_bytes_per_s or 0.0) for t in state.tenants]
    total = max(LINE_BYTES * sample.ddio_writes_per_s, sum(rate for _, rate in io))
    return sum(rate for kind, rate in io if kind == "storage") / total if total else 0.0


def antagonism(tenant: Tenant, state: A4State, sample: Sample, settings: A4Settings) -> str | None:
    """Whether what a workload puts in the LLC is of no use to it."""
    counters = sample.workloads[tenant.name]
    if tenant.kind == "storage":
        return _leak(counters, sample.ddio_miss, storage_share(state, sample), settings)
    return _bloat(counters, settings) if tenant.does_io else _thrashing(counters, settings)


def _leak(own: TenantSample, ddio_miss: float, share: float, settings: A4Settings) -> str | None:
    """Whether a storage workload's blocks leave the cache before it reads them (§5.4)."""
    if (
        not own.io_bytes_per_s
        or ddio_miss <= settings.ddio_miss
        or share <= settings.storage_share
        or (own.llc_miss or 0.0) <= settings.storage_llc_miss
    ):
        return None
    return (
        f"leaks (DDIO misses {format_percent(ddio_miss)}, storage is {format_percent(share)} of "
        f"inbound writes, it misses the LLC {format_percent(own.llc_miss)})"
    )


def _bloat(own: TenantSample, settings: A4Settings) -> str | None:
    """Whether a network workload streams its packets through L2, and so into its own ways (§1)."""
    if not own.io_bytes_per_s or (own.l2_miss or 0.0) <= settings.antagonist_miss:
        return None
    share = LINE_BYTES * own.llc_references_per_s / own.io_bytes_per_s
    if share <= settings.bloat_share:
        return None
    read, missed = map(format_percent, (min(share, 1.0), own.l2_miss))
    return f"bloats (it reads {read} of what arrives, and misses L2 {missed})"


def _thrashing(own: TenantSample, settings: A4Settings) -> str | None:
    """Whether a workload without I/O gains nothing from either cache (§5.5)."""
    if min(own.l2_miss or 0.0, own.llc_miss or 0.0) <= settings.antagonist_miss:
        return None
    l2_miss, llc_miss = map(format_percent, (own.l2_miss, own.llc_miss))
    return f"gains nothing from the cache (it misses L2 {l2_miss} and the LLC {llc_miss})"


def recovery(tenant: Tenant, state: A4State, now: Reading, settings: A4Settings) -> str | None:
    """Whether an antagonist has left the phase in which it was demoted (§5.6)."""
    name = tenant.name
    detected, current = state.antagonists[name], now.antagonists[name]
    if tenant.does_io:
        before, after = detected.io_bytes_per_s, current.io_bytes_per_s
        if abs(after - before) <= settings.recovery_throughput * before:
            return None
        return _went(f"{name}'s throughput", before, after, format_bytes_per_s)
    # Only a fall counts: the trash ways themselves make an antagonist miss more.
    settled = state.settled.antagonists[name] if state.settled else detected
    llc_miss, l2_miss = max(detected.llc_miss, settled.llc_miss), detected.l2_miss
    for cache, before, after, margin in (
        ("LLC", llc_miss, current.llc_miss, settings.recovery_llc_miss),
        ("L2", l2_miss, current.l2_miss, settings.recovery_l2_miss),
    ):
        if after < before * (1 - margin):
            return _went(f"{name}'s {cache} miss rate", before, after)
    return None


def hit_drop(before: HitRates, after: HitRates, settings: A4Settings) -> str | None:
    for name, old in before.items():
        new = after.get(name)
        if old is not None and new is not None and old - new > _margin(old, settings):
            return _went(f"{name}'s LLC hit rate", old, new)
    return None


def phase_change(state: A4State, now: HitRates, settings: A4Settings) -> str | None:
    """A rise counts from the settled rate too, as A4's own work may have raised it."""
    assert state.settled is not None
    for name, new in now.items():
        initial, settled = state.initial.get(name), state.settled.hit_rates.get(name)
        if initial is None or new is None:
            if initial != new:
                return f"{name} {'stopped' if new is None else 'began'} using the LLC"
        elif new - (best := max(initial, settled or 0.0)) > _margin(best, settings):
            return _went(f"{name}'s LLC hit rate", best, new)
    return hit_drop(state.initial, now, settings)


def instability(before: Reading, after: Reading, settings: A4Settings) -> str | None:
    """Whether fewer trash ways have harmed an antagonist, or the memory bus (§5.5)."""
    for name, new in after.antagonists.items():
        old = before.antagonists.get(name, new)
        if new.llc_miss > old.llc_miss * (1 + settings.instability):
            return _went(f"{name}'s LLC miss rate", old.llc_miss, new.llc_miss)
        if new.io_bytes_per_s < old.io_bytes_per_s * (1 - settings.instability):
            rates = old.io_bytes_per_s, new.io_bytes_per_s
            return _went(f"{name}'s throughput", *rates, format_bytes_per_s)
    was, now = before.memory_bytes_per_s, after.memory_bytes_per_s
    if was is not None and now is not None and now > was * (1 + settings.instability):
        return _went("memory traffic", was, now, format_bytes_per_s)
    return None


def _margin(hit_rate: float, settings: A4Settings) -> float:
    return max(hit_rate * settings.hit_change, min(settings.hit_noise, settings.hit_change))


def _went(what: str, old: float, new: float, show: Callable[[float], str] = format_percent) -> str:
    return f"{what} went from {show(old)} to {show(new)}"
