"""Logs that look like something they are not. Each kind gets its right value, or a warning."""

import pytest
from pytest import approx

from dcamodel.traces.counters.notes import LogNotes
from dcamodel.traces.counters.stream import read_samples
from tests.traces.counters.reading import summary, warned

WRITES = "unc_m_cas_count.wr"


def perf(*rows, time_s=1.0):
    """Each row is a scope, a count and an event."""
    return "".join(
        f"{time_s:.9f};{scope}{';1' * (scope[0] != 'C')};{count};;{event};9;100.00;;\n"
        for scope, count, event in rows
    )


def written_lines(result):
    rates = {name: each["memory_write_bytes_per_s"] for name, each in result["sockets"].items()}
    return {name: rate and approx(rate / 64) for name, rate in rates.items()}


@pytest.mark.parametrize("event", ["uncore_imc_0/cas_count_write/", f"{WRITES} [uncore_imc_3]"])
def test_one_channel_is_not_a_socket(event):
    result = summary(perf(("S0", 100, event)))
    assert written_lines(result) == {"0": None}
    assert warned(result, "one memory channel")


def test_numbered_channels_are_added_and_counted():
    rows = [("S0", 100, f"uncore_imc_{n}/cas_count_write/") for n in (0, 3)]
    result = summary(perf(*rows))
    assert written_lines(result) == {"0": 200}
    assert warned(result, "2 numbered channels")
    merged = summary(perf(*rows, ("S0", 600, "uncore_imc/cas_count_write/")))
    assert (written_lines(merged), merged["warnings"]) == ({"0": 600}, [])


@pytest.mark.parametrize(
    ("events", "lines"),
    [
        ([WRITES] * 2, 100),
        ([WRITES, f"uncore_imc/{WRITES}/"], 100),
        ([f"uncore_imc_{n}/cas_count_write/" for n in (0, 0, 1, 1, 2, 2, 3, 3)], 400),
    ],
)
def test_an_event_listed_twice_counts_once(events, lines):
    result = summary(perf(*(("S0", 100, event) for event in events)))
    assert written_lines(result) == {"0": lines}
    assert warned(result, "more than once")


def test_a_repeated_hit_event_does_not_tilt_the_rate():
    rows = [("S0", 60, "itom_hit"), ("S0", 40, "itom_miss")]
    rows.append(("S0", 60, "unc_cha_tor_inserts.io_hit_itom"))
    assert summary(perf(*rows))["sockets"]["0"]["full_write_hit"] == 0.6


def test_user_and_kernel_counts_are_not_repeats():
    rows = [("S0", 30, "cycles:u"), ("S0", 70, "cycles:k"), ("S0", 200, "instructions")]
    assert summary(perf(*rows))["cores"]["S0"]["ipc"] == 2


def test_an_old_perfs_row_for_each_unit_is_added():
    result = summary(perf(*[("S0", 100, WRITES)] * 6))
    assert written_lines(result) == {"0": 600}
    assert warned(result, "one row for each channel")


@pytest.mark.parametrize(
    ("scopes", "snc", "lines"),
    [
        ([f"CPU{n}" for n in range(0, 192, 32)], None, {"0": 6, "1": 15}),
        (["N0", "N1", "N2", "N3"], 2, {"0": 3, "1": 7}),
        (["CPU0", "CPU1", "CPU2", "CPU3"], 2, {"0": 4, "1": 6}),
        (["N0", "N1"], None, {"0": 1, "1": 2}),
    ],
)
def test_clusters_are_not_sockets(cli, tmp_path, scopes, snc, lines):
    (tmp_path / "log").write_text(perf(*((s, n, WRITES) for n, s in enumerate(scopes, 1))))
    result = cli("counters", tmp_path / "log", "--json", *(["--snc", snc] if snc else [])).json
    assert written_lines(result) == lines
    assert warned(result, "SNC") == (snc is None)


def test_a_known_topology_places_each_cpu():
    notes = LogNotes(sockets_by_cpu={0: 1, 8: 1})
    (sample,) = read_samples(perf(("CPU0", 1, WRITES), ("CPU8", 2, WRITES)).splitlines(), notes)
    assert (sample.sockets[1].memory_write_bytes_per_s, notes.warnings) == (192, ())


@pytest.mark.parametrize(
    ("times_s", "warning"),
    [
        ([122, 124, 126, 128], "starts late"),
        ([4, 6, 8], "starts late"),
        ([122, 124], "--interval"),
        ([2, 4, 60, 62], "cut out"),
        ([2, 4, 2, 4, 6], None),
    ],
)
def test_samples_that_were_cut_out_do_not_stretch_the_next(times_s, warning):
    result = summary("".join(perf(("S0", 100, WRITES), time_s=time_s) for time_s in times_s))
    assert written_lines(result) == {"0": 50}
    assert warned(result, warning) if warning else not result["warnings"]


