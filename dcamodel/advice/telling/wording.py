"""A move in words: what it does, and what it costs."""

import math
import shlex
from collections.abc import Callable, Sequence
from typing import Any

from dcamodel.advice import limits
from dcamodel.advice.knobs import Move, Moves
from dcamodel.advice.search import Search, Trial, edits_of
from dcamodel.base.masks import format_mask
from dcamodel.base.units import format_bytes, format_seconds
from dcamodel.spec.edits import as_keys
from dcamodel.spec.machine.generations import Support
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.workload.kinds import Network
from dcamodel.spec.workload.pace import absorbed_stall_s

# knob: (what to do, the price). `old` and `new` are the workload, or the machine.
_WORDS = {
    "ddio_ways": (
        "give DDIO {new.ddio_ways} ways in place of {old.ddio_ways}",
        "root must write an MSR after each boot, and I/O may fill {share:.0%} of the LLC"
        "{unverified}",
    ),
    "rx_ring": ("{resize} {the} RX ring from {old.rx_ring} to {new.rx_ring}", "{absorbs}"),
    "tx_ring": ("{tx_resize} {the} TX ring from {old.tx_slots} to {new.tx_slots}", "{tx_room}"),
    "pool_buffers": (
        "cut {the} pool to {new.pool_buffers} buffers a core",
        "no spare buffers for an application that holds packets",
    ),
    "pool_cache": (
        "give {the} pool a cache of {new.pool_cache} for each core",
        "it works only if the core that receives a packet also frees it",
    ),
    "stride_bytes": ("halve {the} frames to {new.stride_bytes} bytes", "no room for jumbo frames"),
    "rings_per_core": (
        "cut {the} queues from {old.rings_per_core} a core to one",
        "flows or ports must share a queue; {absorbs}",
    ),
    "cores": ("run {it} on {cores_after} in place of {old.cores}", "{cores}"),
    "queues.software": (
        "cap {the} TCP receive backlog at {backlog} a core (for round trips up to {round_trip})",
        "a host-wide window that slows any flow whose round trip is over {round_trip}",
    ),
    "queues.tx": ("cap {the} unsent TCP data at {unsent} a core", "the sender wakes more often"),
    "user_buffer_bytes": ("cut {the} user buffer to {buffer}", "more system calls"),
    "queue_depth": (
        "cut {the} queue depth from {old.queue_depth} to {new.queue_depth}",
        "less in flight, so check that the disks keep their rate",
    ),
    "block_bytes": (
        "cut {the} blocks to {block}",
        "more requests and less in flight, so check that the disks keep their rate",
    ),
    "streaming_stores": ("turn {the} streaming stores {streams}", "a change to the code"),
    "ddio": (
        "turn DDIO {switch} for {the} device",
        "root must write a PCI register, which affects every device on that root port{unverified}",
    ),
    "socket": ("move {the} cores and memory to socket {new.socket}", "it needs free cores there"),
    "node": ("interleave {the} buffers over the socket's clusters", "a longer path to some slices"),
    "cat_mask": ("set {the} CAT mask to {mask}", "it takes a resctrl group, which needs root"),
}
KNOB_NAMES = tuple(_WORDS)


def possessive(name: str) -> str:
    return f"{name}'" if name.endswith("s") else f"{name}'s"


