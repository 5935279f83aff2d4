"""One side of a comparison, from measurements, counter logs and folders of `init --save`."""

import json
import math
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from statistics import fmean, stdev
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import numpy as np

from dcamodel.base import limits
from dcamodel.base.errors import InputError, located
from dcamodel.base.files import StrPath, read_text
from dcamodel.compare.observation import observe
from dcamodel.compare.outcomes import MEMORY, figures_of
from dcamodel.compare.series import read_log
from dcamodel.model.results.types import TRAFFIC_METRICS
from dcamodel.spec.keys import MEASURED
from dcamodel.spec.observed import NO_LOSS, Measured, parse_measurement
from dcamodel.spec.readings import COUNTER_LOGS
from dcamodel.spec.scenario import Scenario
from dcamodel.traces.saved_readings import read_measurement
from dcamodel.traces.text.streams import Warn

DEVICE_WRITES = "device_write_bytes_per_s"  # the load, as a counter log sees it

Source = StrPath | Mapping[str, Any] | Measured


class Scattered(NamedTuple):
    value: float
    error: float = 0.0  # the standard error, from a log's samples or from repeats


def as_measured(given: object) -> Measured:
    if isinstance(given, Mapping) and given.get("drop_rate") == 1:
        given = {**given, "drop_rate": 1 - NO_LOSS}  # a change may well lose every packet
    measured = given if isinstance(given, Measured) else parse_measurement(given)
    if measured == Measured():
        raise InputError('has no figure; a measurement is such as {"drop_rate": 0.001}')
    return measured


def read_side(
    given: Source | Iterable[Source], scenario: Scenario, index: int, warn: Warn
) -> dict[str, Scattered]:
    """A figure that several sources have is their mean, and their spread is its noise."""
    one = isinstance(given, str | PathLike | Mapping) or not isinstance(given, Iterable)
    readings = defaultdict(list)
    for source in [given] if one else given:  # type: ignore[union-attr]
        for name, reading in _read(source, scenario, index, warn):
            readings[name].append(reading)
    if not readings:
        raise InputError("give a measurement, a counter log or a folder from `init --save`")
    return {name: _pooled(each) for name, each in readings.items()}


def _pooled(readings: list[Scattered]) -> Scattered:
    values, errors = zip(*readings, strict=True)
    spread = stdev(values) if len(values) > 1 else 0.0
    return Scattered(fmean(values), max(spread, *errors) / math.sqrt(len(values)))


def _read(
    source: object, scenario: Scenario, index: int, warn: Warn
) -> Iterator[tuple[str, Scattered]]:
    if not isinstance(source, str | PathLike):
        measured = as_measured(source)
    elif (path := Path(source)).is_dir():
        measured = read_measurement(path, lambda message: warn(f"{path}: {message}"))
        for log in filter(Path.is_file, (path / name for name in COUNTER_LOGS.values())):
            try:
                yield from _logged(log, scenario, warn)
            except InputError as error:
                warn(f"a recorded log is of no use: {error}")
    elif path.is_fifo():  # which can be read only once
        with located(path), NamedTemporaryFile() as copy, path.open("rb") as pipe:
            shutil.copyfileobj(pipe, copy)
            copy.flush()
            yield from _read(copy.name, scenario, index, warn)
        return
    elif (table := _json_in(path)) is None:
        yield from _logged(path, scenario, warn)
        return
    else:
        with located(path):
            measured = as_measured(table)
    for name, value in figures_of(measured, scenario.workloads[index]).items():
        yield name, Scattered(value)


def _json_in(path: Path) -> object:
    """None for what can only be a counter log, such as perf's many objects or a large file."""
    text = ""
    with suppress(InputError):  # the log's reader names the fault
        text = read_text(path, limits.SCENARIO_BYTES)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith("{") and not str(error).startswith("Extra data"):
            raise InputError(f"{path}: not valid JSON: {error}") from None
        if any(f'"{key}"' in text for key in MEASURED):
            raise InputError(
                f"{path}: a measurement is one JSON object, and nothing else"
            ) from None
        return None


def _logged(path: Path, scenario: Scenario, warn: Warn) -> Iterator[tuple[str, Scattered]]:
    log = read_log(path, snc=scenario.machine.snc)
    seen = observe(scenario, [log])
    for warning in seen.warnings:
        warn(warning.partition("; --")[0])  # its remedy is a flag of `validate`
    series = log.sockets.get(seen.socket, next(iter(log.sockets.values()))).steady()
    (part,) = seen.parts
    values = {name: each.value for name, each in part.measured.items()}
    if all(name in values for name in TRAFFIC_METRICS):
        values[MEMORY] = sum(values[name] for name in TRAFFIC_METRICS)
    if part.device_write_bytes_per_s:
        values[DEVICE_WRITES] = part.device_write_bytes_per_s
    samples = {MEMORY: series.traffic("memory"), "pcie_write_hit": series.write_hit_rates()}
    for name, value in values.items():
        known = (each := samples.get(name, np.empty(0)))[np.isfinite(each)]
        error = float(known.std(ddof=1)) / math.sqrt(len(known)) if len(known) > 1 else 0.0
        yield name, Scattered(value, error)
