"""Tiny caches against the naive reference, access for access."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dcamodel import Scenario
from dcamodel.sim import levels
from dcamodel.sim.hierarchy import Hierarchy
from dcamodel.sim.kernel import codes, records
from dcamodel.sim.kernel.loop import replay
from dcamodel.sim.options import DEFAULT_MEMORY_BYTES, POLICIES, Options
from tests.sim import reference

ACCESSES_PER_PHASE = 120
IO_EVENTS = {
    codes.DEVICE_WRITE: lambda naive, line: naive.device_write(line, partial=False),
    codes.DEVICE_TAIL_WRITE: lambda naive, line: naive.device_write(line, partial=True),
    codes.DEVICE_SHORT_WRITE: lambda naive, line: naive.device_write(line, partial=True),
    codes.DEVICE_READ: lambda naive, line: naive.device_read(line),
    codes.RELEASE: lambda naive, line: naive.release(line),
}
CPU_EVENTS = {
    codes.CPU_READ: lambda naive, line: naive.cpu(line, write=False),
    codes.CPU_WRITE: lambda naive, line: naive.cpu(line, write=True),
}


@st.composite
def phases(draw):
    """One geometry under up to three sets of masks and switches."""
    ways = draw(st.integers(1, 5))
    geometry = {
        "preset": "xeon-gold-6140",
        "llc_sets": draw(st.integers(1, 3)),
        "llc_ways": ways,
        "l2_sets": draw(st.integers(1, 2)),
        "l2_ways": draw(st.integers(1, 3)),
        "inclusive": draw(st.booleans()),
        "shared_ways": draw(st.integers(0, ways)),
        "cpu_read_moves_to": draw(st.sampled_from(["shared", "l2"])),
    }

    def workload():
        low = draw(st.integers(0, ways - 1))
        return {
            "mode": "receive",
            "cores": 1,
            "rx_ring": 3,
            "packet_bytes": 128,
            "rate": "1 Mpps",
            "app_working_set": 256,
            "cat_mask": (1 << draw(st.integers(low + 1, ways))) - (1 << low),
            "ddio": draw(st.sampled_from([True, True, False])),
        }

    def phase():
        switches = {"ddio_ways": draw(st.integers(0, ways)), "sweeper": draw(st.booleans())}
        tables = {"machine": geometry | switches, "workload": [workload(), workload()]}
        return Scenario.from_dict(tables)

    return [phase() for _ in range(draw(st.integers(1, 3)))]


def naive_level(level, policy):
    return reference.Level(*level.slots.shape, policy, level.policy["random_state"][0])


def places(lines):
    columns = (lines[name].tolist() for name in ("state", "l2_way", "llc_way"))
    return [
        (l2_way if state & codes.IN_L2 else None, llc_way if state & codes.IN_LLC else None)
        for state, l2_way, llc_way in zip(*columns, strict=True)
    ]


@settings(max_examples=120)
@given(
    phases(),
    st.sampled_from(list(POLICIES)),
    st.sampled_from([policy for policy in POLICIES if policy != "duel"]),
    st.integers(0, 2**32),
)
def test_every_access_matches_the_naive_reference(scenarios, policy, l2_policy, seed):
    random = np.random.default_rng(seed)
    options = Options(
        policy=policy,
        l2_policy=l2_policy,
        layout="random",
        shuffle_window=None,
        slicing=None,
        max_memory_bytes=DEFAULT_MEMORY_BYTES,
    )
    fast = Hierarchy(scenarios[0], options, random)
    fast.fit(scenarios[0])
    naive = reference.Hierarchy(
        None, naive_level(fast.cache.l2, l2_policy), naive_level(fast.cache.llc, policy)
    )
    lines = [
        reference.Line(line["owner"] // 2, line["owner"] % 2 == 0, line["l2_set"], line["llc_set"])
        for line in fast.cache.lines
    ]
    for scenario in scenarios:
        naive.scenario = scenario
        fast.fit(scenario)
        cache = fast.cache
        levels.restart_clock(cache.l2)
        levels.restart_clock(cache.llc)
        for number in random.integers(len(lines), size=ACCESSES_PER_PHASE):
            events = IO_EVENTS | CPU_EVENTS if lines[number].is_io else CPU_EVENTS
            event = random.choice(list(events))
            naive.reads = naive.writes = naive.premature = cache.rules["fired"] = 0
            hit = events[event](naive, lines[number])
            reads, writes, _ = replay(cache, np.array([(event, number, 1)], records.ACCESS))

            fired = cache.rules["actions"] * cache.rules["fired"]
            premature = fired[:, codes.LLC_EVICTION, codes.PENDING :] & codes.WRITE_MEMORY
            assert (reads, writes) == (naive.reads, naive.writes)
            assert (fired & codes.HIT).any() == hit
            assert np.count_nonzero(premature) == naive.premature
            assert places(cache.lines) == [naive.places(line) for line in lines]
        assert [bool(state & codes.DIRTY) for state in cache.lines["state"]] == [
            line.dirty for line in lines
        ]
