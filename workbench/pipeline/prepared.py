"""The points that an algorithm sees, and the way between them and the source cloud."""

from dataclasses import dataclass

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Mask
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.parameters import ParameterError
from workbench.core.work import Work
from workbench.pipeline.features import FeatureSpace
from workbench.spatial.points import LARGEST_VALUE, Points


@dataclass(frozen=True, eq=False)
class Prepared:
    cloud: PointCloud
    space: FeatureSpace
    points: Points
    kept: Mask | None
    """Which rows of the cloud are among the points; None if all are."""

    def per_row(self, values: AnyArray, otherwise: float) -> AnyArray:
        """Spread one value per point out to one per row of the cloud."""
        if self.kept is None:
            return values
        spread = np.full((len(self.kept), *values.shape[1:]), otherwise, values.dtype)
        spread[self.kept] = values
        return spread

    def features_at(self, places: tuple[tuple[float, ...], ...], name: str) -> Floats:
        """The parameter `name`, which is in the source's coordinates, as the algorithm needs it.

        A place may give every feature's value instead. Otherwise the nearest point lends those.
        """
        widths, weights = {len(place) for place in places}, self.space.column_weights
        is_flat = widths == {2} and (len(weights) == 2 or not self.cloud.xyz[:, 2].any())
        if widths == {len(weights)} and len(weights) > 3:
            values: Floats = np.array(places) * weights
        elif widths == {3} or is_flat:
            xyz = np.pad(np.array(places), ((0, 0), (0, int(is_flat))))
            values = self._features_near(self.cloud.frame.to_local(xyz))
        else:
            raise ParameterError(name, "each needs 3 coordinates")
        if not abs(values).max() < LARGEST_VALUE:
            raise ParameterError(name, f"coordinates should be less than {LARGEST_VALUE:g}")
        return values

    def _features_near(self, positions: Floats) -> Floats:
        axes, weights = self.space.position_axes, self.space.column_weights
        values = np.zeros((len(positions), len(self.points.axes)))
        if len(weights) > axes:
            ours = self.cloud.positions[slice(None) if self.kept is None else self.kept]
            for row, position in enumerate(positions):
                offsets = np.nan_to_num(ours - position, nan=LARGEST_VALUE)
                values[row] = self.points.values[np.vecdot(offsets, offsets).argmin()]
        values[:, :axes] = positions[:, :axes] * weights[:axes]
        return values


def prepare(cloud: PointCloud, space: FeatureSpace, work: Work) -> Prepared:
    """Leave out the rows whose position or features are not finite."""
    if len(cloud) == 0:
        raise WorkbenchError("there are no points to cluster")
    values = space.values(cloud)
    needed = [values] if space.position_axes == 3 else [values, cloud.positions]
    candidates = [Points(each, work) for each in needed]
    if all(points.are_finite for points in candidates):
        return Prepared(cloud, space, candidates[0], None)
    kept = finite_rows(*needed)
    if not kept.any():
        raise WorkbenchError(
            "there are no points to cluster: every row has a value that is missing"
        )
    return Prepared(cloud, space, Points(values.compress(kept, axis=0), work), kept)


def finite_rows(*tables: Floats) -> Mask:
    kept = np.ones(len(tables[0]), np.bool_)
    for table in tables:
        for column in table.T:
            kept &= abs(column) < LARGEST_VALUE
    return kept
