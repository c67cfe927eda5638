"""Union-find (disjoint sets) that several threads may update at once, for use inside kernels.

A set's root is its lowest member, so the result does not depend on the order of the joins.
"""

from workbench.core.arrays import Indices
from workbench.core.jit import inline, kernel
from workbench.core.simd import compare_and_swap


@inline
def find_root(parent: Indices, item: int) -> int:
    while True:
        above = parent[item]
        further = parent[above]
        if further == above:
            return int(above)
        # Another thread may be shortening this path too; any ancestor is a valid parent.
        parent[item] = further
        item = further


@inline
def join(parent: Indices, first: int, second: int) -> None:
    while True:
        first, second = find_root(parent, first), find_root(parent, second)
        lower, higher = min(first, second), max(first, second)
        if lower == higher or compare_and_swap(parent, higher, higher, lower):
            return


@kernel
def flattened(parent: Indices) -> Indices:
    """Points each item at its root, in place."""
    for item in range(len(parent)):
        parent[item] = find_root(parent, item)
    return parent
