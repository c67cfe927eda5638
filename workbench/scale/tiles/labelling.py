"""Numbers the clusters of a survey, and finds the label of each row of a chunk."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Indices, Keys, Labels
from workbench.core.errors import WorkbenchError
from workbench.core.jit import kernel
from workbench.core.labels import LEFT_OUT, all_noise
from workbench.formats.common.builder import rows_of
from workbench.formats.common.fields import Fields
from workbench.formats.common.legends import CLASS_NUMBER, to_numbers
from workbench.pipeline.recipe import Recipe
from workbench.scale.tiles.scratch import Scratch, blank
from workbench.segmentation.colors import CLUSTER_COLORS
from workbench.segmentation.model import CLASS, LABEL, Segmentation
from workbench.spatial.union_find import find_root, join

_MAX_LOCAL_CLUSTERS = 2**31 - 1
_NO_ROW = np.iinfo(np.int64).max


class ClusterCounts(NamedTuple):
    """The size and the lowest row of each cluster."""

    sizes: Keys
    first_rows: Keys

    def add(self, groups: AnyArray, more: "ClusterCounts") -> None:
        np.add.at(self.sizes, groups, more.sizes)
        np.minimum.at(self.first_rows, groups, more.first_rows)


def _empty_counts(count: int) -> ClusterCounts:
    return ClusterCounts(np.zeros(count, np.int64), np.full(count, _NO_ROW))


def count_clusters(groups: AnyArray, rows: Keys, count: int) -> ClusterCounts:
    """Counts the points with each id from 0 to `count` - 1. Negative ids are ignored."""
    total = _empty_counts(count + 1)
    total.add(np.maximum(groups, -1), ClusterCounts(np.ones(len(rows), np.int64), rows))
    return ClusterCounts(total.sizes[:-1], total.first_rows[:-1])


def all_counts(counts: Sequence[ClusterCounts]) -> tuple[list[int], ClusterCounts]:
    """Joins the counts of the tiles. Also gives the id of the first local cluster of each."""
    firsts = np.cumsum([0, *(len(each.sizes) for each in counts)]).tolist()
    if firsts[-1] > _MAX_LOCAL_CLUSTERS:
        raise WorkbenchError("there are more than 2 billion clusters; increase the radius")
    return firsts, ClusterCounts(*map(np.concatenate, zip(*counts, strict=True)))


def number_clusters(
    store: Scratch, counts: ClusterCounts, links: Keys, recipe: Recipe
) -> tuple[Labels, Keys]:
    """Merges the linked local clusters. Gives the label of each, and the size of each label.

    A link is `first << 32 | second`. Labels go by size, with ties to the lowest row. The size
    filter applies here, since only now are the sizes known.
    """
    roots = _roots(links, len(counts.sizes))
    clusters = _empty_counts(len(counts.sizes))
    clusters.add(roots, counts)
    is_kept = clusters.sizes > 0
    for stage in recipe.refinements:
        if (allowed := stage.keeps_sizes(clusters.sizes)) is not None:
            is_kept &= allowed
    kept = np.flatnonzero(is_kept)
    kept = kept[np.lexsort([clusters.first_rows[kept], -clusters.sizes[kept]])]
    labels = all_noise(len(roots))
    labels[kept] = np.arange(len(kept))
    labels = labels[roots]
    store.labels.save(0, np.append(labels, np.arange(LEFT_OUT, 0, dtype=np.int32)))
    return labels, clusters.sizes[kept]


@kernel
def _roots(links: Keys, count: int) -> Indices:
    parent = np.arange(count).astype(np.int32)
    for link in links:
        join(parent, link >> 32, link & 0xFFFFFFFF)
    for local_id in range(count):
        parent[local_id] = find_root(parent, local_id)
    return parent


class ChunkLabels(NamedTuple):
    """Where to find the results of one chunk."""

    chunk: int
    spans: list[tuple[int, int, int]]
    """For each run of its sorted points: the tile, and the start and stop within that tile."""

    def load(self, store: Scratch) -> Labels:
        labels = store.initial_labels.load(self.chunk).astype(np.int32)
        if self.spans:
            local_ids = np.concatenate([store.local_ids.load(*span) for span in self.spans])
            labels[store.order.load(self.chunk)] = store.labels.mapped(0)[local_ids]
        return labels

    def fields(self, store: Scratch, examples: Fields, count: int) -> Fields:
        """The fields with these names, for all `count` rows. They are blank where there is none."""
        fields, place = {name: blank(each, count) for name, each in examples.items()}, 0
        for tile, start, stop in self.spans if examples else ():
            rows = store.order.load(self.chunk, place, place := place + stop - start)
            for name, values in rows_of(store.fields.mapped(tile), start, stop).items():
                fields[name][rows] = values
        return fields


class Classes(NamedTuple):
    """The classes that a survey's clusters have. Tasks look each label up in the scratch files."""

    names: AnyArray = np.array([""], object)
    """By number. The first is empty."""
    examples: Labels = all_noise(0)
    """A label of each class."""

    @classmethod
    def of(cls, column: AnyArray | None, store: Scratch) -> "Classes":
        if column is None or not any(column):
            return cls()
        numbers, legend = to_numbers(column)
        store.classes.save(0, numbers)
        examples = np.unique(numbers, return_index=True)[1].astype(np.int32)
        return cls(np.array(["", *legend.values()], object), examples)

    def added_to(self, clusters: Segmentation, store: Scratch) -> Segmentation:
        if len(self.examples) == 0:
            return clusters
        numbers = store.classes.mapped(0)[clusters.columns[LABEL]]
        return clusters.with_column(CLASS, self.names[numbers]).with_column(CLASS_NUMBER, numbers)


class Labelling(NamedTuple):
    chunks: list[ChunkLabels]
    sizes: Keys
    tile_count: int
    fields: Mapping[str, AnyArray] = MappingProxyType({})
    """The stored fields of the points. They have no rows here, and show only names and types."""
    classes: Classes = Classes()


def by_chunk(spans: Sequence[Keys], chunk_count: int) -> list[ChunkLabels]:
    """`spans` has, for each tile, the chunk, start and stop of each run of its own points."""
    found = [ChunkLabels(chunk, []) for chunk in range(chunk_count)]
    for tile, runs in enumerate(spans):
        place = 0
        for chunk, start, stop in runs.tolist():
            found[chunk].spans.append((tile, place, place + stop - start))
            place += stop - start
    return found


def swatches_of(labels: Labels) -> Labels:
    """The labels take the palette's colours in turn."""
    return np.where(labels < 0, labels, labels % len(CLUSTER_COLORS))
