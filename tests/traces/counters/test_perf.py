import pytest
from pytest import approx

from dcamodel.traces.counters.stream import read_samples
from tests.traces.counters import layouts
from tests.traces.counters.reading import summary, warned

TOR = "unc_cha_tor_inserts.io"


def log(events, scope="S0,1,", unit=""):
    return "".join(f"  2.000000000,{scope}{n},{unit},{name},9,100.00,,\n" for name, n in events)


def test_ice_lake_events():
    socket = summary(layouts.PERF_CSV)["sockets"]["0"]
    assert (socket["full_write_hit"], socket["read_hit"]) == approx((0.7, 0.9))
    assert socket["write_hit"] == approx((23 * 0.7 + 1) / 24)


@pytest.mark.parametrize(
    "line",
    [
        "  2.000000000,S0,1,1024.50,MiB,uncore_imc/cas_count_read/,9,100.00,,",
        "  2.000000000,S0,1,1024,50,MiB,uncore_imc/cas_count_read/,9,100,00,0,5,GB/sec",
        "  2.000000000;S0;1;1024,50;MiB;uncore_imc/cas_count_read/;9;100,00;;",
        "  2.000000000,1024,50,MiB,uncore_imc/cas_count_read/,9,100,00,,",
        '"2","S0","1","1,024.50","MiB","uncore_imc/cas_count_read/","9","100"',
        "  2.000000000 S0   1   1.024,50 MiB  uncore_imc/cas_count_read/",
        "  2.000000000 S0   1   1\N{NARROW NO-BREAK SPACE}024,50 MiB  uncore_imc/cas_count_read/",
    ],
)
def test_mebibytes_in_any_locale(line):
    assert summary(line)["sockets"]["0"]["memory_read_bytes_per_s"] == 1024.5 * 2**20 / 2


def test_json_with_decimal_commas():
    socket = summary(layouts.PERF_JSON)["sockets"]["1"]
    assert (socket["memory_read_bytes_per_s"], socket["memory_write_bytes_per_s"]) == (32e3, 16e3)


def test_text():
    socket = summary(layouts.PERF_TEXT)["sockets"]["0"]
    assert (socket["full_write_hit"], socket["memory_write_bytes_per_s"]) == (0.75, 2**30)


def test_text_without_intervals_uses_the_elapsed_time():
    result = summary(
        " Performance counter stats for 'system wide':\n\n"
        "      1,000,000      unc_m_cas_count.rd\n\n       4.000000000 seconds time elapsed\n"
    )
    assert result["sockets"]["0"]["memory_read_bytes_per_s"] == 16e6
    assert warned(result, "--per-socket")


def test_csv_without_intervals_needs_one_for_rates():
    text = "S0,1,1000,,unc_m_cas_count.rd,9,100.00,,\n"
    assert summary(text)["sockets"]["0"]["memory_read_bytes_per_s"] is None
    assert summary(text, interval_s=2)["sockets"]["0"]["memory_read_bytes_per_s"] == 32e3


def test_subchannels_are_added_but_two_families_are_not():
    events = [("unc_m_cas_count_sch0.rd", 100), ("unc_m_cas_count_sch1.rd", 300)]
    events.append(("uncore_imc/cas_count_read/", 400))
    assert summary(log(events))["sockets"]["0"]["memory_read_bytes_per_s"] == 400 * 64 / 2


def test_broadwell_totals_and_misses_are_in_bytes():
    events = [("LLC_REFERENCES.PCIE_WRITE", 6400), ("LLC_MISSES.PCIE_NON_SNOOP_WRITE", 1600)]
    events += [("LLC_REFERENCES.PCIE_READ", 640), ("LLC_MISSES.PCIE_READ", 704)]
    socket = summary(log(events, unit="Bytes"))["sockets"]["0"]
    assert (socket["full_write_hit"], socket["read_hit"], socket["full_writes"]) == (0.75, 0, 100)


def test_skylakes_raw_events_have_commas_in_their_names():
    events = [("uncore_cha/event=0x35,umask=0x14,config1=0x49033/", 60), (f"{TOR}_miss_itom", 40)]
    events += [(f"{TOR}_hit", 9), (f"{TOR}_miss", 1)]
    socket = summary(log(events))["sockets"]["0"]
    assert (socket["full_write_hit"], socket["io_hit"]) == (0.6, 0.9)


