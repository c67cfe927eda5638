"""Runs a recipe on a survey that is larger than memory. docs/scale.md describes the passes.

A *chunk* is a run of rows of one file, and a *tile* is a box in space. The *halo* of a tile is the
points around it that can affect its own. A *local cluster* is the part of a cluster in one tile.
"""
