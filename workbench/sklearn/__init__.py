"""scikit-learn's clustering estimators, with faster fits for data of up to six columns.

from workbench.sklearn import DBSCAN

labels = DBSCAN(eps=0.5, min_samples=10).fit_predict(points)
"""

from workbench.sklearn.density import DBSCAN, MeanShift
from workbench.sklearn.hdbscan import HDBSCAN
from workbench.sklearn.kmeans import BisectingKMeans, KMeans
from workbench.sklearn.mixture import GaussianMixture
from workbench.sklearn.spectral import SpectralClustering

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "BisectingKMeans",
    "GaussianMixture",
    "KMeans",
    "MeanShift",
    "SpectralClustering",
]
