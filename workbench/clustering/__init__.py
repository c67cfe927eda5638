"""The clustering algorithms. A new one is a module here and a row in the table below."""

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.dbscan import DBSCAN
from workbench.clustering.kmeans import KMeans

ALGORITHMS: tuple[type[Algorithm], ...] = (
    DBSCAN,
    KMeans,
)
"""In the order in which they are offered. The first is the default."""
