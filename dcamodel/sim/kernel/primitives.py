"""What numba does not offer: two instructions of the host, and separate random streams.

Each core and each cache level has its own stream, so none disturbs another.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dcamodel.sim.kernel.jit import inlined
from dcamodel.sim.kernel.records import Record, Records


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


prefetch = cast(Callable[[Records, int], None], intrinsic(_emit_prefetch))
lowest_bit = cast(Callable[[int], int], intrinsic(_emit_lowest_bit))


@inlined
def uniform(source: Record) -> float:
    """The next number in [0, 1) from `source.random_state`, by Steele's SplitMix64."""
    source.random_state += np.uint64(0x9E3779B97F4A7C15)
    bits = source.random_state
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@inlined
def below(source: Record, count: int) -> int:
    return int(uniform(source) * count)
