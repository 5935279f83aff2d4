import csv
import itertools
import math

import numpy as np
import pytest

from dcamodel import InputError, predict, sweep
from dcamodel.grids import solving
from dcamodel.grids.axes import expand_range
from dcamodel.model import arrays, fixed_point
from dcamodel.model.results.types import METRICS
from tests.scenarios import router

MIX = router().with_workload(name="cache", kind="memory", cores=2, working_set="4M", rate="5GB/s")
GRIDS = [
    (router(), {"rx_ring": [8, 128, 4096], "ddio_ways": [0, 2, 11, 12], "cores": [1, 18]}),
    (router(), {"packet_bytes": [60, 64, 1500, 9000, 70000], "rate": ["10G", "8.2 Mpps"]}),
    (router(), {"packet_bytes": [1500, "imix"], "touch": ["none", "header", "all", 5]}),
    (router(), {"preset": ["xeon-e5-2650v4", "4314", "6438m"], "ddio_ways": [2, 13, 16]}),
    (router(), {"mode": ["forward", "receive", "transmit"], "queues.tx": [0, 900]}),
    (router(), {"queues.rx": [0, 200, 2000], "rx_ring": [128, 1024, 2048]}),
    (router(), {"pool_buffers": [512, 65536], "rx_ring": [256, 1024, 2**17]}),
    (router(), {"llc_ways": [1, 4, 20], "cat_mask": ["0x3", "0x7f0"], "inclusive": [True, False]}),
    (router(), {"aligned": [False, True], "app_working_set": [0, "8 MiB"], "ddio": [True, False]}),
    (
        router(),
        {"sweeper": [False, True], "access": ["read", "write"], "ideal_ddio": [False, True]},
    ),
    (router(), {"core_shares": [None, [4, 2, 1, 1]], "cores": [2, 4]}),
    (router({"queues.rx": [1, 2, 3, 400]}), {"queues.tx": [1, 500], "rx_ring": [256, 512]}),
    (router(), {"service.cost": ["100 ns", "1 us"], "service.arrivals": ["uniform", "bursts"]}),
    (MIX, {"cache.cat_mask": ["0x600", "0x0f0"], "pattern": ["random", "sequential"]}),
    (
        MIX,
        {"router.cores": [1, 1023], "working_set": ["1 MiB", "1 GiB"], "cache.rate": [1e9, 1e10]},
    ),
]


@pytest.mark.parametrize(("scenario", "vary"), GRIDS, ids=["-".join(vary) for _, vary in GRIDS])
def test_rows_equal_predict_and_are_impossible_where_it_refuses(scenario, vary):
    grid = sweep(scenario, vary)
    for at, values in zip(np.ndindex(grid.shape), itertools.product(*vary.values()), strict=True):
        try:
            prediction = predict(scenario.replace(dict(zip(vary, values, strict=True))))
        except InputError:
            assert grid.status[at].startswith("impossible: ")
            assert np.isnan(grid.values[at]).all()
            continue
        assert grid.status[at] == "ok"
        for name in METRICS:
            for part in ("estimate", "low", "high", "lru", "bip"):
                expected = getattr(getattr(prediction, name), part, math.nan)
                # A tenth of the solver's tolerance, of a rate or of about 10 GB/s of data.
                least = fixed_point.USUAL.tolerance / 10 * (1e10 if "bytes" in name else 1)
                near = pytest.approx(expected, rel=1e-7, abs=least, nan_ok=True)
                assert grid[f"{name}_{part}"][at] == near


@pytest.mark.parametrize(
    "vary", [{"queues.tx": [1, 50, 900]}, {"service.cost": ["100 ns", "200 ns", "1 us"]}], ids=str
)
def test_the_values_of_a_key_within_a_table_are_solved_as_one_batch(monkeypatch, vary):
    batches, figures = [], solving._figures

    def counted(columns, lanes):
        batches.append(lanes.count)
        return figures(columns, lanes)

    monkeypatch.setattr(solving, "_figures", counted)
    sweep(router(), vary, jobs=1)
    assert batches == [3]


def test_the_result_does_not_depend_on_the_threads():
    vary = {"rx_ring": range(100, 1100, 100), "ddio_ways": [2, 4]}
    threaded = sweep(router(), vary, jobs=3)
    alone = sweep(router(), vary, jobs=1)
    np.testing.assert_allclose(alone.values, threaded.values, rtol=1e-9, atol=1e-3)


def test_shed_lanes_and_processes_give_the_same_rows(monkeypatch):
    grid = solving.Grid(MIX, {"rx_ring": [64, 512, 2216, 8192], "router.cores": [1, 4, 9]})
    whole = np.vstack([block.figures for block in grid.blocks(1)])
    monkeypatch.setattr(fixed_point, "_FEW_LANES", 1)
    np.testing.assert_allclose(next(grid.blocks(1)).figures, whole, rtol=1e-9, atol=1e-3)
    monkeypatch.setattr(solving, "_BATCHES_OF_A_LONG_SWEEP", 0)
    apart = np.vstack([block.figures for block in grid.blocks(2, processes=True)])
    np.testing.assert_allclose(apart, whole, rtol=1e-9, atol=1e-3)


