"""A4 and IAT in closed loop on the simulator. Writes reports/closed_loop.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path

import dcamodel
from dcamodel.base.terminal import as_text
from dcamodel.base.units import format_bytes_per_s, format_percent, format_seconds
from dcamodel.control.inputs import Geometry
from dcamodel.control.registry import make_planner
from dcamodel.control.step import Decision, way_map
from dcamodel.plans.adviser import ModelAdviser
from dcamodel.plans.api import plan
from dcamodel.runtime.loop import control
from dcamodel.runtime.sources.simulated import SimulatedSource
from dcamodel.sim.counters import Counters, Span, added
from dcamodel.spec.plan import Plan
from dcamodel.spec.scenario import Scenario
from validation.reporting import markdown_table, write_report

MIX = Path(__file__).parents[1] / "examples/a4-mix-small.toml"
INTERVAL_S = 1e-3  # in which memory traffic fills the small LLC about ten times
STEPS = 80  # for every planner, so that all are measured on the same bursts
MEASURED_STEPS = 11  # one whole cycle of A4 at rest, so that its probe is paid for
OTHER_SEEDS = (1, 2)
PHASE_CHANGE = {"xmem1.working_set": "768 KiB"}
IAT_PACKET_BYTES = (64, 512, 1500, 512, 64)
IAT_UNSEEN_BYTES = (1500, 512)
IAT_PHASE_STEPS = 60


@dataclass(frozen=True)
class Run:
    decisions: list[Decision]
    spans: list[Span]

    @property
    def settling_steps(self) -> int:
        """The step from which the planner stayed at rest."""
        return 1 + max((each.step for each in self.decisions if not each.at_rest), default=-1)

    @property
    def resting_plan(self) -> Plan:
        return next(each.plan for each in reversed(self.decisions) if each.state != "probe")

    def final(self, name: str | None = None) -> Counters:
        """A workload's counters, or the whole socket's, over the last steps."""
        spans = self.spans[-MEASURED_STEPS:]
        parts = [span[name] if name else span.total for span in spans]
        return added(parts, name=name or "total", seconds=sum(span.seconds for span in spans))


def run(
    scenario: Scenario,
    planner: str,
    steps: int,
    *,
    start: Plan | None = None,
    changes: Mapping[int, Mapping[str, object]] | None = None,
    interval_s: float = INTERVAL_S,
    seed: int = 0,
) -> Run:
    """`changes` gives, by step, the keys that differ from `scenario` from then on."""
    source = SimulatedSource(scenario, interval_s, seed=seed)
    due = {step: scenario.replace(keys) for step, keys in (changes or {}).items()}
    loop = control(
        make_planner(planner, Geometry.of(scenario.machine), None, ModelAdviser(scenario.machine)),
        source,
        scenario,
        start=start,
        reload=lambda decision: due.pop(decision.step, None),
    )
    result = Run([], [])
    for decision in islice(loop, steps + 1):
        result.decisions.append(decision)
        if decision.sample and source.span:
            result.spans.append(source.span)
    return result


def forwarder_with_neighbours() -> Scenario:
    """A forwarder at a fixed packet rate, beside two best-effort tenants, on the small caches."""
    scenario = Scenario.build(
        "xeon-gold-6140",
        llc_sets=2304,
        l2_sets=64,
        name="router",
        cores=4,
        rx_ring=96,
        packet_bytes=IAT_PACKET_BYTES[0],
        rate="8 Mpps",
    )
    for name, rate in (("quiet", "0.5 GB/s"), ("busy", "2 GB/s")):
        scenario = scenario.with_workload(
            name=name, kind="memory", priority="low", cores=1, working_set="256 KiB", rate=rate
        )
    return scenario


def iat_phases(sizes: Sequence[int], phase_steps: int) -> list[list[Decision]]:
    """The decisions at each packet size, each list starting with the last of the size before."""
    changes = {index * phase_steps: {"packet_bytes": size} for index, size in enumerate(sizes)}
    scenario = forwarder_with_neighbours()
    decisions = run(scenario, "iat", phase_steps * len(sizes), changes=changes).decisions
    return [decisions[first : first + phase_steps + 1] for first in changes]


def ddio_ways_visited(decisions: Sequence[Decision]) -> list[int]:
    ways = [each.plan.ddio_mask.bit_count() for each in decisions]
    return [ways[0], *(new for old, new in pairwise(ways) if new != old)]


def _comparison(runs: Mapping[str, Run]) -> str:
    rows = []
    for label, result in runs.items():
        dpdk, total = result.final("dpdk"), result.final()
        rows.append(
            [
                label,
                *(format_percent(result.final(name).llc_miss) for name in ("dpdk", "xmem1")),
                format_seconds(dpdk.mean_latency_s or 0),
                format_seconds(dpdk.p99_latency_s or 0),
                format_percent(dpdk.dropped / (dpdk.packets + dpdk.dropped)),
                *(format_percent(result.final(name).llc_miss) for name in ("xmem2", "xmem3")),
                format_bytes_per_s(
                    (total.memory_read_bytes + total.memory_write_bytes) / total.seconds
                ),
                str(result.settling_steps),
            ]
        )
    header = ["planner", "dpdk LLC miss", "xmem1 LLC miss", "mean latency", "p99 latency", "drops"]
    header += ["xmem2 LLC miss", "xmem3 LLC miss", "memory traffic", "steps to rest"]
    return markdown_table(header, rows)


def _iat_table(sizes: Sequence[int]) -> str:
    rows = []
    for size, decisions in zip(sizes, iat_phases(sizes, IAT_PHASE_STEPS), strict=True):
        first, last = decisions[0], decisions[-1]
        moves = [each.step - first.step for each in decisions[1:] if each.changed]
        assert last.sample is not None and last.sample.ddio_misses_per_s is not None
        rows.append(
            [
                str(size),
                " → ".join(map(str, ddio_ways_visited(decisions))),
                str(max(moves, default="none")),
                last.state,
                f"{last.sample.ddio_misses_per_s / 1e6:.2f} M/s",
            ]
        )
    header = ["packet bytes", "DDIO ways", "last change of plan, step", "state", "DDIO misses"]
    return markdown_table(header, rows)


def main() -> None:
    mix = dcamodel.load(MIX)
    modelled = plan(mix).plan
    names = ("default", "isolate", "a4-a", "a4-b", "a4-c", "a4", "model")
    runs = {name: run(mix, name, STEPS) for name in names}
    runs["a4, from the model"] = run(mix, "a4", STEPS, start=modelled)
    cold, warm = runs["a4"], runs["a4, from the model"]
    reseeded = {
        f"{name}, seed {seed}": run(mix, name, STEPS, seed=seed)
        for seed in OTHER_SEEDS
        for name in ("default", "isolate", "a4")
    }
    smooth = mix.replace({"service.arrivals": "poisson"})
    smooth_runs = {name: run(smooth, name, STEPS) for name in ("default", "isolate", "a4")}
    changed = run(mix, "a4", 2 * STEPS, changes={STEPS: PHASE_CHANGE})
    reaction = next(each for each in changed.decisions[STEPS + 1 :] if not each.at_rest)
    shared_mask = mix.machine.shared_mask
    write_report(
        "closed_loop",
        f"""# Controllers in closed loop

