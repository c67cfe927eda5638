"""The points that remain after some stages, and what happened to the other rows of the cloud."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Indices, Labels, Mask, frozen_copy, owner_of
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.labels import GROUND, LEFT_OUT, NOISE
from workbench.core.pointwise import compressed, expanded
from workbench.core.setup.validity import NOT_FINITE, finite_rows
from workbench.core.spill import spilled
from workbench.core.step import Step
from workbench.core.work import Work
from workbench.segmentation.model import CLASS, Segmentation, padded
from workbench.segmentation.ranking import renumbered
from workbench.spatial.points import Points


class Finished(NamedTuple):
    """Clusters that a stage has completed, such as walls. Later steps do not see their points."""

    ids: Labels
    """For each point: its cluster, counted from 0 without gaps, or NOISE."""
    classes: tuple[str, ...]
    """The class of each cluster."""


class StageResult(NamedTuple):
    """The result of a stage before the clustering. Each array has one entry per input point."""

    kept: Mask | None = None
    """The points that remain, or None for all. The others are labelled LEFT_OUT by default."""
    are_ground: bool = False
    """Whether the other points are labelled GROUND instead."""
    representatives: Indices | None = None
    """For downsampling: the index of the kept point whose label each point gets."""
    derived: Mapping[str, AnyArray] = MappingProxyType({})
    """New floating-point fields, which can be used as features."""
    finished: Finished | None = None
    """The clusters that are made of points that are not kept."""
    detail: Callable[[Work], Sequence[Step]] | None = None
    """Gives steps over the input points that lead up to this result, when someone watches."""


@dataclass(frozen=True, eq=False)
class Selection:
    """The remaining points. Except for `points`, each array has one entry per row of the cloud."""

    cloud: PointCloud
    points: Points
    """The positions of the kept rows, in their order."""
    kept: Mask | None = None
    """None if all rows are kept."""
    ground: Mask | None = None
    representatives: Indices | None = None
    """The row whose label each row gets, or None if there was no downsampling."""
    derived: Mapping[str, AnyArray] = field(default_factory=dict)
    """A field is NaN for the rows that were removed before the stage that derived it."""
    finished: Finished | None = None

    @property
    def first_id(self) -> int:
        """The finished clusters take the ids below this one, so the others' ids rise by it."""
        return len(self.finished.classes) if self.finished else 0

    def of_points(self, per_row: AnyArray) -> AnyArray:
        return per_row if self.kept is None else compressed(per_row, self.kept, Work())

    def per_row(self, values: AnyArray, otherwise: float) -> AnyArray:
        """Expands one value per remaining point to one value per row of the cloud."""
        if self.kept is None:
            return values
        spread = expanded(values, self.kept, otherwise, Work())
        return spread if self.representatives is None else spread.take(self.representatives, axis=0)

    def ids_per_row(self, ids: Labels, work: Work | None = None) -> Labels:
        work = work or Work()
        spread = ids if self.kept is None else expanded(ids, self.kept, LEFT_OUT, work)
        if self.representatives is not None:
            spread = renumbered(self.representatives, spread, work)
        if self.ground is not None:
            np.putmask(spread, self.ground, GROUND)
        return spread

    def at(self, rows: Indices) -> tuple["Selection", AnyArray]:
        """The selection of just these rows, and the index of the point behind each kept one.

        It only serves to spread those points' values over the rows.
        """
        speakers = rows if self.representatives is None else self.representatives.take(rows)
        if self.kept is None:
            return self, speakers
        finished = self.finished and self.finished._replace(ids=self.finished.ids.take(rows))
        ground = None if self.ground is None else self.ground.take(rows)
        some = Selection(
            self.cloud, self.points, self.kept.take(speakers), ground, finished=finished
        )
        word, bit = np.divmod(some.of_points(speakers), 64)
        words, before = self._kept_bits
        lower = words.take(word) & (np.uint64(1) << bit.astype(np.uint64)) - np.uint64(1)
        return some, before.take(word) + np.bitwise_count(lower)

    @cached_property
    def _kept_bits(self) -> tuple[AnyArray, AnyArray]:
        """`kept` in words of 64 bits, and the number of kept rows before each word."""
        assert self.kept is not None
        octets = np.packbits(self.kept, bitorder="little")
        words = np.pad(octets, (0, -len(octets) % 8)).view("<u8")
        counts = np.bitwise_count(words)
        return words, counts.cumsum(dtype=np.int64) - counts

    def with_finished(self, clusters: Segmentation) -> Segmentation:
        """Adds the finished clusters, whose rows count as left out until now."""
        if self.finished is None:
            return clusters
        ids = np.where(clusters.ids < 0, clusters.ids, clusters.ids + np.int32(self.first_id))
        np.copyto(ids, self.finished.ids, where=self.finished.ids >= 0)
        own = {**clusters.columns, CLASS: clusters.column(CLASS)}
        columns = {n: np.append(padded(v[:0], self.first_id), v) for n, v in own.items()}
        columns[CLASS][: self.first_id] = self.finished.classes
        return Segmentation(ids, clusters.fields, columns).as_automatic()

    def after(self, result: StageResult, work: Work) -> "Selection":
        derived = dict(self.derived)
        for name, values in result.derived.items():
            work.check()
            # A frozen field is shared with the cloud that has it as an attribute.
            derived[name] = frozen_copy(self.per_row(values, np.nan))
        work.check()
        if result.kept is None:
            return replace(self, derived=derived)
        ground, representatives, finished = self.ground, self.representatives, self.finished
        removed = ~result.kept
        if result.finished and result.finished.classes:
            removed &= result.finished.ids < 0
            ids, classes = self.per_row(result.finished.ids, NOISE), result.finished.classes
            if finished:
                ids = np.where(ids < 0, finished.ids, ids + np.int32(self.first_id))
                classes = finished.classes + classes
            finished = Finished(ids, classes)
        if result.are_ground:
            found = self.per_row(removed, False)
            ground = found if ground is None else ground | found
        if self.kept is None:
            representatives = result.representatives
        elif result.representatives is not None:
            representatives = np.arange(len(self.cloud), dtype=np.int32)
            rows = self.of_points(representatives)
            representatives[rows] = rows.take(result.representatives)
            if self.representatives is not None:  # A plug-in has downsampled already.
                representatives = representatives.take(self.representatives)
        kept = replace(self, representatives=None).per_row(result.kept, False)
        points = Points(compressed(self.points.values, result.kept, work), work, self.cloud)
        return Selection(self.cloud, points, kept, ground, representatives, derived, finished)

    def spill(self, work: Work) -> "Selection":
        """The same, with its copy of the positions and its derived fields on disk."""
        if owner_of(self.points.values) is not owner_of(self.cloud.positions):
            self.points.values = spilled(self.points.values, work)
        return replace(self, derived={n: spilled(each, work) for n, each in self.derived.items()})

    def only(self, allowed: Mask, work: Work) -> "Selection | None":
        """Removes the rows that are not allowed, except ground. Gives None if no point remains.

        If a representative is removed, another row of its voxel replaces it.
        """
        if self.representatives is None or self.kept is None:
            kept = self.of_points(allowed)
            return self.after(StageResult(kept), work) if kept.any() else None
        remains = self.kept.take(self.representatives)
        if allowed[remains].all():
            return self
        if len(rows := np.flatnonzero(remains & allowed)) == 0:
            return None
        representatives = np.arange(len(allowed), dtype=np.int32)
        orphans = rows[~allowed[self.representatives[rows]]]
        removed, first = np.unique(self.representatives[orphans], return_index=True)
        replacements = representatives.copy()
        replacements[removed] = orphans[first]
        representatives[rows] = replacements[self.representatives[rows]]
        kept = np.zeros_like(allowed)
        kept[representatives[rows]] = True
        points = Points(compressed(self.cloud.positions, kept, work), work, self.cloud)
        return replace(self, points=points, kept=kept, representatives=representatives)


def select_valid(cloud: PointCloud, work: Work) -> Selection:
    """Selects the valid rows. Missing returns and points flagged as noise are not valid."""
    if len(cloud) == 0:
        raise WorkbenchError("there are no points to cluster")
    invalid, counts = cloud.invalid
    if counts.get(NOT_FINITE) == len(cloud) and not cloud.is_chunk:
        raise WorkbenchError("there are no points to cluster: no row has finite coordinates")
    kept = None if invalid is None else ~invalid
    values = cloud.positions if kept is None else compressed(cloud.positions, kept, work)
    selection = Selection(cloud, Points(values, work, cloud), kept)
    if selection.points.are_finite:
        return selection
    # A map projection can give infinite coordinates for a point far outside its area.
    return selection.after(StageResult(finite_rows(values)), work)
