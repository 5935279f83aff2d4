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
        ("cascade-lake", "traffic", 0.2),
        ("ice-lake", "traffic", 0.035),
        ("sapphire-rapids", "rates", 0.025),
        ("sapphire-rapids", "traffic", 0.025),
        ("kernel", "rates", 0.07),
        ("xdp", "rates", 0.01),
        ("remote", "traffic", 0.12),
    ],
)
def test_the_mean_error(scored, group, quantity, most):
    rows = [row for row in scored if (row.run.group, row.quantity) == (group, quantity)]
    assert fitting.mean_error(rows) <= most


def test_the_range_covers_most_runs():
    inside = []
    for run in bundled_measurements()[::7]:
        prediction = predict(run.scenario)
        for name, value in run.measured.items():
            figure = predicted_figure(prediction, name)
            inside.append(figure.low <= value <= figure.high)
    assert sum(inside) >= 0.8 * len(inside)


def test_cascade_lake_holds_the_constants_that_its_fit_gives():
    runs = [run for run in bundled_measurements() if run.group == "cascade-lake"]
    settings = fitting.settings_of(fitting.GRIDS["cascade-lake"])
    best = settings[fitting.best(fitting.scores(runs, settings))]
    assert best == {key: getattr(runs[0].scenario.machine, key) for key in best}
