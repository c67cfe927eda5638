"""What the front ends show of batches and tiles, without the time that loading those takes."""

from workbench.clustering.dbscan import DBSCAN
from workbench.clustering.dbscan.euclidean import Euclidean

SUFFIX = ".ply"
"""Of the outputs in a folder."""
TILE_POINTS = 1_000_000
TILEABLE = (DBSCAN, Euclidean)
