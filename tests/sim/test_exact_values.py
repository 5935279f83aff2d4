"""The simulated cases of validation/data/exact-values.json."""

import json
from pathlib import Path

import pytest

from dcamodel import Scenario, simulate

VALUES = Path(__file__).parents[2] / "validation" / "data" / "exact-values.json"
CASES = json.loads(VALUES.read_text("utf-8"))["whole_system"]
METRICS = {"nic_write": "pcie_write_hit", "cpu": "cpu_first_touch_hit", "nic_read": "pcie_read_hit"}


def scenario_of(inputs):
    queues = inputs["queues"]

    def per_core(name):
        return [queue[name] for queue in queues] if len(queues) > 1 else queues[0][name]

    return Scenario.build(
        "xeon-gold-6132",
        **{key: inputs[key] for key in ("llc_sets", "llc_ways", "l2_sets", "l2_ways")},
        inclusive=inputs["hierarchy"] == "inclusive",
        ddio_ways=int(inputs["ddio_mask"], 16).bit_count(),
        shared_ways=int(inputs["shared_mask"], 16).bit_count(),
        cat_mask=inputs["app_mask"],
        mode=inputs["mode"],
        cores=inputs["cores"],
        core_shares=None if inputs["core_shares"] == "equal" else inputs["core_shares"],
        rx_ring=queues[0]["replenish"] + queues[0]["rx"] or None,
        packet_bytes={64 * int(n): weight for n, weight in inputs["packet_lines_weights"].items()},
        touch=inputs["touched_leading_lines"],
        rate="10 Mpps",
        queues={name: per_core(name) for name in ("rx", "tx", "recycle")},
    )


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_reproduces_the_case_with_default_options(case):
    expected = case["simulator"]
    result = simulate(scenario_of(case["inputs"]), warmup_laps=case["inputs"].get("laps"), runs=2)
    for name, metric in METRICS.items():
        if expected["mean"][name] is None:
            assert getattr(result, metric) is None
        else:
            tolerance = max(0.003, 4 * expected["sd_between_seeds"][name])
            assert getattr(result, metric) == pytest.approx(expected["mean"][name], abs=tolerance)
