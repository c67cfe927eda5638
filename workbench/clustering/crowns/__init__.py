"""Individual tree segmentation of airborne scans, and the buildings among the trees."""

from workbench.clustering.crowns.algorithm import TreeCrowns as TreeCrowns
