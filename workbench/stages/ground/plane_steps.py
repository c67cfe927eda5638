"""RANSAC's trial planes and their inliers, as steps."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import Floats, Labels, Mask
from workbench.core.labels import GROUND, NOISE
from workbench.core.pointwise import Pointwise, Some, features_at
from workbench.core.setup.planes import Plane, Trials, principal_axes
from workbench.core.step import Lines, Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.points import Points

FIRST_SHOWN = 12
"""After so many trials, only those that beat the best one get a step."""
_GRID_LINES = 5
_OUTLINE_SAMPLE = 4096
_INLIER, _NEUTRAL = 0, -1


class PlaneSteps(NamedTuple):
    points: Points
    distance: float

    def of(self, batches: Iterable[Trials], largest: Plane, support: Plane) -> Iterator[Step]:
        """`largest` is the refitted winner of these trials, and `support` the plane chosen."""
        best, best_share, number = None, 0.0, 0
        for batch in batches:
            for trial, share in enumerate(batch.shares.tolist()):
                number += 1
                if share == 0 or (share <= best_share and number > FIRST_SHOWN):
                    continue
                plane, corners = batch.plane(trial), batch.corners[:, trial]
                caption = (
                    f"Trial {number:,}: the plane through three random points (triangle) has "
                    f"{share:.1%} of a sample as inliers (coloured). "
                )
                if share > best_share:
                    best, best_share = plane, share
                    yield self._step(f"{caption}It is the best so far.", "keep", plane, corners)
                else:
                    caption += f"The best (brown) has {best_share:.1%}."
                    yield self._step(caption, "count", plane, corners, best)
        yield self._step(
            f"After {counted(number, 'trial')}, the best plane is refitted by least squares to its "
            f"inliers (coloured), which are within {self.distance:g}.",
            "refit",
            largest,
        )
        if support.point is not largest.point:
            yield self._step(
                "Objects do not stand on that plane. Of the large planes among the other points, "
                "they stand on this one (coloured).",
                "choose",
                support,
            )

    def _step(
        self,
        caption: str,
        line: str,
        plane: Plane,
        corners: Floats | None = None,
        best: Plane | None = None,
    ) -> Step:
        def ids_at(some: Some, _: Work) -> Labels:
            values = features_at(self.points.values, some)
            ids = np.full(len(values), NOISE, np.int32)
            if best:
                ids[self._inliers(best, values)] = GROUND
            ids[self._inliers(plane, values)] = _INLIER
            return ids

        labelling = Pointwise.of(len(self.points), ids_at)
        return Step(caption, labelling, lines=lambda: self._outline(plane, corners), line=line)

    def _inliers(self, plane: Plane, values: Floats) -> Mask:
        return abs(plane.heights(values)) <= self.distance

    def _outline(self, plane: Plane, corners: Floats | None) -> Lines:
        """A grid on the plane that spans most of its inliers, and the triangle if there is one."""
        sample = self.points.values[:: 1 + len(self.points) // _OUTLINE_SAMPLE]
        inliers = np.vstack([sample[self._inliers(plane, sample)], plane.point])
        center, axes = principal_axes(inliers - np.outer(plane.heights(inliers), plane.normal))
        low, high = np.quantile((inliers - center) @ axes[:, 1:], [0.02, 0.98], axis=0)
        ticks = np.linspace(low, high, _GRID_LINES)
        nodes = center + np.stack(np.meshgrid(*ticks.T), axis=-1) @ axes[:, 1:].T
        segments = np.concatenate([nodes[:, [0, -1]], nodes[[0, -1]].swapaxes(0, 1)])
        ids = np.full(len(segments), _NEUTRAL, np.int32)
        if corners is None:
            return Lines(segments, ids)
        triangle = np.stack([corners, np.roll(corners, 1, axis=0)], axis=1)
        return Lines(
            np.concatenate([segments, triangle]), np.append(ids, np.full(3, _INLIER, np.int32))
        )
