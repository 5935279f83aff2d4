"""The estimate on the measurements that its constants were fitted to."""

import pytest

from dcamodel import predict
from dcamodel.model.results.types import predicted_figure
from dcamodel.spec.measurements import bundled_measurements
from validation import fitting


@pytest.fixture(scope="module")
def scored():
    return fitting.scores(bundled_measurements(), [{}])[0]


@pytest.mark.parametrize(
    ("group", "quantity", "most"),
    [
        ("skylake", "rates", 0.035),
        ("skylake-cat", "traffic", 0.11),
        ("cascade-lake", "rates", 0.065),
        ("cascade-lake", "traffic", 0.31),
        ("ice-lake", "traffic", 0.035),
        ("sapphire-rapids", "rates", 0.025),
        ("sapphire-rapids", "traffic", 0.025),
        ("kernel", "rates", 0.07),
        ("xdp", "rates", 0.015),
        ("af_xdp", "rates", 0.06),
        ("storage", "traffic", 0.03),
        ("intel-dpdk", "traffic", 0.01),
        ("remote", "traffic", 0.21),
    ],
)
def test_the_mean_error(scored, group, quantity, most):
    rows = [row for row in scored if (row.run.group, row.quantity) == (group, quantity)]
    assert fitting.mean_error(rows) <= most


@pytest.mark.parametrize(
    ("experiment", "most"),
    [
        ("lmcache/fio-depth", 0.03),
        ("alian/nic-transmit", 0.02),
        ("cai/incast", 0.03),
        ("parola/af-xdp-ways", 0.07),
    ],
)
def test_the_experiments_that_a_mechanism_was_built_for(scored, experiment, most):
    assert fitting.mean_error(row for row in scored if row.run.experiment == experiment) <= most


def test_the_range_covers_most_runs():
    inside = []
    for run in bundled_measurements()[::13]:
        prediction = predict(run.scenario)
        for name, value in run.measured.items():
            figure = predicted_figure(prediction, name)
            inside.append(figure.low <= value <= figure.high)
    assert sum(inside) >= 0.8 * len(inside)


def test_no_point_of_the_grid_fits_cascade_lake_much_better_than_its_constants():
    runs = [run for run in bundled_measurements() if run.group == "cascade-lake"]
    shipped, *tried = fitting.scores(runs, [{}, *fitting.settings_of(fitting.GRID)])
    assert fitting.mean_error(shipped) <= fitting.mean_error(tried[fitting.best(tried)]) + 0.02
