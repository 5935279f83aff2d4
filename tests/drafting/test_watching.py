import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import approx

import dcamodel
from dcamodel.spec import readings
from dcamodel.traces.saved_readings import read_measurement
from tests.drafting.running_host import add_port, build_host, dpdk_application, install_perf
from tests.host.fake_xeon import NIC, function_folder, put, snapshot
from tests.traces.mangling import mangled
from tests.traces.nic.outputs import DRIVERS, LOST, PACKETS, SIZE, counters, reading

WATCH = ("init", "--root", "root", "--seconds", "0.2", "--force", "--iface")


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def host(tmp_path, monkeypatch):
    return build_host(tmp_path, monkeypatch)


def drafted(outcome, path="scenario.toml"):
    assert outcome.status == 0, outcome.err
    return dcamodel.load(path).workloads[0]


def seconds_of(folder):
    return json.loads(Path(folder, readings.INDEX).read_text())["seconds"]


def test_a_kernel_port_is_read_and_nothing_is_changed(cli, host):
    root, tools = host
    before = snapshot(root, with_journal=True)
    flow = drafted(cli(*WATCH, "eth0", "--save", "kept"))
    assert (flow.stack, flow.driver, flow.rx_ring, flow.tx_ring) == ("kernel", "ice", 2048, 512)
    assert (flow.cpus, flow.core_shares, flow.packet_sizes) == ((5, 6), (0.75, 0.25), ((SIZE, 1),))
    assert (flow.device, flow.socket, flow.device_socket) == (NIC, 1, 0)
    assert flow.packets_per_s == approx(PACKETS / seconds_of("kept"), rel=1e-3)
    assert flow.queues.software == 500  # 834,000 B in payloads of 834 B, on two cores
    assert snapshot(root, with_journal=True) == before
    flags = {tuple(call.split()[:2]) for call in (tools / "calls").read_text().splitlines()}
    assert flags == {*(("ethtool", f"-{flag}") for flag in "iglS"), ("ss", "-tuan"), ("ip", "-j")}


def test_the_loss_and_the_softirq_time_are_observed_and_measured_again_from_the_folder(cli, host):
    root, tools = host
    put(tools / "ethtool-S.next", reading(counters(DRIVERS["ice"], LOST), 1))
    put(root / "proc/stat", "".join(f"cpu{n} 9 0 0 9 0 0 9 0 0 0\n" for n in (0, 5, 6)))
    later = "cpu0 9 0 0 9 0 0 109 0\ncpu5 19 0 0 29 0 10 69 0\ncpu6 9 0 0 79 0 0 39 0"
    put(tools / "ss-tuan.then", f"echo '{later}' > {root}/proc/stat")
    outcome = cli(*WATCH, "eth0", "--save", "kept")
    flow, measured = drafted(outcome), read_measurement(Path("kept"))
    assert flow.packets_per_s == approx((PACKETS + LOST) / seconds_of("kept"), rel=1e-3)
    assert (flow.observed.drop_rate, flow.observed.busy) == (0.2, 0.7)
    assert (measured.drop_rate, measured.busy) == (0.2, 0.7)
    assert "queues.rx" not in outcome.err
    for typed in ("--rx-ring=64", "--rate=1Mpps", "--cores=3"):
        assert drafted(cli("init", "kept", "--force", typed)).observed is None
    assert drafted(cli("init", "kept", "--force", "--cores=2")).observed.drop_rate == 0.2


def test_sockets_that_are_idle_or_out_of_sight_leave_the_backlog_assumed(cli, host):
    put(host[1] / "ss-tuan", "tcp ESTAB 0 36 192.0.2.1:22 192.0.2.2:40000")
    outcome = cli(*WATCH, "eth0")
    assert drafted(outcome).queues.software is None
    assert "one network namespace" in outcome.err


@pytest.mark.parametrize(
    ("speed", "lanes", "known"),
    [("16.0 GT/s PCIe", 16, True), ("Unknown", 16, False), ("2.5 GT/s PCIe", 1, False)],
    ids=["read", "unknown", "slower than the traffic"],
)
def test_the_link_and_the_kernels_release_are_read(cli, host, speed, lanes, known):
    put(function_folder(host[0], NIC) / "current_link_speed", speed)
    put(function_folder(host[0], NIC) / "current_link_width", lanes)
    put(host[0] / "proc/sys/kernel/osrelease", "6.19.0")
    values = cli(*WATCH, "eth0", "--json").json["values"]
    assert (values["driver"]["value"], "pcie" in values) == ("ice-page-pool", known)


