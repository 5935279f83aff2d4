"""Reading a scenario file, and the captures that it points to."""

import os
import re
from pathlib import Path

from dcamodel.base.errors import InputError, located, shown
from dcamodel.base.files import StrPath, read_toml
from dcamodel.spec.machine.protocols import bundled_names
from dcamodel.spec.scenario import Scenario


def load(path: StrPath) -> Scenario:
    """Read a scenario file. Raises InputError, naming the file and the key, if it is not valid."""
    tables = read_toml(path)
    with located(path):
        machine = tables.get("machine")
        if isinstance(machine, dict) and "protocol" in machine:
            machine["protocol"] = _protocol_from(machine["protocol"], Path(path).parent)
        listed = tables.get("workload", [])
        for table in listed if isinstance(listed, list) else [listed]:
            if isinstance(table, dict) and "packet_bytes" in table:
                with located("packet_bytes"):
                    table["packet_bytes"] = sizes_from(table["packet_bytes"], Path(path).parent)
        return Scenario.from_dict(tables)


def value_from_text(key: str, text: str, folder: Path) -> object:
    """A key's value as typed in a flag or a cell, in the form that a file would give."""
    if text.startswith("[") or key.endswith("core_shares"):
        return text.strip("[]").split(",")
    if key.rpartition(".")[2] == "protocol":
        return _protocol_from(text, folder)
    if not key.endswith("packet_bytes"):
        return text
    sizes = sizes_from(text, folder)
    if sizes == text and ":" in text:
        return dict(pair.partition(":")[::2] for pair in text.split(","))
    return sizes


def _protocol_from(named: object, folder: Path) -> object:
    is_path = isinstance(named, str) and named not in bundled_names()
    return _path_in(folder, str(named)) if is_path else named


def _path_in(folder: Path, text: str) -> Path:
    if "\0" in text:
        raise InputError(f"{shown(text)} is not a file's name")
    return folder / os.path.expanduser(text)  # noqa: PTH111, as Path's raises for `~nobody`


def sizes_from(packet_bytes: object, folder: Path) -> object:
    """A `packet_bytes` value, with a capture's path replaced by the sizes in that capture."""
    if not isinstance(packet_bytes, str) or not re.search(r"/|\.[A-Za-z]", packet_bytes):
        return packet_bytes
    from dcamodel.traces.capture import read_packet_sizes  # few scenarios need it

    return read_packet_sizes(_path_in(folder, packet_bytes))
