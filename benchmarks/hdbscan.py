"""HDBSCAN against `hdbscan-rs`, the fastest package, and against a faster script of two others."""

from collections.abc import Iterator
from functools import partial

import hdbscan_rs
import numpy as np
import quitefastmst
from fast_hdbscan.hdbscan import clusters_from_spanning_tree
from sklearn.metrics import adjusted_rand_score

import workbench as wb
from benchmarks.race import Outcome, Race, Timed, timed
from benchmarks.scans import Scans
from workbench.clustering.hdbscan.spanning_tree import spanning_tree
from workbench.core.arrays import Floats, Labels
from workbench.core.work import Work
from workbench.pipeline.pipeline import Pipeline
from workbench.spatial.points import Points

_MIN_CLUSTER_SIZE, _MIN_SAMPLES = 50, 10
_OURS = wb.HDBSCAN(min_cluster_size=_MIN_CLUSTER_SIZE, min_samples=_MIN_SAMPLES)


def outcomes(scans: Scans) -> Iterator[Outcome]:
    yield from _races("sweep", scans.sweep)
    yield from _races("tile", scans.tile)


def _races(name: str, xyz: Floats) -> Iterator[Race]:
    peer = hdbscan_rs.HDBSCAN(min_cluster_size=_MIN_CLUSTER_SIZE, min_samples=_MIN_SAMPLES)
    package, script = timed(peer.fit_predict, xyz.copy), timed(_script, xyz.copy)
    ours = timed(lambda fresh: wb.cluster(fresh, _OURS).labels, xyz.copy)
    lengths = np.sort(spanning_tree(Points(xyz), _MIN_SAMPLES, Work()).squared_lengths) ** 0.5
    is_same_tree = np.allclose(lengths, np.sort(_their_tree(xyz)[:, 2]), rtol=1e-5)
    race = partial(_race, is_same_tree, script.answer)
    yield race(name, ours, "hdbscan-rs", package, 6)
    yield race(name, ours, "quitefastmst, then fast_hdbscan", script, 2)

    def after_another_size() -> Pipeline:
        pipeline = Pipeline(wb.PointCloud(xyz))
        pipeline.result(_OURS.replace(min_cluster_size=2 * _MIN_CLUSTER_SIZE), Work())
        return pipeline

    again = timed(lambda pipeline: pipeline.result(_OURS, Work()).labels, after_another_size)
    yield race(f"{name}, another min_cluster_size", again, "hdbscan-rs", package, 50)


def _their_tree(xyz: Floats) -> Floats:
    """A row of two points and a length for each edge. The peer does not count the point itself."""
    lengths, ends, *_ = quitefastmst.mst_euclid(xyz, _MIN_SAMPLES - 1)
    return np.column_stack([ends, lengths])


def _script(xyz: Floats) -> Labels:
    labels, *_ = clusters_from_spanning_tree(_their_tree(xyz), min_cluster_size=_MIN_CLUSTER_SIZE)
    return np.asarray(labels)


def _race(
    is_same_tree: bool,
    exact: Labels,
    case: str,
    ours: Timed[Labels],
    peer: str,
    theirs: Timed[Labels],
    bar: float,
) -> Race:
    """The script's labels are `exact` but for ties. Those of hdbscan-rs are not."""
    agreement, with_peer = (
        adjusted_rand_score(ours.answer, each) for each in (exact, theirs.answer)
    )
    check = (
        f"edge lengths {'equal' if is_same_tree else 'DIFFER FROM'} quitefastmst's, adjusted Rand "
        f"index {agreement:.3f} with the script and {with_peer:.3f} with this peer"
    )
    is_right = is_same_tree and agreement > 0.98
    return Race(case, ours.seconds, peer, theirs.seconds, bar, check, is_right)
