"""The reference values of validation/data/exact-values.json, and their cases as scenarios."""

import json
from pathlib import Path

from dcamodel import Scenario

_FILE = Path(__file__).parents[1] / "validation" / "data" / "exact-values.json"
_VALUES = json.loads(_FILE.read_text("utf-8"))
BUILDING_BLOCKS, WHOLE_SYSTEM = _VALUES["building_blocks"], _VALUES["whole_system"]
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
