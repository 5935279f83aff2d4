"""Rings in a plan, through the journal, with a stand-in for ethtool."""

import json
import signal
from pathlib import Path

import pytest

from dcamodel.base.errors import InputError
from dcamodel.base.signals import handled
from dcamodel.host.change import records
from dcamodel.host.change.changes import apply, restore
from tests.host import fake_xeon as fake
from tests.host.fake_nic import INTERFACE, install_nic, rings, rings_set
from tests.host.fake_xeon import FakeHost, ddio_mask, snapshot
from tests.host.plans import FIRST


@pytest.fixture
def nic(root, tmp_path, monkeypatch):
    return install_nic(root, tmp_path / "bin", monkeypatch)


def plan(mask="0x600", device=INTERFACE, **sizes):
    return {"ddio_mask": mask, "rings": [{"device": device, **(sizes or {"rx_ring": 256})}]}


def version(root):
    return json.loads((root / records.JOURNAL).read_text())["format_version"]


@pytest.mark.parametrize("device", [INTERFACE, fake.NIC])
def test_rings_are_set_after_a_dry_run_and_restored(root, nic, device):
    start, wanted = snapshot(root, with_journal=True), plan("0x700", device)
    dry = apply(wanted, root=root)
    assert "rx 1024 -> 256" in str(dry) and "interrupts traffic on ens1" in dry.warnings[0]
    assert snapshot(root, with_journal=True) == start
    apply(wanted, yes=True, root=root)
    assert (rings(root), ddio_mask(root), version(root)) == ((256, 1024), 0x700, 2)
    assert apply(wanted, yes=True, root=root).writes == []
    assert "interrupts traffic" in restore(root=root).warnings[0]
    restore(yes=True, root=root)
    assert snapshot(root) == start and rings_set(nic) == [256, 1024]


def test_a_later_plan_leaves_the_rings_and_their_drift_shows(root, nic):
    host = FakeHost(root)
    apply(FIRST, yes=True, root=host)
    assert version(root) == 1  # which the release before can restore
    apply(plan("0x700", tx_ring=512), yes=True, root=host)
    apply(FIRST, yes=True, root=host)
    assert rings(root) == (1024, 512) and records.find_drift(host) == []
    fake.put(root / "sys/class/net/ens1/rings", "4096 512")
    assert "but the host has rings of rx 4096 and tx 512" in records.find_drift(host)[0]


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [
        (plan("0x700", rx_ring=16384), "at most rx 8160"),
        (plan("0x700", rx_ring=250), "its driver set rx 256.*rolled back"),
        (plan("0x700", "ens9"), "no device matches"),
        (plan("0x700", "-G"), "neither an interface"),
        (plan("0x700", fake.SSD), "has no interfaces"),
        (plan(rx_rign=256), "did you mean 'rx_ring'"),
        (
            plan() | {"rings": [*plan()["rings"], *plan(device=fake.NIC, rx_ring=64)["rings"]]},
            "twice",
        ),
    ],
)
def test_rings_that_cannot_be_set_leave_the_host_as_it_was(root, nic, wanted, cause):
    start = snapshot(root)
    with pytest.raises(InputError, match=cause):
        apply(wanted, yes=True, root=root)
    assert snapshot(root) == start and not (root / records.JOURNAL).exists()


@pytest.mark.parametrize("host", [{"flags": "hypervisor"}, {"part": "icelake"}])
def test_rings_need_no_register_where_the_ways_stay(tmp_path, monkeypatch, host):
    root = fake.build_xeon(tmp_path / "other", **host)
    install_nic(root, tmp_path / "bin", monkeypatch)
    start, mask = snapshot(root), ddio_mask(root)
    with pytest.raises(InputError, match=r"virtual machine|unverified"):
        apply(plan(hex(mask | mask >> 1)), yes=True, root=root)
    apply(plan(hex(mask)), yes=True, root=root)
    assert rings(root) == (256, 1024)
    restore(yes=True, root=root)
    assert snapshot(root) == start


def test_another_root_needs_its_own_ethtool(root, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match="would reach this machine's interfaces"):
        apply(plan(device="no-such-port"), root=root)


def test_an_untried_ring_draws_a_warning(root, nic):
    advice = plan() | {"changes": [{"needs_trial": True}]}
    assert "tune --live" in apply(advice, root=root).warnings[0]


def test_a_signal_after_the_last_write_says_that_the_plan_is_set(root, monkeypatch):
    said, record = [], records.record_applied

    def signalled(*arguments):
        record(*arguments)
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(records, "record_applied", signalled)
    with handled([signal.SIGTERM], said.append):
        apply(FIRST, yes=True, root=FakeHost(root), on_signal=said.append)
    assert said == ["the plan was set, and then SIGTERM came", signal.SIGTERM]


def test_the_advised_ring_goes_from_recommend_to_the_host(root, nic, cli, tmp_path):
    file, flags = Path(__file__).parents[3] / "examples/pausing.toml", ("--only", "rx_ring")
    advice = cli("recommend", file, "--cpu", "6140", "--set", "device=ens1", *flags, "--json")
    (tmp_path / "advice.json").write_text(advice.out)
    fake.put(root / "sys/class/net/ens1/rings", "64 1024")
    assert cli("apply", tmp_path / "advice.json", "--root", root, "--yes").status == 0
    assert rings(root) == (advice.json["changes"][0]["keys"]["rx_ring"], 1024)
