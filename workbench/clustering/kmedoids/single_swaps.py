"""What one swap of k-medoids gains and loses, for someone who watches."""

from dataclasses import dataclass, replace

import numpy as np

from workbench.clustering.circles import lines_of
from workbench.clustering.kmeans.single_moves import pale_where, ring_around
from workbench.clustering.kmedoids.minkowski import TINY, nearest_medoids
from workbench.core.arrays import AnyArray, Floats, Indices
from workbench.core.pointwise import Pointwise, Some, features_at
from workbench.core.step import Lines, Step
from workbench.core.wording import in_digits
from workbench.core.work import Work
from workbench.spatial.points import Points


@dataclass(frozen=True)
class Swap:
    """The steps on either side of a swap, and the weighted sample on which it was judged."""

    heading: str
    before: Step
    after: Step
    points: Points
    p: float
    rows: Indices
    weights: Floats

    def steps(self, work: Work) -> list[Step]:
        changes = self.weights * self._changes(Points(self.points.values[self.rows], work), work)
        gain, loss = (in_digits(each.clip(0).sum(), 4) for each in (-changes, changes))
        old, new = self._link[1]
        trial = replace(
            self.before,
            caption=f"{self.heading}: try the circled point in place of a medoid. The pale points "
            f"would come {gain} nearer in total, and others go {loss} farther.",
            lines=self._lines,
            highlight=Pointwise.of(len(self.points), self._gainers),
            line="try",
            notes=[(new, "candidate"), (old, "medoid")],
        )
        return [trial, self.after]

    @property
    def _medoids(self) -> tuple[Floats, Floats]:
        assert self.before.centers is not None
        assert self.after.centers is not None
        return self.before.centers, self.after.centers

    def _changes(self, points: Points, work: Work) -> Floats:
        """How much farther each point is from its nearest medoid after the swap."""
        old, new = (
            _lengths(points.values - each[nearest_medoids(points, each, self.p, work)], self.p)
            for each in self._medoids
        )
        return new - old

    def _gainers(self, some: Some, work: Work) -> AnyArray:
        points = Points(features_at(self.points.values, some), work)
        return pale_where(self._changes(points, work) < 0)

    @property
    def _link(self) -> tuple[int, Floats]:
        """The id of the medoid that is swapped, and its places before and after."""
        old, new = self._medoids
        medoid = int((old != new).any(axis=1).argmax())
        return medoid, np.array([old[medoid], new[medoid]])

    def _lines(self) -> Lines:
        medoid, link = self._link
        return lines_of((ring_around(self.points, link[1]), medoid), (link[None], medoid))


def _lengths(offsets: Floats, p: float) -> Floats:
    """Dividing by the largest offset keeps the powers from overflowing."""
    columns = np.abs(offsets.T, order="C")
    largest = columns.max(axis=0).clip(TINY)
    return np.asarray(largest * ((columns / largest) ** p).sum(axis=0) ** (1 / p))
