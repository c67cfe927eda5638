"""What labels mean. Clusters count up from 0, largest first; the rest are negative."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from workbench.core.arrays import AnyArray, Bytes, Labels

NOISE = -1
GROUND = -2
LEFT_OUT = -3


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