def test_a_control_interrupt_is_not_queue_0(cli, host):
    root = host[0]
    put(function_folder(root, NIC) / "msi_irqs/102", "msix")
    put(root / "proc/irq/102/effective_affinity_list", 7)
    with (root / "proc/interrupts").open("a") as interrupts:
        interrupts.write(f"102: 5 IR-PCI-MSI ice-{NIC}:ctrl-TxRx-0\n")
    assert drafted(cli(*WATCH, "eth0")).cpus == (5, 6)


def test_ports_with_cores_of_their_own_are_a_workload_each(cli, host):
    add_port(*host, DRIVERS["ice"], queue_cpus=(1, 2), lost=LOST)
    assert cli(*WATCH, "eth0", "eth2", "--save", "kept").status == 0
    flows = dcamodel.load("scenario.toml").workloads
    assert [(each.name, each.device, each.cpus, each.observed.drop_rate) for each in flows] == [
        ("eth0", NIC, (5, 6), 0),
        ("eth2", "eth2", (1, 2), 0.2),
    ]
    assert cli("init", "kept", "--out", "-").out == Path("scenario.toml").read_text()


def test_ports_that_share_their_cores_are_one_workload(cli, host):
    add_port(*host, DRIVERS["ice"], queue_cpus=(6, 5))
    flow = drafted(cli(*WATCH, "eth0,eth2", "--save", "kept"))
    assert (flow.cpus, flow.rings_per_core, flow.core_shares) == ((5, 6), 2, (0.5, 0.5))
    rates = [PACKETS / seconds_of(folder) for folder in ("kept", "kept/port-2")]
    assert flow.packets_per_s == approx(sum(rates), rel=1e-3)


@pytest.mark.parametrize(("ports", "mode"), [("eth2", "transmit"), ("eth0,eth2", "forward")])
def test_a_port_that_only_sends(cli, host, ports, mode):
    add_port(*host, "rx_bytes=0,tx_queue_#_packets=P,tx_queue_#_bytes=B", queue_cpus=(5, 6))
    outcome = cli(*WATCH, ports)
    (flow,) = dcamodel.load("scenario.toml").workloads
    assert (flow.mode, flow.tx_ring, flow.cpus, flow.mean_packet_bytes) == (mode, 128, (5, 6), SIZE)
    assert ("mostly sends" in outcome.err) == (mode == "transmit")


def test_saved_readings_give_the_same_scenario_elsewhere(cli, host):
    assert cli(*WATCH, NIC, "--save", "kept").status == 0
    for folder in host:
        shutil.rmtree(folder)
    Path("kept").rename("moved")
    for way in (["moved"], ["--from", "moved"]):
        assert cli("init", *way, "--out", "-").out == Path("scenario.toml").read_text()
    assert drafted(cli("init", "moved", "--force", "--cores", "0-1")).socket == 0


def test_saved_readings_are_not_overwritten_unasked(cli, host):
    put(Path("kept/ss.txt"), "mine")
    outcome = cli("init", "--root", "root", "--iface", "eth0", "--save", "kept")
    assert (outcome.status, Path("kept/ss.txt").read_text()) == (2, "mine\n")


def test_queues_that_share_a_cpu_are_its_rings(cli, tmp_path, monkeypatch):
    build_host(tmp_path, monkeypatch, queue_cpus=(2, 2))
    flow = drafted(cli(*WATCH, "eth0"))
    assert (flow.cpus, flow.rings_per_core, flow.socket) == ((2,), 2, 0)


@pytest.mark.parametrize(("cpus", "paired"), [((0, 1), True), ((0, 2), False)])
def test_smt_is_on_only_if_the_workloads_threads_pair_up(cli, tmp_path, monkeypatch, cpus, paired):
    root, _ = build_host(tmp_path, monkeypatch, queue_cpus=cpus)
    for cpu in range(8):
        threads = root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"
        put(threads, f"{cpu & 6}-{cpu | 1}")
    drafted(cli(*WATCH, "eth0"))
    assert dcamodel.load("scenario.toml").machine.smt is paired


