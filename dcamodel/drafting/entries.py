"""The lines of a drafted scenario. Each value says whether it was read or assumed."""

import tomllib
from collections.abc import Sequence
from typing import NamedTuple

from dcamodel.base.errors import located
from dcamodel.spec.scenario import FORMAT_VERSION, Scenario
from dcamodel.spec.workload.kinds import Network
from dcamodel.spec.workload.stack import Stack
from dcamodel.spec.workload.stacks import STACKS
from dcamodel.spec.writing import toml_value

_COMMENT_COLUMN = 30
_FIRST_KEYS = ("name", "stack", "driver", "device", "cores", "core_shares", "rx_ring", "tx_ring")
_INTRODUCTION = """\
# Drafted by `dcamodel init`. Check each assumed value, above all what a core does with a packet.
# Then: dcamodel recommend THIS_FILE, or dcamodel validate THIS_FILE --trace pcie.csv
"""


class Entry(NamedTuple):
    value: object
    origin: str  # "read" or "assumed"
    note: str
    active: bool = True  # False is written as a comment, so that the key's default holds


Entries = dict[str, Entry]


def read(value: object, source: str, active: bool = True) -> Entry:
    return Entry(value, "read", source, active)


def assumed(value: object, reason: str, active: bool = True) -> Entry:
    return Entry(value, "assumed", reason, active)


class Draft(NamedTuple):
    """One workload, on a machine whose entries all the drafts of a scenario share."""

    machine: Entries
    workload: Entries
    queues: Entries
    observed: Entries

    @property
    def stack(self) -> Stack:
        return STACKS[str(self.workload["stack"].value)]

    def network(self) -> Network:
        (workload,) = scenario_of([self._replace(observed={})]).workloads
        assert isinstance(workload, Network)
        return workload


def text_of(drafts: Sequence[Draft]) -> str:
    tables = [("[machine]", drafts[0].machine)]
    for draft in drafts:
        order = (key for key in (*_FIRST_KEYS, *draft.workload) if key in draft.workload)
        tables += [
            ("[[workload]]", {key: draft.workload[key] for key in order}),
            ("[workload.observed]  # seen with exactly the settings above", draft.observed),
            ("[workload.queues]  # mean packets for each core", draft.queues),
        ]
    lines = [f"{_INTRODUCTION}format_version = {FORMAT_VERSION}"]
    for title, table in tables:
        if table:
            lines += ["", title, *(_line(key, entry) for key, entry in table.items())]
    return "\n".join(lines) + "\n"


def scenario_of(drafts: Sequence[Draft]) -> Scenario:
    """What the text loads as. Raises InputError if the inputs contradict each other."""
    with located("the inputs do not make a valid scenario"):
        return Scenario.from_dict(tomllib.loads(text_of(drafts)))


def entries_of(drafts: Sequence[Draft]) -> Entries:
    """By the name that `--set` would take."""
    entries = dict(drafts[0].machine)
    for draft in drafts:
        name = f"{draft.workload['name'].value}." if len(drafts) > 1 else ""
        tables = {"": draft.workload, "observed.": draft.observed, "queues.": draft.queues}
        entries |= {name + at + key: e for at, table in tables.items() for key, e in table.items()}
    return entries


def _line(key: str, entry: Entry) -> str:
    setting = f"{'' if entry.active else '# '}{key} = {toml_value(entry.value)}"
    note = "".join(letter if letter.isprintable() else "?" for letter in entry.note)
    return f"{setting:<{_COMMENT_COLUMN - 2}}  # {entry.origin}: {note}"
