"""How well labels agree with other labels, and how well they fit the points."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench.clustering.kmeans.choosing_k import distance_matrix, silhouette
from workbench.core.arrays import AnyArray, Floats, Keys, Labels, Mask
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.labels import LEFT_OUT
from workbench.core.wording import counted
from workbench.formats.common.fields import find_first
from workbench.segmentation.model import CLASS, LABEL, REASON, Segmentation

SILHOUETTE_SAMPLE = 1000
BACKGROUND = "", "building", "vegetation", "pole"

NO_OBJECT = -4
"""Stands for a true label that says only that the point is in no object."""


class Overlaps(NamedTuple):
    """The pairs of a true and a found label that occur, those with the most points first."""

    true: Keys
    found: Keys
    shared: Keys


class Detection(NamedTuple):
    """Counts of objects. A cluster finds an object if their IoU is above a half."""

    true: int = 0
    claimed: int = 0
    """The clusters that stand for an object, whether there is one or not."""
    found: int = 0

    @property
    def precision(self) -> float:
        return self.found / max(self.claimed, 1)

    @property
    def recall(self) -> float:
        return self.found / max(self.true, 1)

    @property
    def f1(self) -> float:
        return 2 * self.found / max(self.true + self.claimed, 1)

    def as_json(self) -> dict[str, float]:
        counts = {"objects": self.true, "found": self.found, "false": self.claimed - self.found}
        shares = {"object_precision": self.precision, "object_recall": self.recall, "f1": self.f1}
        return {**counts, **shares}

    def __str__(self) -> str:
        return (
            f"{self.found:,} of {counted(self.true, 'object')} found, "
            f"{self.claimed - self.found:,} false: precision {self.precision:.3f}, "
            f"recall {self.recall:.3f}, F1 {self.f1:.3f}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Score:
    """Each true object is compared with the cluster that fits it best."""

    adjusted_rand_index: float
    """1 for the same grouping and about 0 for chance. Noise is one group, and ground another.

    NaN if no row has a label on both sides.
    """
    objects: Keys
    """Their true labels. The arrays that follow have an entry for each."""
    iou: Floats
    """The intersection over union (IoU), which is also called the Jaccard index."""
    precision: Floats
    recall: Floats
    detection: Detection
    """Precision, recall and F1 of whole objects, which false ones lower."""
    overlaps: Overlaps

    def means(self) -> dict[str, float]:
        arrays = {"iou": self.iou, "precision": self.precision, "recall": self.recall}
        means = {name: float(each.mean()) for name, each in arrays.items() if len(each)}
        return {
            "adjusted_rand_index": self.adjusted_rand_index,
            **means,
            **self.detection.as_json(),
        }

    def __str__(self) -> str:
        if np.isnan(self.adjusted_rand_index):
            return "No score: each point is left out on one side or the other"
        text = f"Adjusted Rand index {self.adjusted_rand_index:.3f}"
        if len(self.objects) == 0:
            return text
        means = "IoU {iou:.3f}, precision {precision:.3f}, recall {recall:.3f}".format(
            **self.means()
        )
        return (
            f"{text}; over {counted(len(self.objects), 'object')}, mean {means}. {self.detection}"
        )

    def __repr__(self) -> str:
        return f"<{self}>"


def label_fields(cloud: PointCloud) -> list[str]:
    """The fields that could hold labels."""
    return [
        name
        for name, values in cloud.attributes.items()
        if _are_whole(values[:: 1 + len(cloud) // 999])
    ]


def likely_truth(cloud: PointCloud) -> str:
    """The field whose name says that it holds the true labels, if there is one."""
    return find_first(("instance", "label"), label_fields(cloud)) or ""


def true_labels(values: AnyArray, name: str = "") -> Keys:
    """Negative values are no objects, nor is 0 in a field called instance, as in SemanticKITTI."""
    if not _are_whole(values):
        raise WorkbenchError(f"{name or 'the truth'} does not hold one whole number per point")
    labels = np.nan_to_num(values, nan=LEFT_OUT).astype(np.int64)
    return np.where(labels == 0, NO_OBJECT, labels) if name.lower() == "instance" else labels


def object_clusters(clusters: Segmentation) -> Mask:
    """In the order of the labels, the clusters that claim to be objects.

    Where a stage has told a street's objects from its background, only those do. Otherwise all do.
    """
    ids = clusters.ranking.ids
    if REASON not in clusters.columns:
        return np.ones(len(ids), np.bool_)
    return np.array([each not in BACKGROUND for each in clusters.column(CLASS)[ids]], np.bool_)


def claimed_labels(clusters: Segmentation) -> AnyArray:
    return clusters.column(LABEL)[clusters.ranking.ids[object_clusters(clusters)]]


def score(
    truth: AnyArray, labels: Labels, claims: AnyArray | None = None, smallest: int = 1
) -> Score:
    """Rows that are left out on either side are not counted.

    Only the labels in `claims` can find an object or be false. To be false, a cluster needs a known
    truth for `smallest` of its points, and for half of them.
    """
    pairs = _overlaps(truth, labels)
    true_sizes, found_sizes = (_group_sizes(side, pairs.shared) for side in pairs[:2])
    iou = np.where(pairs.found >= 0, pairs.shared / (true_sizes + found_sizes - pairs.shared), 0)
    order = np.argsort(-iou, kind="stable")
    objects, best = np.unique(pairs.true[order], return_index=True)
    objects, best = objects[objects >= 0], order[best[objects >= 0]]
    hits = np.where(pairs.found >= 0, pairs.shared, 0)[best]
    rand = _adjusted_rand_index(pairs.shared, true_sizes, found_sizes)
    is_claim = pairs.found >= 0 if claims is None else np.isin(pairs.found, claims)
    is_match = is_claim & (pairs.true >= 0) & (iou > 0.5)
    unknown = np.sort(labels[truth == LEFT_OUT])
    unknown_sizes = unknown.searchsorted(pairs.found, "right") - unknown.searchsorted(pairs.found)
    counts = is_match | is_claim & (found_sizes >= np.maximum(smallest, unknown_sizes))
    detection = Detection(len(objects), len(np.unique(pairs.found[counts])), int(is_match.sum()))
    shares = iou[best], hits / found_sizes[best], hits / true_sizes[best]
    return Score(rand, objects, *shares, detection, pairs)


def association(shared: Mapping[tuple[int, int], int]) -> float | None:
    """LSTQ's S_assoc (Aygun and others, 2021), from the points of each true and found track."""
    true, found = Counter[int](), Counter[int]()
    for (one, other), count in shared.items():
        true[one] += count
        found[other] += count
    if not (tracks := sum(each >= 0 for each in true)):
        return None
    terms = (
        count / true[one] * count / (true[one] + found[other] - count)
        for (one, other), count in shared.items()
        if one >= 0 and other >= 0
    )
    return sum(terms) / tracks


