"""The clustering algorithms. A new one is a module here and a row in the table below."""

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.dbscan import DBSCAN
from workbench.clustering.dbscan.euclidean import Euclidean
from workbench.clustering.dbscan.range_dbscan import RangeDBSCAN
from workbench.clustering.gmm import GaussianMixture
from workbench.clustering.hdbscan import HDBSCAN
from workbench.clustering.kmeans import KMeans
from workbench.clustering.kmeans.bisecting import BisectingKMeans
from workbench.clustering.kmeans.split_merge import SplitMerge
from workbench.clustering.kmedoids import KMedoids
from workbench.clustering.meanshift import MeanShift
from workbench.clustering.region_growing import RegionGrowing
from workbench.clustering.spectral import Spectral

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
