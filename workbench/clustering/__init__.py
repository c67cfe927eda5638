"""The clustering algorithms. A new one is a module here and a row in the table below."""

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.bisecting import BisectingKMeans
from workbench.clustering.dbscan import DBSCAN
from workbench.clustering.euclidean import Euclidean
from workbench.clustering.gmm import GaussianMixture
from workbench.clustering.hdbscan import HDBSCAN
from workbench.clustering.kmeans import KMeans
from workbench.clustering.kmedoids import KMedoids
from workbench.clustering.meanshift import MeanShift
from workbench.clustering.range_dbscan import RangeDBSCAN
from workbench.clustering.region_growing import RegionGrowing
from workbench.clustering.spectral import Spectral
from workbench.clustering.split_merge import SplitMerge

ALGORITHMS: tuple[type[Algorithm], ...] = (
    DBSCAN,
    HDBSCAN,
    Euclidean,
    RangeDBSCAN,
    RegionGrowing,
    KMeans,
    BisectingKMeans,
    SplitMerge,
    KMedoids,
    GaussianMixture,
    MeanShift,
    Spectral,
)
"""In the order in which they are offered. The first is the default."""
