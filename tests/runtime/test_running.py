"""`run` from Python, on the simulator."""

import json
import re
from pathlib import Path

import pytest

import dcamodel
from dcamodel.base.errors import InputError
from dcamodel.runtime.running import run
from dcamodel.spec.plan import plan_from

SMALL = Path(__file__).parents[2] / "examples/a4-mix-small.toml"


@pytest.fixture(scope="module")
def pair():
    scenario = dcamodel.Scenario.build(
        "xeon-gold-6140",
        llc_sets=256,
        l2_sets=8,
        kind="memory",
        name="kv",
        cores=1,
        working_set="64 KiB",
        rate="1 GB/s",
    )
    keys = {"kind": "memory", "priority": "low", "working_set": "512 KiB", "rate": "4 GB/s"}
    return scenario.with_workload(name="batch", cores=1, **keys)


def confining(name):
    def step(plan, sample):
        return plan, plan.with_workload(name, cat_mask=0x001), f"{name} gets one way"

    return step


def test_a_function_is_a_planner_and_the_result_shows_its_gain(pair):
    result = run(pair, confining("batch"), steps=8)
    before, after = (side.workloads["kv"].llc_miss for side in (result.before, result.after))
    assert before > 0.4 and after < 0.05
    assert re.search(rf"kv +LLC misses +{before:.1%} +{after:.1%}", str(result))
    assert result.decisions[-1].at_rest and plan_from(result)[0] == result.plan
    assert all(each.to_json() == json.dumps(each.to_dict()) for each in result.decisions)


def test_on_the_simulator_harm_is_undone_only_on_request(pair):
    assert run(pair, confining("kv"), steps=12).plan.workload("kv").cat_mask == 0x001
    guarded = run(pair, confining("kv"), steps=12, harm="5%")
    assert guarded.plan.workload("kv").cat_mask == 0x7FF and guarded.decisions[-1].at_rest


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda plan, _: plan, r"must return \(state, plan, reason\)"),
        (lambda p, _: (p, p.with_workload("kv", cat_mask=0x1800), ""), "within the LLC's 11 ways"),
        (lambda p, _: (p, p.with_workload("vk", cat_mask=1), ""), "unknown workload 'vk'"),
        (lambda p, _: (p, p.with_ddio_ways(12), ""), "ddio_ways"),
    ],
)
def test_a_functions_mistakes_are_named(pair, step, message):
    with pytest.raises(InputError, match=message):
        run(pair, step, steps=1)


def test_with_json_the_figures_go_to_standard_error(cli):
    outcome = cli("run", SMALL, "--interval", "50us", "--steps", 1, "--json")
    assert "before" in outcome.err and len(outcome.out.splitlines()) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--harm", "0"], "above 0, or off"),
        (["--harm", "5%", "--replay", "x"], "answer to the plan"),
        (["--log", "both", "--metrics", "./both"], "two outputs"),
        (["--log-limit", "1"], "log limit"),
        (["--metrics", "/dev/null"], "not a plain file"),
        (["--metrics", "/nonexistent/x.prom"], "No such file"),
    ],
)
def test_bad_arguments(cli, arguments, message):
    outcome = cli("run", SMALL, *arguments)
    assert outcome.status == 2 and message in outcome.err
