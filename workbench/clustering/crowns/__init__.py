"""Individual tree segmentation of airborne scans, and the buildings among the trees."""

from workbench.clustering.crowns.algorithm import TreeCrowns as TreeCrowns
from workbench.clustering.crowns.buildings import BuildingsAndTrees as BuildingsAndTrees
