import csv
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcamodel import InputError, Scenario
from dcamodel.spec.machine.cpu_names import likely_generation, parse_cpu_name, require_ddio
from dcamodel.spec.machine.generations import MIB, generation_names
from dcamodel.spec.machine.parts import listed_parts
from dcamodel.spec.machine.presets import find_preset, presets
from tests.scenarios import typical_presets
from tests.traces.mangling import mangled

TRAFFIC = {"cores": 4, "rx_ring": 256, "packet_bytes": 1500, "rate": "100G"}


def test_the_first_releases_presets_keep_their_names_and_values():
    with (Path(__file__).parents[2] / "released/presets.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 14
    for row in rows:
        assert {key: str(getattr(find_preset(row["preset"]), key)) for key in row} == row


def test_every_part_is_found_by_its_spellings_and_has_its_llc():
    assert len({machine.preset for machine in presets()}) == 733
    for part in listed_parts():
        machine = find_preset(part.preset)
        assert machine.way_bytes * machine.llc_ways == part.llc_mib * MIB
        assert (machine.llc_ways, machine.llc_sets % machine.llc_slices) == (part.llc_ways, 0)
        for name in (
            part.model,
            f"Intel(R) Xeon(R) CPU {part.model} @ 2.10GHz",
            f"INTEL(R) XEON(R) {part.model.upper()}",
            re.sub("^[A-Za-z]+ ", "", part.model),
        ):
            assert find_preset(name) is machine


def test_the_rules_for_unlisted_names_fit_every_listed_part():
    for part in listed_parts():
        name = parse_cpu_name(part.model)
        require_ddio(name)
        assert (likely_generation(name), f"xeon-{name.model}") == (part.generation, part.preset)


def test_every_generation_has_a_typical_part():
    assert sorted(find_preset(name).generation for name in typical_presets()) == generation_names()


@pytest.mark.parametrize(
    ("name", "preset"),
    [
        ("Model name:   Intel(R) Xeon(R) CPU E5-2650 v4 @ 2.20GHz", "xeon-e5-2650v4"),
        ("Intel(R) Xeon(R) CPU E5-2670 0 @ 2.60GHz", "xeon-e5-2670"),
        ("Intel® Xeon® Gold 6338 Processor 48M Cache, 2.00 GHz", "xeon-gold-6338"),
        ("4th Gen Intel Xeon Scalable Gold 6430", "xeon-gold-6430"),
        ("Intel(R) Xeon(R) CPU Max 9480", "xeon-max-9480"),
        ("Intel Xeon 6 6780E", "xeon-6780e"),
        ("E5\u20112680\u00a0V2", "xeon-e5-2680v2"),
        ("xeon_gold_6438m", "xeon-gold-6438m"),
        ("Xeon Gold 6138 20C/40T 125W 2.0GHz", "xeon-gold-6138"),
        ("Gold 8280", "xeon-platinum-8280"),
        ("2680v2", "xeon-e5-2680v2"),
        ("2796NT", "xeon-d-2796nt"),
        ("3475X", "xeon-w9-3475x"),
        ("8480", "xeon-platinum-8480plus"),
        ("6530", "xeon-gold-6530"),
        ("6530P", "xeon-6530p"),
        (4314, "xeon-silver-4314"),
    ],
)
def test_spellings(name, preset):
    assert find_preset(name).preset == preset


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("2680", "any of E5-2680, E5-2680 v2, E5-2680 v3, E5-2680 v4;"),
        ("4820 v4 30MiB", "has an LLC of 25 MiB"),
        ("6336", "did you mean 'xeon-gold-6336y'.*likely Ice Lake"),
        ("Gold 6269Y", "likely Cascade Lake.*size"),
        ("E5-2696 v4", "likely Broadwell"),
        ("6781P", 'likely Granite Rapids.*"6781p SIZE MiB"'),
        ("6781P 30MiB", "slices of 4 MiB"),
        ("6781P 0MiB", "slices of 4 MiB"),
        ("Intel Xeon Processor (Cascadelake)", "names a generation, Cascade Lake"),
        ("AMD EPYC 7763 64-Core Processor", "not an Intel CPU"),
        ("Neoverse-N1", "not an Intel CPU"),
        ("Intel(R) Core(TM) i9-7900X CPU @ 3.30GHz", "not one of the server"),
        ("Intel(R) Xeon Phi(TM) CPU 7250 @ 1.40GHz", "not one of the server"),
        *((name, "no DDIO.*desktop") for name in ("E3-1270 v6", "E-2388G", "W-1290P", "6369P")),
        *((name, "no DDIO.*2012") for name in ("X5670", "E5620", "CPU E7- 4870", "W3680")),
        ("", "unknown preset ''; `dcamodel presets"),
    ],
)
def test_refusals(name, message):
    with pytest.raises(InputError, match=message):
        find_preset(name)


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("6781P 336MiB", {}, ("granite-rapids", 344064, 16, 84)),
        ("6781P", {"llc_sets": 344064}, ("granite-rapids", 344064, 16, 84)),
        ("Gold 6269Y 35,8 MB", {}, ("cascade-lake", 53248, 11, 26)),
        ("Platinum 8582C 300 MiB", {}, ("emerald-rapids", 245760, 20, 60)),
        ("Gold 6549N 60 MiB", {}, ("emerald-rapids", 65536, 15, 32)),
        ("8582C", {"llc_sets": 245760}, ("emerald-rapids", 245760, 20, 60)),
        ("E5-1680 v2", {"llc_sets": 12288, "llc_ways": 16}, ("ivy-bridge", 12288, 16, 6)),
        ("ice-lake 54MiB", {}, ("ice-lake", 73728, 12, 36)),
    ],
)
def test_an_unlisted_part_needs_only_its_size_and_survives_round_trips(name, settings, expected):
    scenario = Scenario.build(name, **TRAFFIC, **settings)
    machine = scenario.machine
    assert (machine.generation, machine.llc_sets, machine.llc_ways, machine.llc_slices) == expected
    assert "not a listed part" in machine.validation_note
    assert Scenario.from_dict(scenario.to_dict()) == scenario
    assert scenario.replace(rx_ring=512).machine == machine


def test_what_the_table_lacks_comes_from_the_family_or_generation():
    assert find_preset("6975P-C").memory_peak_bytes_per_s == 614e9  # 12 channels
    assert find_preset("8375C").memory_peak_bytes_per_s == 205e9
    assert find_preset("8163").cores == 24


def test_presets_say_what_they_rest_on():
    measured = {m.preset for m in presets() if m.validation in ("measured", "sparse")}
    assert measured == {"xeon-gold-6140", "xeon-silver-4216", "xeon-silver-4314", "xeon-gold-6438m"}
    assert "Silver 4314" in find_preset("6338").validation_note
    assert "as Sapphire Rapids" in find_preset("6780E").validation_note


@pytest.mark.parametrize(
    ("search", "count"),
    [("ice-lake-d", 54), ("icelake", 100), ("Xeon 6", 39), ("Xeon D", 98), ("max", 5), ("?", 0)],
)
def test_search_by_family(search, count):
    assert len(presets(search)) == count


@given(mangled("Intel(R) Xeon(R) Gold 6269Y CPU 35.75 MiB") | st.text(max_size=12))
def test_any_name_is_refused_or_gives_a_preset_that_finds_itself(name):
    try:
        machine = find_preset(name)
    except InputError:
        return
    assert find_preset(machine.preset) == machine
