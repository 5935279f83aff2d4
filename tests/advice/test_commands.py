"""Printed commands, through the real programs where they are installed."""

import json
import re
import shlex
import shutil
import subprocess

import pytest

from dcamodel import Scenario
from dcamodel.advice.commands.changes import check, commands, settings, undo
from dcamodel.spec.plan import Plan
from tests.scenarios import router

NO_SUCH_INTERFACE = "dcamodel-none0"
DISK = {"kind": "storage", "cores": 4, "block_bytes": "2M", "queue_depth": 32, "rate": "10 GB/s"}
HOG = {"name": "hog", "kind": "memory", "cores": 2, "working_set": "1 GiB", "rate": "5 GB/s"}
NASTY = router(name="it's $(x)", stack="kernel", device="a'; b", device_socket=1)
CHANGES = [
    (router(), {"rx_ring": 256, "tx_ring": 128, "cores": 6, "ddio_ways": 4}),
    (router(pool_buffers=8192), {"pool_buffers": 2048, "pool_cache": 256}),
    (router(stack="af_xdp", driver="ice"), {"rx_ring": 512, "cores": 2, "stride_bytes": 2048}),
    (router(stack="kernel"), {"queues.software": 500, "user_buffer_bytes": 65536}),
    (router(stack="kernel", transport="udp"), {"queues.software": 5000}),
    (router(stack="rdma"), {"rx_ring": 256}),
    (router(ddio=False), {"ddio": True}),
    (NASTY, {"rx_ring": 512, "socket": 1}),
    (Scenario.build("6140", **DISK, then="send"), {"queue_depth": 8}),
    (router().with_workload(name="a b", **DISK), {"a b.ddio": False, "a b.cat_mask": "0x3"}),
]


def lines(before, changes, of=commands):
    return list(of(before, before.replace(changes)))


def every_line():
    return [line for case in CHANGES for of in (commands, check, undo) for line in lines(*case, of)]


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


@pytest.mark.parametrize("case", CHANGES)
def test_every_change_can_be_made_checked_and_undone(case):
    assert all(lines(*case, of) for of in (commands, check, undo))


def test_every_line_is_valid_shell_whatever_the_names():
    subprocess.run(["sh", "-n"], input="\n".join(every_line()), text=True, check=True)
    run = [shlex.split(line) for line in lines(NASTY, {"rx_ring": 512}) if line[0] != "#"]
    assert run == [["ethtool", "-G", "a'; b", "rx", "512"]]


def test_no_line_skips_a_safeguard():
    unverified = lines(router(preset="8480+"), {"ddio_ways": 4})
    assert "not verified" in unverified[0]
    assert not re.search("--yes|--allow|wrmsr|setpci", "\n".join(every_line() + unverified))


def test_a_ring_is_named_in_each_programs_words_and_on_the_scenarios_own_device():
    case = router(device="3b:00.0", cores="2-5"), {"rx_ring": 256}
    text = "\n".join(lines(*case))
    assert "dpdk { dev 0000:3b:00.0 { num-rx-desc 256 } }" in text
    assert "options:n_rxq_desc=256" in text
    assert "-l 0,2-5 --main-lcore 0 -a 0000:3b:00.0" in text
    assert "--rxd=1024" in lines(*case, undo)[-1]


def test_a_plan_names_the_scenarios_own_cgroup():
    mix = router().with_workload(**HOG, cgroup="batch.slice")
    *_, line = lines(mix, {"hog.cat_mask": "0x3"})
    (entry,) = json.loads(shlex.split(line)[2])["workloads"]
    assert entry == {"name": "hog", "cat_mask": "0x003", "cgroup": "batch.slice"}


def test_the_plans_are_ones_that_apply_reads():
    piped = [line.partition(" | ")[0] for line in every_line() if "dcamodel apply" in line]
    script, variables = "; echo\n".join(piped), {"DEVICE_2": "sda", "CPUS_2": "2-5"}
    done = subprocess.run(["/bin/sh"], input=script, env=variables, text=True, capture_output=True)
    ways, disk = (Plan.from_dict(json.loads(line)) for line in done.stdout.splitlines())
    assert ways.ddio_mask == 0x780
    assert (disk.workloads[0].device, disk.workloads[0].cpus) == ("sda", (2, 3, 4, 5))


