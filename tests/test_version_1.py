"""Programs and files of version 1 keep working. Commit f145620 wrote `released/`."""

import dataclasses
import inspect
import json
from pathlib import Path

import pytest

import dcamodel
from dcamodel.cli.main import command_line
from dcamodel.spec import keys
from tests.scenarios import ROUTER_FLAGS, router
from validation import version_1

RELEASED = Path(__file__).parent / "released"
SURFACE = json.loads((RELEASED / "surface.json").read_text("utf-8"))
LOGS = Path(__file__).parents[1] / "examples" / "logs"


@pytest.mark.parametrize(("name", "members"), SURFACE["exports"].items())
def test_each_export_keeps_its_arguments_or_members(name, members):
    exported = getattr(dcamodel, name)
    if not inspect.isclass(exported):
        found = inspect.signature(exported).parameters
        by_position = [key for key, each in found.items() if each.kind < each.VAR_POSITIONAL]
        assert members[: len(by_position)] == by_position
    else:
        found = [*dir(exported), *getattr(exported, "__dataclass_fields__", ())]
    assert set(members) <= set(found)


@pytest.mark.parametrize(("command", "flags"), SURFACE["flags"].items())
def test_each_command_keeps_its_flags(command, flags):
    arguments = command_line()[command].assemble_argument_collection()
    assert set(flags) <= {name for each in arguments for name in each.parameter.name}


def test_each_scenario_key_is_still_read():
    tables = {"machine": keys.MACHINE, "queues": keys.QUEUES, "service": keys.SERVICE}
    for table, names in SURFACE["keys"].items():
        assert set(names) <= set((tables | keys.WORKLOAD)[table])


def test_a_prediction_keeps_its_json_keys():
    document = dcamodel.predict(router()).to_dict()
    for path in SURFACE["predict"]:
        value = document
        for key in path.split("."):
            value = value[0] if isinstance(value, list | tuple) else value
            assert key in value, path
            value = value[key]


def test_a_retired_constant_changes_nothing_and_says_so():
    retired = {"retention": 0.3, "parked": 0.2, "header_lines": 2, "range_floor": 0.1}
    old, plain = dcamodel.predict(router(retired)), dcamodel.predict(router())
    assert "retention, parked, header_lines, range_floor no longer have" in old.warnings[0]
    assert dataclasses.replace(old, warnings=plain.warnings) == plain


def test_a_calibration_keeps_its_queues_and_asks_to_be_redone(cli):
    flags = ("predict", *ROUTER_FLAGS, "--json")
    calibrated = cli(*flags, "--calibration", RELEASED / "calibration.json").json
    assert calibrated["workloads"] == cli(*flags, "--set", "queues.tx=574").json["workloads"]
    assert "Calibrating again will help" in calibrated["warnings"][0]


def test_fitting_a_retired_constant_fits_its_successor():
    fit = dcamodel.calibrate(
        dcamodel.load(LOGS / "router.toml"), LOGS / "pcie.csv", fit="retention"
    )
    assert list(fit.calibration.constants) == ["spare"]


def test_a_scenario_file_opens():
    assert dcamodel.predict(dcamodel.load(RELEASED / "a4-mix.toml")).converged


def test_the_bounds_differ_only_where_they_were_corrected():
    changed = {change.case: change.scenario for change in version_1.changes(every=3)}
    assert 0 < len(changed) <= 8  # of 39
    assert all(map(version_1.correction, changed.values()))
