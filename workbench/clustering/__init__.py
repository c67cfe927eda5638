"""The clustering algorithms, which do unsupervised instance segmentation of a point cloud.

A new one is a package here and a row in the table below.
"""

from collections.abc import Sequence

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.crowns import BuildingsAndTrees, TreeCrowns
from workbench.clustering.dbscan import DBSCAN
from workbench.clustering.dbscan.euclidean import Euclidean
from workbench.clustering.dbscan.range_dbscan import RangeDBSCAN
from workbench.clustering.furniture import Furniture
from workbench.clustering.gmm import GaussianMixture
from workbench.clustering.hdbscan import HDBSCAN
from workbench.clustering.kmeans import KMeans
from workbench.clustering.kmeans.bisecting import BisectingKMeans
from workbench.clustering.kmeans.split_merge import SplitMerge
from workbench.clustering.kmedoids import KMedoids
from workbench.clustering.meanshift import MeanShift
from workbench.clustering.region_growing import RegionGrowing
from workbench.clustering.spectral import Spectral
from workbench.clustering.stems import Stems
from workbench.core.plugins import Registry, check_unused, checked_class

_BUILT_IN: tuple[type[Algorithm], ...] = (
    DBSCAN,
    HDBSCAN,
    Euclidean,
    RangeDBSCAN,
    RegionGrowing,
    TreeCrowns,
    BuildingsAndTrees,
    Furniture,
    KMeans,
    BisectingKMeans,
    SplitMerge,
    KMedoids,
    GaussianMixture,
    MeanShift,
    Spectral,
    Stems,
)


def _checked(plugin: object, others: Sequence[type[Algorithm]]) -> type[Algorithm]:
    kind = checked_class(plugin, (Algorithm,), "command")
    check_unused("command", kind.command, (each.command for each in others))
    check_unused("title", kind.title, (each.title for each in others))
    return kind


ALGORITHMS = Registry("workbench.algorithms", _checked, _BUILT_IN)
"""In the order in which they are offered. The first is the default."""
