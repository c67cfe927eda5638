"""A stable sort by floating-point keys that can be cancelled."""

from collections.abc import Sequence

import numpy as np

from workbench.core.arrays import Floats, Indices
from workbench.core.work import Work
from workbench.spatial.ordering import row_bits, sort_packed


def stable_order(keys: Sequence[Floats], work: Work) -> Indices:
    """What `np.lexsort` gives, the last key deciding first, but several times sooner."""
    rows = np.arange(len(keys[0]), dtype=np.int32)
    if len(rows) == 0:
        return rows
    order = rows
    for key in keys:
        # Floats sort as integers once a negative one's other bits are flipped. Adding 0 mends -0.
        bits = (key + 0.0).view(np.int64)
        bits ^= bits >> 63 & np.iinfo(np.int64).max
        for half in (bits & 0xFFFF_FFFF, bits >> 32):
            work.check()
            order = order.take(sort_packed(half.take(order) << row_bits(len(rows)) | rows, work))
    return order
