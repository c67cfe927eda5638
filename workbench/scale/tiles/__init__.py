"""Out-of-core DBSCAN. docs/scale.md describes the passes, each of which is a set of tasks.

A *chunk* is a run of rows of one file, and a *tile* is a box in space. The *boundary* of a tile is
its points within eps of another tile, and its *halo* is the boundary points of other tiles within
eps of it. A *local cluster* is a connected part of a cluster within one tile.
"""
