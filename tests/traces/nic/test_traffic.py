import pytest

from dcamodel.spec.workload.drivers import DRIVERS as MODELLED
from dcamodel.traces.nic import drivers
from dcamodel.traces.nic.traffic import read_traffic
from tests.traces.nic.outputs import (
    DRIVERS,
    LOST,
    NOT_IN_THE_TABLE,
    PACKETS,
    QUEUES,
    SIZE,
    counters,
)


def sizes(counts, driver=None):
    return read_traffic(counts, driver).sizes


@pytest.mark.parametrize("lost", [0, LOST])
@pytest.mark.parametrize("driver", [*DRIVERS, *NOT_IN_THE_TABLE])
def test_each_driver_gives_the_same_traffic(driver, lost):
    counts = counters((DRIVERS | NOT_IN_THE_TABLE)[driver], lost)
    traffic = read_traffic(counts)
    assert drivers.names_in(counts).name == (driver if driver in DRIVERS else "unknown")
    assert (traffic.packets, traffic.queue_packets) == (PACKETS, dict(enumerate(QUEUES)))
    assert list(sizes(counts)) == [SIZE]
    assert [doubt[:21] for doubt in traffic.doubts] == ["the NIC dropped 20.0%"] * bool(lost)


def test_every_row_stands_for_a_modelled_driver():
    assert all(row.name in MODELLED or row.like in MODELLED for row in drivers.DRIVERS)


@pytest.mark.parametrize(
    ("name", "row"),
    [("mlx5_core", "mlx5"), ("net_ice", "ice"), ("bnxt_en", "bnxt"), ("8086:1572", "i40e")],
)
def test_drivers_are_known_by_module_and_by_device(name, row):
    assert drivers.driver_named(name).name == row


def test_the_fcs_is_taken_off_only_where_the_driver_counts_it():
    plain = {"rx_packets": 10, "rx_bytes": 15_040}
    assert (sizes(plain, "igb"), sizes(plain, "ixgbe")) == ({1500: 1}, {1504: 1})
    assert "if the driver counts the FCS" in read_traffic(plain).doubts[0]
    tg3 = {"rx_octets": 12_040, "rx_ucast_packets": 9, "rx_mcast_packets": 1}
    assert sizes(tg3 | {"rx_64_or_less_octet_packets": 0}) == {1200: 1}


@pytest.mark.parametrize(
    ("counter", "fate"),
    [
        ("xdp_drop", "drop"),
        ("xdp_tx_xmit", "forward"),
        ("xdp_redirect", "forward"),
        ("xsk_xdp_redirect", "socket"),
    ],
)
def test_mlx5_leaves_out_what_xdp_takes(counter, fate):
    stray = {"rx_packets": 10, "rx_bytes": 9000, "rx0_packets": 10, "rx_out_of_buffer": 0}
    counts = stray | counters(f"rx_{counter}=P,rx#_{counter}=P")
    traffic = read_traffic(counts)
    assert (traffic.packets, traffic.xdp_fate) == (PACKETS + 10, fate)
    assert traffic.queue_packets == {0: QUEUES[0] + 10, 1: QUEUES[1]}
    assert sizes(counts) == {}
    assert sizes(counts | {"rx_packets_phy": PACKETS, "rx_bytes_phy": 64 * PACKETS}) == {60: 1}


@pytest.mark.parametrize("by_cpu", ["", ",cpu#_rx_packets=P,cpu#_rx_bytes=B"])
def test_hyper_v_counts_its_virtual_function_apart(by_cpu):
    counts = counters(f"tx_scattered=0,vf_rx_packets=P,vf_rx_bytes=B,rx_queue_#_packets=0{by_cpu}")
    traffic = read_traffic(counts | {"rx_queue_0_packets": 20, "rx_queue_0_bytes": 1200})
    assert (traffic.packets, traffic.mean_bytes) == pytest.approx((PACKETS, SIZE), rel=1e-4)
    assert not traffic.shows_loss


def test_packets_above_the_mtu_are_counted_as_the_frames_that_they_were():
    merged = {"rx_packets": 100, "rx_bytes": 100 * (66 + 20 * 1448)}
    traffic = read_traffic(merged, "ixgbe", mtu_bytes=1500)
    assert (traffic.packets, traffic.mean_bytes, len(traffic.doubts)) == (2000, 1514, 1)


