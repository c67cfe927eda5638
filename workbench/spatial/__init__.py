"""Spatial indexes, neighbour searches and normals, as functions from arrays to arrays."""
