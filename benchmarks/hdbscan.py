"""HDBSCAN against `fast_hdbscan`."""

from collections.abc import Iterator

import fast_hdbscan
import numpy as np
from sklearn.metrics import adjusted_rand_score

import workbench as wb
from benchmarks.race import Outcome, Race, timed
from benchmarks.scans import Scans
from workbench.clustering.hdbscan.spanning_tree import spanning_tree
from workbench.core.arrays import Labels
from workbench.core.work import Work
from workbench.pipeline.pipeline import Pipeline

_MIN_CLUSTER_SIZE, _MIN_SAMPLES = 50, 10


def outcomes(scans: Scans) -> Iterator[Outcome]:
    xyz = scans.sweep
    algorithm = wb.HDBSCAN(min_cluster_size=_MIN_CLUSTER_SIZE, min_samples=_MIN_SAMPLES)
    # The peer does not count the point itself.
    peer = fast_hdbscan.HDBSCAN(min_cluster_size=_MIN_CLUSTER_SIZE, min_samples=_MIN_SAMPLES - 1)
    theirs = timed(peer.fit, xyz.copy)

    def after_another_size() -> Pipeline:
        pipeline = Pipeline(wb.PointCloud(xyz))
        pipeline.result(algorithm.replace(min_cluster_size=2 * _MIN_CLUSTER_SIZE), Work())
        return pipeline

    tree = spanning_tree(
        after_another_size().prepared(wb.Recipe(), Work()).points, _MIN_SAMPLES, Work()
    )
    their_lengths = np.sort(peer._min_spanning_tree[:, 2])
    is_same_tree = np.allclose(np.sort(tree.squared_lengths) ** 0.5, their_lengths, rtol=1e-5)

    def race(case: str, seconds: float, labels: Labels, bar: float) -> Race:
        # The peer works in float32 and takes equally long links one at a time.
        agreement = adjusted_rand_score(labels, peer.labels_)
        check = (
            f"link lengths {'equal' if is_same_tree else 'DIFFER FROM'} the peer's, "
            f"adjusted Rand index {agreement:.3f}"
        )
        is_right = is_same_tree and agreement > 0.98
        return Race(case, seconds, "fast_hdbscan", theirs.seconds, bar, check, is_right)

    yield race("sweep", *timed(lambda fresh: wb.cluster(fresh, algorithm).labels, xyz.copy), 10)
    again = timed(lambda pipeline: pipeline.result(algorithm, Work()).labels, after_another_size)
    yield race("sweep, another min_cluster_size", *again, 50)