def disagreements(truth: AnyArray, labels: Labels) -> Mask:
    """Groups that share more points with each other than with any other are partners.

    A point disagrees if its two groups are not. One that is in no object disagrees only inside an
    object's partner.
    """
    pairs = _overlaps(truth, labels)
    firsts = [np.unique(side, return_index=True)[1] for side in pairs[:2]]
    mutual = np.intersect1d(firsts[0], firsts[1])
    mutual = mutual[(pairs.true[mutual] < 0) == (pairs.found[mutual] < 0)]
    partners = np.full(labels.max(initial=0) + 1 - LEFT_OUT, NO_OBJECT, np.int64)
    partners[pairs.found[mutual]] = pairs.true[mutual]
    expected = partners[labels]
    agree = (
        (expected == truth)
        | (labels == truth) & (labels < 0)
        | (truth == NO_OBJECT) & (expected < 0)
    )
    return np.asarray(~agree & (labels != LEFT_OUT) & (truth != LEFT_OUT))


def sample_rows(labels: Labels) -> Keys:
    """Clustered rows on which to measure the silhouette."""
    rows = np.flatnonzero(labels >= 0)
    return np.random.default_rng(0).choice(rows, min(len(rows), SILHOUETTE_SAMPLE), replace=False)


def mean_silhouette(values: Floats, labels: Labels) -> float | None:
    """Of a sample. None unless it has two clusters, and few points that are alone in theirs."""
    clusters, compact, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(clusters) < 2 or np.count_nonzero(sizes == 1) > len(labels) / 5:
        return None
    return float(silhouette(distance_matrix(values), compact.astype(np.int32), len(clusters)))


def _are_whole(values: AnyArray) -> bool:
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        return False
    if values.dtype.kind != "f":
        return True
    known = values[~np.isnan(values)]
    return bool(((known == np.round(known)) & (abs(known) < 2.0**53)).all())


def _overlaps(truth: AnyArray, labels: Labels) -> Overlaps:
    if len(truth) != len(labels):
        raise WorkbenchError(f"there are {len(truth):,} true labels for {len(labels):,} points")
    counted_rows = (labels != LEFT_OUT) & (truth != LEFT_OUT)
    truth, labels = truth[counted_rows], labels[counted_rows]
    names = np.sort(truth)
    names = names[np.diff(names, prepend=names[:1] - 1) != 0]
    keys, shared = np.unique(
        names.searchsorted(truth) << 32 | labels.astype(np.int64) - LEFT_OUT, return_counts=True
    )
    order = np.argsort(-shared, kind="stable")
    keys = keys[order]
    return Overlaps(names[keys >> 32], (keys & 0xFFFF_FFFF) + LEFT_OUT, shared[order])


def _group_sizes(side: Keys, shared: Keys) -> Floats:
    """For each pair, the size of its group on this side."""
    _, group = np.unique(side, return_inverse=True)
    return np.bincount(group, shared)[group].astype(np.float64)


def _adjusted_rand_index(shared: Keys, true_sizes: Floats, found_sizes: Floats) -> float:
    """Hubert and Arabie, 1985. Each point pairs with the others of its group."""
    if (total := float(shared.sum())) == 0:
        return np.nan
    both, true, found = (
        float((shared * (sizes - 1.0)).sum()) for sizes in (shared, true_sizes, found_sizes)
    )
    if both == true == found:
        return 1.0
    chance = true * found / (total * (total - 1))
    return (both - chance) / ((true + found) / 2 - chance)
