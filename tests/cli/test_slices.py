import pytest

HASWELL = ("--cpu", "xeon-e5-2667v3")


def test_gives_the_slice_the_headroom_and_the_saving(cli):
    outcome = cli("slices", "0x40", "448", *HASWELL, "--json")
    first, second = outcome.json["addresses"]
    assert (first["slice"], first["saving_cycles"], first["slice_with_headroom"]) == (1, 15, 0)
    assert (second["address"], second["slice"]) == ("0x1c0", 7)
    assert outcome.json["expected_saving_cycles"] == pytest.approx(38.875 - 32)
    assert outcome.err == ""
    moved = hex(0x40 + first["headroom_bytes"])
    assert cli("slices", moved, *HASWELL, "--json").json["addresses"][0]["slice"] == 0


def test_prints_a_table(cli):
    out = cli("slices", "0x12345680", "--slices", 4, "--core", 1).out
    assert out.splitlines()[2].split()[:2] == ["0x12345680", "1"]
    assert "Core 1 is nearest to slice 1" in out


def test_approximations_are_labelled_until_a_map_replaces_them(cli, tmp_path):
    outcome = cli("slices", "--cpu", "xeon-gold-6140", "--json")
    assert outcome.json["hash_source"] == outcome.json["latency_source"] == "approximation"
    assert "will be wrong on hardware" in outcome.err
    (tmp_path / "map.toml").write_text(f"table = {[*range(18)]}\ncycles = {[*range(40, 58)]}")
    outcome = cli("slices", "0x80", "--cpu", "6140", "--map", tmp_path / "map.toml", "--json")
    assert (outcome.json["hash_source"], outcome.err) == ("user", "")
    assert outcome.json["addresses"][0]["headroom_bytes"] == 0  # slices 0 and 1 are out of reach


def test_warns_of_address_bits_beyond_the_published_hash(cli):
    assert "38 address bits" in cli("slices", hex(1 << 40), *HASWELL).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("0x40",), "give --cpu"),
        (("beef", *HASWELL), "hexadecimal needs its 0x"),
        (("0xffff888000000000", *HASWELL), "must be physical"),
        (("--core", 8, *HASWELL), "--core: must be between 0 and 7"),
        (("--slices", 0), "--slices: must be between 1"),
        (("--map", "absent.toml", *HASWELL), "absent.toml: No such file"),
    ],
)
def test_bad_input_exits_2(cli, arguments, message):
    outcome = cli("slices", *arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
