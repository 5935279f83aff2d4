import io
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import approx

import dcamodel
from tests.traces.mangling import mangled
from tests.traces.nic.outputs import DRIVERS, PACKETS, counters, two_readings
from validation.constructed_logs import pcap

LOGS = Path(__file__).parents[2] / "examples/logs"
LSCPU = (LOGS / "lscpu.txt").read_text()
CPU = ("--cpu", "xeon-gold-6140")


@pytest.fixture
def init(cli, tmp_path, monkeypatch):
    """Run init among the given files, and load what it wrote."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, **files):
        for name, text in files.items():
            Path(name).write_text(text, errors="replace")
        outcome = cli("init", "--force", *arguments)
        outcome.scenario = dcamodel.load("scenario.toml") if outcome.status == 0 else None
        return outcome

    return call


def test_a_host_is_read_from_lscpu_and_ethtool(init):
    files = [LOGS / f"ethtool-{name}.txt" for name in ("g", "l", "S-before", "S-after")]
    scenario = init("--lscpu", LOGS / "lscpu.txt", "--seconds", "10", "--ethtool", *files).scenario
    (workload,) = scenario.workloads
    assert scenario.machine.preset == "xeon-gold-6140"
    assert (workload.cores, workload.rx_ring, workload.packet_sizes) == (2, 256, ((1500, 1),))
    assert workload.packets_per_s == approx(8.143e6)
    marks = dict(
        re.findall(r"^(\w+) = .*?(?:# (\w+):.*)?$", Path("scenario.toml").read_text(), re.M)
    )
    assert marks.pop("format_version") == ""
    assert set(marks.values()) == {"read", "assumed"}
    assert (marks["rx_ring"], marks["rate"], marks["touch"]) == ("read", "read", "assumed")


@pytest.mark.parametrize(
    ("part", "preset"), [("skylake", "xeon-gold-6140"), ("icelake", "xeon-silver-4314")]
)
def test_a_host_is_read_from_sysfs(init, shared, part, preset):
    subprocess.run([sys.executable, shared / "tools/fake-xeon", "root", "--part", part], check=True)
    assert init("--root", "root").scenario.machine.preset == preset


@pytest.mark.parametrize(
    ("stack", "mode"),
    [
        *((stack, "forward") for stack in ("dpdk", "xdp", "af_xdp")),
        *((stack, "receive") for stack in ("kernel", "rdma")),
    ],
)
def test_each_starting_point_can_be_predicted(init, stack, mode):
    scenario = init(*CPU, "--stack", stack).scenario
    (workload,) = scenario.workloads
    assert (workload.stack, workload.mode, workload.queues.recycle) == (stack, mode, None)
    assert dcamodel.predict(scenario).converged


def test_a_capture_of_many_sizes_is_merged_by_lines_and_keeps_its_mean(init):
    Path("rx.pcap").write_bytes(b"".join(pcap(range(60, 1515))))
    (workload,) = init(*CPU, "--capture", "rx.pcap").scenario.workloads
    assert len(workload.packet_sizes) == 47
    assert workload.mean_packet_bytes == approx(787, abs=0.5)


def test_sampled_queues_give_the_cores_and_a_ring_that_holds_them(init):
    files = {"q": "time,core2,core3\n0,10,1500\n1,30,1500\n", "h": "size;count\n64;3\n576;1\n"}
    (workload,) = init(*CPU, "--queues", "q", "--sizes", "h", **files).scenario.workloads
    assert (workload.cores, workload.rx_ring, workload.queues.rx) == (2, 2048, (20, 1500))
    assert workload.observed.peak_rx == 1500
    assert workload.packet_sizes == ((64, 0.75), (576, 0.25))
    outcome = init(*CPU, "--queues", "q", "--cores", "4-6")
    assert outcome.scenario.workloads[0].queues.rx == 760
    assert "all get the mean" in outcome.err


def test_idle_queues_are_left_out_and_busy_ones_give_the_shares(init):
    text = (
        "rx_packets: 4001\nrx_bytes: 400100\nrx0_packets: 3000\nrx1_packets: 1\nrx2_packets: 1000\n"
    )
    (workload,) = init(*CPU, "--ethtool", "s", s=text).scenario.workloads
    assert (workload.cores, workload.core_shares) == (2, (0.75, 0.25))


@pytest.mark.parametrize(("terminal", "answer"), [(False, "y\n"), (True, "\n"), (True, "y\n")])
def test_it_overwrites_only_when_told_to(cli, tmp_path, monkeypatch, terminal, answer):
    out = tmp_path / "s.toml"
    out.write_text("mine")
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    monkeypatch.setattr("sys.stdin.isatty", lambda: terminal)
    agreed = terminal and answer == "y\n"
    assert cli("init", *CPU, "--out", out).status == (0 if agreed else 2)
    assert (out.read_text() != "mine") == agreed


@pytest.mark.parametrize(
    ("arguments", "text", "cause"),
    [
        (("--lscpu", "f"), "Vendor ID: AuthenticAMD\nModel name: AMD EPYC\n", "--cpu"),
        (("--lscpu", "f"), "Architektur: x86_64\n", "names no CPU"),
        ((*CPU, "--ethtool", "f"), "no such device\n", "f: expected the output of ethtool"),
        ((*CPU, "--ethtool", "f", "--seconds", "1"), "rx_packets: 1\n", "two readings"),
        ((*CPU, "--queues", "f", "--rx-ring", "64"), "core0\n100\n", "longer than the rx_ring"),
        ((*CPU, "--sizes", "f", "--packet", "64"), "", "pick one"),
        ((*CPU, "--rate", "-1G"), "", "rate: must not be negative"),
    ],
)
def test_refusals_write_nothing(init, arguments, text, cause):
    outcome = init(*arguments, f=text)
    assert outcome.status == 2
    assert cause in outcome.err
    assert not Path("scenario.toml").exists()


SOURCES = {
    "--lscpu": LSCPU.replace("6140", "6148"),
    "--ethtool": (LOGS / "ethtool-S-after.txt").read_text(),
}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(sorted(SOURCES)), st.data())
def test_mangled_inputs_are_refused_or_give_a_scenario_that_loads(init, flag, data):
    outcome = init(
        flag, "f", *(CPU if flag != "--lscpu" else ()), f=data.draw(mangled(SOURCES[flag]))
    )
    assert outcome.scenario or (outcome.status == 2 and outcome.err.startswith("dcamodel: "))


def test_lscpu_copied_from_a_terminal(init):
    coloured = re.sub(r"(?m)^(.+):", "\x1b[1m\\1\x1b[0m:", LSCPU)
    assert init("--lscpu", "f", f=coloured).scenario == init("--lscpu", "f", f=LSCPU).scenario


def test_a_counter_log_gives_the_rate(init):
    outcome = init(*CPU, "--trace", LOGS / "pcie.csv")
    assert outcome.scenario.workloads[0].packets_per_s == approx(8.143e6, rel=0.03)
    assert outcome.out.endswith(f"validate scenario.toml --trace {LOGS / 'pcie.csv'}\n")
    writes = "{0}.0,S0,1,{1},,unc_cha_tor_inserts.io_{2}_itom,1000000000,100.00,,\n".format
    perf = "".join(writes(t, 12_000_000 + t, way) for t in range(1, 5) for way in ("hit", "miss"))
    scenario = init(*CPU, "--trace", "p", "--packet", "1536", p=perf).scenario
    written = dcamodel.predict(scenario).workloads[0].pcie_write_bytes_per_s
    assert written == approx(24e6 * 64, rel=1e-3)
    assert 24e6 / 25.01 < scenario.workloads[0].packets_per_s < 24e6 / 24  # with a completion


def test_xdp_counters_name_the_stack_and_what_it_does(init):
    counts = counters("rx_out_of_buffer=0,rx_xdp_drop=P,rx#_xdp_drop=P,rx_64_bytes_phy=P")
    (flow,) = init(
        *CPU, "--ethtool", "s", "--seconds", "2", s=two_readings(counts)
    ).scenario.workloads
    assert (flow.stack, flow.driver, flow.mode, flow.cores) == ("xdp", "mlx5", "receive", 2)
    assert (flow.packets_per_s, flow.packet_sizes) == (PACKETS / 2, ((60, 1),))


@pytest.mark.parametrize(("driver", "like"), [("iavf", "iavf"), ("ena", "bnxt"), ("igb", "ixgbe")])
def test_a_driver_that_is_not_modelled_gets_the_nearest(init, driver, like):
    outcome = init(*CPU, "--ethtool", "s", s=two_readings(counters(DRIVERS[driver])))
    assert outcome.scenario.workloads[0].driver == like
    assert "the stack is taken for dpdk" in outcome.err
    assert ("is not modelled" in outcome.err) == (driver != like)


@pytest.mark.parametrize(
    ("name", "release", "stack", "modelled"),
    [
        ("ice", "6.8.0-45-generic", "kernel", "ice"),
        ("ice", "6.19.2", "xdp", "ice-page-pool"),
        ("ice", "7.0.1", "dpdk", "ice"),
        ("iavf", "6.9.12", "kernel", "i40e"),
        ("iavf", "6.10.0", "kernel", "iavf"),
    ],
)
def test_the_kernels_release_picks_the_drivers_layout(init, name, release, stack, modelled):
    text = f"driver: {name}\nversion: {release}\nbus-info: 0000:17:00.1\n"
    (flow,) = init(*CPU, "--stack", stack, "--ethtool", "i", i=text).scenario.workloads
    assert (flow.driver, flow.device) == (modelled, "0000:17:00.1")


def test_a_cpu_list_is_placed_by_lscpus_nodes(init):
    lscpu = (
        re.sub("NUMA node.*\n", "", LSCPU) + "NUMA node0 CPU(s): 0-17\nNUMA node1 CPU(s): 18-35\n"
    )
    assert init("--lscpu", "f", "--cores", "20-23", f=lscpu).scenario.workloads[0].socket == 1


TESTPMD = """\
{mode} packet forwarding - ports=2 - cores=2 - streams=8 - NUMA support enabled
Logical Core 4 (socket 0) forwards packets on 4 streams:
Logical Core 5 (socket 0) forwards packets on 4 streams:
  {mode} packet forwarding packets/burst=32
  port 0: RX queue number: 4 Tx queue number: 4
      RX desc=4096 - RX free threshold=64
      TX desc=512 - TX free threshold=0
  port 1: RX queue number: 4 Tx queue number: 4
      RX desc=2048 - RX free threshold=64
  ######## NIC statistics for port 0  ########
  RX-packets: 900  RX-missed: 100  RX-bytes:  57600
  Rx-pps: 9000000  Rx-bps: 36000000000
  ######## NIC statistics for port 1  ########
  RX-packets: 500  RX-missed: 0  RX-bytes:  250000
  Rx-pps: 10000000  Rx-bps: 40000000000
