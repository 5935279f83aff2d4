import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcamodel.base.errors import InputError
from dcamodel.spec.plan import Plan, WorkloadPlan, read_plan

PLAN = Plan(
    llc_sets=36864,
    llc_ways=11,
    ddio_mask=0x700,
    workloads=(
        WorkloadPlan(name="a", cat_mask=0x1FC, cpus=(3,), zone="low"),
        WorkloadPlan(name="b", cat_mask=4, ddio=False, kind="storage", device="0000:3b:00.0"),
    ),
)
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=5,
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_plan_reads_back_however_it_was_saved(tmp_path, encoding):
    text = json.dumps(PLAN.to_dict() | {"unknown": 1}, indent=2).replace("\n", "\r\n")
    (tmp_path / "plan.json").write_bytes(text.encode(encoding))
    assert read_plan(tmp_path / "plan.json") == (PLAN, [])


def test_the_mask_decides_over_a_count_that_disagrees(tmp_path):
    (tmp_path / "plan.json").write_text('{"ddio_mask": "0x780", "ddio_ways": 2}')
    plan, (warning,) = read_plan(tmp_path / "plan.json")
    assert plan == Plan(ddio_mask=0x780) and "the mask decides" in warning


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", "expected the JSON object"),
        ("{}", "ddio_mask: is required"),
        ('{"ddio_mask": "0x600", "feasible": false}', "no setting met the budget"),
        ('{"ddio_mask": "0x600", "format_version": 2}', "format_version: expected the number 1"),
        ('{"ddio_mask": "0x600", "ddio_mask": "0x700"}', "given twice"),
        ('{"ddio_mask": NaN}', "ddio_mask: expected a hexadecimal mask"),
        ('{"ddio_mask": "0x600", "workloadz": []}', "did you mean 'workloads'"),
        ('{"ddio_mask": "0x600", "workloads": [{"name": "a", "DDIO": false}]}', "mean 'ddio'"),
        ('{"ddio_mask": "0x500"}', "ddio_mask: must be one unbroken run"),
        ('{"ddio_mask": "0x600", "workloads": [{"name": "a"}]}', "'a': cat_mask: is required"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, text, message):
    (tmp_path / "plan.json").write_text(text)
    with pytest.raises(InputError, match=f"plan.json: .*{message}"):
        read_plan(tmp_path / "plan.json")


@pytest.mark.parametrize(("key", "value"), [("name", "a"), ("cpus", "2-3")])
def test_workloads_share_neither_a_name_nor_a_cpu(key, value):
    document = PLAN.to_dict()
    document["workloads"][1][key] = value
    with pytest.raises(InputError, match=f"{key}: "):
        Plan.from_dict(document)


@given(st.data(), JSON_VALUES)
def test_any_value_is_read_or_refused_cleanly(data, value):
    document = PLAN.to_dict()
    table = data.draw(st.sampled_from([document, document["workloads"][0]]))
    table[data.draw(st.sampled_from(sorted(table)))] = value
    try:
        plan = Plan.from_dict(document)
    except InputError:
        return
    assert Plan.from_dict(plan.to_dict()) == plan
