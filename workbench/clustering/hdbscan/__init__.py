"""HDBSCAN: the minimum spanning tree, the condensed tree and the selection of clusters."""

from workbench.clustering.hdbscan.algorithm import HDBSCAN as HDBSCAN
