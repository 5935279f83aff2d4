import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcamodel import InputError
from dcamodel.traces.nic.ports import NicOutputs
from tests.traces.mangling import mangled
from tests.traces.nic.outputs import DRIVERS, counters, reading, two_readings

RINGS = "Pre-set maximums:\nRX:\t8192\nTX:\t8192\nCurrent hardware settings:\nRX:\t512\nTX:\t256\n"
CHANNELS = (
    "Pre-set maximums:\nRX: n/a\nCombined: 64\n"
    "Current hardware settings:\nRX: n/a\nTX: n/a\nOther: 1\nCombined: 6\n"
)


def report(*texts, port=None):
    whole = NicOutputs()
    for text in texts:
        whole.read(text.splitlines(True))
    return whole.report(port)


def seen(nic):
    return nic.traffic.packets, nic.traffic.sizes


def port_stats(port, packets, size):
    return (
        f"  ###### NIC statistics for port {port}  ######\n"
        f"  RX-packets: {packets}  RX-missed: 0   RX-bytes:  {packets * size}\n  RX-nombuf:  0\n"
        f"  TX-packets: 7  TX-errors: 0   TX-bytes:  700\n\n  Throughput (since last show)\n"
        f"  Rx-pps:      {packets // 10}          Rx-bps:  1\n"
    )


def xstats(port, packets, size, indent=None):
    counts = {"rx_good_packets": packets, "rx_good_bytes": packets * size}
    return f"--> /ethdev/xstats,{port}\n{json.dumps({'/ethdev/xstats': counts}, indent=indent)}\n"


def test_the_current_settings_are_read_and_not_the_maximums():
    both = report(CHANNELS + RINGS)
    assert (both.rx_ring, both.tx_ring, both.rx_queues) == (512, 256, 6)
    assert report(CHANNELS.replace("RX: n/a\nTX", "RX: 2\nTX")).rx_queues == 8
    with pytest.raises(InputError, match="no current hardware settings"):
        report(RINGS.partition("Current")[0])


def test_channels_with_only_rx_and_tx_are_not_rings():
    nic = report("Channel parameters for eth0:\n" + RINGS.replace("512", "4"))
    assert (nic.rx_ring, nic.rx_queues) == (None, 4)


@pytest.mark.parametrize(
    ("reply", "wanted"),
    [
        ({"rx-max": 8160, "tx-max": 8160, "rx": 2048, "tx": 512}, (2048, 512, None)),
        ({"rx-max": 64, "combined-max": 64, "rx": 0, "other": 1, "combined": 8}, (None, None, 8)),
        ({"rx-max": 4, "tx-max": 4, "rx": 4, "tx": 1}, (None, None, 4)),
    ],
)
@pytest.mark.parametrize("indent", [None, 4])
def test_ethtool_json(reply, wanted, indent):
    nic = report(json.dumps([{"ifname": "eth0", **reply}], indent=indent, sort_keys=True))
    assert (nic.rx_ring, nic.tx_ring, nic.rx_queues) == wanted


def test_ethtools_standard_groups():
    rows = [{"low": 0, "high": 64, "val": 7}, {"low": 1024, "high": 1518, "val": 3}]
    reply = {"ifname": "eth0", "eth-mac": {"FramesReceivedOK": 10}, "rmon": {"rx-pktsNtoM": rows}}
    text = (
        "Standard stats for eth0:\neth-mac-FramesReceivedOK: 10\n"
        "rx-rmon-etherStatsPkts64Octets: 7\nrx-rmon-etherStatsPkts1024to1518Octets: 3\n"
    )
    assert seen(report(json.dumps([reply]))) == seen(report(text)) == (10, {60: 7, 1514: 3})


