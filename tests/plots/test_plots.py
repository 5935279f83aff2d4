from itertools import pairwise

import numpy as np
import pytest
from matplotlib.figure import Figure

from dcamodel import InputError, chains, plan, plots, predict, recommend, simulate, sweep
from dcamodel.compare.validation.table import score_measurements
from dcamodel.spec.measurements import bundled_measurements
from tests.scenarios import ROUTER_FLAGS, router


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
    assert len(plots.ring_map(recommend(router(), "1 TB/s"), Figure().subplots()).lines) == 0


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
        (
            ("sweep", "--vary", "touch=none,all", "--metric", "memory_read_bytes_per_s"),
            "out.svg",
            b"<?xml",
        ),
    ],
)
def test_the_plot_flag(cli, tmp_path, arguments, name, start):
    assert cli(*arguments, *ROUTER_FLAGS, "--plot", tmp_path / name).status == 0
    assert (tmp_path / name).read_bytes().startswith(start)


def test_any_metric_against_a_key_given_in_units(ax):
    grid = sweep(router(), rate=["10G", "25 Gbps", "100G"])
    plots.metric_curves(grid, ax, metrics="memory_write_bytes_per_s")
    np.testing.assert_allclose(ax.lines[0].get_xdata(), [10, 25, 100])
    np.testing.assert_allclose(
        ax.lines[0].get_ydata(), grid["memory_write_bytes_per_s_estimate"] / 1e9
    )
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("offered rate (Gb/s)", "memory writes (GB/s)")
    with pytest.raises(InputError, match="one unit"):
        plots.metric_curves(grid, ax, metrics=["pcie_write_hit", "memory_write_bytes_per_s"])
    with pytest.raises(InputError, match="pcie_write_hit"):
        plots.metric_curves(grid, ax, metrics="pcie_write_hits")


def test_curves_differ_without_colour_and_keep_their_ranges(ax):
    plots.metric_curves(sweep(router(), rx_ring=[64, 4096], ddio_ways=range(2, 12)), ax)
    assert len({line.get_marker() for line in ax.lines}) == len(ax.collections) == 10


def test_plans_are_drawn_with_their_masks_and_figures(ax):
    mix = router().with_workload(
        name="batch", kind="memory", priority="low", cores=2, working_set="32M", rate=5e9
    )
    plans = [plan(mix, planner) for planner in ("default", "isolate")]
    plots.planners_compared(plans, ax)
    for bars, planned in zip(ax.containers, plans, strict=True):
        misses = [100 * each.llc_miss.estimate for each in planned.prediction.workloads]
        assert [bar.get_width() for bar in bars] == pytest.approx(misses)
    held = plots.plan_map(plans[1], Figure().subplots()).containers[-1]
    mask = sum(1 << round(bar.get_center()[0]) for bar in held)
    assert mask == plans[1].plan.workload("batch").cat_mask


def test_a_picture_fits_a_column_and_has_no_type_3_font(tmp_path):
    ax = plots.metric_curves(sweep(router(), rx_ring=[2**power for power in range(6, 14)]))
    ax.figure.savefig(tmp_path / "own.pdf")
    assert b"/Type3" not in (tmp_path / "own.pdf").read_bytes()
    ax.figure.draw_without_rendering()
    box = ax.figure.get_tightbbox()
    assert 0 <= box.x0 < box.x1 <= 3.4
    ticks = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert all(left.x1 < right.x0 for left, right in pairwise(ticks))
    assert ax.bbox.width * ax.bbox.height > 0.5 * ax.figure.bbox.width * ax.figure.bbox.height
    plots.save(ax, tmp_path / "saved.png")


def test_characters_that_the_font_lacks_give_one_warning(tmp_path):
    with pytest.warns(UserWarning, match="the font lacks") as caught:
        plots.save(plots.traffic_by_source(predict(router(name="路由器"))), tmp_path / "a.png")
    assert len(caught) == 1


def test_a_state_diagram_has_every_likely_state_and_step(ax):
    chain = chains(router())[0]
    texts = [text.get_text() for text in plots.state_diagram(chain, ax).texts]
    shares = [float(text.split()[-1].removesuffix("%")) for text in texts if "%" in text]
    assert sorted(shares) == pytest.approx(sorted(100 * chain.stationary), abs=0.05)
    chances = [float(text) for text in texts if "%" not in text]
    assert sorted(chances) == pytest.approx(sorted(chain.matrix[chain.matrix >= 5e-4]), abs=5e-4)
    with pytest.raises(InputError, match="one chain"):
        plots.state_diagram(chains(router()))


def test_latency_is_drawn_against_its_percentile(ax):
    small = router(llc_sets=576, l2_sets=16, rx_ring=64)
    result = simulate(small.replace(service={"cost": "300 ns"}), runs=1, packets=5000)
    plots.latency_distributions({"shared": result}, ax)
    at_p99_us = np.interp(2, *ax.lines[0].get_data())
    assert at_p99_us == pytest.approx(1e6 * result.workloads[0].timing.p99_latency_s, rel=0.03)
    with pytest.raises(InputError, match=r"service\.cost"):
        plots.latency_distributions(simulate(small, runs=1, packets=500))
