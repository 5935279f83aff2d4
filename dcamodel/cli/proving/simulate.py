"""`dcamodel simulate`."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from dcamodel.advice.slices import load_slice_map
from dcamodel.base import limits
from dcamodel.base.errors import InputError, located, shown
from dcamodel.base.masks import parse_cpu_list
from dcamodel.base.units import parse_bytes, parse_count, parse_seconds
from dcamodel.cli.options import PlotFlag, Quantity, ScenarioFlags, split_assignment
from dcamodel.cli.output import JsonFlag, print_result
from dcamodel.cli.progress import progress_on_stderr
from dcamodel.sim.options import PARSERS, Slicing, checked_seed
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.scaling import scaled_down
from dcamodel.spec.under_plan import under_plan_file


@Parameter(name="*", group="Simulation")
@dataclass(frozen=True, kw_only=True)
class RunFlags:
    """How to simulate.

    Parameters
    ----------
    policy
        The LLC's replacement: lru, bip, duel, rrip, qlru or random, or xeon for the hardware as
        it was measured.
    l2_policy
        The same for L2, except duel and xeon. The default is lru, or random with xeon.
    layout
        Where lines fall: random, strided (in huge pages) or aligned (to 4 KiB).
    packets
        How many to measure, over all cores and runs, after warm-up.
    duration
        The simulated time to measure instead, such as 50ms.
    seed
        The same seed gives the same result.
    runs
        Runs on fresh layouts, for the intervals. The default is 4, or 1 if warm-up is slow.
    warmup_laps
        Warm up for this many laps of the buffers, instead of until the rates settle.
    full_rings
        Start timed queues with full RX rings.
    shuffle_window
        Swap each next buffer with one of this many free ones.
    max_memory
        Refuse a scenario that needs more than this. The default is 2GiB.
    slow_down
        Let storage and memory workloads lose time on each miss, and so fall below their rates.
    """

    policy: str = "lru"
    l2_policy: str | None = None
    layout: str = "random"
    packets: Quantity = None
    duration: Quantity = None
    seed: Annotated[int, Parameter(allow_leading_hyphen=True)] = 0
    runs: Quantity = None
    warmup_laps: Quantity = None
    full_rings: bool = False
    shuffle_window: Quantity = None
    max_memory: Quantity = None
    slow_down: bool = False

    def arguments(self) -> dict[str, Any]:
        """The flags as keyword arguments of `dcamodel.simulate`."""
        if self.packets is not None and self.duration is not None:
            raise InputError("give either --packets or --duration, not both")
        checked_seed(self.seed)
        arguments = {}
        for flag, given in vars(self).items():
            name, parse = _OWN_FLAGS.get(flag, (flag, PARSERS.get(flag)))
            if given is not None:
                # `simulate` checks these too, but its errors would blame the scenario's file.
                with located(f"--{flag.replace('_', '-')}"):
                    arguments[name] = parse(given) if parse else given
        return arguments


def _parse_duration_s(text: str) -> float:
    if not (seconds := parse_seconds(text)):
        raise InputError(f"must be above 0, got {shown(text)}")
    return seconds


_OWN_FLAGS: dict[str, tuple[str, Callable[[str], float]]] = {
    "duration": ("seconds", _parse_duration_s),
    "max_memory": ("max_memory_bytes", lambda text: parse_bytes(text, 1, 1 << 50)),
}


@Parameter(name="*", group="Slices")
@dataclass(frozen=True, kw_only=True)
class SliceFlags:
    """Slice awareness.

    Parameters
    ----------
    slice_latency
        Charge each LLC hit its own slice's latency. The flags below imply it.
    place_headers
        Put each packet's first line in its core's nearest slice.
    isolate
        Reserve slices for a workload's data, as in --isolate cache=0-1. May be repeated.
    slice_map
        A TOML file with the part's own hash or latencies.
    """

    slice_latency: bool = False
    place_headers: bool = False
    isolate: tuple[str, ...] = ()
    slice_map: Path | None = None

    def slicing(self, machine: Machine) -> Slicing | None:
        if self == SliceFlags():
            return None
        isolated: dict[str, tuple[int, ...]] = {}
        for name, listed in (split_assignment("--isolate", text) for text in self.isolate):
            try:
                isolated[name] = isolated.get(name, ()) + parse_cpu_list(listed)
            except InputError:
                raise InputError(
                    f"--isolate: expected slices such as 0-1,4, got {shown(listed)}"
                ) from None
        return Slicing(
            map=load_slice_map(self.slice_map, machine) if self.slice_map else None,
            place_headers=self.place_headers,
            isolate=isolated,
        )


def simulate(
    file: Path | None = None,
    /,
    *,
    flags: ScenarioFlags | None = None,
    run: RunFlags | None = None,
    slices: SliceFlags | None = None,
    plan: Path | None = None,
    scale_down: Quantity = None,
    plot: PlotFlag = None,
    json: JsonFlag = False,
) -> None:
    """Run a scenario on the line-level simulator.

    Example: dcamodel simulate router.toml --policy lru --layout random --packets 100000 --seed 1

    Parameters
    ----------
    file
        A scenario file.
    plan
        Simulate under the settings in this JSON of `plan` or `recommend`.
    scale_down
        Shrink the caches, rings and working sets this many times, such as 16, for a quick answer.
    """
    scenario = (flags or ScenarioFlags()).scenario(file)
    warnings: list[str] = []
    if plan:
        scenario, warnings = under_plan_file(scenario, plan)
    from dcamodel.model.diagnosis.belief import with_inferred  # loads the model

    scenario = with_inferred(scenario)
    if scale_down is not None:
        with located("--scale-down"):
            scenario, more = scaled_down(scenario, parse_count(scale_down, 1, limits.BUFFERS))
        warnings += more
    if plot and not any(getattr(each, "service", None) for each in scenario.workloads):
        raise InputError("--plot: draws packets' latencies, which need a workload's service.cost")
    arguments = (run or RunFlags()).arguments()
    slicing = (slices or SliceFlags()).slicing(scenario.machine)
    from dcamodel.sim import simulation  # loads numba, which --help and bad input need not wait for

    with located(file) if file else nullcontext(), progress_on_stderr() as progress:
        result = simulation.simulate(scenario, **arguments, slicing=slicing, progress=progress)
    print_result(replace(result, warnings=(*warnings, *result.warnings)), json)
    if plot:
        from dcamodel import plots  # loads matplotlib

        plots.save(plots.latency_distributions(result), plot)
