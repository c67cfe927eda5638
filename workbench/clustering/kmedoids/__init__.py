"""k-medoids (PAM) with Minkowski distances."""

from workbench.clustering.kmedoids.algorithm import KMedoids as KMedoids
