"""One answer, on one screen, whichever way it is asked for."""

import re

import pytest
from hypothesis import given, settings

from dcamodel import recommend
from dcamodel.plots import ring_map
from dcamodel.spec.plan import Plan
from tests.scenarios import ROUTER_FLAGS, any_scenario, router

KERNEL = (*ROUTER_FLAGS, "--stack", "kernel", "--set", "device=eth0", "--only", "rx_ring")
DROPS = ("--set", "observed.drop_rate=0.001", "--set", "observed.busy=0.4")


def assert_one_screen(text):
    prose = re.split(r"^(?:Try|Do) ", text, flags=re.MULTILINE)[0]
    assert len(text.splitlines()) <= 30
    assert max(map(len, prose.splitlines())) <= 100
    assert not re.search("--yes|--allow-unverified", text)


@settings(max_examples=8)
@given(any_scenario(most_workloads=2))
def test_any_answer_fits_one_screen(scenario):
    assert_one_screen(str(recommend(scenario, "1 GB/s", keep="cat_mask,ddio_ways")))


def test_the_answer_says_what_to_do_check_and_undo_and_verbose_says_the_rest(cli):
    short, verbose = (cli("recommend", *KERNEL, *DROPS, *more).out for more in ((), ("--verbose",)))
    assert_one_screen(short)
    assert re.findall(r"^([A-Z]\w+)  ", short, re.MULTILINE)[-3:] == ["Do", "Check", "Undo"]
    assert "Undo   ethtool -G eth0 rx 1024" in short
    assert ("The ring map" in short, "The ring map" in verbose) == (False, True)


@pytest.mark.parametrize("budget", [None, "1 GB/s"])
def test_text_plot_and_json_give_one_answer(budget):
    advice = recommend(router(), budget)
    ways = Plan.from_dict(advice.to_dict()).ddio_mask.bit_count()
    marks = {patch.get_label(): patch.get_center() for patch in ring_map(advice).patches}
    assert marks["now"] == pytest.approx((0, 4))  # 2 ways, and the fifth ring from the top
    if budget:
        assert advice.summary.startswith(f"Use {ways} DDIO ways")
        assert advice.changes[0].keys == {"ddio_ways": ways}
        assert marks["advised"] == pytest.approx((ways - 2, 4))
    else:
        assert (ways, "advised" in marks) == (2, False)


def test_the_json_and_the_exports_carry_the_advised_ring(cli):
    advice = cli("recommend", *KERNEL, *DROPS, "--json").json
    ring = advice["changes"][0]["keys"]["rx_ring"]
    assert [(each["device"], each["rx_ring"]) for each in advice["rings"]] == [("eth0", ring)]
    assert f"RxBufferSize={ring}" in cli("recommend", *KERNEL, *DROPS, "--export", "link").out
    assert cli("recommend", *KERNEL, "--export", "link", "--json").status == 2
