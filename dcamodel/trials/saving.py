"""What a search leaves on disk: a checkpoint, its trials as a table, and what it learned."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dcamodel.base import limits
from dcamodel.base.errors import InputError, check_format_version, located
from dcamodel.base.files import StrPath, atomic_write, read_text
from dcamodel.compare.outcomes import has_sets
from dcamodel.grids.table import csv_line
from dcamodel.model.diagnosis.belief import infer
from dcamodel.spec import keys
from dcamodel.spec.observed import Measured, parse_measurement
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.writing import readable, toml_text
from dcamodel.trials.result import FORMAT_VERSION, Expected, Trial, Tuning
from dcamodel.trials.space import Setting


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=repr).encode()).hexdigest()


def save_text(path: StrPath, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode(errors="replace"))


class Checkpoint:
    """The trials of an unfinished search. With no path it keeps nothing."""

    def __init__(self, path: StrPath | None, search: str, settings: list[Setting]) -> None:
        self.path, self.search, self.settings = Path(path) if path else None, search, settings

    def read(self) -> list[tuple[Setting, Measured, dict[str, Expected]]]:
        if not self.path or not self.path.exists():
            return []
        text = read_text(self.path, limits.SCENARIO_BYTES)
        with located(self.path):
            try:
                kept = json.loads(text)
                check_format_version(kept["format_version"], FORMAT_VERSION)
                if kept["search"] != self.search:
                    raise InputError(
                        "is the checkpoint of another search; delete it to start again"
                    )
                by_keys = {digest(each.keys): each for each in self.settings}
                return [
                    (
                        by_keys[digest(each["keys"])],
                        parse_measurement(each["measured"]),
                        {name: Expected(**own) for name, own in each["predicted"].items()},
                    )
                    for each in kept["trials"]
                ]
            except (json.JSONDecodeError, LookupError, TypeError, AttributeError, RecursionError):
                raise InputError("is damaged; delete it to start again") from None

    def write(self, trials: Sequence[Trial]) -> None:
        if self.path:
            header = {"format_version": FORMAT_VERSION, "search": self.search}
            save_text(self.path, json.dumps(header | {"trials": [t.to_dict() for t in trials]}))

    def remove(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)


def table_text(tuning: Tuning) -> str:
    """A row for each setting, with its whole scenario, as `validate --table` reads them."""
    rows = []
    for number, trial in enumerate(tuning.measured):
        tables = trial.setting.scenario.to_dict()
        own = tables["workload"].pop(tuning.workload)
        row = {"case": f"trial {number}" if number else "present"}
        row |= _cells(tables["machine"], "machine.")
        row |= _cells(own | trial.measured.to_dict(), "")
        for other in tables["workload"]:
            row |= _cells(other, f"{other.pop('name')}.")
        rows.append(row | {"format_version": str(FORMAT_VERSION)})
    columns = list({key: None for row in rows for key in row})
    lines = [columns, *([row.get(key, "") for key in columns] for row in rows)]
    return b"".join(map(csv_line, lines)).decode()


def _cells(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    """As `--set` takes them."""
    for key, value in table.items():
        if key == "packet_bytes" and isinstance(value, Mapping):
            yield prefix + key, ",".join(f"{size}:{share}" for size, share in value.items())
        elif isinstance(value, Mapping):
            yield from _cells(value, f"{prefix}{key}.")
        else:
            value = readable(key, value)
            yield prefix + key, value if isinstance(value, str) else json.dumps(value)


def learned_text(scenario: Scenario, tuning: Tuning) -> str:
    """The best setting, with what it showed, and the service that fits all the trials."""
    tables, index = tuning.winner.setting.scenario.to_dict(), tuning.workload
    own = tables["workload"][index]
    if has_sets(scenario.workloads[index]):
        trials = [(each.setting.scenario, each.measured) for each in tuning.trials]
        service = infer(scenario, index, trials).service()
        short: Any = {k: float(f"{v:.4g}") for k, v in vars(service).items() if type(v) is float}
        own["service"] = keys.dump_table(dataclasses.replace(service, **short), keys.SERVICE)
        own.get("queues", {}).pop("rx", None)  # which a service predicts
        seen = tuning.winner.measured.to_dict()
        own["rate"] = seen.get("rate", own["rate"])
        own["observed"] = {key: value for key, value in seen.items() if key in keys.OBSERVED}
        try:
            Scenario.from_dict(tables)
        except InputError:  # the figures contradict the scenario, as a throughput above its rate
            del own["observed"]
    return f"# The best setting that `dcamodel tune` measured.\n{toml_text(tables)}"
