"""`tune --live` on the fake host. `test_trials.py` has the faults and signals."""

import pytest

from dcamodel.runtime import trials
from dcamodel.trials.result import Tuning
from tests.host.fake_nic import install_nic, rings, rings_set
from tests.host.fake_xeon import snapshot
from tests.runtime.test_trials import SCENARIO


@pytest.fixture
def tune(cli, root, file, tools, tmp_path, monkeypatch):
    monkeypatch.setattr(trials, "_LEAST_LOOKS", 2)
    monkeypatch.setattr(Tuning, "compared", {})  # spares the plot
    monkeypatch.setattr("dcamodel.compare.outcomes.SAME_LOAD", 0.9)  # short looks jitter
    file.write_text(SCENARIO)
    live = ("--live", "--root", root, "--seconds", 0.06, "--out", tmp_path / "out")
    return lambda *more: cli("tune", file, *live, *more)


@pytest.fixture
def nic(root, tools, tmp_path, monkeypatch):
    return install_nic(root, tmp_path / "bin", monkeypatch, loss={1024: 0.02, 512: 0.05})


def test_without_yes_it_lists_the_writes_and_makes_none(tune, root, nic, tmp_path):
    start = snapshot(root, with_journal=True)
    outcome = tune()
    assert outcome.status == 0
    assert "interrupts traffic" in outcome.err and "Dry run" in outcome.out
    assert "2048" in outcome.out and "DDIO ways" in outcome.out
    assert rings_set(nic) == [] and snapshot(root, with_journal=True) == start
    assert not (tmp_path / "out").exists()


def test_it_names_the_better_ring_and_leaves_the_host_as_found(tune, root, nic):
    start = snapshot(root)
    found = tune("--vary", "rx_ring=512,2048", "--trials", 2, "--yes", "--json").json
    assert found["best"] == {"rx_ring": 2048}
    assert found["trials"][0]["keys"] == {"rx_ring": 1024}
    assert rings_set(nic) and rings(root) == (1024, 1024) and snapshot(root) == start


def test_a_key_that_cannot_be_set_live_is_refused_before_any_write(tune, nic):
    outcome = tune("--vary", "cores=1,4", "--yes")
    assert outcome.status == 2 and "can be tried live" in outcome.err
    assert rings_set(nic) == []
