import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from dcamodel import InputError, simulate
from dcamodel.compare.calibration.calibrating import calibrate, mean_error
from dcamodel.compare.calibration.fitting import find_span, fitted
from dcamodel.compare.runs import MeasuredRun, estimates_of
from dcamodel.spec.measurements import Measurement, bundled_measurements
from tests.compare.hosts import ROUTER
from validation.queue_cases import IDEAL

HITS = ("pcie_write_hit", "pcie_read_hit")


def run_of(hidden, metrics=HITS, **keys):
    blind = ROUTER.replace(keys)
    (truth,) = estimates_of([blind.replace(hidden)])
    return MeasuredRun.of(Measurement(str(keys), blind, {name: truth[name] for name in metrics}))


def test_a_scenario_that_fits_is_left_alone():
    report = calibrate([run_of({})])
    assert report.fitted == ()
    assert report.calibration.apply(ROUTER) == ROUTER


def test_write_and_read_hits_together_pick_the_backlog():
    (found,) = calibrate([run_of({"queues.tx": 1500})]).fitted
    assert (found.key, found.value) == ("router.queues.tx", approx(1500, rel=0.03))
    assert found.low < 1500 < found.high


@settings(derandomize=True, max_examples=8, deadline=None)
@given(st.sampled_from(["queues.tx", "pool_buffers"]), st.integers(1100, 12_000))
def test_the_sets_that_fit_span_the_true_value(key, truth):
    span = find_span(key, [ROUTER])
    fit = fitted([run_of({key: truth})], [span])
    low, high = (fit.values(end)[span] for end in fit.ends[0])
    assert low < truth < high
    assert fit.cost < 0.1


def test_write_hits_alone_cannot_tell_a_backlog_from_a_pool():
    report = calibrate([run_of({"pool_buffers": 2500}, ["pcie_write_hit"])])
    (rival,) = (text for text in report.ambiguities if "pool_buffers" in text)
    assert "cannot tell router.queues.tx" in rival
    assert "A log of" in rival
    assert report.leave_one_out_error is None


def test_two_keys_with_the_same_effect_are_reported():
    report = calibrate([run_of({"queues.recycle": 1500})], ["recycle", "pool"])
    assert any("one makes up for the other" in text for text in report.ambiguities)


def test_a_key_with_no_effect_keeps_its_value_and_is_reported():
    report = calibrate([run_of({}, rx_ring=64, ddio_ways=8)], ["queues.rx"])
    assert report.fitted[0].value == approx(16, abs=2)
    assert any("does not settle router.queues.rx" in text for text in report.ambiguities)


def test_leave_one_out_exposes_a_run_that_disagrees():
    agreeing = [run_of({"queues.tx": 2000}, rx_ring=ring) for ring in (256, 512, 1024)]
    assert calibrate(agreeing, ["tx"]).leave_one_out_error < 0.005
    report = calibrate([*agreeing[:2], run_of({"queues.tx": 5000})], ["tx"])
    assert report.runs[2].error_left_out > report.runs[2].error_after + 0.02
    assert any("still misses" in warning for warning in report.warnings)


def test_known_queue_lengths_come_back_from_the_simulator():
    blind = ROUTER.replace(IDEAL, rx_ring=1024)
    result = simulate(blind.replace({"queues.rx": 400, "queues.tx": 500}), runs=1, seed=1)
    metrics = (*HITS, "memory_write_bytes_per_s", "memory_read_bytes_per_s")
    run = MeasuredRun.of(
        Measurement("simulated", blind, {name: getattr(result, name) for name in metrics})
    )
    rx, tx = calibrate([run], ["rx", "tx"]).fitted
    assert (rx.value, tx.value) == approx((400, 500), rel=0.1)


def test_two_measured_rows_lower_the_error_on_the_others():
    plain_lru = {"spare": 0, "evenness": 0}
    runs = {
        row.case: MeasuredRun.of(
            Measurement(row.case, row.scenario.replace(plain_lru), row.measured)
        )
        for row in bundled_measurements()
        if row.case.startswith("ddio-bench/") and row.measured["pcie_write_hit"] < 0.97
    }
    pair = [runs.pop("ddio-bench/cores/14"), runs.pop("ddio-bench/pkt-rate/400")]
    calibration = calibrate(pair, queues_known=True).calibration
    before = sum(mean_error(run) for run in runs.values())
    assert sum(mean_error(run, calibration) for run in runs.values()) < before / 2


@pytest.mark.parametrize(
    ("runs", "keys", "cause"),
    [
        ([{}], ["eveness"], "did you mean 'evenness'"),
        ([{"mode": "receive"}], ["queues.tx"], "unknown key to fit"),
        ([{}, {"llc_ways": 12}], [], "another machine"),
    ],
)
def test_refusals(runs, keys, cause):
    with pytest.raises(InputError, match=cause):
        calibrate([run_of({}, ["pcie_write_hit"], **own) for own in runs], keys)
