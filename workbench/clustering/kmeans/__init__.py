"""k-means, and its variants bisecting k-means and split-and-merge (ISODATA)."""

from workbench.clustering.kmeans.algorithm import KMeans as KMeans
