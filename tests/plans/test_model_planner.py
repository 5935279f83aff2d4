import json
import random
from pathlib import Path

import pytest

import dcamodel
from dcamodel.base.masks import is_contiguous
from dcamodel.control.inputs import tenants_of
from dcamodel.plans import search
from dcamodel.plans.judgements import Judgements
from dcamodel.plans.space import Space, classes_needed, obstacles
from dcamodel.spec.scaling import scaled_down
from validation.mixes import prioritised_mix

FILE = Path(__file__).parents[2] / "examples/mix.toml"
BY_HAND = FILE.with_name("mix-by-hand.json")
PLAIN = {"service": None, "queues.rx": 100, "packet_bytes": 384, "app_working_set": 0}
MIX = dcamodel.load(FILE).replace(PLAIN)
PAIR = dcamodel.Scenario(MIX.machine, MIX.workloads[2:])  # kv and analytics
FORWARDER = dcamodel.Scenario.build(
    "xeon-gold-6140", name="net", cores=4, rx_ring=1024, packet_bytes=1500, rate="100G"
)
ICE_LAKE = {"preset": "xeon-silver-4314", "block_bytes": "2 MiB", "backup.rate": "10 GB/s"}


@pytest.fixture(autouse=True)
def short_search(request, monkeypatch):
    if "shipped_search" not in request.node.name:
        short = Judgements(rounds=2, estimate_effort=400, lru_effort=0)
        monkeypatch.setattr(search, "JUDGED", short)


def miss(prediction, index):
    return prediction.workloads[index].llc_miss.estimate


def test_the_shipped_search_beats_a4_on_the_simulator_and_low_priority_pays():
    found = dcamodel.compare_plans(MIX, simulate=True, scale_down=16, runs=2, warmup_laps=2)
    default, a4, model = found.outcomes
    assert model.llc_miss("high") < 0.6 * a4.llc_miss("high") < 0.6 * default.llc_miss("high")
    assert model.llc_miss("low") > default.llc_miss("low")
    assert found.best is model and "±" in str(found)
    backup = model.workloads[1]
    low, high = backup.intervals["work_per_s"]
    assert low / MIX.workloads[1].work_per_s > 0.2 and low <= backup.work_per_s <= high


def test_it_honours_the_operators_limits():
    limits = {"kv.cat_mask": "0x0f8", "kv.pinned": True, "analytics.min_ways": 3}
    result = dcamodel.plan(MIX.replace(limits | {"backup.demote": False}), "model")
    _, backup, kv, analytics = result.plan.workloads
    assert kv.cat_mask == 0x0F8 and analytics.cat_mask.bit_count() >= 3 and backup.ddio
    assert miss(result.prediction, 1) < miss(result.default, 1) + 0.01 and result.helps


@pytest.mark.parametrize("seed", range(12))
def test_every_move_is_one_that_the_cpu_takes(seed):
    draw = random.Random(seed)
    preset = draw.choice(["xeon-gold-6140", "xeon-silver-4314", "xeon-e5-2667v3"])
    scenario = prioritised_mix(seed, 10)
    name, least = scenario.workloads[2].name, draw.randint(1, 11)
    scenario = scenario.replace({"preset": preset, f"{name}.min_ways": least})
    space = Space(scenario.machine, tenants_of(scenario), allow_unverified=False)
    setting = draw.choice([space.default, *filter(space.allows, space.zonings())])
    for _ in range(25):
        plan = space.plan(setting)
        assert all("its `device`" in each for each in obstacles(plan, scenario.machine))
        assert all(is_contiguous(workload.cat_mask) for workload in plan.workloads)
        assert plan.workload(name).cat_mask.bit_count() >= least and plan.workloads[0].ddio
        assert classes_needed(plan, scenario.machine.llc_ways) <= (4 if "v3" in preset else 8)
        moves = [move for some in space.moves(setting).values() for move in some]
        setting = draw.choice(list(filter(space.allows, moves)))


@pytest.mark.parametrize("planner", ["model", "a4"])
def test_a_switch_that_the_cpu_lacks_is_left_out_and_named(planner):
    result = dcamodel.plan(MIX.replace(ICE_LAKE), planner)
    assert all(w.ddio for w in result.plan.workloads) and result.plan.ddio_mask == 0xC00
    assert any("DDIO off for backup, which cannot be set" in each for each in result.warnings)


def test_ddio_is_resized_where_that_is_verified_or_allowed():
    ice_lake = FORWARDER.replace(preset="xeon-silver-4314", rx_ring=2048)
    cautious = dcamodel.plan(ice_lake, "model")
    assert cautious.plan.ddio_mask == 0xC00 and "--allow-unverified" in cautious.left_out[0]
    allowed = dcamodel.plan(ice_lake, "model", allow_unverified=True)
    assert allowed.plan.ddio_mask.bit_count() > 2 and "will need" in allowed.warnings[-1]


