import json

import pytest

from dcamodel import InputError
from dcamodel.traces.nic import read_nic_report
from dcamodel.traces.nic_sizes import packet_sizes

RINGS = "Pre-set maximums:\nRX:\t8192\nTX:\t8192\nCurrent hardware settings:\nRX:\t512\nTX:\t256\n"
CHANNELS = (
    "Pre-set maximums:\nRX: n/a\nCombined: 64\n"
    "Current hardware settings:\nRX: n/a\nTX: n/a\nOther: 1\nCombined: 6\n"
)


def report(text):
    return read_nic_report(text.splitlines(True))


def test_the_current_settings_are_read_and_not_the_maximums():
    both = report(CHANNELS + RINGS)
    assert (both.rx_ring, both.rx_queues) == (512, 6)
    assert report(CHANNELS.replace("RX: n/a\nTX", "RX: 2\nTX")).rx_queues == 8
    with pytest.raises(InputError, match="no current hardware settings"):
        report(RINGS.partition("Current")[0])


@pytest.mark.parametrize(
    "names",
    [
        (
            "rx_64_bytes_phy",
            "rx_512_to_1023_bytes_phy",
            "rx_1024_to_1518_bytes_phy",
            "rx_bytes_phy",
        ),
        ("port.rx_size_64", "port.rx_size_1023", "port.rx_size_1522", "port.rx_bytes"),
        ("rx_size_64.nic", "rx_size_1023.nic", "rx_size_1522.nic", "rx_bytes.nic"),
    ],
)
def test_buckets_and_the_byte_counter_give_back_imix(names):
    counts = (7, 4, 1, 7 * 64 + 4 * 594 + 1518)
    text = "".join(f"   {name}: {count}\n" for name, count in zip(names, counts, strict=True))
    assert packet_sizes(report(text + " port.tx_size_64: 99\n").counters()) == {
        60: 7,
        590: 4,
        1514: 1,
    }


def test_a_low_mean_shows_that_large_frames_are_not_full():
    counters = {"rx_1024_to_1518_bytes_phy": 10, "rx_bytes_phy": 11_000}
    assert packet_sizes(counters) == {1096: 10}


def test_dpdk_telemetry():
    xstats = {"rx_good_packets": 10, "rx_good_bytes": 8000, "rx_q0_packets": 4, "rx_q1_packets": 6}
    replies = ({"/ethdev/xstats": xstats}, {"/ethdev/rx_queue": {"nb_desc": 2048}})
    dpdk = report("".join(f"--> {json.dumps(reply, indent=2)}\n" for reply in replies))
    assert (dpdk.format, dpdk.rx_ring, dpdk.queue_packets()) == ("dpdk", 2048, {0: 4, 1: 6})
    assert packet_sizes(dpdk.counters()) == {800: 1}


def test_readings_are_subtracted():
    readings = [f"NIC statistics:\n rx_packets: {n}\n rx_bytes: {100 * n}\n" for n in (5, 7, 20)]
    assert report("".join(readings)).counters() == {"rx_packets": 15, "rx_bytes": 1500}
    with pytest.raises(InputError, match="earlier reading first"):
        report("".join(reversed(readings))).counters()


def test_counts_as_text_are_read_but_half_a_number_is_not():
    text = '{"rx_good_packets": "10", "rx_good_bytes": 8000.0, "rx_q0_packets": 1.2e6}'
    assert report(text).counters() == {"rx_good_packets": 10, "rx_good_bytes": 8000}
