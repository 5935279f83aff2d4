"""From a transition table to the kernel's rules: what an event does to a line in each state.

The actions follow from a cell's two states. Every cache counter is a sum of the rules' firings.
"""

import math
from functools import lru_cache

import numpy as np

from dcamodel.sim.counters import COUNTS
from dcamodel.sim.cycles import DONE, Event, Use
from dcamodel.sim.kernel import codes
from dcamodel.sim.kernel.records import RULE, Records
from dcamodel.spec.machine.machine import Machine
from dcamodel.spec.machine.protocols import MOST_STATES, WAYS, WRITES, Protocol, State
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Workload
from dcamodel.spec.workload.lifecycles import protocol_of, ways_of

STATES = MOST_STATES << codes.STATE_SHIFT
# Where cores never evict from it, the spare way's steady state depends on `spare` alone.
USUAL_SPARE_DECAY = 0.02


def spare_decay(machine: Machine) -> float:
    """The chance in each lap that a line leaves the spare way of its own accord."""
    return min(1.0, 1 / machine.fragility) if machine.fragility else USUAL_SPARE_DECAY


def calm(machine: Machine, workload: Workload) -> float:
    """The part of a fixed order's benefits that a wandering backlog leaves."""
    swing = sum(queues.swing * queues.share for queues in workload.core_queues())
    return math.exp(-swing / machine.churn_packets) if machine.churn_packets else float(not swing)


class Rulebook:
    """One workload's table, with its sockets and ways filled in."""

    def __init__(self, scenario: Scenario, workload: Workload, real: bool) -> None:
        machine = scenario.machine
        self._protocol = protocol_of(machine, workload, real)
        self._places = np.zeros(len(WAYS), RULE)
        for place, ways in zip(self._places, WAYS, strict=True):
            socket, mask = ways_of(scenario, workload, ways)
            mask = mask or scenario.cat_mask(workload)
            place["first_set"], place["ways"] = socket * machine.llc_sets, mask
            place["first_way"] = mask.bit_length() - mask.bit_count()
            place["end_way"] = mask.bit_length()
        self._escape_chance = 0.0
        if real and machine.ddio_ways < machine.llc_ways:
            self._escape_chance = machine.spare * spare_decay(machine) * calm(machine, workload)

    def row(self, owner: int, use: Use, event: Event) -> Records:
        """The rules for one of its pools, by state."""
        rules, ways = _derive(self._protocol, use, event)
        rules = rules.copy()
        for field in ("first_set", "ways", "first_way", "end_way"):
            rules[field] = self._places[field][ways]
        rules["owner"], rules["escape_chance"] = owner, self._escape_chance
        escapes = (rules["first_way"] > 0) & (self._escape_chance > 0)
        rules["actions"][~escapes] &= ~np.uint32(codes.MAY_ESCAPE)
        return rules


@lru_cache(maxsize=1024)
def _derive(protocol: Protocol, use: Use, event: Event) -> tuple[Records, Records]:
    """Rules, and the index in WAYS of where each allocates."""
    rules, ways = np.zeros(STATES, RULE), np.zeros(STATES, np.int64)
    names = list(protocol.states)
    copies = protocol.inclusive or use.shared  # L2 is then not part of the table's states
    for code in range(len(names) << codes.STATE_SHIFT):
        name, pending = names[code >> codes.STATE_SHIFT], bool(code & codes.PENDING)
        old = protocol.states[name]._replace(l2=bool(code & codes.IN_L2))
        new_name = protocol.rules.get(event.name, {}).get(name)
        listed, ideal = new_name is not None, use.ideal and old == State()
        if copies and old.l2 and _is_load_or_store(event):
            # The LLC sees nothing of a hit in L2, but a store makes the line dirty.
            listed = False
            if use.shared or new_name is None or protocol.states[new_name].llc != old.llc:
                new_name = name
        new_name = name if new_name is None or ideal else new_name
        new = protocol.states[new_name]
        if copies and not ideal:
            new = new._replace(l2=_is_load_or_store(event) or (old.l2 and event.name == DONE))
        actions, tallies = _traffic(event, old, new, use, ideal, protocol.far_device)
        if actions & codes.WRITE_MEMORY and event.name != "device_write":
            tallies |= _writeback(use, pending)
        actions |= _moves(event, old, new, listed)
        if use.shared and _is_load_or_store(event):
            actions |= codes.SHARED_LINE | codes.DROP_OTHER_COPIES * (event.name in WRITES)
        pending = not event.last and (pending or (event.name == "device_write" and use.payload))
        rules[code]["actions"] = actions
        rules[code]["tallies"] = sum(adds << COUNTS.index(count) for count, adds in tallies.items())
        rules[code]["next_state"] = (
            names.index(new_name) << codes.STATE_SHIFT
            | codes.PENDING * pending
            | codes.IN_L2 * (new.l2 and not use.shared)
        )
        ways[code] = WAYS.index(new.llc or "cat")
    return rules, ways


