import pytest
from pytest import approx

from dcamodel.traces.nic.load import joined, load_between, load_of
from dcamodel.traces.nic.ports import NicOutputs
from tests.traces.nic.outputs import DRIVERS, LOST, PACKETS, SIZE, counters, reading, two_readings


def between(counts, seconds=2):
    return load_between(reading(counts, 0), reading(counts, 1), seconds)


def shown(*periods):
    """testpmd's statistics after each period of (packets a second, their size)."""
    text, packets, size_bytes = "", 0, 0
    for rate, size in periods:
        packets, size_bytes = packets + rate, size_bytes + rate * size
        text += (
            f"## NIC statistics for port 0 ##\n RX-packets: {packets} RX-missed: 0 "
            f"RX-bytes: {size_bytes}\n Rx-pps: {rate} Rx-bps: {8 * rate * size}\n"
        )
    outputs, warnings = NicOutputs(), []
    outputs.read(text.splitlines())
    return load_of(outputs.report(), None, warnings.append), warnings


@pytest.mark.parametrize("driver", DRIVERS)
def test_the_rate_is_what_was_offered_and_the_loss_a_share_of_that(driver):
    load = between(counters(DRIVERS[driver], LOST))
    assert (load.packets_per_s, load.drop_rate) == ((PACKETS + LOST) / 2, 0.2)
    assert between(counters(DRIVERS[driver])).drop_rate == 0


@pytest.mark.parametrize(
    "names", ["rx_packets=P,rx_bytes=B", DRIVERS["mlx5"] + ",tx_pause_ctrl_phy=P"]
)
def test_no_loss_is_claimed_where_none_would_be_counted(names):
    assert between(counters(names)).drop_rate is None


def test_failed_refills_are_not_lost_packets():
    assert between({"ipackets": 90, "imissed": 10, "rx_nombuf": 64_000}).drop_rate == 0.1


def test_an_idle_port_has_no_rate():
    assert between({"rx_packets": 0}).packets_per_s is None


@pytest.mark.parametrize(
    "names", ["rx_packets=0,tx_packets=P,tx_bytes=B", "ipackets=0,opackets=P,obytes=B"]
)
def test_a_port_that_only_sends(names):
    load = between(counters(names))
    assert (load.sends, load.packets_per_s, load.sizes) == (True, PACKETS / 2, {SIZE: 1})


def test_a_sender_is_still_told_of_its_rx_drops_and_of_merged_packets():
    counts = {"rx_packets": 90, "rx_bytes": 6000, "rx_out_of_buffer": 10}
    outputs, warnings = NicOutputs(), []
    outputs.read(two_readings(counts | {"tx_packets": 100, "tx_bytes": 6_000_000}).splitlines())
    assert load_of(outputs.report(), 1, warnings.append).sends
    assert [each[:21] for each in warnings] == ["the NIC dropped 10.0%", "packets average 60,00"]


def test_testpmds_rate_and_size_are_of_one_steady_period():
    load, warnings = shown(
        (0, 0), (9000, 64), (300, 1500), (1000, 1500), (1001, 1500), (999, 1500), (100, 1500)
    )
    assert (load.packets_per_s, load.sizes) == (999, {1500: 1})
    assert [each[:28] for each in warnings] == ["testpmd's rate is not steady"]
    assert shown((9000, 64), (700, 1500))[0].packets_per_s == 700
    assert shown((0, 0), (1000, 64), (1001, 64))[1] == []


def test_joined_ports_add_their_rates_and_weigh_the_rest():
    small = between({"rx_packets": 270, "rx_bytes": 27_000, "rx_dropped": 30})
    large = between({"rx_packets": 100, "rx_bytes": 100_000, "rx_dropped": 0})
    both = joined([small, large])
    assert (both.packets_per_s, both.drop_rate) == (200, approx(0.075))
    assert both.sizes == {100: 750_000, 1000: 250_000}
