import gzip
import io
import json

import pytest
from pytest import approx

from tests.traces.counters.layouts import ALL, PCIE_CSV


@pytest.mark.parametrize(
    "save",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: gzip.compress(text.encode("utf-16-be")),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
    ],
)
def test_files_and_standard_input_in_any_encoding(cli, tmp_path, monkeypatch, save):
    (tmp_path / "clean").write_text(PCIE_CSV)
    (tmp_path / "saved").write_bytes(save(PCIE_CSV))
    clean = cli("counters", tmp_path / "clean", "--json").json
    assert (clean["format"], clean["samples"]) == ("pcm-pcie", 3)
    assert cli("counters", tmp_path / "saved", "--json").json == clean
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(save(PCIE_CSV))))
    assert cli("counters", "-", "--json").json == clean


def test_several_logs_are_each_read_even_if_one_is_refused(cli, tmp_path):
    paths = [tmp_path / name for name in ("PCIE_CSV", "absent", "MEMORY_CSV")]
    for path in paths[::2]:
        path.write_text(ALL[path.name])
    outcome = cli("counters", *paths, "--json")
    assert [json.loads(line) for line in outcome.out.splitlines()] == [
        cli("counters", path, "--json").json | {"file": str(path)} for path in paths[::2]
    ]
    assert (outcome.status, "absent: No such file" in outcome.err) == (2, True)


def test_a_closed_standard_input_is_refused(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    assert "standard input: is closed" in cli("counters").err


def test_a_gzip_stream_that_ends_early_gives_what_it_has(cli, tmp_path):
    (tmp_path / "log.gz").write_bytes(gzip.compress(PCIE_CSV.encode())[:-20])
    outcome = cli("counters", tmp_path / "log.gz", "--json")
    assert outcome.json["samples"] == 2
    assert "ends early" in outcome.err


@pytest.mark.parametrize("name", ALL)
def test_every_layout_prints_a_table(cli, tmp_path, name):
    (tmp_path / "log").write_text(ALL[name])
    outcome = cli("counters", tmp_path / "log")
    assert outcome.status == 0
    assert "----" in outcome.out


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"hello\n", "not a known counter log"),
        (b"\x7fELF\0\0\0\0\0", "not a text file"),
        (b"PK\x03\x04....", "save the sheet as CSV"),
        (b"\x1f\x8b" + bytes(40), "damaged gzip"),
        (b"x" * 2_000_000, "line 1: longer than the limit"),
        (None, "No such file"),
    ],
    ids=range(7),
)
def test_refusals(cli, tmp_path, content, cause):
    if content is not None:
        (tmp_path / "log").write_bytes(content)
    outcome = cli("counters", tmp_path / "log", "--json")
    assert (outcome.status, outcome.out) == (2, "")
    assert "log: " in outcome.err
    assert cause in outcome.err


# The reference's name for a figure: ours, and the reference's unit.
SOCKET_FIGURES = {
    "write_hit_rate": ("write_hit", 1),
    "full_write_hit_rate": ("full_write_hit", 1),
    "read_hit_rate": ("read_hit", 1),
    "write_hit_rate_from_byte_columns": ("write_hit_from_bytes", 1),
    "read_hit_rate_from_byte_columns": ("read_hit_from_bytes", 1),
    "sum_full_writes": ("full_writes", 1),
    "sum_partial_writes": ("partial_writes", 1),
    "sum_reads": ("reads", 1),
    "mean_read_MBps": ("memory_read_bytes_per_s", 1e6),
    "mean_write_MBps": ("memory_write_bytes_per_s", 1e6),
    "READ": ("memory_read_bytes_per_s", 1e9),
    "WRITE": ("memory_write_bytes_per_s", 1e9),
    "IPC": ("ipc", 1),
    "L3HIT": ("l3_hit", 1),
    "L2HIT": ("l2_hit", 1),
    "llc_misses": ("l3_misses", 1),
    "llc_KiB": ("llc_occupancy_bytes", 1024),
    "mbl_MiBps": ("local_memory_bytes_per_s", 2**20),
    "mean_ib_write_Bps": ("write_bytes_per_s", 1),
    "mean_ib_read_Bps": ("read_bytes_per_s", 1),
}


def check_figures(actual, expected):
    for name, value in expected.items():
        own, unit = SOCKET_FIGURES[name]
        # The reference is rounded, and does not weight its means by the samples' lengths.
        exact = unit == 1 and name != name.upper()
        wanted = value and approx(value * unit, **({"abs": 1e-6} if exact else {"rel": 3e-3}))
        assert actual.get(own) == wanted, name


def check_reference(result, key, value):
    first_port = next(iter(result.get("ports", {}).values()), {})
    match key:
        case "samples" | "columns" | "interval_s" | "rx_buckets":
            assert result[key] == value
        case "sockets" | "active" | "cores" if isinstance(value, dict):
            for name, figures in value.items():
                check_figures(result[{"active": "ports"}.get(key, key)][name], figures)
        case "cores":
            assert len(result["cores"]) == value
        case "core0":
            check_figures(result["cores"]["0"], value)
        case "group_means":
            for group, figures in value.items():
                kind = "cores" if group.startswith("Core") else "sockets"
                number = next((letter for letter in group if letter.isdigit()), None)
                check_figures(result[kind][number] if number else result["system"], figures)
        case "mean_mbl_MiBps_without_first_sample":
            for name, mean in value.items():
                check_figures(result["cores"][name], {"mbl_MiBps": mean})
        case "part0_ib_write_Bps" | "part0_ib_read_Bps":
            check_figures(first_port, {key.replace("part0", "mean"): value})
        case "current":
            assert value.items() <= result["current"].items()
        case "rx_bucket_sum":
            assert sum(result["rx_buckets"].values()) == value
        case "not_counted_rows":
            assert result["not_counted"] == value
        case "has_hit_rows":
            assert value != any("pcm-pcie -e" in warning for warning in result["warnings"])
        case "rows_with_wrapped_counters":
            assert not any("wrapped" in warning for warning in result["warnings"])
        case _:
            assert key == "READ_WRITE_unit"


def test_every_reference_log(cli, shared):
    folder = shared / "data/counters"
    for name, entry in json.loads((folder / "expected.json").read_text())["files"].items():
        outcome = cli("counters", folder / name, "--json")
        if wrapped := entry["expected"].get("rows_with_wrapped_counters"):
            assert outcome.status == 2
            assert f"{wrapped} rows hold counters that wrapped" in outcome.err
            continue
        assert outcome.json["format"] == entry["tool"], name
        for key, value in entry["expected"].items():
            check_reference(outcome.json, key, value)
