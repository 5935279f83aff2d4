"""A planner step's cost, and memory over a day of samples. Writes reports/planner_speed.md."""

import gc
import random
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from itertools import count, islice
from pathlib import Path
from statistics import fmean, quantiles

import pytest

import dcamodel
from dcamodel.control.inputs import Geometry, Sample, tenants_of
from dcamodel.control.registry import make_planner
from dcamodel.control.step import Decision
from dcamodel.runtime.loop import control
from dcamodel.runtime.running import run
from dcamodel.runtime.sources.live import Live
from dcamodel.runtime.sources.replayed import ReplayedSource
from dcamodel.spec.scenario import Scenario
from tests.host.fake_xeon import FakeHost, build_xeon, mount_resctrl
from tests.runtime import hosts
from tests.runtime.fake_tools import install_tools
from validation.reporting import (
    STEP_TARGET_SHARE,
    describe_host,
    format_fraction,
    markdown_table,
    write_report,
)

MIX = Path(__file__).parents[1] / "examples/a4-mix.toml"
INTERVAL_S = 1.0
DAY_SAMPLES = 86_400
TIMED_SAMPLES = 5_000
PHASE_SAMPLES = 100
CHECKPOINTS = 4
LIVE_WARM_STEPS, LIVE_STEPS = 80, 400
LIVE_INTERVAL_S = 0.03  # only to finish sooner: a step's work does not depend on it


def perf_lines(cpus: int) -> Iterator[list[str]]:
    """Each second of an invented `perf stat -a -A`, whose phases keep a planner searching."""
    draw = random.Random(0)
    for second in count():
        if second % PHASE_SAMPLES == 0:
            llc_misses = [draw.choice([0.05, 0.5, 0.95]) for _ in range(cpus)]
            writes, ddio_miss = draw.choice([1e8, 3e8]), draw.choice([0.001, 0.3, 0.7])
        rows = [
            (0, "io_hit_itom", writes * (1 - ddio_miss)),
            (0, "io_miss_itom", writes * ddio_miss),
        ]
        for cpu, llc_miss in enumerate(llc_misses):
            loads = {"l2_hit": 0.05, "l2_miss": 1, "l3_hit": 1 - llc_miss, "l3_miss": llc_miss}
            rows += [(cpu, f"mem_load_retired.{name}", 2e7 * part) for name, part in loads.items()]
        yield [
            f"{second + 1:.9f};CPU{cpu};{value * draw.uniform(0.99, 1.01):.0f};;{event};1;100;;\n"
            for cpu, event, value in rows
        ]


def write_log(path: Path, scenario: Scenario, samples: int) -> Path:
    cpus = sum(workload.cores for workload in scenario.workloads)
    with path.open("w", encoding="utf-8") as file:
        for lines in islice(perf_lines(cpus), samples):
            file.writelines(lines)
    return path


def one_cpu_each(scenario: Scenario) -> Scenario:
    """The same tenants with a shorter log. A planner sees workloads, never CPUs."""
    return scenario.replace({f"{w.name}.cores": [cpu] for cpu, w in enumerate(scenario.workloads)})


def blocks_in_use(scenario: Scenario, name: str, log: Path, every: int) -> tuple[list[int], int]:
    """Python's allocated blocks after every so many replayed samples, and the changes of plan."""
    planner = make_planner(name, Geometry.of(scenario.machine))
    blocks, changes = [], 0
    for decision in control(planner, ReplayedSource([log], scenario), scenario):
        changes += decision.changed
        if decision.step and decision.step % every == 0:
            gc.collect()
            blocks.append(sys.getallocatedblocks())
    return blocks, changes


def _step_costs(scenario: Scenario, name: str, samples: Sequence[Sample]) -> list[float]:
    planner = make_planner(name, Geometry.of(scenario.machine))
    step, costs = planner.start(tenants_of(scenario)), []
    for sample in samples:
        started_s = time.process_time()
        step = planner.step(step.state, sample)
        costs.append((time.process_time() - started_s) / INTERVAL_S)
    return costs


