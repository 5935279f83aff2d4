import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcamodel.spec.machine.presets import find_preset
from dcamodel.spec.machine.slices import XOR_MASKS, slice_hash, slice_map
from tests.scenarios import typical_presets

HASWELL = find_preset("xeon-e5-2667v3")


def hash_of(slices):
    return slice_hash(dataclasses.replace(HASWELL, llc_slices=slices, llc_sets=2048 * slices))


def test_the_eight_slice_vectors():
    addresses = np.array([0x40, 0x1C0, 0x400, 0x1000, 0x12345680, 0x2000000000])
    assert hash_of(8).of_lines(addresses // 64).tolist() == [1, 7, 1, 5, 5, 6]


@given(st.integers(0, 2**46), st.sampled_from([1, 2, 3]))
def test_each_slice_bit_is_a_parity(address, bits):
    expected = sum((address & XOR_MASKS[bit]).bit_count() % 2 << bit for bit in range(bits))
    assert hash_of(2**bits).of_lines(np.array([address // 64])) == expected


@pytest.mark.parametrize("preset", typical_presets())
def test_every_hash_spreads_each_set_evenly_over_the_slices(preset):
    hashed = slice_hash(find_preset(preset))
    same_set = 77 + hashed.sets_per_slice * np.arange(64 * hashed.slices)
    assert np.bincount(hashed.of_lines(same_set)).tolist() == [64] * hashed.slices


def test_only_published_figures_are_called_published():
    sources = [hash_of(slices).source for slices in (2, 4, 8, 12, 16)]
    assert sources == ["published"] * 3 + ["approximation"] * 2
    assert slice_hash(find_preset("xeon-silver-4216")).source == "published"
    gold = slice_map(find_preset("xeon-gold-6134"))
    assert [core.source for core in gold.cores] == ["published"] + ["approximation"] * 7
    assert [core.home for core in gold.cores] == [0, 4, 8, 12, 10, 14, 3, 15]
    assert np.argsort(gold.cores[4].cycles)[:3].tolist() == [10, 7, 9]
    assert slice_map(find_preset("xeon-gold-6140")).cores[0].source == "approximation"


@given(st.integers(0, 2**32), st.integers(0, 7))
def test_headroom_is_the_least_shift_into_the_cores_slice(line, core):
    slices = slice_map(HASWELL)
    shift = int(slices.headroom_lines(np.array([line]), core)[0])
    passed = slices.hash.of_lines(line + np.arange(shift + 1)).tolist()
    assert passed.index(core) == shift


def test_headroom_can_exceed_the_papers_maximum_across_64_mib():
    lines = (64 << 20) // 64 + np.arange(-16, 0)
    assert max(slice_map(HASWELL).headroom_lines(lines, core).max() for core in range(8)) == 14
