"""The kernel is a second copy of the estimate's fixed point, so it must agree with the first."""

import numpy as np
import pytest

from dcamodel import InputError, sweep
from dcamodel.grids import compiled, solving
from dcamodel.model import batch
from dcamodel.model import fixed_point as solver
from dcamodel.model.results.types import METRICS
from tests.scenarios import router

RINGS = {"rx_ring": [64, 512, 2216, 8192], "ddio_ways": [2, 5, 9]}
MIX = router(touch="all", cat_mask="0x7f0").with_workload(
    name="cache", kind="memory", cores=2, working_set="16M", rate="5GB/s", cat_mask="0x03f"
)
GRIDS = {
    "forwarder": (router(), RINGS | {"cores": [1, 9], "packet_bytes": [64, 1050]}),
    "long queue": (router({"queues.swing": 50}, rx_ring=4096), {"queues.rx": [0, 900, 4000]}),
    "imix": (router(packet_bytes="imix", touch="all"), RINGS),
    "dead lines": (router(preset="xeon-gold-6338", touch="all", mode="receive"), RINGS),
    "aligned": (router(stack="kernel", rate="25G"), RINGS),
    "masks": (MIX, {"cache.working_set": ["1M", "8M", "1G"], "ddio_ways": [0, 2, 6]}),
    "sender": (router(mode="transmit", touch="all"), {"queues.tx": [16, 8000]}),
    "no core": (router(mode="receive", touch="none", stack="rdma"), {"ddio_ways": [2, 4]}),
    "service": (router(touch="all"), {"service.cost": ["100 ns", "1 us"]}),
}


@pytest.fixture
def solutions(monkeypatch):
    """What the kernel was asked: a solution for each problem that it took."""
    seen, solve = [], compiled.solve
    monkeypatch.setattr(compiled, "solve", lambda *given: seen.append(solve(*given)) or seen[-1])
    return seen


def assert_same(first, second):
    assert first.status.tolist() == second.status.tolist()
    for column in first.columns:
        unit = 1e10 if "bytes" in column else 1
        np.testing.assert_allclose(first[column] / unit, second[column] / unit, atol=1e-5)


@pytest.mark.parametrize("name", GRIDS)
def test_the_engines_agree(name, monkeypatch, solutions):
    monkeypatch.setenv("DCAMODEL_ENGINE", "plain")
    plain = sweep(*GRIDS[name], jobs=1)
    assert not solutions
    monkeypatch.setenv("DCAMODEL_ENGINE", "compiled")
    assert_same(sweep(*GRIDS[name], jobs=1), plain)
    assert any(solutions)
    assert solver.twin.get() is None  # so later questions stay on NumPy


def test_only_a_long_sweep_is_compiled(monkeypatch, solutions):
    monkeypatch.delenv("DCAMODEL_ENGINE", raising=False)
    sweep(router(), RINGS)
    assert not solutions
    monkeypatch.setattr(solving, "lanes_at_once", lambda lanes: 1)
    sweep(router(), RINGS | {"cores": [1, 2]}, jobs=1)
    assert any(solutions)


def test_an_unknown_engine_is_refused(monkeypatch):
    monkeypatch.setenv("DCAMODEL_ENGINE", "compile")
    with pytest.raises(InputError, match="did you mean 'compiled'"):
        sweep(router(), RINGS)


def test_processes_and_restarted_lanes_give_the_same_rows(monkeypatch):
    monkeypatch.setenv("DCAMODEL_ENGINE", "plain")
    grid = solving.Grid(router(), RINGS | {"cores": [1, 4, 9]})
    whole = np.vstack([block.figures for block in grid.blocks(1)])
    assert whole.shape == (36, 5 * len(METRICS))
    monkeypatch.setattr(batch, "_FEW_LANES", 6)
    np.testing.assert_allclose(next(grid.blocks(1)).figures, whole, rtol=1e-9, atol=1e-3)
    monkeypatch.setattr(solving, "_BATCHES_OF_A_LONG_SWEEP", 0)
    apart = np.vstack([block.figures for block in grid.blocks(2, processes=True)])
    np.testing.assert_allclose(apart, whole, rtol=1e-9, atol=1e-3)
