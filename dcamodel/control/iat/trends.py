"""How the counters moved between two samples, in the terms of IAT's transitions."""

from collections.abc import Mapping
from dataclasses import dataclass

from dcamodel.control.iat.state import IatSettings, IatState
from dcamodel.control.inputs import Sample


@dataclass(frozen=True, kw_only=True)
class Trends:
    """A direction is 1 for up, -1 for down and 0 for steady."""

    pressed: bool  # DDIO misses are above the low threshold
    hits: int
    misses: int
    misses_collapsed: bool  # they were high, and fell significantly or below the threshold
    references: int  # all tenants' LLC references together
    load_changed: bool
    tenants_moved: bool
    core_misses: Mapping[str, int]  # of tenants without I/O whose IPC and LLC counts both moved
    miss_rate_rises: Mapping[str, float]
    our_doing: bool  # the plan changed too lately to blame the workloads

    @property
    def ddio_moved(self) -> bool:
        return bool(self.hits or self.misses)


def trend(before: float, after: float, settings: IatSettings, margin: float | None = None) -> int:
    """The direction of a count. Counts below the low threshold are too noisy to set the scale."""
    scale = max(before, settings.low_misses_per_s)
    if abs(after - before) <= scale * (settings.stability if margin is None else margin):
        return 0
    return 1 if after > before else -1


def trends_between(state: IatState, sample: Sample, settings: IatSettings) -> Trends:
    before = state.previous or sample
    old_misses, misses = before.ddio_misses_per_s or 0.0, sample.ddio_misses_per_s or 0.0
    low = settings.low_misses_per_s
    tenants_moved, core_misses, miss_rate_rises = False, {}, {}
    for tenant in state.tenants:
        old, new = before.workloads[tenant.name], sample.workloads[tenant.name]
        miss_rate_rises[tenant.name] = (new.llc_miss or 0.0) - (old.llc_miss or 0.0)
        misses_per_s = old.llc_misses_per_s, new.llc_misses_per_s
        if trend(*misses_per_s, settings) or trend(
            old.llc_references_per_s, new.llc_references_per_s, settings
        ):
            tenants_moved = True
            # Where IPC is not measured, the LLC counts alone must do.
            same_ipc = old.ipc and new.ipc and abs(new.ipc / old.ipc - 1) <= settings.stability
            if not tenant.does_io and not same_ipc:
                # With the narrow margin, noise alone would move a way back and forth.
                core_misses[tenant.name] = trend(*misses_per_s, settings, settings.load_change)
    return Trends(
        pressed=misses > low,
        hits=trend(before.ddio_hits_per_s or 0.0, sample.ddio_hits_per_s or 0.0, settings),
        misses=trend(old_misses, misses, settings),
        misses_collapsed=(
            old_misses > low and misses <= max(low, old_misses * (1 - settings.significant_drop))
        ),
        references=trend(_references(state, before), _references(state, sample), settings),
        load_changed=load_changed(state, before, sample, settings),
        tenants_moved=tenants_moved,
        core_misses=core_misses,
        miss_rate_rises=miss_rate_rises,
        our_doing=state.previous is not None and state.calm_samples < settings.settle_samples,
    )


def load_changed(state: IatState, before: Sample, after: Sample, settings: IatSettings) -> bool:
    """Whether the traffic differs, judged by counts that do not depend on the LLC's masks."""
    pairs = [(_writes(before), _writes(after))] + [
        (
            before.workloads[t.name].llc_references_per_s,
            after.workloads[t.name].llc_references_per_s,
        )
        for t in state.tenants
        if t.does_io
    ]
    return any(trend(old, new, settings, settings.load_change) for old, new in pairs)


def miss_share(sample: Sample) -> float:
    return (sample.ddio_misses_per_s or 0.0) / (_writes(sample) or 1.0)


def _references(state: IatState, sample: Sample) -> float:
    return sum(sample.workloads[tenant.name].llc_references_per_s for tenant in state.tenants)


def _writes(sample: Sample) -> float:
    return (sample.ddio_hits_per_s or 0.0) + (sample.ddio_misses_per_s or 0.0)
