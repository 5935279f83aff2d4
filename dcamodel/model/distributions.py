"""Where each core's lines are when they are next accessed."""

from dataclasses import dataclass

from dcamodel.model import plain
from dcamodel.model.encoding import core_groups, encode
from dcamodel.model.kernel import tables
from dcamodel.model.kernel.classes import PAGE_LINES, set_group_end
from dcamodel.model.kernel.fixed_point import solve_set_group
from dcamodel.model.kernel.solve import prepare_cores
from dcamodel.model.kernel.tables import NONE, LineClass
from dcamodel.model.kernel.transitions import PAPER_STATES, STATE_NAMES, STATES
from dcamodel.spec.errors import InputError, located
from dcamodel.spec.keys import parse_choice
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workloads import Network

_POLICIES = {"lru": tables.LRU, "bip": tables.BIP, "estimate": tables.ESTIMATE}

Distribution = dict[str, float]  # over "DDIO", "Shared", "L3", "L2" and "Memory"


@dataclass(frozen=True, kw_only=True)
class LineStates:
    """Lines that behave alike, and where each access finds them. None: no such access."""

    workload: str
    cores: tuple[int, ...]  # positions within the workload, from 0
    offsets: tuple[int, ...] | range  # within a buffer, in lines
    uses_per_s: float  # of all these lines together
    at_write: Distribution | None
    at_touch: Distribution | None
    at_read: Distribution | None


def line_states(scenario: Scenario, policy: str = "estimate") -> tuple[LineStates, ...]:
    """The state distribution of each core's buffer lines, under "lru", "bip" or "estimate"."""
    if scenario.machine.ideal_ddio:
        raise InputError("ideal_ddio: its lines are in none of the real cache's states")
    inputs, work = plain.make_tables(encode(scenario))
    prepare_cores(inputs, work)
    with located("policy"):
        work.status[0].policy = _POLICIES[parse_choice(policy, _POLICIES)]
    cores = [
        tuple(members)
        for workload in scenario.workloads
        for members in (
            [members for _, members in core_groups(scenario, workload)]
            if isinstance(workload, Network)
            else [list(range(workload.cores))]
        )
    ]
    found, start = [], 0
    while start < PAGE_LINES:
        end = set_group_end(inputs, work, start)
        solve_set_group(inputs, work, start)
        for line in (work.classes[index] for index in range(work.status[0].classes)):
            offsets: tuple[int, ...] | range = range(line.first_offset, line.end_offset)
            if inputs.workloads[line.workload].aligned:
                offsets = tuple(offset for offset in offsets if start <= offset % PAGE_LINES < end)
            uses_per_s = line.cores * (line.lines_per_s + line.sheltered_per_s)
            if offsets:
                found.append(
                    LineStates(
                        workload=scenario.workloads[line.workload].name,
                        cores=cores[line.core],
                        offsets=offsets,
                        uses_per_s=uses_per_s * (end - start) / PAGE_LINES,
                        at_write=_distribution(line, line.at_write),
                        at_touch=_distribution(line, line.at_touch),
                        at_read=_distribution(line, line.at_read),
                    )
                )
        start = end
    return tuple(found)


def _distribution(line: LineClass, at: int) -> Distribution | None:
    if at == NONE:
        return None
    parked = line.sheltered_per_s / (line.lines_per_s + line.sheltered_per_s)
    shares = dict.fromkeys(PAPER_STATES, 0.0) | {"L3": parked}
    for state, name in enumerate(STATE_NAMES):
        shares[name] += (1 - parked) * line.arriving[at * STATES + state]
    return shares
