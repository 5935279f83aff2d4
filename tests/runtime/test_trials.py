"""Live trials on the fake host, which ends as it began whatever happens."""

import os
import signal
from contextlib import contextmanager, nullcontext

import pytest

import dcamodel
from dcamodel.base.errors import InputError
from dcamodel.base.signals import handled
from dcamodel.host.change.changes import apply, restore
from dcamodel.runtime import trials
from dcamodel.spec.observed import parse_measurement
from tests.host import fake_xeon as fake
from tests.host.fake_nic import PACKETS_PER_S, install_nic, rings, rings_set
from tests.host.fake_xeon import FakeHost, ddio_mask, snapshot
from tests.host.plans import cache, plan
from tests.runtime.fake_tools import install_tools

SCENARIO = """
machine = {preset = "xeon-gold-6140"}
[[workload]]
name = "web"
stack = "kernel"
device = "ens1"
cores = 2
rx_ring = 1024
packet_bytes = 1500
rate = "12 Gbps"
"""


@pytest.fixture
def nic(root, tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "_LEAST_LOOKS", 2)
    install_tools(tmp_path / "bin", monkeypatch, listed="unc_m_cas_count.rd unc_m_cas_count.wr")
    return install_nic(root, tmp_path / "bin", monkeypatch, loss={256: 0.02, 64: None})


@pytest.fixture
def begun(root, nic, file):
    file.write_text(SCENARIO)

    @contextmanager
    def begin(warnings=None, yes=True, **keys):
        scenario, warn = dcamodel.load(file).replace(keys), ([] if warnings is None else warnings)
        host = trials.LiveTrials(scenario, root=FakeHost(root), seconds=0.1, warn=warn.append)
        with host.begun() if yes else nullcontext():
            yield host

    return begin


def test_trials_are_measured_and_an_earlier_plan_stays(root, nic, begun):
    first, warnings = snapshot(root), []
    apply(plan(cache(0x0F0)), yes=True, root=FakeHost(root))
    start = snapshot(root, with_journal=True)
    with begun(warnings) as host:
        assert "interrupts traffic on ens1" in warnings[0] and rings_set(nic) == []
        measured = host.trial({"rx_ring": 512, "ddio_ways": 4})
        assert (rings(root), ddio_mask(root), ddio_mask(root, 4)) == ((512, 1024), 0x780, 0x780)
        assert measured["drop_rate"] == 0 and parse_measurement(measured)
        assert float(measured["rate"].split()[0]) == pytest.approx(PACKETS_PER_S, rel=0.6)
        assert measured["memory_bytes_per_s"] == pytest.approx(2 * 64e7, rel=0.01)
        host.trial({"tx_ring": 256})
        assert (rings(root), ddio_mask(root)) == ((1024, 256), 0x600)
    assert snapshot(root, with_journal=True) == start
    restore(yes=True, root=FakeHost(root))
    assert snapshot(root) == first


def test_a_trial_is_left_at_the_first_look_that_shows_more_loss(root, begun):
    with begun(warnings := []) as host:
        host.trial({})
        host._looks = 100
        assert host.trial({"rx_ring": 256})["drop_rate"] == pytest.approx(0.02, rel=0.01)
        assert rings(root) == (1024, 1024)
    assert "rx_ring = 256 was left early, as the loss on ens1 rose from 0" in warnings[-1]


def test_a_dry_run_previews_and_writes_nothing(root, begun):
    start = snapshot(root, with_journal=True)
    with begun(yes=False) as host:
        assert host.knobs == trials.LIVE_KEYS and host.preview({}).writes == []
        assert "rx 1024 -> 512" in str(host.preview({"rx_ring": 512}))
        for keys, cause in (({"cores": 1}, "only rx_ring"), ({"rx_ring": 16384}, "at most")):
            with pytest.raises(InputError, match=cause):
                host.preview(keys)
        with pytest.raises(InputError, match="dry run"):
            host.trial({"rx_ring": 512})
    assert snapshot(root, with_journal=True) == start


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"rx_ring": 512}, "has rings of rx 1024 and tx 1024, where the scenario has"),
        ({"ddio_ways": 4}, "has the DDIO mask 0x600, where the scenario has"),
        ({"device": None}, "needs its `device`"),
    ],
)
def test_a_scenario_that_is_not_this_hosts_is_refused(begun, keys, cause):
    with pytest.raises(InputError, match=cause), begun(**keys):
        pass


def test_under_dpdk_only_the_ways_can_be_tried(begun):
    with begun(yes=False, stack="dpdk") as host, pytest.raises(InputError, match="application"):
        assert host.knobs == ("ddio_ways",)
        host.preview({"rx_ring": 512})


def test_a_link_that_stays_down_ends_the_trial(root, begun, monkeypatch):
    monkeypatch.setattr(trials, "LINK_PATIENCE_S", 0.05)
    with begun() as host:
        with pytest.raises(InputError, match="took no packet"):
            host.trial({"rx_ring": 64})
        assert rings(root) == (1024, 1024)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_the_trials_and_acts_once_the_host_is_back(root, begun, number):
    start, seen = snapshot(root), []
    with (
        handled([number], lambda _: seen.append(snapshot(root))),
        pytest.raises(InputError, match=f"stopped by {number.name}"),
        begun() as host,
    ):
        host.trial({"rx_ring": 512, "ddio_ways": 3})
        signal.raise_signal(number)
        host.trial({"rx_ring": 2048})
    assert seen == [start]


def test_a_ring_that_cannot_be_put_back_stays_in_the_journal(root, nic, begun):
    start = snapshot(root)
    with pytest.raises(InputError, match=r"busy.*run `dcamodel restore --yes`"), begun() as host:
        host.trial({"rx_ring": 512, "ddio_ways": 3})
        (nic / "busy").touch()
    assert (rings(root), ddio_mask(root)) == ((512, 1024), 0x600)
    (nic / "busy").unlink()
    restore(yes=True, root=root)
    assert snapshot(root) == start


def test_restore_cleans_up_after_killed_trials(root, begun):
    start = snapshot(root)
    if not (child := os.fork()):
        try:
            fake.put(root.parent / "bin/perf", "#!/bin/sh")  # or it would outlive the child
            with begun() as host:
                host.trial({"rx_ring": 512, "ddio_ways": 3})
                os.kill(os.getpid(), signal.SIGKILL)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL and rings(root) == (512, 1024)
    restore(yes=True, root=root)
    assert snapshot(root) == start