def live_step_costs(name: str) -> tuple[float, float]:
    """The CPU time that a resting step of the whole service takes: its loop's, and its reader's."""
    marks: list[tuple[float, float]] = []

    def mark(decision: Decision) -> None:
        if decision.step in (LIVE_WARM_STEPS, LIVE_WARM_STEPS + LIVE_STEPS):
            marks.append((time.thread_time(), time.process_time()))

    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        patch.delenv("NOTIFY_SOCKET", raising=False)
        root = mount_resctrl(build_xeon(Path(scratch, "root")))
        install_tools(Path(scratch, "tools"), patch)
        Path(scratch, "mix.toml").write_text(hosts.SCENARIO + hosts.LAUNCHED)
        run(
            dcamodel.load(Path(scratch, "mix.toml")),
            name,
            parameters={"stable_samples": 2 * LIVE_STEPS} if name == "a4" else None,  # no probe
            live=Live(yes=True, root=FakeHost(root)),
            interval=LIVE_INTERVAL_S,
            steps=LIVE_WARM_STEPS + LIVE_STEPS,
            log=Path(scratch, "log"),
            metrics=Path(scratch, "metrics"),
            on_decision=mark,
        )
    loop_s, whole_s = ((end - start) / LIVE_STEPS for start, end in zip(*marks, strict=True))
    return loop_s / INTERVAL_S, (whole_s - loop_s) / INTERVAL_S


def main() -> None:
    scenario = one_cpu_each(dcamodel.load(MIX))
    speed, memory = [], []
    with tempfile.TemporaryDirectory() as scratch:
        log = write_log(Path(scratch, "day.csv"), scenario, DAY_SAMPLES)
        source = ReplayedSource([log], scenario)
        samples = list(islice(iter(source.read, None), TIMED_SAMPLES))
        for name in ("a4", "iat"):
            costs = _step_costs(scenario, name, samples)
            p99 = quantiles(costs, n=100)[-1]
            speed.append([name, format_fraction(fmean(costs)), format_fraction(p99)])
        del samples
        for name in ("a4", "iat"):
            blocks, changes = blocks_in_use(scenario, name, log, DAY_SAMPLES // CHECKPOINTS)
            memory.append([name, f"{changes:,}", *(f"{used / blocks[0]:.4f}" for used in blocks)])
    live_costs = {name: live_step_costs(name) for name in ("a4", "iat")}
    live = [[name, *map(format_fraction, own)] for name, own in live_costs.items()]
    met = all(loop < STEP_TARGET_SHARE for loop, _ in live_costs.values())
    marks = [f"{DAY_SAMPLES * (part + 1) // CHECKPOINTS:,}" for part in range(CHECKPOINTS)]
    lines = [
        "# Planner speed and memory",
        "",
        f"**Measured** by `python -m validation.planner_speed` on {describe_host()}.",
        "The five workloads of A4's mix are replayed",
        f"from an invented perf log whose phases change every {PHASE_SAMPLES} samples.",
        "",
        "## A step's CPU time, as a part of the one-second interval",
        "",
        f"Over {TIMED_SAMPLES:,} steps. The target is under {format_fraction(STEP_TARGET_SHARE)}.",
        "",
        markdown_table(["planner", "mean", "99th percentile"], speed),
        "",
        "## A step of the live service that changes nothing",
        "",
        f"The mean of {LIVE_STEPS} steps with three workloads on a fake host, as a part of the",
        "one-second interval. The loop has the planner, the guard, the log, and now and then",
        "the look for drift, the heartbeat and the metrics. It has the same target,",
        f"which is {'met' if met else '**missed**'}, and which `make figures` does not enforce.",
        "A thread beside it reads perf's lines, which are 20 here and grow with the host's CPUs.",
        "",
        markdown_table(["planner", "the loop", "the reader"], live),
        "",
        f"## Memory over {DAY_SAMPLES:,} samples",
        "",
        "Python's allocated blocks for the reader, the loop and the planner, after so many",
        "samples, as a ratio to the first count.",
        "",
        markdown_table(["planner", "changes of plan", *marks], memory),
    ]
    write_report("planner_speed", "\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
