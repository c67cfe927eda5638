"""What labels mean. Clusters count up from 0, largest first; the rest are negative."""

from collections.abc import Mapping

import numpy as np

from workbench.core.arrays import Labels
from workbench.core.setup.validity import in_words
from workbench.core.wording import counted

NOISE = -1
GROUND = -2
LEFT_OUT = -3
GROUP_NAMES = {NOISE: "Noise", GROUND: "Ground", LEFT_OUT: "Left out"}


def all_noise(count: int) -> Labels:
    return np.full(count, NOISE, np.int32)


def named_counts(points: int, clusters: int, groups: Mapping[int, int]) -> dict[str, int]:
    """As summaries for other programs give them. `groups` counts each negative label."""
    others = {"noise": groups[NOISE], "ground": groups[GROUND], "left_out": groups[LEFT_OUT]}
    return {"points": points, "clusters": clusters, **others}


def summary(
    clusters: int, groups: Mapping[int, int], points: int, invalid: Mapping[str, int]
) -> list[str]:
    """The counts of points, clusters and the rest, each in words. `invalid` is by reason."""
    share = f" ({groups[NOISE] / points:.1%})" if groups[NOISE] else ""
    parts = [
        counted(points, "point"),
        counted(clusters, "cluster"),
        f"{groups[NOISE]:,} noise{share}",
    ]
    if groups[GROUND]:
        parts.append(f"{groups[GROUND]:,} ground")
    if groups[LEFT_OUT]:
        # Stored or corrected labels need not leave out what a run would.
        why = f" ({in_words(invalid)})" if 0 < sum(invalid.values()) <= groups[LEFT_OUT] else ""
        if list(invalid.values()) == [groups[LEFT_OUT]]:
            why = f" ({next(iter(invalid))})"
        parts.append(f"{groups[LEFT_OUT]:,} left out{why}")
    return parts
