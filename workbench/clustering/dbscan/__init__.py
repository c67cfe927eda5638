"""DBSCAN, and its variants Euclidean clustering and Range DBSCAN."""

from workbench.clustering.dbscan.algorithm import DBSCAN as DBSCAN
