"""Clusters known only by their sizes, means and scatters, which is all that merging needs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from workbench.clustering.centroids.totals import Totals, by_axis
from workbench.core.arrays import AnyArray, Floats, Indices, Labels, Mask
from workbench.core.jit import kernel
from workbench.core.work import Work
from workbench.spatial.geometry import Axes, span, squared_distance

NO_PARTNER = -1

_VALUES_PER_CHUNK = 1 << 22


@dataclass(frozen=True, eq=False)
class Summary:
    """A row for each cluster that has points."""

    ids: Labels
    sizes: Floats
    means: Floats
    scatters: Floats

    @classmethod
    def of_totals(cls, ids: Labels, centers: Floats, totals: Totals) -> Self:
        return cls(ids, totals.counts, centers + totals.moves, totals.scatters).only(
            totals.counts > 0
        )

    @property
    def spreads(self) -> Floats:
        """The root mean square distance of each cluster's points from their mean."""
        return np.sqrt(self.scatters / self.sizes)

    def only(self, kept: Mask) -> Self:
        return type(self)(self.ids[kept], self.sizes[kept], self.means[kept], self.scatters[kept])

    def merged(self, absorbed: AnyArray, hosts: AnyArray) -> Self:
        """Each of the rows `absorbed` joins its host, which keeps its id. No row comes twice."""
        sizes, means, scatters = self.sizes.copy(), self.means.copy(), self.scatters.copy()
        offsets = means[absorbed] - means[hosts]
        shares = sizes[absorbed] / (sizes[absorbed] + sizes[hosts])
        scatters[hosts] += scatters[absorbed] + sizes[hosts] * shares * np.vecdot(offsets, offsets)
        means[hosts] += offsets * shares[:, None]
        sizes[hosts] += sizes[absorbed]
        sizes[absorbed] = 0
        return type(self)(self.ids, sizes, means, scatters).only(sizes > 0)

    def nearest_partners(self, work: Work) -> tuple[Indices, Floats]:
        """For each cluster, the row with the nearest mean, and the distance to that."""
        partners, squares = self._partners(False, np.inf, work)
        return partners, np.sqrt(squares)

    def cheapest_partners(self, max_spread: float, work: Work) -> Indices:
        """Among unions within `max_spread`, the one that raises the error least (Ward, 1963)."""
        return self._partners(True, max_spread**2, work)[0]

    def _partners(self, by_error: bool, most_variance: float, work: Work) -> tuple[Indices, Floats]:
        count, dimensions = self.means.shape
        partners, costs = np.full(count, NO_PARTNER, np.int32), np.full(count, np.inf)
        clusters = tuple(range(dimensions)), by_axis(self.means), self.sizes, self.scatters
        chunk = max(1, _VALUES_PER_CHUNK // self.means.size)
        work.spread(_pair_up, count, chunk, *clusters, by_error, most_variance, partners, costs)
        return partners, costs


@kernel
def _pair_up(
    axes: Axes,
    means: Floats,
    sizes: Floats,
    scatters: Floats,
    by_error: bool,
    most_variance: float,
    partners: Indices,
    costs: Floats,
    start: int,
    stop: int,
) -> None:
    for one in span(start, stop):
        least = np.inf
        for other in range(len(sizes)):
            cost, size = squared_distance(axes, means, one, means, other), sizes[one] + sizes[other]
            if by_error:
                cost *= sizes[one] * sizes[other] / size
            if cost < least and other != one:
                fits = scatters[one] + scatters[other] + cost <= most_variance * size
                if fits:
                    partners[one], costs[one], least = other, cost, cost
