import re

import pytest

TRAFFIC = ("--cores", "4", "--rx-ring", "256", "--packet", "1500", "--rate", "100G")


def test_the_overview_fits_a_screen_and_json_lists_every_part(cli):
    lines = cli("presets").out.splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 90
    assert len(cli("presets", "--json").json["presets"]) == 733
    assert cli("presets", "--all").out.count("xeon-") == 733


@pytest.mark.parametrize(
    ("words", "found"),
    [
        (["6338"], ["gold-6338", "gold-6338n", "gold-6338t"]),
        (["Intel(R) Xeon(R) CPU E5-2680 v2 @ 2.80GHz"], ["e5-2680v2"]),
        (["Emerald", "Rapids", "silver"], ["silver-4514y", "silver-4516yplus"]),
        (["v4", "2650"], ["e5-2650v4", "e5-2650lv4"]),
        (["6781P", "336MiB"], ["6781p-336mib"]),
    ],
)
def test_search(cli, words, found):
    listed = cli("presets", *words, "--json").json["presets"]
    assert [each["preset"].removeprefix("xeon-") for each in listed] == found


def test_a_search_that_finds_nothing_says_why(cli):
    outcome = cli("presets", "epyc")
    assert (outcome.status, "not an Intel CPU" in outcome.err) == (2, True)


def test_the_answer_that_an_unlisted_part_is_asked_for_works(cli):
    refusal = cli("predict", "--cpu", "Intel(R) Xeon(R) 6781P", *TRAFFIC)
    answer = re.search('--cpu "(.*?)"', refusal.err)[1].replace("SIZE", "336")
    unlisted = cli("predict", "--cpu", answer, *TRAFFIC, "--json").json
    listed = cli("predict", "--cpu", "6787P", *TRAFFIC, "--json").json
    assert refusal.status == 2
    assert unlisted["pcie_write_hit"] == listed["pcie_write_hit"]