@pytest.mark.parametrize("preset", ["xeon-e5-2650v4", "xeon-gold-6140", "6438m"])
def test_long_rows_are_summed_to_the_same_figures(monkeypatch, preset):
    scenario = MIX.replace(preset=preset)
    vary = {"rx_ring": [64, 4096], "ddio_ways": [2, 5], "cache.cat_mask": ["0x600", "0x0f0"]}
    short = sweep(scenario, vary)
    monkeypatch.setattr(arrays, "_LONG_ROW", 1)
    np.testing.assert_allclose(sweep(scenario, vary).values, short.values, rtol=1e-7, atol=1e-3)


def test_a_row_that_does_not_converge_is_marked(monkeypatch):
    monkeypatch.setattr(fixed_point, "MAX_ITERATIONS", 4)
    assert sweep(router(), rx_ring=[64, 4096]).status.tolist() == ["ok", "not converged"]


def test_labels_pandas_and_csv_hold_the_same_figures(tmp_path):
    grid = sweep(router(), rx_ring=np.array([256, 1024]), ddio_ways=range(2, 5))
    expected = grid["pcie_write_hit_estimate"][1, 1]
    assert expected == pytest.approx(predict(router(ddio_ways=3)).pcie_write_hit.estimate, abs=1e-9)
    assert grid.shape == (2, 3)
    assert grid.sel(rx_ring=1024, ddio_ways=3)["pcie_write_hit_estimate"] == expected
    frame = grid.to_pandas().set_index(["rx_ring", "ddio_ways"])
    assert frame.loc[(1024, 3), "pcie_write_hit_estimate"] == expected
    grid.to_csv(tmp_path / "grid.csv")
    rows = list(csv.DictReader((tmp_path / "grid.csv").read_text().splitlines()))
    assert float(rows[4]["pcie_write_hit_estimate"]) == expected
    assert len(str(grid).splitlines()) == 2 + 6


def test_a_users_text_is_no_formula(tmp_path):
    mix = MIX.replace({"cache.name": "=1+1"})
    sweep(mix, {"router.name": ['@a,"b"'], "=1+1.cores": [1]}).to_csv(tmp_path / "grid.csv")
    header, row = csv.reader((tmp_path / "grid.csv").read_text().splitlines())
    assert (header[1], row[0]) == ("'=1+1.cores", '\'@a,"b"')
    assert not any(cell.startswith(("=", "@")) for cell in header + row)


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({}, "at least one key"),
        ({"rx_ring": range(10**12)}, "above the limit"),
        ({"rx_ring": range(1, 10**4), "packet_bytes": range(1, 10**4)}, "above the limit"),
        ({"ring": [1]}, "did you mean 'rx_ring'"),
        ({"rx_ring": []}, "has no values"),
        ({"rate": "100G"}, "expected a list"),
        ({"rate": ["fast"]}, "rate: expected"),
        ({"rx_ring": [1], "router.rx_ring": [2]}, "varied twice"),
    ],
)
def test_refusals(vary, message):
    with pytest.raises(InputError, match=message):
        sweep(router(), vary)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("2..5", [2, 3, 4, 5]),
        ("64..1000:x4", [64, 256]),
        ("10G..30G:10G", ["10G", "20G", "30G"]),
        ("0..0.3:0.1", [0, 0.1, 0.2, 0.3]),
    ],
)
def test_ranges_are_inclusive(text, values):
    assert list(expand_range(text)) == values


@pytest.mark.parametrize("how", [(), ("--simulate",)])
def test_an_unknown_metric_is_refused_before_any_row_is_run(cli, tmp_path, how):
    files = "--out", tmp_path / "grid.csv", "--plot", tmp_path / "grid.png"
    asked = "examples/router.toml", "--vary", "rx_ring=64,128", "--metric", "pcie_wirte_hit"
    outcome = cli("sweep", *asked, *map(str, files), *how)
    assert outcome.status == 2 and "did you mean 'pcie_write_hit'" in outcome.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "keys", [{"service.cost": "400 ns"}, {"observed.drop_rate": 0.1}], ids=["service", "observed"]
)
def test_loss_latency_throughput_and_total_traffic_are_those_of_predict(keys):
    scenario = router(keys, touch="all")
    grid = sweep(scenario, rx_ring=[256, 4096], cores=[3, 4]).sel(rx_ring=4096, cores=4)
    prediction = predict(scenario.replace(rx_ring=4096))
    for name in ("drop_rate", "p99_s", "packets_per_s", "max_packets_per_s"):
        expected = getattr(prediction.workloads[0], name)
        assert expected > 0 and grid[f"router.{name}"] == pytest.approx(expected, rel=1e-3)
    total = prediction.memory_write_bytes_per_s.high + prediction.memory_read_bytes_per_s.high
    assert grid["memory_bytes_per_s_high"] == pytest.approx(total, rel=1e-3)
