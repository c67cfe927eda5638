"""A user's corrections to a segmentation, and how they last through new runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Indices, Labels
from workbench.core.labels import LEFT_OUT, NOISE
from workbench.core.work import Work
from workbench.segmentation.colors import NO_SWATCH, best_matches
from workbench.segmentation.model import (
    AUTOMATIC,
    CLASS,
    FREE,
    LABEL,
    LOCK,
    LOCKED,
    NAME,
    REASON,
    RELEASED,
    SWATCH,
    Segmentation,
    padded,
)
from workbench.segmentation.ranking import rank_clusters, sizes_and_first_rows

_LEAST_IOU = 0.5


class Reassignment(NamedTuple):
    """Merging, splitting and deleting all move points. The clusters that gain them are locked."""

    rows: Indices
    ids: Labels
    """The new ids: either one for all the rows, or one for each row."""


class Annotation(NamedTuple):
    """Gives clusters a name or a class."""

    clusters: Indices
    column: str
    text: str


class Release(NamedTuple):
    """Lets the next run change these clusters again. Noise and ground may be among them."""

    clusters: Indices


class Renumbering(NamedTuple):
    """Closes the gaps between the labels, and orders them by size."""


Correction = Reassignment | Annotation | Release | Renumbering


def corrected(base: Segmentation, corrections: Sequence[Correction], work: Work) -> Segmentation:
    """Apply the corrections. Clusters keep their labels, and new ones get unused labels."""
    moves = [each for each in corrections if isinstance(each, Reassignment)]
    ids = base.ids.copy() if moves else base.ids
    count = max([base.id_count, *(int(each.ids.max()) + 1 for each in moves)])
    written = (each.column for each in corrections if isinstance(each, Annotation))
    names = dict.fromkeys([*base.columns, LABEL, LOCK, *written])
    columns = {name: padded(base.column(name), count) for name in names}
    labels, locks = columns[LABEL], columns[LOCK]
    locked_rows = (
        np.zeros(len(ids), np.bool_) if base.locked_rows is None else base.locked_rows.copy()
    )
    for correction in corrections:
        work.check()
        match correction:
            case Reassignment(rows, targets):
                gainers = np.unique(targets[targets >= 0])
                _forget_measurements(columns, ids, rows, gainers)
                new = gainers[labels[gainers] < 0]
                _inherit_class(columns, ids[rows], np.broadcast_to(targets, rows.shape), new)
                ids[rows], locked_rows[rows] = targets, targets < 0
                labels[new], locks[gainers] = _unused_labels(labels, len(new)), LOCKED
            case Annotation(clusters, column, text):
                columns[column][clusters] = text
                if AUTOMATIC[column] in columns:
                    columns[AUTOMATIC[column]][clusters] = False
                if column == CLASS and REASON in columns:
                    columns[REASON][clusters] = ""
            case Release(clusters):
                chosen = clusters[clusters >= 0]
                locks[chosen[locks[chosen] == LOCKED]] = RELEASED
                locked_rows &= ~np.isin(ids, clusters[clusters < 0])
            case Renumbering():
                by_size = rank_clusters(ids).ids
                labels[:], labels[by_size] = -1, np.arange(len(by_size))
    return Segmentation(ids, base.fields, columns, locked_rows if locked_rows.any() else None)


def carried_over(earlier: Segmentation, new: Segmentation) -> Segmentation:
    """Return a new run's clusters, with the locked clusters of `earlier` left as they were.

    A name or a class follows its cluster to the new one that is mostly the same. If there is none,
    that cluster is left as it was too, so nothing that a user has entered is lost.
    """
    sizes = padded(sizes_and_first_rows(earlier.ids)[0], earlier.id_count)
    locks, entered = earlier.column(LOCK), {name: earlier.entered(name) for name in AUTOMATIC}
    is_kept = (sizes > 0) & (locks == LOCKED)
    is_annotated = (sizes > 0) & (entered[NAME] | entered[CLASS]) & ~is_kept
    if not (is_kept.any() or is_annotated.any()) and earlier.locked_rows is None:
        return new
    ids = new.ids.copy()
    if earlier.locked_rows is not None:
        ids[earlier.locked_rows] = earlier.ids[earlier.locked_rows]
    ids[earlier.rows_of(np.flatnonzero(is_kept))] = NOISE
    rows = earlier.rows_of(np.flatnonzero(is_annotated))
    successors, followed, shared = best_matches(ids[rows], earlier.ids[rows])
    unions = sizes_and_first_rows(ids)[0][successors] + sizes[followed] - shared
    is_same = (shared > _LEAST_IOU * unions) | (locks[followed] == RELEASED)
    successors, followed = successors[is_same], followed[is_same]
    is_annotated[followed] = False
    kept = np.flatnonzero(is_kept | (is_annotated & (locks != RELEASED)))

    # The clusters that are kept get ids after the new ones.
    count, rows = new.id_count + len(kept), earlier.rows_of(kept)
    id_of = np.zeros(earlier.id_count - LEFT_OUT, np.int32)
    id_of[kept] = np.arange(new.id_count, count)
    ids[rows] = id_of[earlier.ids[rows]]
    targets, sources = np.append(successors, id_of[kept]), np.append(followed, kept)
    names = dict.fromkeys([*new.columns, NAME, CLASS, SWATCH])
    columns = {name: padded(new.column(name), count) for name in names}
    for name in columns.keys() & earlier.columns:
        if columns[name].dtype == earlier.columns[name].dtype:
            columns[name][id_of[kept]] = earlier.column(name)[kept]
    _forget_measurements(columns, new.ids, ids != new.ids)
    for name, is_given in (entered | {SWATCH: earlier.column(SWATCH) != NO_SWATCH}).items():
        given = is_given[sources]
        columns[name][targets[given]] = earlier.column(name)[sources[given]]
        if AUTOMATIC.get(name) in columns:
            columns[AUTOMATIC[name]][targets] = ~given
    if REASON in columns:
        columns[REASON][targets[entered[CLASS][sources]]] = ""
    columns[LOCK] = np.where(np.arange(count) < new.id_count, FREE, LOCKED).astype(np.uint8)
    columns[LABEL] = _labels_around(ids, count, targets, earlier.column(LABEL)[sources])
    # What is left of a new cluster that overlaps a kept one must not share that one's colour.
    swatches, under = columns[SWATCH], new.ids[rows]
    swatches[under[(under >= 0) & (swatches[under.clip(0)] == swatches[ids[rows]])]] = NO_SWATCH
    return replace(new, ids=ids, columns=columns, locked_rows=earlier.locked_rows)


def _forget_measurements(
    columns: Mapping[str, AnyArray], ids: Labels, rows: AnyArray, gainers: Indices | None = None
) -> None:
    """Clear a stage's measurements, box and reason for each cluster that loses or gains points."""
    for name, values in columns.items():
        if values.dtype.kind == "f" or (name == REASON and values.dtype.kind == "O"):
            losers, blank = ids[rows], np.nan if values.dtype.kind == "f" else ""
            values[losers[losers >= 0]] = blank
            if gainers is not None:
                values[gainers] = blank