@pytest.mark.parametrize(("cpus", "node"), [((5, 7), 1), ((4, 5), "interleave")])
def test_clusters_are_found_however_nodes_are_numbered(cli, tmp_path, monkeypatch, cpus, node):
    root, _ = build_host(tmp_path, monkeypatch, queue_cpus=cpus)
    for number, listed in enumerate(("0,2", "4,6", "1,3", "5,7")):
        put(root / f"sys/devices/system/node/node{number}/cpulist", listed)
    put(function_folder(root, NIC) / "numa_node", 2)
    flow = drafted(cli(*WATCH, "eth0"))
    assert dcamodel.load("scenario.toml").machine.snc == 2
    assert (flow.socket, flow.node, flow.device_socket) == (1, node, 0)


def test_an_attached_program_means_xdp(cli, host):
    put(host[1] / "ip-j", '[{"ifname": "eth0", "xdp": {"mode": 1}}]')
    flow = drafted(cli(*WATCH, "eth0"))
    assert (flow.stack, flow.queues.software) == ("xdp", None)


def test_an_idle_port_with_a_terse_driver_still_gives_a_draft(cli, host):
    for name in ("ethtool-S.next", "ethtool-g", "ss-tuan"):
        (host[1] / name).unlink()
    outcome = cli(*WATCH, "eth0", "--json")
    origins = {key: entry["origin"] for key, entry in outcome.json["values"].items()}
    assert [origins[key] for key in ("cores", "rx_ring", "rate")] == ["read", "assumed", "assumed"]
    for said in ("`ethtool -g eth0` failed", "no received packets", "backlog is assumed"):
        assert said in outcome.err


@pytest.mark.parametrize("name", [NIC, "17:00.0", "1"])
def test_a_dpdk_port_is_asked_through_telemetry(cli, host, name):
    root, tools = host
    shutil.rmtree(function_folder(root, NIC) / "net")
    for path in tools.glob("ethtool-*"):
        path.unlink()
    with dpdk_application(root):
        outcome = cli(*WATCH, name, "--save", "kept")
        assert "DPDK's ports are 0 (net_tap0), 1 (0000:17:00.0)" in cli(*WATCH, "eth9").err
    flow = drafted(outcome)
    assert (flow.stack, flow.driver, flow.rx_ring, flow.tx_ring) == ("dpdk", "ice", 4096, 256)
    assert (flow.cpus, flow.packet_sizes, flow.device) == ((1, 2), ((512, 1),), NIC)
    assert flow.packets_per_s == approx(1000 / seconds_of("kept"), rel=1e-3)
    assert (flow.observed.busy, flow.observed.drop_rate) == (0.5, None)
    assert "has 2 ports" in outcome.err
    assert "does not answer" in cli(*WATCH, name).err


def test_a_mellanox_interface_may_belong_to_dpdk(cli, host):
    put(function_folder(host[0], NIC) / "vendor", "0x15b3")
    put(function_folder(host[0], NIC) / "device", "0x1017")
    with dpdk_application(host[0]):
        flow = drafted(cli(*WATCH, "eth0"))
    assert (flow.stack, flow.driver, flow.rx_ring) == ("dpdk", "mlx5", 4096)


def test_recorded_counters_check_the_scenario(cli, host):
    install_perf(host[1], write_hit=0.02)
    put(host[0] / "proc/sys/kernel/perf_event_paranoid", 0)
    small = ("--rx-ring", "64", "--cores", "0-1", "--stack", "dpdk")
    watch = ("init", "--root", "root", "--iface", "eth0", "--seconds", "2", "--counters")
    outcome = cli(*watch, *small, "--save", "kept", "--json")
    hit = outcome.json["check"]["pcie_write_hit"]
    assert (outcome.status, outcome.json["check"]["passed"]) == (1, False)
    assert (hit["measured"], hit["estimate"]) == (approx(0.02, abs=1e-3), approx(1, abs=0.1))
    assert "preempts every core" in outcome.err
    assert outcome.json["next"] == "dcamodel calibrate scenario.toml --trace kept/perf.csv"
    log = Path("kept/perf.csv")
    swapped = {"io_hit": "io_miss", "io_miss": "io_hit"}
    log.write_text(re.sub("|".join(swapped), lambda match: swapped[match[0]], log.read_text()))
    assert "Passed: within" in cli("init", "kept", *small, "--out", "-").err