def in_words(items: Sequence[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def sentence(words: str) -> str:
    return f"{words[:1].upper()}{words[1:]}."


def format_wait(seconds: float) -> str:
    return "under 1 ns" if seconds < 1e-9 else format_seconds(seconds)


def _absorbs(old: Network, new: Network) -> str:
    if new.rx_slots > old.rx_slots:
        wait = format_seconds(new.rx_slots / limits.core_packets_per_s(new))
        return f"if the cores cannot keep up, the ring fills and packets wait {wait}"
    absorbed_s = absorbed_stall_s(new, new.packets_per_s) or 0.0
    return f"the ring then holds a pause of at most {format_seconds(absorbed_s)}"


def _cores(old: Network, new: Network) -> str:
    if new.cores > old.cores:
        return f"it takes {new.cores - old.cores} more of the socket's cores"
    interval = format_seconds(new.cores / new.packets_per_s)
    check = "" if new.service or new.observed else ", which nothing has checked"
    return f"each core has {interval} for a packet{check}"


_DERIVED: dict[str, Callable[[Any, Any], str]] = {
    "resize": lambda old, new: "grow" if new.rx_ring > old.rx_ring else "shrink",
    "absorbs": _absorbs,
    "cores": _cores,
    "cores_after": lambda _, new: f"{new.cores} cores" if new.cores > 1 else "one core",
    "round_trip": lambda _, new: format_seconds(limits.longest_round_trip_s(new)),
    "tx_resize": lambda old, new: "grow" if new.tx_slots > old.tx_slots else "shrink",
    "tx_room": lambda old, new: (
        "more buffers in flight"
        if new.tx_slots > old.tx_slots
        else "bursts may overflow the TX ring"
    ),
    "backlog": lambda _, new: format_bytes(new.queues_of(0).software * new.mean_packet_bytes),
    "unsent": lambda _, new: format_bytes(new.queues_of(0).tx * new.mean_packet_bytes),
    "buffer": lambda _, new: format_bytes(new.user_buffer_bytes),
    "block": lambda _, new: format_bytes(new.block_bytes),
    "streams": lambda _, new: "on" if new.streaming_stores else "off",
    "switch": lambda _, new: "on" if new.ddio else "off",
    "mask": lambda _, new: format_mask(new.cat_mask),
}


def describe(move: Move, before: Scenario, after: Scenario) -> tuple[str, str]:
    machine = after.machine
    old: Any = before.machine if move.owner is None else before.workloads[move.owner]
    new: Any = machine if move.owner is None else after.workloads[move.owner]
    named = move.owner is not None and len(after.workloads) > 1
    verified = machine.settable.ddio_ways is Support.VERIFIED

    fields = {
        "old": old,
        "new": new,
        "the": possessive(new.name) if named else "the",
        "it": new.name if named else "it",
        "share": machine.ddio_ways / machine.llc_ways,
        "unverified": "" if verified else "; its effect on this CPU is unverified",
    }
    action, price = _WORDS[move.knob]
    for name, derive in _DERIVED.items():
        if f"{{{name}}}" in action + price:
            fields[name] = derive(old, new)
    if move.knob == "rx_ring" and "pool_buffers" in move.keys:
        action += " with a pool of {new.pool_buffers} buffers a core"
    return action.format(**fields), price.format(**fields)


def title(search: Search, trial: Trial) -> str:
    return in_words([describe(move, search.scenario, trial.scenario)[0] for move in trial.moves])


def tune_line(moves: Moves, before: Scenario, file: str) -> str:
    """The trials that would show whether these moves help. A ring is tried halfway too."""
    words, live = [], True
    for move in moves:
        name, value = next(iter(as_keys(before, edits_of([move])).items()))
        part = before.machine if move.owner is None else before.workloads[move.owner]
        present = getattr(part, "tx_slots" if move.knob == "tx_ring" else move.knob, None)
        values: set[Any] = {value, present} if type(present) is type(value) else {value}
        if move.knob == "rx_ring":
            values.add(2 ** round(math.log2(math.prod(values)) / 2))
        words += ["--vary", f"{name}={','.join(str(each).lower() for each in sorted(values))}"]
        on_linux = isinstance(part, Network) and part.io_stack.rings == "linux" and part.device
        live &= bool(on_linux) and move.knob in ("rx_ring", "tx_ring")
    how = ["--live"] if live else ["--trial", "./measure.sh"]
    return shlex.join(["dcamodel", "tune", file, *how, *words])