def test_skylakes_port_traffic_is_not_taken_for_misses():
    result = summary(log([("LLC_MISSES.PCIE_READ", 640), ("LLC_MISSES.PCIE_WRITE", 640)]))
    assert result["sockets"]["0"]["read_hit"] is None
    assert warned(result, "port traffic")


def test_a_hit_count_without_its_miss_count_is_dropped():
    good = log([(f"{TOR}_hit_itom", 60), (f"{TOR}_miss_itom", 40)])
    bad = log([(f"{TOR}_hit_itom", 60), (f"{TOR}_miss_itom", "<not counted>")])
    result = summary(good + bad.replace("2.0", "4.0"))
    assert (result["sockets"]["0"]["full_write_hit"], result["not_counted"]) == (0.6, 1)


def test_a_short_last_interval_has_its_own_length():
    second = log([("unc_m_cas_count.wr", 50)]).replace("2.0", "2.1")
    result = summary(log([("unc_m_cas_count.wr", 1000)]) + second)
    assert result["sockets"]["0"]["memory_write_bytes_per_s"] == approx(32e3)


@pytest.mark.parametrize("text", [layouts.PERF_CSV, layouts.PERF_JSON])
def test_a_cut_interval_is_dropped(text):
    result = summary(text[:-60])
    assert result["samples"] == summary(text)["samples"] - 1
    assert warned(result, "cut short")


@pytest.mark.parametrize(
    ("prefix", "scope", "core"),
    [("CPU3,", "CPU3", "3"), ("S1-D0-C2,2,", "S1-D0-C2", "S1-D0-C2"), ("", "all", "all")],
)
def test_raw_events_and_core_rates_by_scope(prefix, scope, core):
    events = [("mem_load_retired.l3_hit", 30), ("mem_load_retired.l3_miss", 10), ("Mine", 7)]
    (sample,) = read_samples(log(events, prefix).splitlines())
    assert sample.events[scope]["mine"] == 7
    assert (sample.cores[core].l3_hit, sample.time_s, sample.interval_s) == (0.75, 2, 2)


def test_uncore_events_by_cpu_stand_for_sockets():
    text = log([("unc_m_cas_count.rd", 10)], "CPU0,") + log([("unc_m_cas_count.rd", 20)], "CPU18,")
    assert summary(text)["sockets"]["1"]["memory_read_bytes_per_s"] == 640


def test_a_named_event_inside_its_unit():
    events = [(f"uncore_cha/{TOR}_hit_itom/", 60), (f"uncore_cha/{TOR}_miss_itom/", 40)]
    assert summary(log(events))["sockets"]["0"]["full_write_hit"] == 0.6


@pytest.mark.parametrize(
    "spelling",
    [
        "uncore_cha/event=0x35,umask=0xcc43{}04/",
        "cha/event=53,umask=0x04,umask_ext=0xCC43{}/",
        "uncore_cha/config=0xcc43{}00000435/",
        "uncore_cha/rcc43{}00000435/",
    ],
)
def test_device_events_by_their_codes(spelling):
    for outcomes in ({"fd": 75, "fe": 25}, {"ff": 100, "fe": 25}):
        events = [(spelling.format(code), count) for code, count in outcomes.items()]
        assert summary(log(events))["sockets"]["0"]["full_write_hit"] == 0.75


@pytest.mark.parametrize(
    ("event", "read", "write"), [(4, 0x3, 0xC), (4, 0xF, 0x30), (5, 0xCF, 0xF0)]
)
def test_memory_events_by_their_codes(event, read, write):
    name = f"uncore_imc/event={event:#x},umask={{:#x}}/".format
    socket = summary(log([(name(read), 2000), (name(write), 1000)]))["sockets"]["0"]
    assert socket["memory_read_bytes_per_s"] == 2 * socket["memory_write_bytes_per_s"] == 64_000


@pytest.mark.parametrize("row", ["{}.000000000   {}   {}\n", "{}.000000000;{};;{};9;100.00;;\n"])
def test_a_unit_that_is_added_to_the_name_in_every_interval(row):
    text = "".join(
        row.format(second, 1000 + second, "unc_m_cas_count.rd" + f" [uncore_imc_{unit}]" * second)
        for second in range(1, 40)
        for unit in (0, 1)
    )
    result = summary(text)
    assert (result["samples"], result["sockets"]["0"]["memory_read_bytes_per_s"]) == (39, 130_560)


def test_a_row_that_cannot_be_read_does_not_vanish_unsaid():
    text = "1.000000000   5   cycles\n2.000000000   5   cycles {odd} {suffix}\n"
    assert warned(summary(text), "dropped a row")
