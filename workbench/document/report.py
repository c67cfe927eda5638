"""What the clusters panel says about a result, beyond names and counts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.analysis.scores import SILHOUETTE_SAMPLE, disagreements, score
from workbench.analysis.table import ClusterTable
from workbench.core.arrays import Labels
from workbench.core.errors import WorkbenchError
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.pipeline.result import Result
from workbench.pipeline.truth import ObjectScore


class ClusterReport(NamedTuple):
    result: Result
    table: ClusterTable
    quality: str
    agreement: str
    """A sentence on the agreement with the pinned run, if there is one."""


class TrueBoxes(NamedTuple):
    name: str
    score: Callable[[Result, int], ObjectScore]
    """Scores the result of the frame with this number, which is 0 for a scan."""


def report(
    result: Result, truth: str | TrueBoxes, pinned: Labels | None, work: Work, frame: int = 0
) -> ClusterReport:
    """`truth` is boxes, or names the field with the true labels, or is empty."""
    table, quality, agreement = result.make_table(work), _quality(result, frame, truth), ""
    work.check()
    if pinned is not None:
        other = pinned.astype(np.int64)
        differing = counted(int(np.count_nonzero(disagreements(other, result.ids))), "point")
        index = score(other, result.ids).adjusted_rand_index
        agreement = f"They differ in {differing}; adjusted Rand index {index:.3f}"
    return ClusterReport(result, table, quality, agreement)


def _quality(result: Result, frame: int, truth: str | TrueBoxes) -> str:
    if truth:
        try:
            if isinstance(truth, str):
                return f"{result.score(truth)}."
            found = truth.score(result, frame)
            return f"{found}." if found.frames else f"{truth.name} has no file for this frame."
        except WorkbenchError as error:
            return f"There is no score: {error}."
    value, clustered = result.silhouette, result.sizes.sum()
    if value is None:
        return "There is no silhouette score: there are too few clusters, or too many small ones."
    sample = f", from {SILHOUETTE_SAMPLE:,} points" if clustered >= SILHOUETTE_SAMPLE else ""
    return f"Silhouette {value:.2f}{sample}: 1 means compact and separate. Long shapes score low."
