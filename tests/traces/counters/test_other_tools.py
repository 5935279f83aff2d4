import pytest
from pytest import approx

from dcamodel import InputError
from dcamodel.traces.counters.stream import read_samples
from tests.traces.counters import layouts
from tests.traces.counters.reading import summary, warned
from validation.constructed_logs import memory_csv


def traffic(result, socket="0"):
    figures = result["sockets"][socket]
    return figures["memory_read_bytes_per_s"], figures["memory_write_bytes_per_s"]


def test_a_second_socket_shifts_pcm_memorys_columns():
    result = summary(memory_csv([(2000, 3000)] * 3, socket=1))
    assert traffic(result, "1") == approx((2e9, 3e9), rel=0.01)
    assert traffic(result, "0") == (10e6, 5e6)


def test_pcm_memory_text_with_three_sockets_leaves_out_persistent_memory():
    result = summary(layouts.MEMORY_TEXT * 2)
    assert result["samples"] == 2
    assert [traffic(result, n) for n in "012"] == [(1e8, 1.1e8), (2e8, 2.1e8), (3e8, 3.105e8)]


def test_pcm_memory_text_filtered_by_grep():
    text = "".join(line for line in layouts.MEMORY_TEXT.splitlines(True) if "NODE 0 Mem " in line)
    result = summary(text.replace("NODE", "SKT ") * 3)
    assert (result["samples"], traffic(result)) == (3, (1e8, 1.1e8))


def test_pcm_memory_text_cut_inside_a_number():
    cut = layouts.MEMORY_TEXT[: layouts.MEMORY_TEXT.index("310.50") + 2]
    result = summary(layouts.MEMORY_TEXT + cut)
    assert (result["samples"], traffic(result, "2")) == (1, (3e8, 3.105e8))
    assert warned(result, "cut short")


@pytest.mark.parametrize(("bad", "word"), [((0, 0), "dead"), ((1.8e13, 3000), "wrapped")])
def test_unusable_memory_counters_are_never_averaged(bad, word):
    result = summary(memory_csv([(2000, 3000), bad, (2000, 3000)]))
    assert traffic(result) == approx((2e9, 3e9), rel=0.01)
    assert warned(result, word)


@pytest.mark.parametrize("cut", [2, 3, 12, 40])
def test_a_cut_csv_row_is_dropped(cut):
    result = summary(layouts.MEMORY_CSV[:-cut])
    assert result["samples"] == 2
    assert warned(result, "cut short")


def test_a_csv_without_its_row_of_sockets_is_refused():
    with pytest.raises(InputError, match="which socket"):
        summary(layouts.MEMORY_CSV.splitlines(True)[1:])


def test_pcm_csv_is_in_gigabytes_per_interval_and_millions():
    result = summary(layouts.PCM_CSV)
    assert result["interval_s"] == 2  # across midnight
    assert traffic(result) == (3e9, 3e9)
    assert result["cores"]["3"] == {"ipc": 2.5, "l3_hit": 0.5, "l3_misses": 2e6}


def test_pcm_text_takes_its_interval_from_the_ticks_and_drops_dead_cores():
    result = summary(layouts.PCM_TEXT * 2)
    assert result["samples"] == 2
    assert traffic(result) == approx((2e9, 1e9), rel=1e-3)
    assert result["cores"]["0"]["l2_misses"] == 48e6
    assert result["cores"]["0"]["llc_occupancy_bytes"] == 960 * 1024
    assert result["cores"]["1"] == {}
    assert warned(result, "IPC of -1")


def test_pcm_gives_no_rate_for_an_interval_that_it_cannot_know():
    headless = layouts.PCM_TEXT.partition("\n")[2]
    assert traffic(summary(headless)) == (None, None)
    assert warned(summary(headless), "--interval")
    assert traffic(summary(headless, interval_s=4)) == (2e9, 1e9)


@pytest.mark.parametrize("header", ["Name,Part,", "Name,"])
def test_pcm_iio_csv_with_and_without_the_part_heading(header):
    result = summary(layouts.IIO_CSV.replace("Name,Part,", header) * 2, interval_s=3)
    assert result["samples"] == 2
    assert result["sockets"]["0"]["pcie_write_bytes_per_s"] == 10_000
    assert result["ports"]["Socket0/IIO Stack 1 - PCIe0/Part0"]["read_bytes_per_s"] == 400


def test_pcm_iio_text():
    result = summary(layouts.IIO_TEXT * 3)
    assert (result["samples"], list(result["sockets"])) == (3, ["1"])
    assert result["sockets"]["1"]["pcie_write_bytes_per_s"] == 12e9


def test_pqos_is_in_mebibytes_and_its_zero_sample_is_dropped():
    result = summary(layouts.PQOS_CSV)
    assert result["cores"]["pid 71"]["local_memory_bytes_per_s"] == 100 * 2**20
    assert warned(result, "all zero")


def test_pqos_text_may_reorder_its_rows():
    result = summary(layouts.PQOS_TEXT)
    assert (result["samples"], result["interval_s"]) == (2, 2)
    assert result["cores"]["4-7"]["local_memory_bytes_per_s"] == 30 * 2**20
    assert result["cores"]["1"]["l3_misses"] == 9_013_000


def test_pqos_uncore_references_are_hits():
    result = summary(
        "Time,Socket,LLC Misses Read,LLC Misses Write,LLC References Read,LLC References Write\n"
        '2026-01-01 10:00:00,"0",10,30,90,70\n'
    )
    assert (result["sockets"]["0"]["read_hit"], result["sockets"]["0"]["write_hit"]) == (0.9, 0.7)
    assert warned(result, "not verified")


def test_pcms_memory_table_pasted_alone():
    text = layouts.PCM_TEXT[layouts.PCM_TEXT.index("MEM") :]
    assert summary(text, interval_s=2)["sockets"]["0"]["memory_read_bytes_per_s"] == 4e9


def test_a_delay_in_milliseconds():
    assert summary("Update every 500 ms\n" + layouts.PCIE_CSV)["interval_s"] == 0.5


def test_one_long_step_is_a_pause_but_two_are_a_new_interval():
    header = "System,System,Socket 0,Socket 0,Socket 0\nDate,Time,EXEC,IPC,READ\n"
    rows = (f"2026-01-01,10:00:{second:02}.000,1,1,5\n" for second in (0, 1, 20, 21, 31, 41))
    samples = read_samples([*header.splitlines(True), *rows])
    assert [sample.interval_s for sample in samples] == [1, 1, 1, 1, 1, 10]


def test_a_devices_name_is_not_taken_for_a_part():
    text = layouts.IIO_TEXT.replace("A network card", "A card, one of its parts: Part 1")
    assert summary(text) == summary(layouts.IIO_TEXT)
