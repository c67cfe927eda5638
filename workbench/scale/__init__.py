"""Batches of files, and out-of-core clustering of a survey in tiles. Both run on Dask.

The defaults are here so that the front ends can show them without importing the rest.
"""

SUFFIX = ".ply"
"""The format of the outputs in a folder."""
TILE_POINTS = 1_000_000
