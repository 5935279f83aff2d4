"""Exports, read by the programs that they are for. A test skips where its program is absent."""

import configparser
import json
import os
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

import dcamodel
from dcamodel.base.errors import InputError
from dcamodel.host.change.changes import apply
from dcamodel.host.exports import ANNOTATION, class_file, class_name, ring_export
from tests.host import fake_xeon as fake
from tests.host.fake_xeon import FakeHost, put
from tests.host.plans import FIRST, cache, plan

EXAMPLES = Path(__file__).parents[2] / "examples"
NAMES = ["no", "007", 'a: "b" #c', "é 漢 🙂", "{x}", "a/b", "..", "tasks", "$(id)'\\", "é" * 200]
ODD = plan(*(cache(0x3 << n % 7, name=name, cpus=None) for n, name in enumerate(NAMES)))
LIMITED = plan(
    cache(0x0F0, socket=0), cache(0x003, name="hog", socket=1, cpus=(4, 5), bandwidth_limit=7e9)
)


@pytest.fixture(scope="module")
def before():
    keys = {"cores": 4, "rx_ring": 2048, "packet_bytes": 1500, "rate": "10G", "stack": "kernel"}
    return dcamodel.Scenario.from_dict({"machine": {"preset": "6140"}, "workload": [keys]})


def exported(form, before, device="ens1f0", **keys):
    before = before.replace(device=device, name="a\u200db # [x]")
    return ring_export(form, before, before.replace(rx_ring=256, tx_ring=512, **keys))


def classes(text):
    return yaml.safe_load(text)["partitions"]["host"]["classes"]


def test_each_class_is_named_after_its_workload_and_annotated(before):
    text = class_file(ODD, before.machine)
    names = list(classes(text))
    assert names == list(map(class_name, NAMES)) and names[:5] == NAMES[:5]
    annotations = (line.partition("pods:")[2] for line in text.splitlines() if ANNOTATION in line)
    assert [yaml.safe_load(each.strip())[ANNOTATION] for each in annotations] == names
    assert "So many classes" in text


def test_what_a_class_file_cannot_carry_is_set_by_its_last_line(before, root):
    put(root / "etc/crio/crio.conf.d/10-rdt.conf", '[crio.runtime]\nrdt_config_file = "/etc/rdt"')
    text = class_file(FIRST, before.machine)
    assert "The DDIO ways: the plan has 3" in text and 'DDIO off for the device of "backup"' in text
    apply(json.loads(shlex.split(text.splitlines()[-1][1:])[2]), yes=True, root=FakeHost(root))
    assert (fake.ddio_mask(root), fake.port_byte(root)) == (0x700, 0x11)


@pytest.mark.parametrize(
    ("line", "owned"),
    [
        ('    rdt_config_file = "/etc/rdt.yaml"', True),
        ("rdt_config_file='/etc/rdt.yaml'", True),
        ('    rdt_config_file = ""', False),
        ('# rdt_config_file = "/etc/rdt.yaml"', False),
    ],
)
def test_a_runtime_that_owns_resctrl_is_noticed(root, cli, line, owned):
    if owned:  # which is said first, whatever else the host lacks
        shutil.rmtree(root / "sys/fs")
    put(root / "etc/containerd/config.toml", f"version = 2\n[plugins]\n{line}")
    (file := root.parent / "plan.json").write_text(json.dumps(FIRST.to_dict()))
    doctor, applied = cli("doctor", "--root", root), cli("apply", file, "--root", root)
    assert (doctor.status, applied.status) == ((1, 2) if owned else (0, 0))
    assert ("--export rdt" in doctor.said) == ("containerd owns resctrl" in applied.err) == owned


@pytest.fixture
def goresctrl(tmp_path):
    """A call loads a class file, and returns each group's schemata. See goresctrl/load.go."""
    if not (loader := os.environ.get("GORESCTRL_LOADER")):
        pytest.skip("GORESCTRL_LOADER is not set")

    def load(text, ways=11, options="rw"):
        mount, every_way = tmp_path / "resctrl", f"{(1 << ways) - 1:x}"
        files = {"schemata": f"L3:0={every_way};1={every_way}\nMB:0=100;1=100", "tasks": ""}
        files |= {"info/L3/cbm_mask": every_way, "info/L3/shareable_bits": 0}
        files |= {f"info/{name}/num_closids": 16 for name in ("L3", "MB")}
        files |= {"info/L3/min_cbm_bits": 1, "info/MB/delay_linear": 1}
        files |= {"info/MB/bandwidth_gran": 10, "info/MB/min_bandwidth": 10}
        for name, content in files.items():
            put(mount / name, content)
        put(tmp_path / "mounts", f"resctrl {mount} resctrl {options} 0 0")
        put(tmp_path / "rdt.yaml", text)
        subprocess.run([loader, "rdt.yaml"], cwd=tmp_path, check=True)
        return {path.parent.name: path.read_text().split() for path in mount.glob("*/schemata")}

    return load


def test_goresctrl_sets_the_masks_of_the_kubernetes_example(goresctrl, cli):
    arguments = "plan", EXAMPLES / "k8s.toml", "--planner", "model"
    groups = goresctrl(cli(*arguments, "--export", "rdt").out, ways=12)
    masks = {w["name"]: int(w["cat_mask"], 16) for w in cli(*arguments, "--json").json["workloads"]}
    assert {name: lines[0] for name, lines in groups.items()} == {
        name: f"L3:0={mask:x};1={mask:x}" for name, mask in masks.items()
    }


