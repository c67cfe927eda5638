"""Finds an automatic radius: the one that the whole cloud would give in memory."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.density.k_distance import CURVE_SAMPLE, curve_k
from workbench.clustering.euclidean import SURFACE_NEIGHBORS
from workbench.core.arrays import Floats, Indices, Keys
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.scale.engine import Engine
from workbench.scale.tiles.store import Store
from workbench.spatial.nearest import nearest_neighbors
from workbench.spatial.points import Points, sample_of


class _Surroundings(Points):
    """The sample's points and their nearest neighbours: all that the k-distance curve looks at."""

    def __init__(self, values: Floats, sample: Indices) -> None:
        super().__init__(values)
        self._sample = sample

    def sample_rows(self, count: int) -> Indices:
        if count != CURVE_SAMPLE:  # The curve was no help, and the cloud's spacing is asked for.
            raise WorkbenchError("most points are copies of others, so give the radius yourself")
        return self._sample


def resolved(
    algorithm: Algorithm, min_samples: int, counts: Sequence[int], engine: Engine, work: Work
) -> Algorithm:
    """`counts` are those of each part's kept points."""
    store, starts = Store(engine.scratch), np.cumsum([0, *counts])
    total, k = int(starts[-1]), max(curve_k(min_samples), SURFACE_NEIGHBORS)
    sample = sample_of(total, CURVE_SAMPLE)

    def positions(places: Keys) -> Floats:
        parts = starts.searchsorted(places, "right") - 1
        return np.concatenate(
            [store.kept.load(p)["xyz"][places[parts == p] - starts[p]] for p in np.unique(parts)]
        )

    queries = positions(sample)
    tasks = [
        partial(_nearest, store, part, int(starts[part]), queries, k)
        for part in np.flatnonzero(counts).tolist()
    ]
    places: Keys = np.empty((len(queries), 0), np.int64)
    squares: Floats = np.empty((len(queries), 0))
    for more_places, more_squares in engine.in_order(tasks, work):
        places, squares = np.hstack([places, more_places]), np.hstack([squares, more_squares])
        nearest = np.argsort(squares, axis=1, kind="stable")[:, :k]
        places = np.take_along_axis(places, nearest, axis=1)
        squares = np.take_along_axis(squares, nearest, axis=1)
    # Beyond the greatest k, the radius also depends on whether there are `min_samples` points.
    places = np.unique(np.concatenate([places.ravel(), sample, np.arange(min(min_samples, total))]))
    rows = places.searchsorted(sample).astype(np.int32)
    return algorithm.resolved(_Surroundings(positions(places), rows), Work(work.threads))


def _nearest(
    store: Store, part: int, start: int, queries: Floats, k: int, work: Work
) -> tuple[Keys, Floats]:
    tree = Points(store.kept.load(part)["xyz"], work).tree(work)
    found = nearest_neighbors(tree, queries, k, work)
    return found.rows.astype(np.int64) + start, found.squared_distances