def test_a_total_that_stands_still_yields_to_the_queues():
    traffic = read_traffic(counters(DRIVERS["i40e"]) | {"rx_packets": 3, "rx_bytes": 180})
    assert (traffic.packets, traffic.mean_bytes) == (PACKETS, SIZE)


def test_a_few_queues_yield_to_the_total():
    traffic = read_traffic(counters(DRIVERS["mlx5"]) | {"rx0_packets": 0, "rx0_bytes": 0})
    assert (traffic.packets, traffic.queue_packets) == (PACKETS, {})
    assert "hold 25% of the packets" in traffic.doubts[0]


def test_merged_packets_are_counted_as_frames():
    merged = {"rx_packets": 100, "rx_bytes": 1_460_000, "hw_rsc_aggregated": 1000}
    traffic = read_traffic(merged | {"rx_pkts_nic": 1000, "rx_bytes_nic": 1_518_000})
    assert (traffic.packets, traffic.mean_bytes) == (1000, 1514)
    assert "merged 1,000 frames" in traffic.doubts[0]
    assert "probably merged" in read_traffic(merged).doubts[0]


def test_the_ports_count_is_used_only_if_the_driver_saw_next_to_nothing():
    port = {"rx_packets_phy": 1000, "rx_bytes_phy": 64_000, "rx_64_bytes_phy": 1000}
    bypassed = read_traffic(port | {"rx_packets": 1, "rx_bytes": 90})
    assert (bypassed.packets, bypassed.mean_bytes) == (1000, 60)
    assert "the port's count is used" in bypassed.doubts[0]
    shared = port | {"rx_packets": 300, "rx_bytes": 30_000}
    assert (read_traffic(shared).packets, sizes(shared)) == (300, {100: 1})
    assert "only 30%" in read_traffic(shared).doubts[0]


def test_the_ports_own_overflow_is_not_a_full_ring():
    (doubt,) = read_traffic({"rx_packets": 90, "rx_packets_phy": 100, "rx_discards_phy": 10}).doubts
    assert doubt.startswith("the port dropped 10.0%")


@pytest.mark.parametrize(
    "names",
    [
        "rx_64_bytes_phy rx_512_to_1023_bytes_phy rx_1024_to_1518_bytes_phy rx_bytes_phy",
        "port.rx_size_64 port.rx_size_1023 port.rx_size_1522 port.rx_bytes",
        "rx_size_64.nic rx_size_1023.nic rx_size_1522.nic rx_bytes.nic",
        "port_rx_64 port_rx_512_to_1023 port_rx_1024_to_15xx port_rx_bytes",
        "rx_64b_frames rx_512b_1023b_frames rx_1024b_1518b_frames rx_bytes",
    ],
)
def test_buckets_and_the_byte_counter_give_back_imix(names):
    counts = dict(zip(names.split(), (7, 4, 1, 7 * 64 + 4 * 594 + 1518), strict=True))
    assert sizes(counts | {"port.tx_size_64": 99, "rx_total_frames": 12}) == {
        60: 7,
        590: 4,
        1514: 1,
    }


def test_a_low_mean_shows_that_large_frames_are_not_full():
    assert sizes({"rx_1024_to_1518_bytes_phy": 10, "rx_bytes_phy": 11_000}) == {1096: 10}


def test_any_driver_that_counts_fewer_packets_than_its_xdp_program_leaves_those_out():
    names = "rx#_xdp_drop=P,rx_xdp_drop=P"
    assert read_traffic(counters(names) | {"rx_packets": 42}).packets == PACKETS + 42
    assert read_traffic(counters(f"{names},rx_packets=P")).packets == PACKETS


@pytest.mark.parametrize(
    ("names", "driver"),
    [
        ("rx_size_1523_to_max_packets", "ice"),
        ("rx_size_1523_to_max_packets rx_flow_director_atr_match_packets", "i40e"),
        ("rx_size_1024_to_max_packets", "ixgbe"),
        ("rx_out_of_buffer", "mlx5"),
    ],
)
def test_dpdks_extended_statistics_show_the_driver(names, driver):
    assert drivers.driver_behind(["rx_good_packets", *names.split()]).name == driver
    assert drivers.driver_behind(["rx_good_packets"]) is None
