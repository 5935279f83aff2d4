"""Hints to the host's CPU. They change speed, never results."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dcamodel.sim.kernel.records import Records


def _prefetch(_context: Any, array_type: Any, index_type: Any) -> Any:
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


def _lesser(_context: Any, _first_type: Any, _second_type: Any) -> Any:
    """`min`, marked unpredictable so that LLVM does not turn it into a branch."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        first, second = arguments
        chosen = builder.select(builder.icmp_signed("<", first, second), first, second)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.int64, types.int64), generate


prefetch = cast(Callable[[Records, int], None], intrinsic(_prefetch))
lesser = cast(Callable[[int, int], int], intrinsic(_lesser))
