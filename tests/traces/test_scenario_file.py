import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcamodel import InputError, Scenario, load
from dcamodel.base import limits
from tests.scenarios import ROUTER_TOML, router


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("scenario") / "router.toml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_any_encoding_and_line_ending(path, encoding, newline):
    path.write_bytes(f"# café\n{ROUTER_TOML}".replace("\n", newline).encode(encoding))
    assert load(path) == router()


def test_a_name_may_hold_a_joiner(path):
    name = "ops \N{MAN}\N{ZERO WIDTH JOINER}\N{WRENCH}"
    path.write_text(ROUTER_TOML.replace('"router"', f'"{name}"'), "utf-8")
    assert load(path).workloads[0].name == name


def test_a_captures_path_is_relative_to_the_scenario(path):
    records = (struct.pack("<IIII", 0, 0, 0, size) for size in (64, 64, 64, 1500))
    header = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 96, 1)
    path.with_name("sizes.pcap").write_bytes(header + b"".join(records))
    path.write_text(ROUTER_TOML.replace("1500", '"sizes.pcap"'))
    assert load(path).workloads[0].packet_sizes == ((64, 0.75), (1500, 0.25))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"100 Gbps"', "100 Gbps", 'line 9.*as in rate = "100 Gbps"'),
        ('"100 Gbps"', "“100 Gbps”", "straight quotes"),
        ("cores = 4", "cores = 4\ncores = 5", "cores is given twice"),
        ("cores = 4", "cores = nan", "workload 'router': cores: must be a finite"),
        ("rx_ring", "rx-ring", "did you mean 'rx_ring'"),
        ("[[workload]]", "[[workloads]]", "did you mean 'workload'"),
        ("[machine]", "format_version = 2\n[machine]", "number 1, .* got 2"),
        ("1500", '"gone.pcap"', "packet_bytes: .*gone.pcap"),
        ("1500", "[" * 5000, "nested too deeply"),
        ("1500", "1500 #" + "x" * limits.SCENARIO_BYTES, "larger than the limit"),
        (ROUTER_TOML, "", "preset: is required"),
    ],
    ids=range(11),
)
def test_errors_name_the_file_the_place_and_the_cause(path, old, new, message):
    path.write_text(ROUTER_TOML.replace(old, new), "utf-8")
    with pytest.raises(InputError, match=f"router.toml: .*{message}"):
        load(path)


def outcome(path):
    try:
        return load(path)
    except InputError as error:
        return str(error)


@given(st.integers(0, len(ROUTER_TOML)), st.integers(0, 8), st.binary(max_size=6))
def test_a_mangled_file_loads_or_is_named(path, start, length, inserted):
    raw = ROUTER_TOML.encode()
    path.write_bytes(raw[:start] + inserted + raw[start + length :])
    result = outcome(path)
    assert isinstance(result, Scenario) or result.startswith(str(path))


@pytest.mark.parametrize("value", ["[]", "[[1]]", "{}", "{a = {}}", "true", "2020-01-01", "-inf"])
def test_a_value_of_any_type_loads_or_is_named(path, value):
    for key in ("kind", "name", "touch", "queues", "service", "cat_mask", "core_shares", "device"):
        path.write_text(ROUTER_TOML.replace('name = "router"', f"{key} = {value}"))
        result = outcome(path)
        assert isinstance(result, Scenario) or key in result
