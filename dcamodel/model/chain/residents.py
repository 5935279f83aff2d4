"""Lines that a program's start-up left in the cores' ways, where devices then hit them in place.

No core uses them again, so the cores' evictions wear them away until the cores' own lines fit.
"""

from dataclasses import replace

import numpy as np

from dcamodel.model.arrays import Array, ratio
from dcamodel.model.chain.classes import Lines, SetGroups
from dcamodel.model.chain.cores import Core
from dcamodel.spec.machine.machine import MIN_DDIO_WAYS
from dcamodel.spec.scenario import Scenario


def with_residents(
    classes: list[Lines], scenario: Scenario, cores: list[Core], groups: SetGroups
) -> list[Lines]:
    """Residents always hit, so the chain sees only the rest of their class."""
    if not (candidates := [lines for lines in classes if _may_reside(lines)]):
        return classes
    machine, spread = scenario.machine, groups.spread
    sets, l2_lines = spread(machine.llc_sets), spread(machine.l2_sets) * machine.l2_ways
    sockets = np.array([[core.workload.socket] for core in cores])
    masks = np.array([spread(scenario.cat_mask(core.workload)) for core in cores], np.intp)
    used, asked = np.zeros((2, *masks.shape))  # [core, lane], in lines
    for lines in classes:
        used[lines.core] += _count(lines) * lines.touched
    for lines in candidates:
        asked[lines.core] += _count(lines)
    if not classes[0].table.inclusive:
        used = np.maximum(0.0, used - l2_lines * [spread(core.copies) for core in cores])
    used = np.minimum(used, np.bitwise_count(masks) * sets)

    def resident_share(lines: Lines) -> Array:
        mask, lasting = masks[lines.core], spread(1.0)
        if lines.steps[0].event == "device_write":
            mask = mask & machine.full_mask >> MIN_DDIO_WAYS
            lasting = spread(machine.residents)
        rivals = (sockets == sockets[lines.core]) & (masks & mask > 0)
        free = np.bitwise_count(mask) * sets - (rivals * used).sum(0)
        return lasting * np.clip(ratio(free, (rivals * asked).sum(0)), 0, 1)

    return [replace(x, unfiltered=1 - resident_share(x)) if x in candidates else x for x in classes]


def _may_reside(lines: Lines) -> bool:
    """Not if a device's write moves them, as it does with DDIO off."""
    if lines.touched or not lines.pool.prefilled:
        return False
    table, written = lines.table, lines.steps[0].event == "device_write"
    state = table.rules["device_write"][table.resident_state] if written else table.resident_state
    return table.states[state].llc == "cat"


def _count(lines: Lines) -> Array:
    """The lines of all like cores, by Little's law."""
    sharers = lines.cores if lines.pool.shared else 1
    return lines.per_s * lines.crowding * lines.lap_s / lines.use_chance / sharers
