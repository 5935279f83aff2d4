"""The equations, written once, in the subset of Python that numba also compiles.

Kernel functions allocate nothing and import no numpy. They work on tables of records, which are
Python objects when run plain and structured arrays when compiled.
"""

from collections.abc import Callable
from typing import TypeVar

Function = TypeVar("Function", bound=Callable[..., object])

FUNCTIONS: list[Callable[..., object]] = []


def kernel(function: Function) -> Function:
    """Mark a function as one that compiled code may call. It is returned unchanged."""
    FUNCTIONS.append(function)
    return function
