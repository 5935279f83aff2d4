import re

import pytest

from dcamodel import predict, recommend
from dcamodel.advice.telling.explanation import _effect_of_ways
from dcamodel.base.units import parse_bytes
from tests.scenarios import router

NEIGHBOUR = {"kind": "memory", "name": "kv", "cores": 2, "working_set": "1 GiB", "rate": "20 GB/s"}


def test_a_working_set_is_named_and_no_ways_are_offered_for_it():
    scenario = router(rx_ring=256, touch="none", app_working_set="32MiB", app_lines_per_packet=8)
    result = recommend(scenario, "1 GB/s")
    assert "the workload's working set" in result.reason.split(". ")[0]
    assert (result.ddio_ways, "will not help" in result.reason) == (2, True)


def test_a_write_budget_is_explained_by_whose_writes_they_are():
    scenario = router().with_workload(**NEIGHBOUR)
    assert "kv's working set" in recommend(scenario, "1 GB/s").reason
    reason = recommend(scenario, write_budget="1 GB/s").reason
    assert "is written to memory" in reason
    assert "router's data" in reason
    assert "kv" not in reason


def test_a_stall_is_the_headline_and_the_nearest_ring_is_offered():
    result = recommend(router(), "20 GB/s", stall="1ms")
    assert "A stall of 1 ms overflows" in result.summary.splitlines()[0]
    assert result.alternative.rx_ring == 4096


@pytest.mark.parametrize("budget", ["100 MB/s", "10 GB/s", "21 GB/s", "24 GB/s"])
def test_more_ways_are_never_both_advised_and_useless(budget):
    result = recommend(router(touch="all").with_workload(**NEIGHBOUR), budget)
    assert result.ddio_ways == 2 or "will not help" not in result.reason


def test_data_that_is_only_sent_is_not_blamed_on_the_ddio_ways():
    result = recommend(router(mode="transmit", pool_buffers=65536))
    assert "only transmitted" in result.reason
    assert max(result.causes, key=lambda cause: cause.bytes_per_s).cause == "other"


def test_a_hump_in_the_ways_is_pointed_out():
    assert _effect_of_ways({2: 1.5e9, 3: 3e9, 4: 9e9, 5: 1e8}, 2, 5) == (
        "A few more ways make it worse: 9 GB/s with 4, and it falls below today's only from 5."
    )


def test_a_rate_that_no_core_could_handle_is_flagged():
    absurd = router(cores=1, rx_ring=256, packet_bytes=64, rate="568 Mpps")
    assert "leaves 1.76 ns for a packet" in predict(absurd).warnings[0]
    assert "No core can handle" in recommend(absurd).warnings[0]
    assert not predict(router(cores=1, packet_bytes=64, rate="30 Mpps")).warnings


def test_buffers_of_a_page_each_are_said_to_use_few_sets():
    in_pages = recommend(router(stack="xdp", rx_ring=256, packet_bytes=1500))
    assert "alignment leaves them only 38% of the sets" in in_pages.reason  # 24 lines of 64
    assert "alignment" not in recommend(router()).reason


def test_no_sizes_are_blamed_that_would_fit():
    crowded, aligned = (recommend(router(stack="xdp", rx_ring=ring)) for ring in (2048, 256))
    demand, room = re.search(r"\((.+?) for (.+?)\)", crowded.reason).groups()
    assert parse_bytes(demand, 0, 1 << 40) > parse_bytes(room, 0, 1 << 40)
    assert "reaches memory" in aligned.reason
    assert "iB for" not in aligned.reason
