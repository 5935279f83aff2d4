"""Frozen dataclasses that cost next to nothing to define."""

from dataclasses import MISSING, FrozenInstanceError, dataclass, fields
from operator import attrgetter
from typing import Any, ClassVar, dataclass_transform


@dataclass_transform(frozen_default=True)
class Record:
    """As `@dataclass(frozen=True)`, with no `default_factory`. `kw_only` is a keyword of the class.

    That decorator compiles six methods for each class at every start, which was a quarter of a
    short command's time. Records share these instead, and `replace` and `asdict` still take them.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    __match_args__: ClassVar[tuple[str, ...]]  # the fields that may be given by position
    _defaults: ClassVar[dict[str, Any]]  # of every field, in order
    _required: ClassVar[set[str]]
    _compared: ClassVar[Any]  # gets the values that equality goes by

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        dataclass(init=False, repr=False, eq=False, kw_only=kw_only)(cls)
        cls._defaults = {field.name: field.default for field in fields(cls)}
        cls._required = {name for name, default in cls._defaults.items() if default is MISSING}
        cls._compared = attrgetter(*(field.name for field in fields(cls) if field.compare))

    def __init__(self, /, *ordered: Any, **named: Any) -> None:
        given = dict(**dict(zip(self.__match_args__, ordered, strict=False)), **named)
        too_many = len(ordered) > len(self.__match_args__)
        if too_many or not self._required <= given.keys() <= self._defaults.keys():
            raise TypeError(f"{type(self).__name__} has the fields {', '.join(self._defaults)}")
        vars(self).update(self._defaults, **given)
        self.__post_init__()

    def __post_init__(self) -> None:
        pass

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return bool(self._compared(self) == self._compared(other))

    def __hash__(self) -> int:
        return hash(self._compared(self))

    def __repr__(self) -> str:
        listed = (f"{f.name}={getattr(self, f.name)!r}" for f in fields(self) if f.repr)
        return f"{type(self).__qualname__}({', '.join(listed)})"

    def __setattr__(self, name: str, value: object = None) -> None:
        raise FrozenInstanceError(f"cannot change field {name!r}")

    __delattr__ = __setattr__
