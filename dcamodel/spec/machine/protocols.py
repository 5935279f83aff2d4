"""Transition tables: where a line can be, and what each event does to it."""

import tomllib
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import field, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from dcamodel.base import errors
from dcamodel.base.errors import InputError, located, require_known, require_table, shown
from dcamodel.base.files import read_toml
from dcamodel.base.record import Record

FORMAT_VERSION = 1
MEMORY = "memory"
MEASURED = "measured"
WAYS = ("ddio", "shared", "cat", "free")
MOST_STATES = 16
_FOLDER = Path(__file__).parent / "data" / "protocols"

# A table may leave these rows out, and they then copy another.
_COPIES = {
    "core_write_io": "core_write",  # of a line that a device wrote
    "core_read_io": "core_read",
    "core_copy": "core_read_io",  # the kernel's copy to a user's buffer
    "core_prefetch": "core_read",
}
# These drop a line everywhere: a streaming store, and Sweeper's release of a buffer.
_DROPS = ("core_stream", "release")
# An L2 miss on data that several cores use. The LLC keeps such a line, and L2 holds only copies.
_SHARED = ("shared_read", "shared_write")
_REQUIRED = ("device_write", "device_read", "core_write", "core_read", "llc_eviction")
EVENTS = (*_REQUIRED, *_COPIES, *_DROPS, *_SHARED, "l2_eviction")
WRITES = ("device_write", "core_write", "core_write_io", "shared_write", "core_stream")

Cells = tuple[tuple[str, str], ...]


class State(NamedTuple):
    llc: str | None = None
    l2: bool = False
    dirty: bool = False


class Protocol(Record):
    """A checked transition table. `read_protocol` makes one."""

    name: str
    listed_states: tuple[tuple[str, State], ...]
    listed_rules: tuple[tuple[str, Cells], ...]
    far_device: bool = False  # a device read goes to DRAM even if the line is cached

    @cached_property
    def states(self) -> dict[str, State]:
        return dict(self.listed_states)

    @cached_property
    def rules(self) -> dict[str, dict[str, str]]:
        """Every event's row, with "*" spelt out."""
        rows = {event: dict(cells) for event, cells in self.listed_rules}
        for event, original in _COPIES.items():
            rows.setdefault(event, rows[original])
        dirty, clean = (self._named(State("cat", dirty=soiled)) for soiled in (True, False))
        rows.setdefault("shared_write", {"*": dirty})
        rows.setdefault("shared_read", {"*": clean, dirty: dirty})
        rows = {event: {"*": MEMORY} for event in _DROPS} | {"l2_eviction": {}} | rows
        return {
            event: {
                name: new
                for name, state in self.states.items()
                if (new := row.get(name, row.get("*"))) and _can_happen(event, state)
            }
            for event, row in rows.items()
        }

    @cached_property
    def inclusive(self) -> bool:
        """Whether L2 holds only copies, so that it never decides a hit."""
        return not any(state.l2 for state in self.states.values())

    @property
    def resident_state(self) -> str:
        """That of a line which a core wrote long ago."""
        return self._named(State("cat", dirty=True))

    def _named(self, wanted: State) -> str:
        return next((name for name, state in self.listed_states if state == wanted), MEMORY)

    def with_row(self, event: str, cells: Mapping[str, str]) -> "Protocol":
        rows = dict(self.listed_rules) | {event: tuple(cells.items())}
        return replace(self, listed_rules=tuple(rows.items()))

    def to_dict(self) -> dict[str, Any]:
        """The tables of a file that gives this protocol."""
        return {
            "name": self.name,
            "states": {
                name: {key: value for key, value in state._asdict().items() if value}
                for name, state in self.listed_states
            },
            "rules": {event: dict(cells) for event, cells in self.listed_rules},
        }


class Amendment(Record):
    """A table that is `like = "measured"`: changes to whichever table the CPU would obey."""

    name: str
    text: str  # of `tables`, which cannot be hashed
    tables: Mapping[str, Any] = field(compare=False, repr=False)

    def over(self, base: Protocol) -> Protocol:
        return _amended(self, base)

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, **deepcopy(self.tables)}


@lru_cache
def _amended(amendment: Amendment, base: Protocol) -> Protocol:
    return _parse(amendment.tables, amendment.name, base)


def _can_happen(event: str, state: State) -> bool:
    return {"l2_eviction": state.l2, "llc_eviction": bool(state.llc)}.get(event, True)


@cache
def bundled_names() -> tuple[str, ...]:
    return tuple(sorted(path.stem for path in _FOLDER.glob("*.toml")))


@cache
def bundled(name: str, reads_to_l2: bool = False) -> Protocol:
    """With `reads_to_l2`, a core's read takes a device's line past the shared ways."""
    table = _parse(tomllib.loads((_FOLDER / f"{name}.toml").read_text("utf-8")), name)
    if reads_to_l2 and "shared" in table.states:
        return table.with_row("core_read_io", table.rules["core_read"])
    return table


@cache
def written_past_l2(table: Protocol) -> Protocol:
    """A device's write takes a line that L2 has to the cores' ways, not the DDIO ways."""
    held = (name for name, state in table.listed_states if state.l2)
    cells = table.rules["device_write"] | dict.fromkeys(held, table.resident_state)
    return table.with_row("device_write", cells)


