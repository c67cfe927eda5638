"""A clustering of a cloud's rows, as algorithms make it and as writers and the view take it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from workbench.core.arrays import AnyArray, Bytes, Floats, Labels, Mask
from workbench.core.labels import GROUND, GROUP_NAMES, LEFT_OUT, NOISE
from workbench.core.work import Work
from workbench.segmentation.colors import NO_SWATCH, Coloring, nearest_swatches, rgba
from workbench.segmentation.ranking import Ranking, labels_from, rank_clusters, renumbered

NAME, CLASS = "name", "class"
REASON = "reason"
"""The column that says why a stage has suggested the class."""
TRACK, SPEED = "track", "speed"
"""The columns that a tracker adds, and that writers use."""
BOX = "box_x", "box_y", "box_z", "length", "width", "height", "yaw"
"""The columns of a box that replaces the fitted one. They are NaN for a cluster without one.

The centre is like the cloud's `positions`, and the yaw in degrees from the first of `level_axes`.
"""
LABEL = "label"
"""The column that fixes each cluster's number. Without it, clusters are numbered by size."""
SWATCH = "swatch"
LOCK = "lock"
"""The column that says whether new runs leave a cluster as it is."""
FREE, LOCKED, RELEASED = range(3)
AUTOMATIC = {NAME: "name_is_automatic", CLASS: "class_is_automatic"}
"""The columns that tell what a stage has written from what a user has entered."""
BOOKKEEPING = LABEL, SWATCH, LOCK, *AUTOMATIC.values()
"""The columns that the cluster table does not show."""

_TYPES = {LABEL: np.int32, SWATCH: np.int32, LOCK: np.uint8}


