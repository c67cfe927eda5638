"""The points that an algorithm sees, and the way between them and the source cloud."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.parameters import ParameterError
from workbench.core.setup.validity import LARGEST_VALUE, finite_rows
from workbench.core.spill import release
from workbench.core.step import Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.pipeline.features import Features, FeatureSpace, feature_space
from workbench.pipeline.plugins import checked_apply, errors_of
from workbench.spatial.points import Points
from workbench.stages.selection import Selection, StageResult
from workbench.stages.stage import Preparation


class FinishedStage(NamedTuple):
    """A stage that has run."""

    stage: Preparation
    """Resolved."""
    selection: Selection
    caption: str
    before: Selection
    detail: Callable[[Work], Sequence[Step]] | None
    """Gives the steps over the points of `before` that lead up to `selection`."""


@dataclass(frozen=True, eq=False)
class Prepared:
    selection: Selection
    passed: tuple[FinishedStage, ...]
    cloud: PointCloud
    """With the fields that the stages derived."""
    space: FeatureSpace
    points: Points
    """The features of the selection's points."""

    def features_at(self, places: tuple[tuple[float, ...], ...], name: str) -> Floats:
        """The parameter `name`, which is in the source's coordinates, as the algorithm needs it.

        A place may give every feature's value instead. Otherwise the nearest point lends those.
        """
        widths, weights = {len(place) for place in places}, self.space.column_weights
        is_flat = widths == {2} and (
            self.space.position_axes == 2 or not self.cloud.xyz[:, 2].any()
        )
        if widths == {3} or is_flat:
            xyz = np.pad(np.array(places), ((0, 0), (0, int(is_flat))))
            values = self._features_near(self.cloud.frame.to_local(xyz))
        elif widths == {len(weights)}:
            values = np.zeros((len(places), len(self.points.axes)))
            values[:, : len(weights)] = np.array(places) * weights
        else:
            raise ParameterError(name, "each needs 3 coordinates")
        if not abs(values).max() < LARGEST_VALUE:
            raise ParameterError(name, f"coordinates should be less than {LARGEST_VALUE:g}")
        return values

    def _features_near(self, positions: Floats) -> Floats:
        axes, weights = self.space.position_axes, self.space.column_weights
        values = np.zeros((len(positions), len(self.points.axes)))
        if len(weights) > axes:
            for row, position in enumerate(positions):
                offsets = self.selection.points.values - position
                values[row] = self.points.values[np.vecdot(offsets, offsets).argmin()]
        values[:, :axes] = positions[:, :axes] * weights[:axes]
        return values


def pass_through(stage: Preparation, selection: Selection, work: Work) -> FinishedStage:
    with errors_of(stage):
        stage = stage.resolved(selection, work)
    result = checked_apply(stage, selection, work)
    caption = f"{stage.title}: {_effect(result, len(selection.points))}."
    return FinishedStage(stage, selection.after(result, work), caption, selection, result.detail)


def _effect(result: StageResult, before: int) -> str:
    if result.kept is None:
        names = " and ".join(result.derived).replace("_", " ")
        return f"found each point's {names}"
    count = int(np.count_nonzero(result.kept))
    if result.finished and result.finished.classes:
        kinds = Counter(result.finished.classes).items()
        effect = f"set aside {' and '.join(counted(number, kind) for kind, number in kinds)}"
        if result.are_ground:
            ground = np.count_nonzero(result.finished.ids < 0) - count
            effect += f", and labelled {ground:,} points as ground (brown)"
        effect += f". {count:,} remain"
    elif result.are_ground:
        effect = f"labelled {before - count:,} points as ground (brown). {count:,} remain"
    elif result.representatives is not None:
        effect = f"kept {count:,} points (pale) of {before:,}. The others will get their labels"
    else:
        effect = f"left out {before - count:,} points (dark). {count:,} remain"
    return effect


def prepare(
    selection: Selection, passed: tuple[FinishedStage, ...], features: Features, work: Work
) -> Prepared:
    """Leaves out the rows with a feature that is not finite."""
    cloud = selection.cloud
    if selection.derived:
        cloud = cloud.with_attributes(selection.derived)
    # With no point left, the stages that would have derived a feature have not run.
    space = feature_space(cloud, features if len(selection.points) else "xyz", selection.kept)
    points = selection.points
    if space.is_always_finite and selection.kept is not None and cloud.colors is not None:
        points = Points(space.values_at(cloud, np.flatnonzero(selection.kept)), work)
    elif space.weights != {"xyz": 1}:
        values = space.values(cloud)
        points = Points(selection.of_points(values), work)
        if not points.are_finite or selection.representatives is not None:
            complete = selection.only(finite_rows(values), work)
            if complete is None:
                raise WorkbenchError("there are no points to cluster: every row lacks a feature")
            if complete is not selection:
                selection, points = complete, Points(complete.of_points(values), work)

    def field(name: str) -> AnyArray | None:
        if name not in cloud.attributes:
            return None
        values = selection.of_points(cloud.attributes[name])
        release(cloud.attributes[name])
        return values

    return Prepared(selection, passed, cloud, space, points.with_fields(field))