testpmd> show port 0 rxq 0 desc used count
Used desc count = 700
"""


@pytest.mark.parametrize(
    ("mode", "done"), [("rxonly", ("receive", "none")), ("mac", ("forward", "header"))]
)
def test_a_testpmd_session_gives_its_settings_and_its_last_periods_load(init, mode, done):
    (flow,) = init(*CPU, "--xstats", "t", t=TESTPMD.format(mode=mode)).scenario.workloads
    assert (flow.cpus, flow.rings_per_core, flow.rx_ring, flow.tx_ring) == ((4, 5), 2, 4096, 512)
    assert (flow.mode, flow.touch, flow.packet_sizes) == (*done, ((500, 1),))
    assert (flow.packets_per_s, flow.observed.drop_rate, flow.observed.peak_rx) == (1e7, 0.1, 700)
    (both,) = init(*CPU, "--xstats", "t", "--port", "0", "--port", "1").scenario.workloads
    assert (both.rings_per_core, both.packets_per_s, both.observed.drop_rate) == (4, 2e7, 0.05)


def test_a_port_that_nobody_polls_still_gives_a_draft(init):
    outcome = init(
        *CPU, "--xstats", "s", "--seconds", "1", s=two_readings({"ipackets": 0, "imissed": 9000})
    )
    assert (outcome.scenario.workloads[0].packets_per_s, "dropped 100.0%" in outcome.err) == (
        9000,
        True,
    )


def test_ss_gives_the_round_trip_or_the_drops_of_udp_sockets(init):
    nic = "Ring parameters for eth7:\nCurrent hardware settings:\nRX: 512\n"
    nic += two_readings(counters(DRIVERS["ice"]))
    arguments = (*CPU, "--stack", "kernel", "--ethtool", "n", "--seconds", "2", "--ss", "s")
    tcp = "ESTAB 0 0 192.0.2.1:80 192.0.2.2:{}\n\t rtt:30.5/1 bytes_received:9000000000\n".format
    (flow,) = init(*arguments, n=nic, s=tcp(1) + tcp(2) + tcp(3)).scenario.workloads
    assert (flow.transport, flow.rtt_s, flow.flows) == ("tcp", approx(0.0305), 3)
    assert flow.device == "eth7"
    udp = "State Recv-Q\nUNCONN 0 0 *:5004 *:*\n\t skmem:(r0,rb212992,d{})\n".format
    outcome = init(*arguments, s=udp(5) + udp(5 + PACKETS // 10))
    (flow,) = outcome.scenario.workloads
    assert (flow.transport, flow.observed.drop_rate) == ("udp", 0.1)
    assert "UDP sockets dropped 400,000 datagrams" in outcome.err