def _inherit_class(
    columns: Mapping[str, AnyArray], sources: Labels, targets: Labels, new: Indices
) -> None:
    """A part that is split off keeps the class that a run has found, so half a tree is a tree."""
    if len(new) and (is_automatic := columns.get(AUTOMATIC[CLASS])) is not None:
        heirs, first = np.unique(targets, return_index=True)
        for heir, source in zip(heirs, sources[first], strict=True):
            if heir in new and source >= 0 and is_automatic[source]:
                columns[CLASS][heir], is_automatic[heir] = columns[CLASS][source], True


def _unused_labels(labels: Labels, count: int) -> AnyArray:
    """Return labels after the highest one, or fill gaps if those would overflow an int32."""
    first = int(labels.max(initial=-1)) + 1
    if first + count <= 2**31:
        return np.arange(first, first + count)
    return np.setdiff1d(np.arange(len(labels)), labels)[:count]


def _labels_around(ids: Labels, count: int, fixed_ids: Indices, fixed_labels: Labels) -> Labels:
    """Return each id's label. Clusters without a fixed one take the free labels by size."""
    labels, by_size = np.full(count, -1, np.int32), rank_clusters(ids).ids
    others = by_size[~np.isin(by_size, fixed_ids)]
    labels[others] = np.setdiff1d(np.arange(len(by_size)), fixed_labels)[: len(others)]
    labels[fixed_ids] = fixed_labels
    return labels
