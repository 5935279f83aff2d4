import numpy as np
import pytest

from dcamodel import predict, sweep
from dcamodel.spec.workload.stacks import stack_pools
from tests.scenarios import router

STORE = {"app_working_set": "64 MiB", "app_lines_per_packet": 16, "app_zipf_exponent": 0.99}


def test_a_skewed_application_uses_its_items_as_zipfs_law_says():
    flow = router(**STORE).workloads[0]
    bands = [pool for pool in stack_pools(flow, flow.queues_of(0)) if pool.role == "working_set"]
    assert sum(band.buffers for band in bands) == 2**20
    assert sum(band.uses for band in bands) == pytest.approx(16)
    weights = np.arange(1, 2**16 + 1) ** -0.99
    hottest = weights[: round(bands[-1].buffers / 16)].sum() / weights.sum()
    assert bands[-1].uses / 16 == pytest.approx(hottest, abs=0.01)


def test_a_skewed_application_sweeps_as_it_predicts():
    scenario = router(**STORE)
    grid = sweep(scenario, app_working_set=[2**22, 2**26], app_lines_per_packet=[2, 16])
    reads = predict(scenario).memory_read_bytes_per_s.estimate
    assert grid["memory_read_bytes_per_s_estimate"][1, 1] == pytest.approx(reads)
    assert reads < predict(scenario.replace(app_zipf_exponent=0)).memory_read_bytes_per_s.estimate