def test_dpdk_telemetry():
    counts = {"rx_good_packets": 10, "rx_good_bytes": 8000, "rx_q0_packets": 4, "rx_q1_packets": 6}
    replies = (
        {"/eal/app_params": ["--rxd=128", "--txd", "128"]},
        {"/ethdev/xstats": counts},
        {"/ethdev/rx_queue": {"nb_desc": 2048}},
        {"/ethdev/tx_queue": {"nb_desc": 512}},
    )
    dpdk = report("".join(f"--> {json.dumps(reply, indent=2)}\n" for reply in replies))
    assert (dpdk.tool, dpdk.rx_ring, dpdk.tx_ring) == ("DPDK", 2048, 512)
    assert (dpdk.traffic.queue_packets, seen(dpdk)) == ({0: 4, 1: 6}, (10, {800: 1}))
    assert report(json.dumps(replies[0])).tx_ring == 128


def test_telemetrys_plain_statistics():
    def stats(n):
        counts = {"ipackets": 4 * n, "ibytes": 5120 * n, "imissed": n, "q_ipackets": [3 * n, n, 0]}
        return json.dumps({"/ethdev/stats": counts})

    nic = report(stats(100), stats(200))
    assert seen(nic) == (400, {1280: 1})
    assert nic.traffic.queue_packets == {0: 300, 1: 100, 2: 0}
    assert "dropped 20.0%" in nic.traffic.doubts[0]


def test_testpmds_statistics_are_not_mixed_with_those_of_its_forwarding():
    stop = "--- Forward statistics for port 0 ---\n RX-packets: 5  RX-dropped: 0  RX-total: 5\n"
    nic = report(port_stats(0, 1000, 64), port_stats(0, 3000, 64) + stop)
    assert (seen(nic), nic.periods[-1]["rx-pps"]) == ((2000, {64: 1}), 300)


@pytest.mark.parametrize("show", [port_stats, xstats])
def test_ports_are_kept_apart(show):
    files = [show(0, 100 * n, 1000) + show(1, 300 * n, 1200) for n in (1, 2)]
    assert seen(report(*files)) == (300, {1200: 1})
    assert "only port 1 is read" in report(*files).doubts[0]
    assert seen(report(*files, port="0")) == (100, {1000: 1})
    assert not list(report(*files, port="0").doubts)
    with pytest.raises(InputError, match="unknown port '2'"):
        report(*files, port="2")


@pytest.mark.parametrize("variable", [None, "i", "port"])
def test_a_list_from_foreach_is_of_ports_and_not_of_readings(variable):
    ports = [{"ipackets": 10, "ibytes": 640}, {"ipackets": 50, "ibytes": 75_000}]
    listed = [({variable: n} if variable else {}) | each for n, each in enumerate(ports)]
    assert seen(report(json.dumps(listed))) == (50, {1500: 1})
    assert seen(report(json.dumps(listed), port="0")) == (10, {64: 1})
    timed = [{"time": n} | each for n, each in enumerate(ports)]
    assert report(json.dumps(timed)).traffic.packets == 40


@pytest.mark.parametrize(
    "text",
    [
        "Coalesce parameters for eth0:\nAdaptive RX: on  TX: on\nrx-usecs: 8\nrx-frames: 128\n",
        "rx-usecs: 8\nrx-frames: 128\nrx-frames-irq: n/a\n",
        '[{"ifname": "eth0", "rx": true, "rx-usecs": 8, "rx-frames": 128}]',
        "Features for eth0:\nrx-checksumming: on\nrx-vlan-filter: on\n",
    ],
)
def test_other_settings_of_ethtool_are_not_counters(text):
    nic = report(f"{text}\nNIC statistics:\n rx_packets: 5\n{RINGS}")
    assert (nic.readings, nic.counters, nic.rx_ring) == (1, {"rx_packets": 5}, 512)
    with pytest.raises(InputError, match="expected the output of ethtool -g"):
        report(text)


def test_what_testpmd_counted_before_it_was_cleared_is_forgotten():
    cleared = "testpmd> clear port stats all\n\n  NIC statistics for port 0 cleared\n"
    assert seen(report(port_stats(0, 9000, 64) + cleared + port_stats(0, 70, 1500))) == (
        70,
        {1500: 1},
    )