def test_a_budget_outranks_the_objective():
    assert not dcamodel.plan(PAIR, "model", budget="1 GB/s").feasible
    uncapped = dcamodel.plan(MIX, "model")
    budget = 0.97 * uncapped.to_dict()["high_memory_bytes_per_s"]
    capped = dcamodel.plan(MIX, "model", budget=budget)
    assert capped.feasible and capped.plan != uncapped.plan


def test_the_objective_decides_who_gets_the_cache():
    rivals = PAIR.replace({"kv.working_set": "24 MiB", "analytics.working_set": "16 MiB"})
    rivals = rivals.replace({"kv.rate": "1 GB/s"})
    first, least = (
        dcamodel.plan(rivals, "model", parameters={"objective": objective}).comparison.outcomes[1]
        for objective in ("priority", "traffic")
    )
    assert first.llc_miss("high") < least.llc_miss("high")
    assert least.memory_bytes_per_s < first.memory_bytes_per_s


def test_with_nothing_to_gain_it_changes_nothing_and_says_so():
    result = dcamodel.plan(PAIR.replace({"analytics.working_set": "1 MiB"}), "model")
    assert result.plan == result.default_plan and "no better than" in result.warnings[-1]


def test_a_plan_that_is_worse_than_the_default_is_warned_of():
    warnings = dcamodel.plan(PAIR.replace({"analytics.working_set": "6 MiB"}), "iat").warnings
    assert "iat is worse than the default" in warnings[-2] and "'kv'" in warnings[-1]


@pytest.mark.parametrize("planner", ["model", "a4", "iat", "isolate"])
def test_each_socket_is_planned_by_itself(planner):
    result = dcamodel.plan(PAIR.replace({"analytics.socket": 1}), planner)
    kv, analytics = result.plan.workloads
    assert (kv.socket, analytics.socket) == (0, 1) and kv.cat_mask & analytics.cat_mask
    if planner in ("model", "isolate"):
        assert kv.cat_mask == analytics.cat_mask == 0x7FF


@pytest.mark.parametrize("stack", ["kernel", "xdp", "af_xdp", "rdma"])
def test_every_stack_can_be_planned(stack):
    scenario = dcamodel.Scenario(PAIR.machine, PAIR.workloads[1:]).with_workload(
        stack=stack, cores=2, rx_ring=1024, packet_bytes=1500, rate="25G"
    )
    result = dcamodel.plan(scenario, "model")
    assert result.helps and result.plan.workloads[0].cat_mask != 0x7FF


def test_a_run_learns_a_working_set_that_grew():
    small, _ = scaled_down(PAIR.replace({"kv.working_set": "6 MiB"}), 16)
    grown = {4: {"kv.working_set": "2 MiB"}}
    decisions = []
    dcamodel.run(small, "model", steps=14, at=grown, on_decision=decisions.append)
    [again] = [each for each in decisions if "planned again" in each.reason]
    assert decisions[4].at_rest and again.step == 7 and "kv's working_set at" in again.reason
    assert decisions[-1].state == "follow"


def test_the_command_compares_planners_and_files(cli, tmp_path):
    sets = [f"--set={key}={value}" for key, value in PLAIN.items() if "service" not in key][1:]
    page = tmp_path / "plans.html"
    outcome = cli("plan", FILE, *sets, "--compare", "isolate", BY_HAND, "--json", "--report", page)
    default, isolate, by_hand = outcome.json["plans"]
    assert outcome.json["best"] == by_hand["label"] == "mix-by-hand.json" in page.read_text()
    inspector = by_hand["workloads"][0]
    assert inspector["mean_latency_s"] < inspector["p99_latency_s"]
    assert inspector["p99_latency_s"] < default["workloads"][0]["p99_latency_s"]
    assert by_hand["low_priority"]["speed"] < 1 and isolate["label"] == "isolate"


def test_the_commands_json_is_the_functions_and_its_page_escapes_names(cli, tmp_path):
    path, page = tmp_path / "pair.toml", tmp_path / "plan.html"
    path.write_text(
        '[machine]\npreset = "6140"\n[[workload]]\nname = "<b>kv"\nkind = "memory"\ncores = 2\n'
        'working_set = "4 MiB"\nrate = "1 GB/s"\n'
    )
    printed = cli("plan", path, "--planner", "model", "--json", "--report", page).json
    assert printed == json.loads(json.dumps(dcamodel.plan(dcamodel.load(path), "model").to_dict()))
    assert "&lt;b&gt;kv" in page.read_text() and "<b>" not in page.read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--compare", "modle"], "did you mean 'model'"),
        (["--compare", "absent.json"], "absent.json: No such file"),
        (["--scale-down", "16"], "need --simulate"),
        (["--compare", "a4", "--tune", "hit_change=1%"], "which planner"),
        (["--planner", "model", "--tune", "objective=speed"], "objective: unknown value"),
    ],
)
def test_bad_arguments_are_named(cli, arguments, message):
    outcome = cli("plan", FILE, *arguments)
    assert outcome.status == 2 and message in outcome.err
