import pytest
from pytest import approx

from dcamodel import InputError
from tests.traces.counters.layouts import PCIE_CSV, PCIE_TEXT
from tests.traces.counters.reading import summary, warned

HEADER = "Skt,PCIRdCur,RFO,CRd,DRd,ItoM,PRd,WiL\n"


def sample(total, miss, hit):
    return f"{HEADER}0,{total}(Total)\n0,{miss}(Miss)\n0,{hit}(Hit)\n"


GOOD = sample("100,20,0,0,80,0,5", "10,0,0,0,40,0,5", "90,20,0,0,40,0,0")


def test_full_and_partial_writes_are_kept_apart():
    socket = summary(GOOD)["sockets"]["0"]
    assert (socket["write_hit"], socket["full_write_hit"], socket["read_hit"]) == (0.6, 0.5, 0.9)


def test_columns_are_found_by_name():
    text = "ItoM,Skt,PCIeRdCur\n80,3,100\t(Total)\n20,3,10\t(Miss)\n60,3,90\t(Hit)\n"
    assert summary(text)["sockets"]["3"]["full_write_hit"] == 0.75


def test_a_log_without_e_names_the_command():
    result = summary(f"{HEADER}0,100,20,0,0,80,0,5\n" * 2)
    assert result["samples"] == 2
    assert result["sockets"]["0"]["write_hit"] is None
    assert result["sockets"]["0"]["full_writes"] == 160
    assert warned(result, "pcm-pcie -e")


def test_counts_are_per_interval():
    assert summary(GOOD)["sockets"]["0"]["pcie_write_bytes_per_s"] == 6400
    assert summary(GOOD, interval_s=4)["sockets"]["0"]["pcie_write_bytes_per_s"] == 1600
    assert summary(PCIE_TEXT)["sockets"]["0"]["pcie_write_bytes_per_s"] == 20e6 * 64 / 2


def test_suffixes_become_bounds():
    socket = summary(PCIE_TEXT)["sockets"]["0"]
    assert socket["full_write_hit"] == approx(10 / 19)
    assert socket["bounds"]["full_write_hit"] == approx([10 / 20, 11 / 19])
    assert socket["write_hit_from_bytes"] == approx(710 / 1340)
    assert summary(GOOD)["sockets"]["0"]["bounds"]["full_write_hit"] == [0.5, 0.5]


@pytest.mark.parametrize(
    "bad",
    [
        sample(f"100,20,0,0,{14 * 2**48},0,5", "10,0,0,0,40,0,5", "90,20,0,0,40,0,0"),
        sample("100,20,0,0,80,0,5", "10,0,0,0,90,0,5", f"90,20,0,0,{2**64 - 10},0,0"),
        sample("100,20,0,0,80,0,5", "10,0,0,0,0,0,5", "90,20,0,0,81,0,0"),
    ],
)
def test_wrapped_counters_are_dropped(bad):
    result = summary(GOOD + bad + GOOD)
    assert result["sockets"]["0"]["full_write_hit"] == 0.5
    assert result["sockets"]["0"]["samples"] == 2
    assert warned(result, "wrapped")
    with pytest.raises(InputError, match="wrapped"):
        summary(bad)


def test_a_wrapped_hit_count_of_mmio_costs_no_sample():
    result = summary(sample("100,0,0,0,80,0,5", "10,0,0,0,40,0,7", f"90,0,0,0,40,0,{2**64 - 2}"))
    assert result["sockets"]["0"]["full_write_hit"] == 0.5
    assert warned(result, "wrapped")


def test_dead_counters_do_not_dilute_the_rate():
    result = summary(GOOD + sample(*["0,0,0,0,0,0,0"] * 3))
    assert result["sockets"]["0"]["pcie_write_bytes_per_s"] == 6400
    assert warned(result, "dead")


def test_frozen_counters_are_dropped():
    last = "".join(PCIE_CSV.splitlines(keepends=True)[-7:])
    result = summary(PCIE_CSV + last * 20)
    assert result["sockets"] == summary(PCIE_CSV)["sockets"]
    assert warned(result, "frozen")
    constant = summary(last * 4)
    assert constant["sockets"]["0"]["samples"] == 4
    assert warned(constant, "frozen")


def test_a_last_sample_cut_anywhere_is_dropped():
    start = PCIE_CSV.rindex("Skt")
    clean = summary(PCIE_CSV[:start])
    for end in range(start, len(PCIE_CSV) - 1):
        result = summary(PCIE_CSV[:end])
        assert (result["samples"], result["sockets"]) == (2, clean["sockets"]), end
        assert warned(result, "cut short") or end <= start + len(HEADER)
    assert summary(PCIE_CSV[:-1]) == summary(PCIE_CSV)


def test_a_damaged_row_costs_one_sample():
    lines = PCIE_CSV.splitlines(keepends=True)
    for missing in range(8, 14):
        assert summary(lines[:missing] + lines[missing + 1 :])["samples"] == 2


def test_a_programs_output_between_rows_is_passed_over():
    assert summary(GOOD.replace("(Miss)\n", "(Miss)\n2 ports started\n")) == summary(GOOD)


def test_a_layout_without_device_writes_is_refused():
    with pytest.raises(InputError, match="without both ItoM and PCIRdCur"):
        summary("Skt,PCIeRdCur,PCIeNSRd\n0,1,2\n")