def test_a_sample_that_perf_was_late_for_keeps_its_length():
    text = "".join(perf(("S0", n, WRITES), time_s=t) for n, t in [(50, 1), (50, 2), (200, 6)])
    assert (written_lines(summary(text)), summary(text)["warnings"]) == ({"0": 50}, [])


def test_a_lone_late_sample_needs_its_interval():
    text = perf(("S0", 100, WRITES), time_s=122)
    assert warned(summary(text), "--interval")
    assert written_lines(summary(text, interval_s=2)) == {"0": 50}


def test_broadwells_raw_write_events():
    event = "uncore_cbox/event=0x35,umask={},filter_opc=0x1c8,filter_tid=0x3e,tid_en=1/"
    text = perf(("S0", 100, event.format("0x1")), ("S0", 25, event.format("0x3")))
    assert summary(text)["sockets"]["0"]["full_write_hit"] == 0.75
    assert not summary(text.replace(",tid_en=1", ""))["sockets"]
    assert warned(summary(perf(("S0", 9, "llc_references.pcie_write"))), "tid_en")


def test_all_requests_outrank_retired_loads():
    rows = [("CPU0", 1, "mem_load_retired.l3_hit"), ("CPU0", 0, "mem_load_retired.l3_miss")]
    rows += [("CPU0", 80, "longest_lat_cache.reference"), ("CPU0", 20, "longest_lat_cache.miss")]
    assert summary(perf(*rows))["cores"]["0"] == {"l3_hit": 0.75, "l2_misses": 80, "l3_misses": 20}


def memory(*rows):
    header = ",,SKT0,SKT0,SKT1,SKT1\nDate,Time" + ",Mem Read (MB/s),Mem Write (MB/s)" * 2 + "\n"
    return header + "".join(f"2025-01-01,10:00:{n:02},{row}\n" for n, row in enumerate(rows))


@pytest.mark.parametrize("unread", ["0.00,0.00", "-1.00,-1.00", "900.00,0.00"])
def test_an_unread_socket_is_not_an_idle_one(unread):
    result = summary(memory(f"{unread},1600.00,640.00"))
    assert written_lines(result) == {"0": None, "1": 1e7}
    assert warned(result, "not measured")


def test_one_column_that_freezes_is_dropped():
    writes = [1000, 1010, 1005, *[1020] * 25]
    result = summary(memory(*(f"{2000 + n},{write},5,5" for n, write in enumerate(writes))))
    assert result["sockets"]["0"]["memory_write_bytes_per_s"] == approx((3015 + 4080) / 7 * 1e6)
    assert warned(result, "dropped frozen memory_write")


def pqos(row):
    header = "    CORE   IPC   MISSES   LLC[KB]  MBL[MB/s]  MBR[MB/s]\n"
    return "".join(f"TIME 2025-02-03 09:12:2{n}\n{header}  0 {row.format(n=n)}\n" for n in range(5))


@pytest.mark.parametrize(
    ("row", "dropped", "warning"),
    [
        ("1.5 281470412k 230{n}.0 30{n}.1 1.7", "l3_misses", "impossible"),
        ("1.5 900{n}k 230{n}.0 0.0 0.0", "local_memory_bytes_per_s", "dead"),
        ("1.5 0k 230{n}.0 30{n}.1 1.7", "l3_misses", "dead"),
        ("1.5 9000k 230{n}.0 30{n}.1 1.7", None, "frozen"),
        ("1.5 900{n}k 230{n}.0 305.1 1.7", None, "frozen"),
    ],
)
def test_one_bad_column_of_pqos(row, dropped, warning):
    result = summary(pqos(row))
    assert result["cores"]["0"]["ipc"] == 1.5
    assert dropped not in result["cores"]["0"]
    assert warned(result, warning)


@pytest.mark.parametrize(
    ("subject", "cells", "name"), [("PID,Core", '"7",4,5,6', "pid 7"), ("Core", "0,2-3", "0,2-3")]
)
def test_an_unquoted_list_of_cores(subject, cells, name):
    text = f"Time,{subject},IPC,LLC Misses\n2020-05-14 08:30:10,{cells},1.62,7228\n"
    assert summary(text)["cores"] == {name: {"ipc": 1.62, "l3_misses": 7228}}
    assert summary(text.replace(",", ";").replace("1.62", "1,62")) == summary(text)


def test_ivy_bridges_columns():
    text = "Skt,PCIeRdCur,PCIeNSRd,PCIeWiLF,PCIeItoM,PCIeNSWr,PCIeNSWrF\n"
    text += "0,100,0,50,200,0,0(Total)\n0,10,0,0,60,0,0(Miss)\n0,90,0,50,140,0,0(Hit)\n"
    result = summary(text)
    socket = result["sockets"]["0"]
    assert (socket["full_write_hit"], socket["read_hit"]) == (0.7, 0.9)
    assert warned(result, "bypass DDIO")
