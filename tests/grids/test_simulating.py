from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dcamodel import InputError, simulate, sweep_simulations
from dcamodel.grids.workers import open_executor
from tests.scenarios import router

SMALL = router(llc_sets=512, l2_sets=32, rx_ring=32)
VARY = {"ddio_ways": [2, 4, 12], "cores": [1, 2]}
OPTIONS = {"packets": 2000, "seed": 3}


@pytest.fixture(scope="module")
def serial():
    return sweep_simulations(SMALL, VARY, **OPTIONS)


def test_rows_equal_simulate(serial):
    alone = simulate(SMALL.replace(ddio_ways=4, cores=2), **OPTIONS)
    assert serial["pcie_write_hit"][1, 1] == alone.pcie_write_hit
    assert serial.status[2, 0].startswith("impossible: machine: ddio_ways")


@pytest.mark.parametrize(
    "opened",
    [
        lambda: ThreadPoolExecutor(2),
        lambda: open_executor(2, None),
        lambda: open_executor(1, "local"),
    ],
    ids=["threads", "processes", "dask"],
)
def test_any_executor_gives_the_same(serial, opened):
    with opened() as executor:
        grid = sweep_simulations(SMALL, VARY, executor=executor, **OPTIONS)
    np.testing.assert_array_equal(grid.values, serial.values)


def test_an_interrupted_sweep_does_only_the_rest(serial, tmp_path):
    checkpoint = tmp_path / "partial"

    def interrupt(done, _):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sweep_simulations(SMALL, VARY, checkpoint=checkpoint, progress=interrupt, **OPTIONS)
    with checkpoint.open("a") as file:
        file.write("[3, [0.5")  # cut short by a kill
    seen = []
    grid = sweep_simulations(
        SMALL, VARY, checkpoint=checkpoint, progress=lambda done, _: seen.append(done), **OPTIONS
    )
    assert seen == [4]
    np.testing.assert_array_equal(grid.values, serial.values)

    before = checkpoint.read_bytes()
    with pytest.raises(InputError, match="not the checkpoint of this sweep"):
        sweep_simulations(SMALL, VARY, checkpoint=checkpoint, packets=2000, seed=4)
    assert checkpoint.read_bytes() == before
