"""A stable sort by floating-point keys that can be cancelled."""

from collections.abc import Sequence

import numpy as np

from workbench.core.arrays import Floats, Indices, Keys
from workbench.core.work import Work
from workbench.spatial.ordering import POINTS_PER_PASS, row_bits, sort_packed, taken


def stable_order(keys: Sequence[Floats], work: Work) -> Indices:
    """What `np.lexsort` gives, the last key deciding first, but several times sooner."""
    order = np.arange(len(keys[0]), dtype=np.int32)
    packed = np.empty(len(order), np.int64)
    for key in keys if len(order) else ():
        for is_upper in (False, True):
            arguments = key, order, is_upper, row_bits(len(order)), packed
            if not all(work.spread(_pack, len(order), POINTS_PER_PASS, *arguments)):
                order = taken(order, sort_packed(packed, work), work)
    return order


def _pack(
    key: Floats, order: Indices, is_upper: bool, bits: int, packed: Keys, start: int, stop: int
) -> bool:
    """Half of each key, and its place. Returns whether they ascend, from the one before these."""
    before = max(start - 1, 0)
    # Floats sort as integers once a negative one's other bits are flipped. Adding 0 mends -0.
    whole = (key.take(order[before:stop]) + 0.0).view(np.int64)
    whole ^= whole >> 63 & np.iinfo(np.int64).max
    half = whole >> 32 if is_upper else whole & 0xFFFF_FFFF
    packed[start:stop] = half[start - before :] << bits | np.arange(start, stop)
    return bool((half[1:] >= half[:-1]).all())
