"""The Gaussian mixture model (GMM), fitted by expectation maximisation (EM)."""

from workbench.clustering.gmm.algorithm import GaussianMixture as GaussianMixture