@pytest.mark.parametrize(("options", "value"), [("rw", 20), ("rw,mba_MBps", 6676)])
def test_goresctrl_takes_sockets_and_limits(goresctrl, before, options, value):
    groups = goresctrl(class_file(LIMITED, before.machine), options=options)
    assert groups["hog"] == ["L3:0=7ff;1=3", f"MB:0={value};1={value}"]
    assert groups["cache"][0] == "L3:0=f0;1=7ff"


def test_goresctrl_takes_any_name(goresctrl, before):
    assert goresctrl(class_file(ODD, before.machine)).keys() == set(map(class_name, NAMES))


def test_the_command_prints_the_class_file_alone(cli):
    arguments = "plan", EXAMPLES / "k8s.toml", "--planner", "isolate", "--export"
    found = classes(cli(*arguments, "rdt", "--set", "batch.bandwidth_limit=25GB/s").out)
    assert found["upf"].keys() == {"l3Allocation"}
    assert found["batch"]["mbAllocation"] == ["20%", "23842MBps"]
    assert cli(*arguments, "oci").status == cli(*arguments, "rdt", "--json").status == 2


def ini(text):
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    return parser


@pytest.mark.parametrize(
    ("device", "link", "tuned"),
    [
        ("ens1f0", ("property", "ID_NET_NAME_SLOT=ens1f0"), "ens1f0"),
        ("eth0", ("originalname", "eth0"), "eth0"),
        (fake.NIC, ("path", f"pci-{fake.NIC}"), f"^ID_PATH=pci-{fake.NIC}$"),
        (None, ("driver", "mlx5_core"), "^ID_NET_DRIVER=mlx5_core$"),
    ],
)
def test_a_port_is_matched_as_it_is_known_at_boot(before, device, link, tuned):
    assert ini(exported("link", before, device)).items("Match") == [link]
    assert list(ini(exported("tuned", before, device))["net"].values()) == [tuned, "rx 256 tx 512"]


def test_udev_reads_the_link_file(before, tmp_path):
    """In a private network namespace, whose only interface the file does not match."""
    script = (
        "mount -t sysfs sysfs /sys && mount -t tmpfs tmpfs /run && mkdir -p /run/systemd/network"
        " && cat > /run/systemd/network/70-x.link"
        " && udevadm test-builtin net_setup_link /sys/class/net/lo"
    )

    def said(text):
        command = ["unshare", "--map-root-user", "--mount", "--net", "sh", "-c", script]
        return subprocess.run(command, input=text, capture_output=True, text=True).stderr

    text = exported("link", before, cores=2)
    if not shutil.which("unshare") or "70-x.link" not in (good := said(text)):
        pytest.skip("udevadm cannot run in a namespace here")
    assert "CombinedChannels=2" in text and "70-x.link:" not in good
    assert "70-x.link:" in said(text.replace("RxBufferSize", "RxRing"))


def test_nmcli_takes_the_commands_properties(before, tmp_path):
    put(stand_in := tmp_path / "nmcli", f'#!/bin/sh\necho "$@" >> {tmp_path}/calls; echo "my lan"')
    stand_in.chmod(0o755)
    subprocess.run(["/bin/sh", "-c", exported("nmcli", before)], env={"PATH": tmp_path}, check=True)
    shown, modified, raised = (tmp_path / "calls").read_text().splitlines()
    assert shown.endswith("device show ens1f0") and raised == "connection up my lan"
    if not shutil.which("nmcli"):
        pytest.skip("nmcli is not installed")
    words = ["nmcli", "--offline", "connection", "add", "type", "ethernet", *modified.split()[4:]]
    keyfile = ini(subprocess.check_output(words, text=True))
    assert dict(keyfile["ethtool"]) == {"ring-rx": "256", "ring-tx": "512"}


_TUNED = """
import json, sys
from tuned import profiles
from tuned.plugins.plugin_net import NetTuningPlugin
from tuned.profiles.variables import Variables
parts = profiles.Locator([sys.argv[1]]), profiles.Factory(), profiles.Merger()
unit = profiles.Loader(*parts, None, Variables()).load("dcamodel").units["net"]
plugin = NetTuningPlugin.__new__(NetTuningPlugin)
found = {key: plugin._parse_config_parameters(text, key) for key, text in unit.options.items()}
assert all(plugin._check_parameters(key, each) for key, each in found.items())
print(json.dumps([unit.devices, found]))
"""


def test_tuned_reads_the_profile(before, tmp_path):
    python = "/usr/bin/python3"  # the system's, for which TuneD is installed
    if not shutil.which(python) or subprocess.run([python, "-c", "import tuned"]).returncode:
        pytest.skip("TuneD is not installed")
    put(tmp_path / "dcamodel/tuned.conf", exported("tuned", before, cores=2))
    assert json.loads(subprocess.check_output([python, "-c", _TUNED, tmp_path])) == [
        "ens1f0",
        {"ring": {"rx": "256", "tx": "512"}, "channels": {"combined": "2"}},
    ]


def test_what_cannot_be_exported_is_refused(before):
    two = replace(before, workloads=[replace(before.workloads[0], name=name) for name in "ab"])
    for form, scenario, cause in (
        ("link", before.replace(stack="dpdk"), "belong to the application"),
        ("tuned", before.replace(device="${f:exec:id}"), "no plain name"),
        ("link", two, "give --workload 'a' or 'b'"),
        ("netplan", before, "netplan"),
    ):
        with pytest.raises(InputError, match=cause):
            ring_export(form, scenario, scenario)
    assert "present sizes" in ring_export("link", two, two, "b")
