"""Published orderings that must emerge from the mechanisms. The examples hold the set-ups."""

import csv
from importlib import import_module
from pathlib import Path

import a4
import cachedirector
import pytest
import sweeper
from matplotlib import pyplot

from tests.sim import cat_contention

CAT_CONTENTION = Path(__file__).parents[2] / "validation" / "data" / "cat-contention.csv"
TESTBED = a4.Testbed(shrink=32)


def worst_first(by_mask):
    return sorted(by_mask, key=by_mask.get, reverse=True)


def rising(values):
    values = list(values)
    return values == sorted(set(values))


def test_cat_contention_has_the_measured_orderings():
    rows = list(csv.DictReader(CAT_CONTENTION.read_text("utf-8").splitlines()))
    simulated = cat_contention.llc_misses_per_s()

    def rankings(column, index):
        measured = {int(row["neighbour_mask"], 16): int(row[column]) for row in rows}
        return worst_first(measured), worst_first({m: both[index] for m, both in simulated.items()})

    measured, ours = rankings("neighbour_llc_misses", 0)
    assert ours[:3] == measured[:3] == [0x600, 0x300, 0x003]
    measured, ours = rankings("forwarder_llc_misses", 1)
    assert ours[0] == measured[0] == 0x003
    assert set(ours[:5]) == set(measured[:5])  # all that overlap its own or the Shared ways
    assert simulated[0x0C0][1] > 2 * simulated[0x030][1]


def test_untouched_packets_cause_latent_contention_alone():
    xmem = {mask: both[0] for mask, both in TESTBED.misses_by_xmem_mask("none").items()}
    assert xmem[0x600] > xmem[0x0C0] + 0.2
    assert xmem[0x030] == xmem[0x003] == pytest.approx(xmem[0x0C0], abs=0.005)


@pytest.mark.parametrize("change", [{"ddio_ways": 0}, {"cpu_read_moves_to": "l2"}])
def test_directory_contention_needs_ddio_and_the_move_to_the_shared_ways(change):
    misses = TESTBED.misses_by_xmem_mask(**change)
    assert misses[0x003][0] == pytest.approx(misses[0x0C0][0], abs=0.005)
    assert misses[0x030][0] > misses[0x0C0][0] + 0.1


def test_without_ddio_all_storage_goes_through_memory():
    for traffic in TESTBED.traffic_by_block_kib(ddio=False).values():
        assert traffic == pytest.approx((10.5e9, 10.5e9), rel=0.01)


def test_fewer_ways_for_storage_help_its_neighbour():
    xmem = a4.XMEM | {"cat_mask": 0x1E0}
    mixes = (
        TESTBED.mix(xmem, a4.FIO | {"ddio": False, "cat_mask": mask})
        for mask in (0x100, 0x180, 0x1C0, 0x1E0)
    )
    assert rising(TESTBED.measure(mix).workloads[0].llc_miss for mix in mixes)


def test_with_sweeper_only_premature_write_backs_are_left():
    swept = sweeper.steady(sweeper.store(2048, sweeper=True), 64, backlog=250)
    accesses = swept.memory_accesses_per_packet
    assert accesses.buffer_evictions == pytest.approx(accesses.cpu_buffer_reads, rel=0.02)
    assert accesses.buffer_evictions > 1


def test_one_slice_isolates_better_than_two_ways():
    access_s = cachedirector.access_s_beside_a_neighbour(32)
    assert worst_first(access_s) == ["shared", "two CAT ways", "one slice"]


# The start of each result that must keep reproducing, even in a quick run.
REPRODUCED = {
    "a4": ["Latent", "Bloat", "Directory", "Storage's", "The same with storage's", "A4's verdict"],
    "cachedirector": ["Headroom", "A header", "Tail latency"],
    "iat": ["IAT's DDIO ways", "The switch's IPC", "The same against I/O-iso"],
    "sweeper": ["Write-backs", "Premature", "Peak rate against buffers"],
    "wang": [
        "Write hits",
        "The prefetcher",
        "A longer TX ring",
        "One overloaded",
        "Two overloaded",
        "The cores' LLC accesses",
    ],
}


@pytest.mark.parametrize("paper", REPRODUCED)
def test_a_papers_example(paper, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [paper, "--quick"])
    script = import_module(paper)
    findings, picture = script.main(script.study, script.__file__, script.__doc__)
    assert f"published: {findings[0].published}" in capsys.readouterr().out
    assert (tmp_path / f"{paper}.png").read_bytes().startswith(b"\x89PNG")
    for start in REPRODUCED[paper]:
        found = [each for each in findings if each.result.startswith(start)]
        assert found and all(each.reproduces for each in found), found
    assert all(ax.get_title() and ax.get_xlabel() for ax in picture.figure.axes)
    pyplot.close(picture.figure)
