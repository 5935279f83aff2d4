import numpy as np
import pytest

from dcamodel import InputError, Scenario
from dcamodel.advice.slices import load_slice_map

MACHINE = Scenario.build(
    "xeon-gold-6140", llc_slices=3, kind="memory", cores=1, working_set=64, rate=1
).machine
TABLE = 'masks = [0x1000, "0x2000"]\ntable = [0, 1, 2, 0]\ncycles = [60, 40, 50]\nclock_ghz = 2\n'


@pytest.fixture
def load(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "part.toml").write_bytes(text.encode(encoding))
        return load_slice_map(tmp_path / "part.toml", MACHINE)

    return read


def test_a_table_is_indexed_by_the_line_xor_the_parities(load):
    slices = load(TABLE)
    addresses = np.array([0, 0x40, 0x80, 0xC0, 0x1000, 0x2000, 0x3040])
    assert slices.hash.of_lines(addresses // 64).tolist() == [0, 1, 2, 0, 1, 2, 2]
    assert (slices.hash.source, slices.clock_hz) == ("user", 2e9)


def test_cores_without_a_row_are_approximations(load):
    cores = load("cycles = [[60, 40, 50], [30, 40, 50]]").cores
    assert [(core.home, core.source) for core in cores[:3]] == [
        (1, "user"),
        (0, "user"),
        (2, "approximation"),
    ]
    assert cores[2].cycles == (50, 60, 40)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(load, encoding):
    assert load(TABLE.replace("\n", "\r\n"), encoding) == load(TABLE)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "gives none of"),
        ("table = [", "not valid TOML"),
        ("format_version = 2", "format_version"),
        ("tabel = [0]", "did you mean 'table'"),
        ("table = [0, 1, 3]", "table: entry 3: must be between 0 and 2"),
        ("table = [0, 1]", "never names slice 2"),
        ("table = 5", "table: expected a list"),
        ("masks = [0x40]", "give 2 slices, not 3"),
        ("masks = [0x41]", "bits within a line"),
        ("masks = ['zz']", "masks: entry 1: expected an address mask"),
        ("masks = [0x40]\ntable = [0, 1, 2]", "multiple of 2"),
        ("cycles = [1, 2]", "has 2 values for 3 slices"),
    ],
)
def test_a_bad_file_is_refused_by_name(load, text, message):
    with pytest.raises(InputError, match=f"part.toml: .*{message}"):
        load(text)