@dataclass(frozen=True, eq=False, repr=False)
class Segmentation:
    """An immutable clustering. A refinement or a correction makes a new one.

    A cluster's *id* stays with it through steps and corrections. Its *label* is the number that
    users see.
    """

    ids: Labels
    """(N,) cluster ids, which are small and may have gaps, or NOISE, GROUND or LEFT_OUT."""
    fields: Mapping[str, AnyArray] = field(default_factory=dict)
    """Further outputs with a value per point, such as a mixture's probability."""
    columns: Mapping[str, AnyArray] = field(default_factory=dict)
    """Values per cluster, indexed by id: its name, its class, or what a stage has measured."""
    locked_rows: Mask | None = None
    """The points that a user has marked as noise or ground. New runs do not change them."""
    point_colors: Bytes | None = None
    """(N, 3) colours, such as a file's, that are written in place of the clusters' colours."""

    @classmethod
    def of_labels(
        cls,
        labels: Labels,
        colors: Bytes | None = None,
        fields: Mapping[str, AnyArray] | None = None,
    ) -> "Segmentation":
        """Make a segmentation whose labels keep their numbers, whatever the clusters' sizes."""
        ids, count = labels, int(labels.max(initial=-1)) + 1
        if count <= len(labels):
            numbers = np.arange(count, dtype=np.int32)
        else:
            rows, ids = labels >= 0, labels.copy()
            numbers, ids[rows] = np.unique(labels[rows], return_inverse=True)
        made = cls(ids, fields or {}, {LABEL: numbers}, point_colors=colors)
        vars(made)["labels"] = labels
        return made

    @cached_property
    def id_count(self) -> int:
        return max(int(self.ids.max(initial=-1)) + 1, 0, *map(len, self.columns.values()))

    @cached_property
    def ranking(self) -> Ranking:
        """The clusters that have points, in the order of their labels."""
        by_size = rank_clusters(self.ids)
        if LABEL not in self.columns:
            return by_size
        order = self.columns[LABEL][by_size.ids].argsort()
        return Ranking(by_size.ids[order], by_size.sizes[order])

    @cached_property
    def labels(self) -> Labels:
        if LABEL in self.columns:
            return renumbered(self.ids, np.append(self.columns[LABEL], np.int32(NOISE)), Work())
        return self.ranks

    @cached_property
    def ranks(self) -> Labels:
        """Each point's place in `ranking`. It differs from its label where labels have gaps."""
        return labels_from(self.ids, self.ranking, Work())

    @cached_property
    def group_sizes(self) -> Mapping[int, int]:
        """The number of points with each negative label."""
        return {each: int(np.count_nonzero(self.ids == each)) for each in (NOISE, GROUND, LEFT_OUT)}

    @cached_property
    def rgba(self) -> Bytes:
        """(N, 4) colours. Each point has the colour of its cluster."""
        return rgba(self.columns[SWATCH], self.ids)

    @property
    def colors(self) -> Bytes:
        return self.rgba[:, :3] if self.point_colors is None else self.point_colors

    def column(self, name: str) -> AnyArray:
        """Return a copy with a value for every id. Unset values are empty text, NaN, -1 or 0."""
        known = self.columns.get(name, np.empty(0, _TYPES.get(name, object)))
        values = padded(known, self.id_count)
        if name == LABEL and LABEL not in self.columns:
            values[self.ranking.ids] = np.arange(len(self.ranking.ids))
        return values

    def entered(self, name: str) -> Mask:
        """For each id, tell whether a user entered its name or class, which new runs must keep."""
        if AUTOMATIC[name] in self.columns:
            return ~self.column(AUTOMATIC[name])
        return np.asarray(self.column(name) != "")

    @cached_property
    def is_by_hand(self) -> bool:
        """Whether a user has corrected it, or entered any name or class."""
        texts = AUTOMATIC.keys() & self.columns
        return LOCK in self.columns or any(self.entered(name).any() for name in texts)

    def as_automatic(self) -> "Segmentation":
        """Return a copy whose names and classes count as a stage's, so each run recomputes them."""
        marks = (mark for name, mark in AUTOMATIC.items() if name in self.columns)
        added = {mark: np.ones(self.id_count, np.bool_) for mark in marks}
        return replace(self, columns={**self.columns, **added})

    def with_ids(self, ids: Labels) -> "Segmentation":
        """Return a copy with these ids, and with labels in the order of size.

        A cluster that remains should keep its id, so that it keeps its values in the columns.
        """
        count = int(ids.max(initial=-1)) + 1
        columns = {n: padded(v, count) for n, v in self.columns.items() if n not in (LABEL, SWATCH)}
        return Segmentation(ids, self.fields, columns)

    def with_column(self, name: str, values: ArrayLike) -> "Segmentation":
        """Return a copy with this column in the cluster table. `values` are indexed by id."""
        given = np.asarray(values)
        column = padded(given.astype(object) if given.dtype.kind in "UT" else given, self.id_count)
        changed = replace(self, columns={**self.columns, name: column})
        if name != LABEL:
            known = vars(self).keys() & {"ranking", "ranks", "labels", "group_sizes"}
            vars(changed).update({each: vars(self)[each] for each in known})
        return changed

    def colored(self, positions: Floats, work: Work) -> "Segmentation":
        """Return a segmentation in which every cluster has a swatch.

        A cluster without one gets the swatch nearest to its points' colour. If they have no colour,
        it gets one that differs from its neighbours'.
        """
        known = self.column(SWATCH)
        if (known[self.ranking.ids] != NO_SWATCH).all() and SWATCH in self.columns:
            return self
        if self.point_colors is not None:
            some_row = np.zeros(self.id_count - LEFT_OUT, np.int64)
            some_row[self.ids] = np.arange(len(self.ids))
            swatches = nearest_swatches(self.point_colors[some_row[:LEFT_OUT]])
        elif SWATCH in self.columns:
            swatches = Coloring(positions, known=known).of_step(self.ids, work)
        else:
            swatches = Coloring(positions).of_result(self.ids, self.ranking, work)
        return self.with_column(SWATCH, swatches)

    def take(self, rows: AnyArray) -> "Segmentation":
        """Return the segmentation of these rows. Their labels stay as they are."""
        columns = (
            self.columns if LABEL in self.columns else {**self.columns, LABEL: self.column(LABEL)}
        )
        return Segmentation(
            self.ids[rows],
            {name: values[rows] for name, values in self.fields.items()},
            columns,
            None if self.locked_rows is None else self.locked_rows[rows],
            None if self.point_colors is None else self.point_colors[rows],
        )

    def rows_of(self, ids: ArrayLike) -> Mask:
        """Return a mask of the points with these ids, which may be NOISE, GROUND or LEFT_OUT."""
        is_wanted, wanted = np.zeros(self.id_count - LEFT_OUT, np.bool_), np.asarray(ids, np.intp)
        is_wanted[wanted[wanted < self.id_count]] = True
        return is_wanted[self.ids]

    def text_of(self, name: str, cluster: int) -> str:
        """Return a cluster's name or class."""
        return str(self.columns[name][cluster]) if name in self.columns and cluster >= 0 else ""

    def title_of(self, cluster: int) -> str:
        name = GROUP_NAMES.get(cluster) or self.text_of(NAME, cluster)
        if not name and TRACK in self.columns:
            return f"Track {self.columns[TRACK][cluster]}"
        return name or f"Cluster {self.column(LABEL)[cluster]}"

    def __repr__(self) -> str:
        return f"<Segmentation of {len(self.ids):,} points in {len(self.ranking.ids):,} clusters>"


def padded(column: AnyArray, count: int) -> AnyArray:
    """Return a copy that is padded with blank values to a length of at least `count`."""
    blank = {"O": "", "f": np.nan, "i": -1}.get(column.dtype.kind, 0)
    return np.append(column, np.full(max(count - len(column), 0), blank, column.dtype))
