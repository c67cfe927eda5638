"""A model's own arrays, in the order of the labels and in the rows and units of the cloud."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from workbench.core.arrays import AnyArray, Indices
from workbench.core.fitted import ByCluster, ByPoint, Fitted
from workbench.core.step import Step
from workbench.pipeline.features import FeatureSpace
from workbench.stages.selection import Selection

_NO_ROW = -1
_OVER_FEATURES = ("position", "covariance")


def fitted_in_cloud(step: Step, selection: Selection) -> Fitted:
    """The step's values, with the cloud's ids and rows. By default they are its centres."""
    own: Fitted = {}
    if step.fitted is not None:
        own = step.fitted()
    elif step.centers is not None:
        own = {"centers": ByCluster(step.centers, "position")}
    moved = dict(own)
    if selection.kept is None:
        return moved
    for name, value in own.items():
        if isinstance(value, ByPoint):
            moved[name] = value._replace(entries=selection.per_row(value.entries, _NO_ROW))
        elif isinstance(value, ByCluster):
            values = value.values
            if value.kind == "point":
                values = np.flatnonzero(selection.kept)[values]
            ids = np.arange(-selection.first_id, len(values))
            moved[name] = value._replace(values=_taken(values, ids))
    return moved


class FittedValues(Mapping[str, Any]):
    """Arrays and numbers by name. Each array is made anew when it is asked for.

    Row i of a cluster's array belongs to label i. It is NaN, or -1 for a row of the cloud, if a
    stage made that cluster. Parts of the model that have no label follow after the last label.
    """

    def __init__(self, fitted: Fitted, ids: Indices, space: FeatureSpace) -> None:
        """`ids` are in the order of the labels."""
        self._fitted, self._ids, self._space = fitted, ids, space

    def __getitem__(self, name: str) -> Any:
        value = self._fitted[name]
        if isinstance(value, ByPoint):
            return _taken(value.table(), value.entries)
        if not isinstance(value, ByCluster):
            return value.copy() if isinstance(value, np.ndarray) else value
        values = value.values
        in_use = np.flatnonzero(np.isfinite(values.reshape(len(values), -1)).all(axis=1))
        values = values[np.append(self._ids, np.setdiff1d(in_use, self._ids))]
        if value.kind == "covariance":
            values = self._space.unweighted(values).mT
        return self._space.unweighted(values) if value.kind in _OVER_FEATURES else values

    def __contains__(self, name: object) -> bool:
        return name in self._fitted

    def __iter__(self) -> Iterator[str]:
        return iter(self._fitted)

    def __len__(self) -> int:
        return len(self._fitted)

    def of_clusters(self) -> dict[str, AnyArray]:
        """The arrays that have a row per cluster."""
        return {n: self[n] for n, value in self._fitted.items() if isinstance(value, ByCluster)}

    def overall(self) -> dict[str, Any]:
        """The numbers and small arrays that describe the model as a whole."""
        kinds = ByCluster, ByPoint
        return {n: self[n] for n, value in self._fitted.items() if not isinstance(value, kinds)}

    def as_json(self) -> dict[str, Any]:
        """Lists and numbers, with None for NaN. Arrays with a row per point are left out."""
        small = self.of_clusters() | self.overall()
        return {name: np.ma.MaskedArray(v, ~np.isfinite(v)).tolist() for name, v in small.items()}

    def __repr__(self) -> str:
        return f"<Fitted values: {', '.join(self) or 'none'}>"


def _taken(values: AnyArray, rows: AnyArray) -> AnyArray:
    """`values[rows]`, in which a negative row has no value."""
    taken = values.take(rows, axis=0, mode="clip")
    taken[rows < 0] = np.nan if taken.dtype.kind == "f" else _NO_ROW
    return taken