Every figure here is **simulated**, with LRU replacement; none was measured on a Xeon.
No planner parameter was fitted. The model that gives a starting plan has constants fitted to
published measurements, and none to these runs. Made by `python -m validation.closed_loop`.

## A4

The mix is [a4-mix-small.toml](../../examples/a4-mix-small.toml): the A4 paper's microbenchmarks,
at a sixteenth of the size. `dpdk` and `xmem1` have high priority. A step is
{format_seconds(INTERVAL_S)}. Figures cover the last {MEASURED_STEPS} steps, A4's probe included.
Latency runs from a packet's arrival to the end of its batch. The receiver's bursts and its cost for
each packet are assumed, and the network's gain [depends on them](#without-bursts).

{_comparison(runs)}

A4 rests on this plan:

```text
{as_text([way_map(cold.resting_plan, shared_mask)])}
```

From the model's plan it rests after {warm.settling_steps} steps rather than {cold.settling_steps} \
({warm.settling_steps / cold.settling_steps:.0%}), on \
{"the same plan" if warm.resting_plan == cold.resting_plan else "another plan"}.

### Other seeds

{_comparison(reseeded)}

### Without bursts

The network's gain depends on a queue. With Poisson arrivals the receiver reads each packet before
anything can evict it, which leaves no planner anything to win for it.

{_comparison(smooth_runs)}

### A phase change

After step {STEPS}, `xmem1`'s working set grows to {PHASE_CHANGE["xmem1.working_set"]}, and A4 is
not told. At step {reaction.step} it decides: "{reaction.reason}". It rests again from step
{changed.settling_steps}, on this plan:

```text
{as_text([way_map(changed.resting_plan, shared_mask)])}
```

## IAT

A forwarder at 8 Mpps runs beside two best-effort tenants, on the same small caches. Its packet size
changes every {IAT_PHASE_STEPS} steps. The second column lists every DDIO size that IAT passed
through, so an oscillation would show as a reversal.

{_iat_table(IAT_PACKET_BYTES)}

Buffers keep hitting in a way after DDIO has lost it, so the cost of reclaiming shows late. On
falling to a load that it has never seen, IAT can therefore reclaim too much, once, and then grow to
the size that it keeps:

{_iat_table(IAT_UNSEEN_BYTES)}
""",
    )


if __name__ == "__main__":
    main()
