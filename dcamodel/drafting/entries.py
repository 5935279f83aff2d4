"""The lines of a drafted scenario. Each value says whether it was read or assumed."""

import tomllib
from typing import NamedTuple

from dcamodel.base.errors import located
from dcamodel.spec.scenario import FORMAT_VERSION, Scenario
from dcamodel.spec.workload.kinds import Network
from dcamodel.spec.workload.stack import Stack
from dcamodel.spec.workload.stacks import STACKS
from dcamodel.spec.writing import toml_value

_COMMENT_COLUMN = 30
_FIRST_KEYS = ("name", "stack", "driver", "cores", "core_shares", "rx_ring", "tx_ring")
_INTRODUCTION = """\
# Drafted by `dcamodel init`. Check each assumed value, above all the rate and the queues.
# Then: dcamodel recommend THIS_FILE, or dcamodel validate THIS_FILE --trace pcie.csv
"""


class Entry(NamedTuple):
    value: object
    origin: str  # "read" or "assumed"
    note: str
    active: bool = True  # False is written as a comment, so that the key's default holds


Entries = dict[str, Entry]


def read(value: object, source: str) -> Entry:
    return Entry(value, "read", source)


def assumed(value: object, reason: str, active: bool = True) -> Entry:
    return Entry(value, "assumed", reason, active)


class Draft(NamedTuple):
    machine: Entries
    workload: Entries
    queues: Entries

    @property
    def stack(self) -> Stack:
        return STACKS[str(self.workload["stack"].value)]

    def text(self) -> str:
        order = dict.fromkeys((*_FIRST_KEYS, *self.workload))
        tables = {
            "[machine]": self.machine,
            "[[workload]]": {key: self.workload[key] for key in order if key in self.workload},
            "[workload.queues]  # mean packets for each core": self.queues,
        }
        lines = [f"{_INTRODUCTION}format_version = {FORMAT_VERSION}"]
        for title, table in tables.items():
            lines += ["", title, *(_line(key, entry) for key, entry in table.items())]
        return "\n".join(lines) + "\n"

    def scenario(self) -> Scenario:
        """What the text loads as. Raises InputError if the inputs contradict each other."""
        with located("the inputs do not make a valid scenario"):
            return Scenario.from_dict(tomllib.loads(self.text()))

    def network(self) -> Network:
        (workload,) = self.scenario().workloads
        assert isinstance(workload, Network)
        return workload

    def entries(self) -> Entries:
        return self.machine | self.workload | {f"queues.{k}": e for k, e in self.queues.items()}


def _line(key: str, entry: Entry) -> str:
    setting = f"{'' if entry.active else '# '}{key} = {toml_value(entry.value)}"
    note = "".join(letter if letter.isprintable() else "?" for letter in entry.note)
    return f"{setting:<{_COMMENT_COLUMN - 2}}  # {entry.origin}: {note}"