def _is_load_or_store(event: Event) -> bool:
    return event.name.startswith(("core", "shared")) and event.name != "core_stream"


def _moves(event: Event, old: State, new: State, listed: bool) -> int:
    """The actions that take a line from one place to the other."""
    resets_age = listed and not event.name.endswith("eviction")
    actions: dict[int, object] = {
        codes.DROP_L2: old.l2 and not new.l2 and event.name != "l2_eviction",
        codes.DROP_LLC: old.llc and not new.llc and event.name != "llc_eviction",
        codes.REFRESH_L2: old.l2 and new.l2 and (resets_age or _is_load_or_store(event)),
        codes.REFRESH_LLC: new.llc and new.llc == old.llc and resets_age,
        codes.TO_L2: new.l2 and not old.l2,
        codes.DDIO_LINE: old.llc == "ddio" and event.name == "llc_eviction",
    }
    if new.llc and new.llc != old.llc:
        actions |= {
            codes.TO_LLC: True,
            codes.MOVE_IN_LLC: old.llc,
            codes.BY_CORE: new.llc in ("cat", "free"),
            codes.IF_EMPTY: new.llc == "free",
            codes.MAY_ESCAPE: new.llc == "ddio" and event.name == "device_write",
        }
    return sum(action for action, taken in actions.items() if taken)


def _traffic(
    event: Event, old: State, new: State, use: Use, ideal: bool, far_device: bool
) -> tuple[int, dict[str, bool]]:
    """The actions that cost DRAM traffic or time, and the tallies of hits and misses."""
    cached, stays = ideal or bool(old.llc or old.l2), ideal or bool(new.llc or new.l2)
    if event.name in WRITES:
        writes = not stays
    else:
        writes = old.dirty and not new.dirty and event.name != "release"
    missed = reads = False
    actions, tallies = 0, {}
    if event.name == "device_write":
        missed = not (cached and stays)
        # A partial write needs the rest of its line, and a far one the line's directory bits.
        reads = missed and (event.partial or (far_device and use.real))
        tallies = {
            "ddio_hits": not missed,
            "ddio_misses": missed and stays,
            "dma_writes": not stays,
            "full_writes": event.counted,
            "full_write_hits": event.counted and not missed,
            "partial_write_reads": reads,
        }
    elif event.name == "device_read":
        missed = reads = not cached or (far_device and not ideal)
        tallies = {"device_reads": True, "device_read_misses": missed}
    elif _is_load_or_store(event):
        missed = reads = not cached
        tallies = {"prefetch_reads": missed}
        if event.demanded:
            actions = codes.STALL if missed else codes.FROM_SLICE * bool(old.llc and not old.l2)
            tallies = {
                "l2_references": True,
                "l2_misses": not old.l2,
                "llc_misses": missed,
                "io_touches": event.first_touch,
                "io_touch_misses": event.first_touch and missed,
            }
    actions |= codes.MISS * missed | codes.READ_MEMORY * reads | codes.WRITE_MEMORY * writes
    return actions, tallies


def _writeback(use: Use, pending: bool) -> dict[str, bool]:
    if not use.payload:
        return {"data_writebacks": True}
    if pending:
        return {"premature_writebacks": True}
    return {"consumed_writebacks": True, "tx_writebacks": not use.received}