@pytest.mark.parametrize(
    ("path", "text", "cause"),
    [
        ("proc/sys/kernel/perf_event_paranoid", "2", "need root"),
        ("proc/cpuinfo", "flags : hypervisor", "virtual machine"),
    ],
)
def test_counters_that_cannot_be_had_leave_the_draft(cli, host, monkeypatch, path, text, cause):
    root, tools = host
    install_perf(tools, write_hit=1)
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    monkeypatch.setattr("dcamodel.drafting.api.LEAST_SECONDS", 0)
    old = (root / path).read_text() if (root / path).exists() else ""
    put(root / path, old.replace("flags\t: fpu cat_l3", text) or text)
    outcome = cli(*WATCH, "eth0", "--counters", "--cpu", "6338")
    assert drafted(outcome).rx_ring == 2048
    assert "no counters were recorded: " in outcome.err
    assert cause in outcome.err


def test_a_terminal_is_shown_the_progress(cli, host, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setattr("dcamodel.cli.progress.QUIET_S", 0)
    assert "\rWatching eth0" in cli(*WATCH, "eth0").err


@pytest.mark.parametrize("out", ["my router $(x).toml", "-it's.toml"])
def test_the_next_command_is_quoted_for_the_shell(cli, out):
    printed = cli("init", "--cpu", "6140", f"--out={out}").out.rpartition("run: ")[2]
    program, command, path = shlex.split(printed)
    assert (program, command, Path(path)) == ("dcamodel", "recommend", Path(out))
    assert not path.startswith("-")


def test_damaged_readings_give_a_scenario_or_a_refusal(cli, host):
    assert cli(*WATCH, "eth0", "--save", "kept").status == 0
    texts = {path: path.read_text() for path in sorted(Path("kept").iterdir())}

    @settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
    @given(st.sampled_from(list(texts)), st.data())
    def check(path, data):
        path.write_text(data.draw(mangled(texts[path])), errors="replace")
        outcome = cli("init", "kept", "--out", "-")
        path.write_text(texts[path])
        assert "[[workload]]" in outcome.out or outcome.status == 2

    check()


_ON_A_VETH_PAIR = """
import socket, subprocess, sys
from dcamodel.cli.main import run
from dcamodel.host.inspect.survey import Survey

for line in ("add name va numrxqueues 3 type veth peer name vb", "set va up", "set vb up"):
    if subprocess.run(["ip", "link", *line.split()]).returncode:
        sys.exit(77)
wait = Survey._wait

def send_while_waiting(*arguments):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as link:
        link.bind(("vb", 0))
        for _ in range(2000):
            link.send(bytes([255] * 6 + [2] * 6 + [0x88, 0xB5]).ljust(800))
    wait(*arguments)

Survey._wait = send_while_waiting
sys.exit(run("init --iface va --cpu 6140 --seconds 0.3 --save kept".split()))
"""


def test_the_real_ethtool_on_a_veth_pair():
    namespace = ["unshare", "--map-root-user", "--net"]
    if not all(map(shutil.which, ("unshare", "ethtool", "ip", "ss"))):
        pytest.skip("needs ethtool, iproute2 and unshare")
    if subprocess.run([*namespace, "true"], capture_output=True).returncode:
        pytest.skip("cannot make a network namespace")
    command = [*namespace, sys.executable, "-c", _ON_A_VETH_PAIR]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("cannot make a veth pair")
    assert done.returncode == 0, done.stderr
    flow = dcamodel.load("scenario.toml").workloads[0]
    assert (flow.stack, flow.cores) == ("kernel", 3)
    assert flow.mean_packet_bytes == approx(800, abs=5)  # IPv6 adds a few packets of its own
    assert flow.packets_per_s * seconds_of("kept") == approx(2000, abs=12)
    assert "the driver veth is not modelled" in done.stderr