def read_protocol(source: object) -> Protocol | Amendment:
    """A table from a bundled one's name, a TOML file's path, or the same tables as a mapping."""
    if isinstance(source, Protocol | Amendment):
        return source
    if isinstance(source, Mapping):
        return _own(source, "a table of your own")
    if not isinstance(source, str | Path):
        raise InputError(f"expected a file's path or a table of rules, got {shown(source)}")
    if source in bundled_names():
        return bundled(str(source))
    tables = read_toml(source)
    with located(source):
        return _own(tables, Path(source).name)


def _own(tables: Mapping[str, Any], name: str) -> Protocol | Amendment:
    if tables.get("like") != MEASURED:
        return _parse(tables, name)
    changes = {key: deepcopy(value) for key, value in tables.items() if key != "name"}
    return Amendment(str(tables.get("name", name)), repr(changes), changes)


def _parse(tables: Mapping[str, Any], name: str, base: Protocol | None = None) -> Protocol:
    require_known("key", tables, ("format_version", "name", "like", "states", "rules"))
    errors.check_format_version(tables.get("format_version", FORMAT_VERSION), FORMAT_VERSION)
    states, rows = {MEMORY: State()}, {}
    if base is None and "like" in tables:
        if tables["like"] not in bundled_names():
            raise errors.unknown("table for `like`", tables["like"], (MEASURED, *bundled_names()))
        base = bundled(tables["like"])
    if base:
        states, rows = dict(base.states), {event: dict(row) for event, row in base.listed_rules}
    with located("states"):
        for state, fields in require_table(tables.get("states", {})).items():
            with located(state):
                states[state] = _parse_state(state, require_table(fields))
        if len(states) > MOST_STATES:
            raise InputError(f"has {len(states)}, above the limit of {MOST_STATES}")
    with located("rules"):
        for event, cells in require_table(tables.get("rules", {})).items():
            require_known("event", [event], EVENTS)
            with located(event):
                rows[event] = _merged_row(_inherited(rows, event), require_table(cells), states)
        if missing := [event for event in _REQUIRED if event not in rows]:
            raise InputError(f"{missing[0]}: this row is required")
        protocol = Protocol(
            str(tables.get("name", name)),
            tuple(states.items()),
            tuple((event, tuple(row.items())) for event, row in rows.items()),
        )
        _check(protocol)
    return protocol


def _inherited(rows: Mapping[str, dict[str, str]], event: str) -> dict[str, str]:
    if event in rows or event not in _COPIES:
        return rows.get(event, {})
    return _inherited(rows, _COPIES[event])


def _parse_state(name: str, fields: Mapping[str, Any]) -> State:
    for key, value in fields.items():
        require_known("key", [key], State._fields)
        if key == "llc":
            require_known("ways", [value], WAYS)
        elif not isinstance(value, bool):
            raise InputError(f"{key}: expected true or false, got {shown(value)}")
    state = State(**fields)
    if (name == MEMORY) != (not state.llc and not state.l2) or (name == MEMORY and state.dirty):
        raise InputError(f"only {MEMORY!r} is outside the caches, and it is clean")
    return state


def _merged_row(
    row: Mapping[str, str], cells: Mapping[str, Any], states: Mapping[str, State]
) -> dict[str, str]:
    """Cells replace those of the row that they are `like`; a "*" replaces all, and "" is none."""
    for old, new in cells.items():
        if old != "*" and old not in states:
            raise errors.unknown("state", old, states)
        if not isinstance(new, str) or (new and new not in states):
            raise errors.unknown("state", new, states)
    return {**({} if "*" in cells else row), **cells}


def _check(protocol: Protocol) -> None:
    for ways in (State("cat", dirty=True), State("cat")):
        if ways not in protocol.states.values():
            kind = "dirty" if ways.dirty else "clean"
            raise InputError(f'needs a {kind} state with llc = "cat", for lines that cores share')
    for event, row in protocol.rules.items():
        for name, old in protocol.states.items():
            if _can_happen(event, old):
                new = protocol.states[row[name]] if name in row else None
                if fault := _fault(event, old, new, protocol.inclusive):
                    raise InputError(f"{event}: {name}: {fault}")


def _fault(event: str, old: State, new: State | None, inclusive: bool) -> str | None:
    """Why this cell cannot work."""
    if new is None:
        if event == "device_read":
            return None
        if event.endswith("eviction"):
            return "needs a new state, or the line could never leave"
        return "needs a new state, or the line could go a whole lap without a reset"
    dropped = new == State()
    faults = {
        "must leave L2": event == "l2_eviction" and new.l2,
        "its copy in the LLC must stay": event == "l2_eviction" and old.llc not in (None, new.llc),
        "must leave the LLC": event == "llc_eviction" and new.llc is not None,
        "only a core brings a line into L2": new.l2 > old.l2 and not event.startswith("core"),
        "a core's access must leave the line in its L2": event.startswith("core")
        and event not in _DROPS
        and (dropped if inclusive else not new.l2),
        "a written line must be dirty": event in WRITES and not (new.dirty or dropped),
        "only a write makes a line dirty": event not in WRITES and new.dirty > old.dirty,
        "must leave the line in the LLC alone": event in _SHARED and (new.l2 or dropped),
    }
    return next((fault for fault, found in faults.items() if found), None)
