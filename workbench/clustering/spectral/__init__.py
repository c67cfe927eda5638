"""Spectral clustering: the similarity graph, its Laplacian and the spectral embedding."""

from workbench.clustering.spectral.algorithm import Spectral as Spectral
