import json

import pytest

from dcamodel import InputError
from dcamodel.spec.calibration import Calibration, load_calibration, machine_identity
from tests.compare.hosts import ROUTER

FITTED = Calibration(
    machine=machine_identity(ROUTER.machine),
    constants={"retention": 0.25},
    workloads={"router": {"queues.rx": 400, "pool_buffers": 1000}},
)


def test_it_is_saved_and_applied(tmp_path):
    FITTED.save(tmp_path / "c.json")
    assert load_calibration(tmp_path / "c.json") == FITTED
    expected = ROUTER.replace({"queues.rx": 400}, retention=0.25, pool_buffers=1000)
    assert FITTED.apply(ROUTER) == expected


def test_it_follows_another_ring_name_and_number_of_ways():
    (small,) = FITTED.apply(ROUTER.replace(rx_ring=128, name="other", ddio_ways=4)).workloads
    (large,) = FITTED.apply(ROUTER.replace(rx_ring=4096)).workloads
    assert (small.queues.rx, large.pool_buffers) == (128, 4096)


@pytest.mark.parametrize("change", [{"preset": "xeon-gold-6132"}, {"llc_sets": 4096}])
def test_another_machine_is_refused(change):
    with pytest.raises(InputError, match="another machine"):
        FITTED.apply(ROUTER.replace(change))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "newest that this dcamodel reads"),
        ({"workload": {}}, "did you mean 'workloads'"),
        ({"machine": []}, r"Expected `object`.*machine"),
        ({"workloads": {"router": {"queues.rx": "x"}}}, "queues: rx: expected a value"),
        ({"constants": {"retention": 7}}, "retention: expected a fraction"),
    ],
)
def test_bad_files(tmp_path, change, cause):
    (tmp_path / "c.json").write_text(json.dumps(FITTED.to_dict() | change))
    with pytest.raises(InputError, match=cause):
        load_calibration(tmp_path / "c.json").apply(ROUTER)
