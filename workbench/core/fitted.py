"""A model's own arrays, as an algorithm states them. `Result.fitted` puts them in label order."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from workbench.core.arrays import AnyArray, Floats, Indices


class ByCluster(NamedTuple):
    """An array whose row i belongs to id i."""

    values: AnyArray
    kind: Literal["number", "position", "covariance", "point"] = "number"
    """A position or a covariance is over the weighted features. A point is an index of one."""


class ByPoint(NamedTuple):
    """The array `table()[entries]`, with a row per point. It is made only when someone asks."""

    table: Callable[[], Floats]
    """Results keep it, so it must be picklable and hold no index."""
    entries: Indices


Fitted = Mapping[str, ByCluster | ByPoint | AnyArray | float]
"""A plain array or number describes the model as a whole."""
