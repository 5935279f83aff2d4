"""Which LLC slice holds an address, and how far each slice is from each core."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dcamodel.base.errors import InputError
from dcamodel.base.record import Record
from dcamodel.base.units import LINE_BYTES
from dcamodel.spec.machine.machine import Machine

Integers = NDArray[np.int64]
Source = Literal["published", "user", "approximation"]

# Maurice et al., RAID 2015, as given by Farshin et al. (github.com/aliireza/slice-aware). Slice
# bit i is the parity of the address under mask i. They cover address bits 6 to 37.
XOR_MASKS = (0x1B5F575440, 0x2EB5FAA880, 0x3CCCC93100)
XOR_ADDRESS_BITS = 38
# McCalpin's table for sixteen Skylake slices (TR-2021-03) reduces to those and one more.
SKYLAKE_FOURTH_MASK = 0x31AEEB1200
_SKYLAKE_MESH = ("skylake", "cascade-lake")

HEADROOM_CHOICES = 16  # CacheDirector keeps four bits for each core

# Cycles from core 0 to each slice, read from the figures of Farshin et al., EuroSys 2019.
_RING_CYCLES = (32, 47, 32, 44, 33, 44, 38, 41)
_MESH_CYCLES = (42, 51, 44, 50, 51, 53, 49, 60, 63, 59, 63, 69, 67, 67, 69, 75, 75, 75)
RING_PRESET, MESH_PRESET = "xeon-e5-2667v3", "xeon-gold-6134"
PUBLISHED_CLOCK_HZ = 3.2e9  # the nominal clock of both
# Their Table 4: each core's primary slice on the Gold 6134, then its secondary ones.
_MESH_NEAREST = ((0, 2, 6), (4, 1), (8, 11), (12, 13), (10, 7, 9), (14, 16), (3, 5), (15, 17))


class SliceHash(Record, kw_only=True):
    """A map from physical addresses to slices.

    Each mask gives one bit of a number p. With masks alone, p is the slice. With a table too, the
    slice is `table[(line mod its length) XOR p]`, which is McCalpin's form. With neither, the
    slices take turns: that is as even as a real hash, but wrong for any one address.
    """

    slices: int
    sets_per_slice: int
    source: Source
    masks: tuple[int, ...] = ()
    table: tuple[int, ...] = ()

    def of_lines(self, lines: Integers) -> Integers:
        """The slice of each line, given as its physical address ÷ 64."""
        if not self.masks and not self.table:
            blocks, sets = np.divmod(lines, self.sets_per_slice)
            return np.asarray((blocks + sets) % self.slices)
        parities = np.zeros_like(lines)
        for bit, mask in enumerate(self.masks):
            parities |= (np.bitwise_count(lines & (mask // LINE_BYTES)) & 1).astype(np.int64) << bit
        if not self.table:
            return parities
        return np.asarray(np.take(self.table, (lines % len(self.table)) ^ parities), np.int64)


class CoreLatency(Record, kw_only=True):
    """One core's view of the slices."""

    home: int  # the nearest slice
    cycles: tuple[float, ...]
    source: Source


class SliceMap(Record, kw_only=True):
    """A machine's slice hash, and each core's latencies. `slice_map` makes a preset's."""

    hash: SliceHash
    cores: tuple[CoreLatency, ...]
    clock_hz: float = PUBLISHED_CLOCK_HZ

    def headroom_lines(self, lines: Integers, core: int) -> Integers:
        """For each line, the least shift that reaches the core's slice, or else the nearest one."""
        latency = self.cores[core]
        preference = np.array(latency.cycles, float)
        preference[latency.home] = -np.inf
        reached = self.hash.of_lines(lines[..., np.newaxis] + np.arange(HEADROOM_CHOICES))
        return np.asarray(preference[reached].argmin(axis=-1), np.int64)

    def check_fits(self, machine: Machine) -> None:
        if self.hash.slices * self.hash.sets_per_slice != machine.llc_sets:
            raise InputError(
                f"the slice map has {self.hash.slices} slices of {self.hash.sets_per_slice} sets, "
                f"but llc_sets is {machine.llc_sets}"
            )


def slice_map(machine: Machine) -> SliceMap:
    """What is published for a machine, with labelled approximations for the rest."""
    if machine.llc_sets % machine.llc_slices:
        raise InputError(
            f"llc_sets: {machine.llc_sets} sets do not divide into {machine.llc_slices} slices; "
            "set llc_slices too"
        )
    cores = tuple(_core_latency(machine, core) for core in range(machine.cores))
    return SliceMap(hash=slice_hash(machine), cores=cores)


def slice_hash(machine: Machine) -> SliceHash:
    """The machine's hash. An `llc_sets` that the slices do not divide counts as one slice."""
    slices = 1 if machine.llc_sets % machine.llc_slices else machine.llc_slices
    masks: tuple[int, ...] = ()
    if slices in (2, 4, 8):
        masks = XOR_MASKS[: slices.bit_length() - 1]
    elif slices == 16 and machine.generation in _SKYLAKE_MESH:
        masks = (*XOR_MASKS, SKYLAKE_FOURTH_MASK)
    return SliceHash(
        slices=slices,
        sets_per_slice=machine.llc_sets // slices,
        source="published" if masks or slices == 1 else "approximation",
        masks=masks,
    )


def _core_latency(machine: Machine, core: int) -> CoreLatency:
    """Only core 0 of two parts was measured. Others get that spread, nearest slice first."""
    slices = machine.llc_slices
    preset, cycles = (
        (RING_PRESET, _RING_CYCLES) if machine.inclusive else (MESH_PRESET, _MESH_CYCLES)
    )
    measured_part = machine.preset == preset and slices == len(cycles)
    if measured_part and core == 0:
        return CoreLatency(home=0, cycles=cycles, source="published")
    nearest: tuple[int, ...] = (core % slices,)
    if measured_part and preset == MESH_PRESET and core < len(_MESH_NEAREST):
        nearest = _MESH_NEAREST[core]
    return approximate_latency(cycles, nearest, slices)


def approximate_latency(
    known_cycles: tuple[float, ...], nearest: tuple[int, ...], slices: int
) -> CoreLatency:
    """Deal another core's latencies, lowest first, to `nearest` and then the slices after it."""
    following = ((nearest[0] + step) % slices for step in range(slices))
    order = list(dict.fromkeys((*nearest, *following)))
    cycles = np.empty(slices)
    cycles[order] = np.quantile(known_cycles, np.linspace(0, 1, slices)).round(1)
    return CoreLatency(home=nearest[0], cycles=tuple(cycles.tolist()), source="approximation")