def test_one_ports_rings_are_not_given_to_another():
    nic = report("Ring parameters for eth0:\n" + RINGS, "$ ethtool -S eth1\nrx_packets: 5\n")
    assert nic.rx_ring is None
    assert "several ports (eth1, eth0)" in nic.doubts[0]


def test_readings_are_subtracted():
    readings = [f"NIC statistics:\n rx_packets: {n}\n rx_bytes: {100 * n}\n" for n in (5, 7, 20)]
    for text in ("".join(readings), "".join(readings).replace("NIC statistics:\n", "")):
        assert report(text).counters == {"rx_packets": 15, "rx_bytes": 1500}
        assert "3 readings" in report(text).doubts[0]
    with pytest.raises(InputError, match="earlier reading first"):
        report(*reversed(readings))


def test_a_name_that_one_reading_repeats_starts_no_other():
    text = "## NIC extended statistics for port 0\nrx_good_packets: 9\n" + "rx_unicast: 9\n" * 2
    assert report(text).readings == 1


def test_vmxnet3_repeats_its_names_under_each_queue():
    def text(n):
        queue = "Rx Queue#: {}\n ucast pkts rx: {}\n ucast bytes rx: {}\n mcast pkts rx: 0\n"
        rows = (queue.format(q, n * (q + 1), 1300 * n * (q + 1)) for q in (0, 1))
        return "NIC statistics:\nTx Queue#: 0\n ucast pkts tx: 5\n" + "".join(rows)

    nic = report(text(10) + text(30))
    assert (seen(nic), nic.traffic.queue_packets) == ((60, {1300: 1}), {0: 20, 1: 40})


def test_a_reading_that_is_cut_short_is_pointed_out():
    counts = counters(DRIVERS["be2net"])
    cut = reading(counts, 1).partition("     rxq1: rx_pkts")[0]
    assert "missing from a reading" in report(reading(counts, 0), cut).doubts[0]
    with pytest.raises(InputError, match="line 2: the JSON that starts here is cut short"):
        report(xstats(0, 10, 64, indent=2)[:-9])


def test_counts_as_text_are_read_but_half_a_number_is_not():
    text = '{"rx_good_packets": "10", "rx_good_bytes": 8000.0, "rx_q0_packets": 1.5}'
    assert report(text).counters == {"rx_good_packets": 10, "rx_good_bytes": 8000}
    assert "'rx_q0_packets' is not a count" in report(text).doubts[0]
    assert report(text.replace("}", ",\n}")).counters == report(text).counters


def test_memory_does_not_grow_with_the_readings():
    def peak_bytes(count):
        counts = counters(DRIVERS["mlx5"])
        tracemalloc.start()
        NicOutputs().read(line for n in range(count) for line in reading(counts, n).splitlines())
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(20) * 2 > peak_bytes(200)


SAMPLES = [
    *(two_readings(counters(names, lost=9999)) for names in DRIVERS.values()),
    CHANNELS + RINGS,
    port_stats(0, 10, 64) + port_stats(1, 10, 64) + port_stats(0, 20, 64),
    xstats(0, 10, 64, indent=1) + xstats(0, 20, 64),
    json.dumps([{"ifname": "eth0", "rx-max": 4096, "rx": 512}], indent=1),
]


@pytest.mark.parametrize("half", [SAMPLES[:-4], SAMPLES[-4:]], ids=["ethtool", "others"])
@given(data=st.data())
def test_damaged_output_gives_a_result_or_a_refusal(half, data):
    try:
        nic = report(data.draw(mangled(data.draw(st.sampled_from(half)))))
    except InputError:
        return
    packets, sizes = seen(nic)
    assert packets >= 0
    assert all(size > 0 for size in sizes)
    assert all(nic.doubts)