@pytest.mark.parametrize(
    ("changes", "limit_bytes"),
    [({}, 128 * 2048), ({"flows": 16}, 32 * 2048), ({"packet_bytes": 9000}, 128 * 9216)],
)
def test_a_sockets_limit_counts_whole_buffers_and_says_its_round_trip(changes, limit_bytes):
    case = router(stack="kernel", **changes), {"queues.software": 128}
    caution, saved, limit = lines(*case)
    assert limit.endswith(f' {limit_bytes}"')
    assert "up to a round trip of" in caution
    assert saved.split()[-1] == lines(*case, undo)[0].split()[-1]


def test_udp_gets_no_tcp_setting():
    text = "\n".join(lines(*CHANGES[4]))
    assert "rmem_max=10240000" in text
    assert "tcp" not in text


@pytest.mark.parametrize(("block", "size"), [("4 KiB", 8192), ("12 KiB", 16384), ("64 KiB", 65536)])
def test_spdk_gets_a_size_that_it_takes(block, size):
    assert lines(CHANGES[8][0], {"block_bytes": block})[-1].endswith(f"-i {size}")


def test_interrupts_go_to_every_cluster_of_the_socket():
    remote = router({"machine.snc": 2}, stack="kernel", device_socket=1)
    (loop,) = (line for line in lines(remote, {"socket": 1}) if line.startswith("for"))
    assert re.search(r"cat \S+node2/cpulist \S+node3/cpulist \| paste -sd,", loop)


def test_a_cpu_beyond_a_default_builds_lcores_is_mapped():
    scenario = router(preset="6980P", cores="130-131")
    assert "--lcores 0@0,1@130,2@131 " in settings(scenario, scenario.workloads[0])["testpmd"]


@needs("ethtool")
def test_the_real_ethtool_parses_each_line():
    found = [line for line in lines(*CHANGES[2]) if line.startswith("ethtool")]
    assert [line.split()[1] for line in found] == ["-L", "-G"]
    for line in found:
        words = shlex.split(line.replace("$IFACE", NO_SUCH_INTERFACE))
        done = subprocess.run(words, capture_output=True, text=True, check=False)
        # Parsed, and then stopped for want of the interface or of the right to change one.
        assert re.search("No such device|not permitted", done.stderr), (line, done.stderr)


@needs("dpdk-testpmd")
@pytest.mark.parametrize(
    ("changes", "shown"),
    [
        ({"rx_ring": 512}, r"mac packet forwarding.*RX desc=512.*TX desc=256"),
        ({"touch": "none", "rings_per_core": 2}, r"io packet forwarding.*RX queue number: 2"),
        ({"touch": "all", "pool_buffers": 4096, "pool_cache": 256}, r"n=4096.*csum packet"),
        ({"mode": "receive", "packet_bytes": 9000}, r"size=9344.*rxonly packet"),
        ({"mode": "transmit", "packet_bytes": 4000}, r"packet len=4000 - nb packet segments=1"),
        ({"stride_bytes": 2048}, r"size=1856"),
    ],
)
def test_the_real_testpmd_runs_what_the_scenario_says(changes, shown):
    scenario = router(changes, cores=1)
    words = shlex.split(settings(scenario, scenario.workloads[0])["testpmd"], comments=True)
    options = words[words.index("--") + 1 :]
    stand_in = "--lcores (0,1)@0 --no-huge --no-pci --no-shconf --no-telemetry --vdev=net_null0"
    command = [words[0], *stand_in.split(), "-m", "256", "--", "--total-num-mbufs=4000", *options]
    done = subprocess.run(command, input="", capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(shown, done.stderr + done.stdout, re.S), done.stdout
