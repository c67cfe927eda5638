"""What the clusters panel says about an outcome, beyond names and counts."""

from typing import NamedTuple

import numpy as np

from workbench.analysis.scores import (
    SILHOUETTE_SAMPLE,
    disagreements,
    mean_silhouette,
    sample_rows,
    score,
    true_labels,
)
from workbench.analysis.table import ClusterTable
from workbench.core.arrays import Labels
from workbench.core.errors import WorkbenchError
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.document.outcome import Outcome


class Report(NamedTuple):
    outcome: Outcome
    table: ClusterTable
    quality: str
    agreement: str
    """With the pinned run, if there is one."""


def report(outcome: Outcome, truth: str, pinned: Labels | None, work: Work) -> Report:
    """`truth` names the field with the true labels, if there is one to score against."""
    table, quality, agreement = outcome.table(work), _quality(outcome, truth), ""
    work.check()
    if pinned is not None:
        other = pinned.astype(np.int64)
        differing = counted(int(np.count_nonzero(disagreements(other, outcome.labels))), "point")
        index = score(other, outcome.labels).adjusted_rand_index
        agreement = f"They differ in {differing}; adjusted Rand index {index:.3f}"
    return Report(outcome, table, quality, agreement)


def _quality(outcome: Outcome, truth: str) -> str:
    cloud, labels = outcome.base.cloud, outcome.labels
    if truth:
        try:
            return f"{score(true_labels(cloud.field(truth), truth), labels)}."
        except WorkbenchError as error:
            return f"There is no score: {error}."
    rows = sample_rows(labels)
    value = (
        outcome.result.silhouette
        if outcome.result
        else mean_silhouette(cloud.positions[rows], labels[rows])
    )
    if value is None:
        return "A silhouette needs two clusters, and not so many that a sample misses them."
    sample = f", from {SILHOUETTE_SAMPLE:,} points" if len(rows) == SILHOUETTE_SAMPLE else ""
    return f"Silhouette {value:.2f}{sample}: 1 is round and well apart; long shapes score low."
