"""How kernels are compiled and cached on disk, and the primitives that numba lacks.

Importing this loads numba, so do it lazily.
"""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import caching, cgutils, serialize
from numba.core.registry import cpu_target
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])

# A kernel allocates nothing, so it can do without numba's costly reference counts (`_nrt`).
# That option is private, and a numba that lacks it only runs slower.
_WANTED = {"_nrt": False, "no_cfunc_wrapper": True, "nogil": True, "error_model": "numpy"}
_OPTIONS = {name: value for name, value in _WANTED.items() if hasattr(cpu_target.options, name)}

# In compiled code `int` keeps an unsigned type, which turns to a float beside a signed one.
signed = cast(Callable[[Any], int], np.int64)
# An unsigned index spares numba's test for counting from the end.
unsigned = cast(Callable[[Any], int], np.uint64)


def inlined(function: Function) -> Function:
    """Compile a function that only other compiled functions call."""
    compiler = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return cast(Function, compiler(function))


def entry_point(function: Function) -> Function:
    """Compile a function that Python calls, and keep its machine code on disk if possible.

    Its callees must lie in this folder.
    """
    # numba watches only the function's own file. It names its cache after the function, so a
    # digest in that name makes an edit to any callee count too.
    sources = sorted(Path(__file__).parent.glob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    function.__qualname__ += f"_{digest.hexdigest()[:16]}"
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no cache directory is writable
        compiled._cache = _OptionalCache(function)
    return cast(Function, compiled)


class _CheckedCode(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Damaged machine code would crash the process, so it is stored with a digest."""

    def reduce(self, result: Any) -> tuple[bytes, bytes]:
        code = serialize.dumps(super().reduce(result))
        return hashlib.sha256(code).digest(), code

    def rebuild(self, context: Any, stored: tuple[bytes, bytes]) -> Any:
        digest, code = stored
        if hashlib.sha256(code).digest() != digest:
            raise pickle.UnpicklingError("the cached code is damaged")
        return super().rebuild(context, pickle.loads(code))


class _OptionalCache(caching.FunctionCache):  # type: ignore[misc]
    """A cache that is damaged, full or read-only costs a compilation and nothing else."""

    _impl_class = _CheckedCode

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):  # it reads the index first, which may still be damaged
            super().save_overload(signature, result)


def _emit_prefetch(_context: Any, array_type: Any, _index_type: Any) -> Any:
    """Start loading the element at a flat index of a contiguous array."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        array, index = arguments
        start = context.make_array(array_type)(context, builder, array).data
        address = builder.bitcast(builder.gep(start, [index]), cgutils.voidptr_t)
        flag = ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        for_reading, keep_close, as_data = flag(0), flag(3), flag(1)
        builder.call(function, [address, for_reading, keep_close, as_data])
        return context.get_dummy_value()

    return types.void(array_type, types.intp), generate


def _emit_lowest_bit(_context: Any, _bits_type: Any) -> Any:
    """The position of the lowest bit that is set."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), generate


prefetch = cast(Callable[[Any, int], None], intrinsic(_emit_prefetch))
lowest_bit = cast(Callable[[int], int], intrinsic(_emit_lowest_bit))


@inlined
def uniform(source: Any) -> float:
    """The next number in [0, 1) from `source.random_state`, by Steele's SplitMix64.

    Each core and each cache level has its own stream, so none disturbs another.
    """
    source.random_state += np.uint64(0x9E3779B97F4A7C15)
    bits = source.random_state
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@inlined
def below(source: Any, count: int) -> int:
    return int(uniform(source) * count)
