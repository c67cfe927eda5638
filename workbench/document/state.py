"""All that one step of undoing brings back."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from workbench.analysis.coloring import Coloring
from workbench.analysis.palette import nearest_swatches, rgba
from workbench.analysis.ranking import labels_from, rank_clusters
from workbench.core.arrays import Indices, Labels
from workbench.core.cloud import PointCloud
from workbench.core.labels import PaintedLabels
from workbench.core.work import Work
from workbench.document.drawing import Drawing
from workbench.document.outcome import Base, Outcome
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.result import group_sizes, summary


class Change(NamedTuple):
    """Every correction of labels comes down to this."""

    rows: Indices
    ids: Labels
    """One for all the rows, or one for each."""


@dataclass(frozen=True, eq=False)
class State:
    """Without a `base` it holds no arrays: its recipe gives the same labels whenever it is run."""

    recipe: Recipe
    title: str = ""
    """Of the step that led here, to follow "Undo"."""
    base: Base | None = None
    changes: tuple[Change, ...] = ()
    names: Mapping[int, str] = field(default_factory=dict)

    @property
    def is_corrected(self) -> bool:
        return bool(self.changes or self.names)

    @property
    def next_id(self) -> int:
        assert self.base is not None
        return max([len(self.base.swatches), *(int(each.ids.max()) + 1 for each in self.changes)])

    def changed(self, title: str, change: Change) -> "State":
        return replace(self, title=title, changes=(*self.changes, change))

    def renamed(self, cluster: int, name: str) -> "State":
        names = {key: text for key, text in {**self.names, cluster: name}.items() if text}
        return replace(self, title="Rename", names=names)

    def outcome(self, known_swatches: Indices, work: Work) -> Outcome:
        """Clusters that have no colour among those known get one."""
        assert self.base is not None
        ids = self.base.ids.copy() if self.changes else self.base.ids
        for rows, new_ids in self.changes:
            ids[rows] = new_ids
            work.check()
        coloring = Coloring(self.base.cloud.positions, known=known_swatches[: self.next_id])
        swatches, ranking = coloring.of_step(ids, work).swatches, rank_clusters(ids)
        labels, drawing = labels_from(ids, ranking, work), Drawing(rgba(swatches, ids))
        groups = group_sizes(labels)
        counts = summary(len(ranking.ids), groups, len(labels), self.base.cloud.invalid.counts)
        return Outcome(
            self.base, ids, swatches, ranking, labels, groups, counts, drawing, self.names
        )


def base_of_export(cloud: PointCloud, stored: PaintedLabels) -> Base:
    """Ids are the stored labels, closed up in case another program has left gaps between them."""
    labels = stored.labels
    if labels.max() >= len(labels):
        rows, labels = labels >= 0, labels.copy()
        labels[rows] = np.unique(labels[rows], return_inverse=True)[1]
    some_row = np.zeros(max(labels.max() + 1, 0) + 3, np.int64)
    some_row[labels] = np.arange(len(labels))
    swatches = nearest_swatches(stored.colors[some_row[:-3]])
    return Base(cloud, labels, swatches, cloud.setup.up, stored.fields)
