"""What labels mean. Clusters count up from 0, largest first; the rest are negative."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from workbench.core.arrays import AnyArray, Bytes, Labels

NOISE = -1
GROUND = -2
LEFT_OUT = -3


def all_noise(count: int) -> Labels:
    return np.full(count, NOISE, np.int32)


def named_counts(points: int, clusters: int, groups: Mapping[int, int]) -> dict[str, int]:
    """As summaries for other programs give them. `groups` counts each negative label."""
    others = {"noise": groups[NOISE], "ground": groups[GROUND], "left_out": groups[LEFT_OUT]}
    return {"points": points, "clusters": clusters, **others}


@dataclass(frozen=True, eq=False)
class PaintedLabels:
    """What an export adds to a cloud; every array has one entry per row of the cloud."""

    labels: Labels
    colors: Bytes
    fields: Mapping[str, AnyArray] = field(default_factory=dict)
    """Further outputs of the algorithm, by name."""

    def take(self, rows: AnyArray) -> "PaintedLabels":
        fields = {name: values[rows] for name, values in self.fields.items()}
        return PaintedLabels(self.labels[rows], self.colors[rows], fields)
