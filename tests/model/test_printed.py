from functools import reduce
from statistics import fmean

import numpy as np
import pytest

from dcamodel import InputError, predict, printed_chains
from dcamodel.spec.measurements import bundled_measurements
from tests.scenarios import router


@pytest.mark.parametrize(
    ("variant", "chains"), [("basic", 1), ("per-line", 3), ("per-core", 3 * 3)]
)
@pytest.mark.parametrize("policy", ["lru", "bip"])
def test_matrices_are_stochastic_and_the_distributions_stationary(variant, chains, policy):
    scenario = router(packet_bytes={512: 1, 1500: 1}, core_shares=[4, 2, 1, 1])
    solved = printed_chains(scenario, variant, policy)
    assert solved.converged
    assert len(solved.chains) == chains
    assert sum(chain.weight for chain in solved.chains) == pytest.approx(1)
    for chain in solved.chains:
        for matrix in chain.matrices.values():
            assert matrix.min() >= 0
            np.testing.assert_allclose(matrix.sum(axis=1), 1)
        start = chain.stationary["nic_write"]
        lap = reduce(np.matmul, chain.matrices.values())
        np.testing.assert_allclose(start @ lap, start, atol=1e-9)


def test_a_nic_read_moves_a_line_from_l2_to_the_shared_ways():
    solved = printed_chains(router())
    l2, shared = solved.states.index("L2"), solved.states.index("Shared")
    assert solved.chains[0].matrices["nic_read"][l2, shared] == 1


@pytest.mark.parametrize(("variant", "points"), [("basic", 6.2), ("per-line", 14.0)])
def test_the_write_error_on_hardware_is_that_of_a_separate_implementation(variant, points):
    errors = [
        abs(predict(row.scenario, model=variant).pcie_write_hit.estimate - measured)
        for row in bundled_measurements()
        if row.case.startswith("ddio-bench/")
        and row.experiment != "ddio-bench/uncore"
        and (measured := row.measured["pcie_write_hit"]) < 0.97
    ]
    assert 100 * fmean(errors) == pytest.approx(points, abs=0.2)


def test_what_the_paper_lacks_is_refused():
    with pytest.raises(InputError, match="one network workload"):
        printed_chains(router().with_workload(kind="memory", cores=1, working_set="1M", rate="1G"))
    with pytest.raises(InputError, match="neither DDIO off"):
        predict(router(ddio_ways=0), model="basic")
    with pytest.raises(InputError, match="did you mean 'per-line'"):
        predict(router(), model="perline")
