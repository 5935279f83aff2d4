"""Prefetching on the host. It changes the simulator's speed, never its results.

Sets and victims are scattered over the host's memory, and each is found through the one before.
Asking for a whole step's worth at once, stage by stage, lets the host's cache misses overlap.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from dcamodel.sim.kernel import codes
from dcamodel.sim.kernel.records import LINE_MASK, Cache, Level, Record, Records
from dcamodel.sim.kernel.replacement import least_slot
from dcamodel.spec.jit import inlined, signed, unsigned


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


_prefetch = cast(Callable[[Records, int], None], intrinsic(_emit_prefetch))
SETS, VICTIMS, VICTIMS_SETS, VICTIMS_VICTIMS = range(4)
# The last stage pays only when records come from the host's DRAM, and none if all fits its L2.
HOST_L2_BYTES, HOST_LLC_BYTES = 512 << 10, 8 << 20


@inlined
def prefetch_step(cache: Cache, accesses: Records, count: int) -> None:
    size_bytes = cache.lines.nbytes + cache.l2.slots.nbytes + cache.llc.slots.nbytes
    if size_bytes < HOST_L2_BYTES:
        return
    for index in range(count):
        _prefetch(cache.lines, accesses[index].first_line)
    last_stage = VICTIMS_VICTIMS if size_bytes > HOST_LLC_BYTES else VICTIMS_SETS
    for stage in range(last_stage + 1):
        for index in range(count):
            access = accesses[index]
            on_miss = cache.rules[access.row, 0]
            if on_miss.actions & codes.TO_L2:
                _for_core(cache, access, stage)
            elif on_miss.actions & codes.TO_LLC:
                _for_device(cache, access, on_miss, stage)


@inlined
def _for_device(cache: Cache, access: Record, on_miss: Record, stage: int) -> None:
    first = signed(access.first_line)
    first_way, end_way = signed(on_miss.first_way), signed(on_miss.end_way)
    if stage == SETS:
        for number in range(first, first + access.lines):
            _prefetch_ways(cache.llc, cache.lines[unsigned(number)].llc_set, first_way, end_way)
    elif stage == VICTIMS:
        for number in range(first, first + access.lines):
            slot = least_slot(cache.llc, cache.lines[unsigned(number)].llc_set, first_way, end_way)
            _prefetch(cache.lines, slot & LINE_MASK)


@inlined
def _for_core(cache: Cache, access: Record, stage: int) -> None:
    l2_ways, llc_ways = cache.l2.slots.shape[1], cache.llc.slots.shape[1]
    first = signed(access.first_line)
    for number in range(first, first + access.lines):
        line = cache.lines[unsigned(number)]
        if line.state & codes.IN_L2:
            continue
        if stage == SETS:
            _prefetch_ways(cache.l2, line.l2_set, 0, l2_ways)
            _prefetch_ways(cache.llc, line.llc_set, 0, llc_ways)
            continue
        pushed_out = least_slot(cache.l2, line.l2_set, 0, l2_ways) & LINE_MASK
        if stage == VICTIMS:
            _prefetch(cache.lines, pushed_out)
            _prefetch_llc_victim(cache, line, cache.rules[access.row, line.state])
        elif stage == VICTIMS_SETS:
            _prefetch_ways(cache.llc, cache.lines[unsigned(pushed_out)].llc_set, 0, llc_ways)
        else:
            victim = cache.lines[unsigned(pushed_out)]
            rule = cache.evictions[victim.owner, codes.L2_EVICTION, victim.state]
            _prefetch_llc_victim(cache, victim, rule)


@inlined
def _prefetch_llc_victim(cache: Cache, line: Record, rule: Record) -> None:
    if rule.actions & codes.TO_LLC:
        slot = least_slot(cache.llc, line.llc_set, signed(rule.first_way), signed(rule.end_way))
        _prefetch(cache.lines, slot & LINE_MASK)


@inlined
def _prefetch_ways(level: Level, set_index: int, first_way: int, end_way: int) -> None:
    start = signed(set_index) * level.slots.shape[1]
    _prefetch(level.slots, start + first_way)
    _prefetch(level.slots, start + end_way - 1)
