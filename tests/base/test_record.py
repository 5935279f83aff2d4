"""A record behaves as the frozen dataclass that it stands in for."""

import dataclasses
import pickle
import typing

import pytest

from dcamodel.base.record import Record


class Ring(Record):
    name: str
    slots: int = 64
    note: str = dataclasses.field(default="", compare=False, repr=False)

    def __post_init__(self):
        if self.slots < 1:
            raise ValueError("has no slots")


class SharedRing(Ring, kw_only=True):
    cores: int


def test_fields_come_by_position_by_name_or_by_default():
    assert vars(Ring("rx")) == {"name": "rx", "slots": 64, "note": ""}
    assert list(vars(SharedRing(cores=2, slots=8, name="rx"))) == ["name", "slots", "note", "cores"]
    assert repr(SharedRing("rx", 8, "old", cores=2)) == "SharedRing(name='rx', slots=8, cores=2)"


@pytest.mark.parametrize(
    ("ordered", "named"),
    [
        ((), {"cores": 2}),
        (("rx", 8, "", 2), {}),
        (("rx", 8, "", 2), {"cores": 2}),
        (("rx",), {"cores": 2, "name": "tx"}),
        (("rx",), {"cores": 2, "size": 8}),
    ],
)
def test_a_missing_extra_or_repeated_field_is_refused(ordered, named):
    with pytest.raises(TypeError):
        SharedRing(*ordered, **named)


def test_equal_records_are_of_one_class_and_hash_alike():
    copied = pickle.loads(pickle.dumps(Ring("rx")))
    assert {Ring("rx", 64, "old"), copied} == {Ring("rx")}
    assert Ring("rx") not in (Ring("tx"), SharedRing("rx", cores=1), ("rx", 64))


def test_a_record_changes_only_by_a_checked_copy():
    ring = Ring("rx")
    with pytest.raises(dataclasses.FrozenInstanceError):
        ring.slots = 8
    with pytest.raises(dataclasses.FrozenInstanceError):
        del ring.slots
    assert dataclasses.asdict(dataclasses.replace(ring, slots=8))["slots"] == 8
    with pytest.raises(ValueError, match="no slots"):
        dataclasses.replace(ring, slots=0)


def test_the_annotations_resolve_as_cyclopts_and_msgspec_need():
    assert typing.get_type_hints(SharedRing)["slots"] is int
