import numpy as np
import pytest
from matplotlib.figure import Figure

from dcamodel import InputError, plots, predict, recommend, sweep
from dcamodel.compare.table import score_measurements
from dcamodel.spec.measurements import bundled_measurements
from tests.scenarios import ROUTER_FLAGS, router

pytestmark = pytest.mark.usefixtures("compiled_model")


@pytest.fixture
def ax():
    return Figure().subplots()


def test_hit_rates_draws_the_estimate_and_the_matching_measurements(ax):
    scenario = router(rx_ring=256)
    grid = sweep(scenario, cores=range(4, 19, 2))
    assert plots.hit_rates(grid, ax, metrics=["pcie_write_hit"], scenario=scenario) is ax
    np.testing.assert_allclose(ax.lines[0].get_ydata(), 100 * grid["pcie_write_hit_estimate"])
    points = dict(line.get_xydata()[0] for line in ax.lines if line.get_linestyle() == "None")
    assert points[12] == pytest.approx(75.61)
    assert "%" in ax.get_ylabel()


def test_a_second_key_gives_a_curve_for_each_value(ax):
    plots.hit_rates(sweep(router(), rx_ring=[64, 512, 4096], ddio_ways=[2, 4]), ax)
    assert [line.get_label() for line in ax.lines] == ["2", "4"]
    assert ax.get_xlabel() == "RX ring (descriptors)"


def test_the_ring_map_has_a_contour_only_where_the_budget_divides_it(ax):
    result = recommend(router(), "2 GB/s")
    plots.ring_map(result, ax)
    traffic = [option.high_memory_bytes_per_s / 1e9 for option in result.options]
    np.testing.assert_allclose(ax.images[0].get_array().ravel(), traffic)
    assert len(ax.lines) > 10
    assert len(plots.ring_map(recommend(router(), "1 TB/s"), Figure().subplots()).lines) == 1


def test_each_access_of_the_life_cycle_adds_up_to_100(ax):
    plots.life_cycle(router(), ax)
    widths = [[bar.get_width() for bar in place] for place in ax.containers]
    np.testing.assert_allclose(np.sum(widths, axis=0), [100] * 5)


def test_the_sources_add_up_to_the_traffic(ax):
    mix = router(touch="all").with_workload(kind="memory", cores=2, working_set="64M", rate=5e9)
    prediction = predict(mix)
    plots.traffic_by_source(prediction, ax)
    total = (
        prediction.memory_write_bytes_per_s.estimate + prediction.memory_read_bytes_per_s.estimate
    )
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(total / 1e9)


def test_predicted_against_measured_says_that_rows_were_fitted(ax):
    plots.predicted_against_measured(
        score_measurements(bundled_measurements()[:1]).to_dict()["rows"], ax
    )
    assert ax.lines[0].get_xdata() == pytest.approx([97.88])
    assert "fitted" in ax.get_title()


def test_the_way_map_follows_the_masks(ax):
    def step(number, mask):
        workloads = [{"name": "a", "cat_mask": "0x003", "ddio": True}]
        plan = {"llc_ways": 11, "ddio_mask": mask, "workloads": workloads}
        return {"step": number, "state": "steady", "plan": plan}

    plots.way_map([step(0, "0x600"), step(1, "0x780")], ax)
    boxes = [bars.get_paths()[0].get_extents() for bars in ax.collections]
    assert [(box.y0, box.height) for box in boxes[:2]] == [(9, 2), (7, 4)]
    with pytest.raises(InputError, match="no decisions"):
        plots.way_map([])


@pytest.mark.parametrize(
    ("arguments", "name", "start"),
    [
        (("predict", "--set", r"name=$\frac$"), "out.png", b"\x89PNG"),
        (("recommend", "--budget", "2GB/s"), "out.pdf", b"%PDF"),
        (("sweep", "--vary", "touch=none,header,all"), "out.svg", b"<?xml"),
    ],
)
def test_the_plot_flag(cli, tmp_path, arguments, name, start):
    assert cli(*arguments, *ROUTER_FLAGS, "--plot", tmp_path / name).status == 0
    assert (tmp_path / name).read_bytes().startswith(start)
