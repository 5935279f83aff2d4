import json

import pytest

from dcamodel.base.errors import InputError
from dcamodel.spec.scenario import Scenario
from dcamodel.spec.under_plan import under_plan_file

SCENARIO = Scenario.build(
    "xeon-gold-6140", name="nic", cores=2, rx_ring=512, packet_bytes=1500, rate="10G"
).with_workload(name="kv", kind="memory", cores=1, working_set="4MiB", rate="1GB/s", cat_mask=3)


def applied(tmp_path, **document):
    path = tmp_path / "plan.json"
    path.write_text(json.dumps({"ddio_mask": "0x700"} | document))
    return under_plan_file(SCENARIO, path)


def test_a_plan_sets_what_it_names_and_leaves_the_rest(tmp_path):
    own = {"name": "nic", "cat_mask": "0x0f0", "ddio": False}
    expected = SCENARIO.replace({"ddio_ways": 3, "nic.cat_mask": "0x0f0", "nic.ddio": False})
    assert applied(tmp_path, workloads=[own]) == (expected, [])


def test_a_plan_for_another_size_of_cache_is_taken_with_a_warning(tmp_path):
    assert "made for an LLC of 1,024 sets" in applied(tmp_path, llc_sets=1024)[1][0]


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ({"llc_ways": 12}, "is for 12 ways"),
        ({"ddio_mask": "0x0c0"}, "not the highest"),
        ({"ddio_mask": "0xfff"}, "not the highest"),
        ({"workloads": [{"name": "kvs", "cat_mask": "0x3"}]}, "kvs"),
        ({"workloads": [{"name": "kv", "cat_mask": "0xc00"}]}, "beyond the LLC"),
    ],
)
def test_a_plan_that_does_not_fit_is_refused_by_name(tmp_path, document, cause):
    with pytest.raises(InputError, match=f"plan.json.*{cause}"):
        applied(tmp_path, **document)
