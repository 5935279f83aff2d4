import json
import re
from itertools import repeat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcamodel import InputError
from dcamodel.traces.counters.stream import read_samples
from tests.traces.counters import layouts
from tests.traces.counters.reading import summary
from tests.traces.mangling import mangled
from validation.constructed_logs import memory_csv, pcie_csv, perf_csv

LEVEL = (1e8, 0.7, 0.9)


@pytest.mark.parametrize(
    ("lines", "header_lines", "sample_lines"),
    [
        (pcie_csv(repeat(LEVEL)), 0, 7),
        (perf_csv(repeat(LEVEL)), 0, 12),
        (memory_csv(repeat((2000, 3000))), 2, 1),
    ],
)
def test_an_endless_pipe_yields_each_sample_with_its_last_line(lines, header_lines, sample_lines):
    taken = []
    samples = read_samples(taken.append(line) or line for line in lines)
    next(samples)
    assert len(taken) == header_lines + sample_lines + 1
    for count in range(2, 6):
        next(samples)
        assert len(taken) == header_lines + count * sample_lines


def test_a_log_that_starts_inside_a_sample_finds_its_feet():
    result = summary(layouts.PERF_CSV.splitlines(True)[5:])
    # Of the first sample, socket 0 keeps only its read misses, which must not tilt the rate.
    assert (result["samples"], result["sockets"]["0"]["samples"]) == (3, 2)
    assert result["sockets"]["0"]["read_hit"] == pytest.approx(0.9)


def test_an_endless_stream_of_something_else_is_refused():
    with pytest.raises(InputError, match="not a known counter log"):
        summary(repeat("y\n"))


def german(text):
    return re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";"))


@pytest.mark.parametrize("name", ["PCIE_CSV", "MEMORY_CSV", "PCM_CSV", "PERF_CSV", "IIO_CSV"])
@pytest.mark.parametrize(
    "save",
    [
        german,
        str.upper,
        str.lower,
        lambda text: text.replace(",", "\t"),
        lambda text: "My run,,\n,,\n" + text.replace("\n", ",,\n,,,\n"),
        lambda text: re.sub(r"[^,\n]+", lambda cell: f'"{cell[0]}"', text),
        lambda text: "\x1b[2J" + text + "^C",
    ],
)
def test_csv_saved_another_way_gives_the_same_figures(name, save):
    clean, saved = summary(layouts.ALL[name]), summary(save(layouts.ALL[name]))
    assert (saved["samples"], saved["sockets"]) == (clean["samples"], clean["sockets"])


@settings(max_examples=600)
@given(st.sampled_from(sorted(layouts.ALL.values())).flatmap(mangled))
def test_mangled_logs_are_refused_or_give_sane_figures(text):
    try:
        result = summary(text)
    except InputError:
        return
    json.dumps(result, allow_nan=False)
    for figures in (*result["sockets"].values(), *result.get("cores", {}).values()):
        for name, value in figures.items():
            if "hit" in name and value is not None:
                assert 0 <= value <= 1
            if name.endswith("per_s") and value is not None:
                assert value >= 0
        assert all(0 <= low <= high <= 1 for low, high in figures.get("bounds", {}).values())
