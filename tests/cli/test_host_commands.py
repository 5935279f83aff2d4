"""apply, restore, doctor and status."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dcamodel.cli import host_options
from tests.host import fake_xeon as fake
from tests.host.fake_xeon import FakeHost, build_xeon, ddio_mask, port_byte, snapshot
from tests.host.plans import FIRST
from tests.runtime.fake_tools import install_tools

MIX = Path(__file__).parents[2] / "examples/a4-mix.toml"
FORWARDER = ("--cores", 4, "--rx-ring", 1024, "--packet", 1500, "--rate", "100G")


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(host_options, "open_host", FakeHost)
    install_tools(tmp_path / "bin", monkeypatch)
    return fake.mount_resctrl(build_xeon(tmp_path / "root", cores=16))


def saved(tmp_path, document):
    (tmp_path / "plan.json").write_text(json.dumps(document))
    return tmp_path / "plan.json"


def recommendation(cli, cpu="xeon-gold-6140", budget="3GB/s"):
    return cli("recommend", "--cpu", cpu, *FORWARDER, "--budget", budget, "--json").json


def plain_tree(shared, root, *flags):
    subprocess.run([sys.executable, shared / "tools/fake-xeon", root, *flags], check=True)
    return root


@pytest.mark.parametrize("cut_down", [False, True])
def test_a_recommendation_on_a_plain_tree(cli, shared, tmp_path, cut_down):
    root, document = plain_tree(shared, tmp_path / "root"), recommendation(cli)
    if cut_down:
        document = {key: document[key] for key in ("feasible", "ddio_ways", "ddio_mask")}
    plan, start = saved(tmp_path, document), snapshot(root, with_journal=True)
    dry = cli("apply", plan, "--root", root)
    assert dry.status == 0 and dry.out.count("would write") == 2
    assert snapshot(root, with_journal=True) == start
    assert cli("apply", plan, "--root", root, "--yes").status == 0
    assert ddio_mask(root, 0) == ddio_mask(root, 18) == int(document["ddio_mask"], 16) != 0x600
    assert cli("restore", "--root", root, "--json").json["dry_run"] and ddio_mask(root) != 0x600
    assert cli("restore", "--root", root, "--yes").status == 0
    assert snapshot(root) == start
    assert "Nothing to restore" in cli("restore", "--root", root, "--yes").out


@pytest.mark.parametrize(
    ("flags", "cpu", "budget", "reason"),
    [
        (["--vm"], "xeon-gold-6140", "3GB/s", "virtual machine"),
        (["--part", "icelake"], "xeon-gold-6140", "3GB/s", "another geometry"),
        (["--part", "icelake"], "xeon-silver-4314", "100GB/s", "--allow-unverified"),
        ([], "xeon-gold-6140", "0", "no setting met the budget"),
    ],
)
def test_refusals_on_a_plain_tree(cli, shared, tmp_path, flags, cpu, budget, reason):
    root = plain_tree(shared, tmp_path / "root", *flags)
    plan, start = (
        saved(tmp_path, recommendation(cli, cpu, budget)),
        snapshot(root, with_journal=True),
    )
    outcome = cli("apply", plan, "--root", root, "--yes")
    assert outcome.status == 2 and reason in outcome.err and str(plan) in outcome.err
    assert snapshot(root, with_journal=True) == start


def test_a_port_is_switched_on_a_plain_tree_without_resctrl(cli, shared, tmp_path):
    root = plain_tree(shared, tmp_path / "root")
    document = cli("plan", MIX, "--planner", "default", "--set", "fio.ddio=false", "--json").json
    start = snapshot(root)
    assert cli("apply", saved(tmp_path, document), "--root", root, "--yes").status == 0
    assert (port_byte(root), port_byte(root, fake.NIC_PORT)) == (0x11, 0x91)
    assert cli("restore", "--root", root, "--yes").status == 0
    assert snapshot(root) == start


def test_under_sub_numa_clustering_a_plan_may_be_for_one_node(cli, root, tmp_path):
    plan = saved(tmp_path, {"ddio_mask": "0x700", "llc_sets": fake.LLC_SETS // 2})
    assert "another geometry" in cli("apply", plan, "--root", root).err
    for node, cpus in enumerate(["0-7", "8-15", "16-23", "24-31", "", ""]):  # two without CPUs
        fake.put(root / f"sys/devices/system/node/node{node}/cpulist", cpus)
    assert "llc_sets = 18432" in cli("doctor", "--root", root, "--json").out
    assert cli("apply", plan, "--root", root).status == 0


def test_from_plan_to_status_and_back(cli, root, tmp_path):
    start, plan = snapshot(root), saved(tmp_path, cli("plan", MIX, "--json").json)
    assert cli("apply", plan, "--root", root, "--yes").status == 0
    assert port_byte(root) == 0x11
    status = cli("status", "--root", root, "--json").json
    assert status["sockets"]["1"] == {"ddio_mask": "0x600", "ddio_ways": 2}
    assert [port["ddio"] for port in status["ports"]] == [True, False]
    assert {"name": "dcamodel-xmem1", "cpus": "8-9"}.items() <= status["groups"][2].items()
    assert "0=0x1ff 2=0x7ff" in cli("status", "--root", root).out
    assert cli("restore", "--root", root, "--yes").status == 0
    assert snapshot(root) == start


def test_the_plan_in_the_manual_applies(cli, root, tmp_path):
    manual = (MIX.parents[1] / "docs/reference/host.md").read_text("utf-8")
    document = json.loads(manual.split("```json")[1].split("```")[0])
    assert cli("apply", saved(tmp_path, document), "--root", root, "--yes").status == 0
    assert (ddio_mask(root), port_byte(root)) == (0x700, 0x11)


def test_status_shows_what_it_can(cli, tmp_path):
    root = build_xeon(tmp_path, "icelake")
    shutil.rmtree(root / "dev")
    outcome = cli("status", "--root", root, "--json")
    assert outcome.status == 0 and "modprobe msr" in outcome.err
    assert outcome.json["sockets"] is outcome.json["groups"] is None
    assert outcome.json["ports"][0]["ddio"] is None  # offset 0x180 is something else there


def test_doctor_passes_a_ready_host_and_writes_nothing(cli, root, tmp_path):
    cli("apply", saved(tmp_path, FIRST.to_dict()), "--root", root, "--yes")
    start, outcome = snapshot(root, with_journal=True), cli("doctor", "--root", root)
    assert outcome.status == 0 and "5 of 8 classes free" in outcome.out
    assert "would undo socket 0" in outcome.out
    assert snapshot(root, with_journal=True) == start


def unmount(root):
    shutil.rmtree(root / "sys/fs")
    fake.put(root / "proc/filesystems", "nodev\tresctrl")


@pytest.mark.parametrize(
    ("damage", "topic", "fix"),
    [
        (lambda root: shutil.rmtree(root / "sys/fs"), "cat", "rdt=l3cat"),
        (unmount, "cat", "not mounted; run `mount -t resctrl"),
        (lambda root: shutil.rmtree(root / "dev"), "ddio ways", "modprobe msr"),
        (
            lambda root: fake.put(root / "sys/kernel/security/lockdown", "none [integrity]"),
            "lockdown",
            "Secure Boot",
        ),
    ],
)
def test_doctor_names_each_gap_and_its_fix(cli, root, damage, topic, fix):
    damage(root)
    outcome = cli("doctor", "--root", root, "--json")
    (gap,) = (check for check in outcome.json["checks"] if not check["ok"])
    assert outcome.status == 1 and gap["topic"] == topic and fix in gap["detail"]


@pytest.mark.parametrize(
    ("host", "fix"), [({"flags": "hypervisor"}, "bare-metal"), ({"part": "desktop"}, "a Xeon")]
)
def test_doctor_on_a_vm_or_a_foreign_cpu(cli, tmp_path, host, fix):
    outcome = cli("doctor", "--root", build_xeon(tmp_path, **host))
    assert outcome.status == 1 and fix in " ".join(outcome.out.split())
