"""How the kernel is compiled, and cached on disk."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# The kernel allocates nothing, so it can do without numba's costly reference counts (`_nrt`).
_OPTIONS = {"_nrt": False, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}

# In compiled code `int` keeps an unsigned type, which turns to a float beside a signed one.
signed = cast(Callable[[Any], int], np.int64)
# An unsigned index spares numba's test for counting from the end.
unsigned = cast(Callable[[Any], int], np.uint64)


def inlined(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    compiler = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return cast(Function, compiler(function))


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls, and keep its machine code on disk if possible."""
    # numba watches only the function's own file. It names its cache after the function, so a
    # digest in that name makes an edit to any callee count too.
    function.__qualname__ += f"_{source_digest(Path(__file__).parent)}"
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no cache directory is writable
        return cast(Function, numba.njit(**_OPTIONS)(function))


def source_digest(folder: Path) -> str:
    sources = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:16]
