"""Triangle meshes, and how each looks to a laser."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull

from workbench.core.arrays import Floats

Span = tuple[float, float]


@dataclass(frozen=True)
class Material:
    reflectivity: float
    """The share of the light that comes back when a beam meets it squarely."""
    loss: float = 0.01
    """The chance that a beam gives no echo at all, as when glass mirrors it away."""
    roughness: float = 0.0
    """The standard deviation of relief too fine for the mesh."""


@dataclass(frozen=True, eq=False)
class Part:
    triangles: Floats
    """(N, 3, 3): three corners each."""
    material: Material


Model = list[Part]


def hull(points: ArrayLike, material: Material) -> Part:
    """The smallest convex solid that holds the points."""
    corners = np.asarray(points, dtype=np.float64).reshape(-1, 3)
    return Part(corners[ConvexHull(corners).simplices], material)


def box(x: Span, y: Span, z: Span, material: Material) -> Part:
    return hull(list(product(x, y, z)), material)


def ellipsoid(center: ArrayLike, radii: ArrayLike, material: Material) -> Part:
    return hull(_ball(center, radii), material)


def rod(start: ArrayLike, end: ArrayLike, radius: float, material: Material) -> Part:
    """A cylinder with rounded ends."""
    return hull([_ball(start, radius), _ball(end, radius)], material)


def tiers(levels: Iterable[tuple[float, Span, Span, float]], material: Material) -> Part:
    """A solid stretched over rounded rectangles, each given as (z, x, y, corner radius)."""
    angles = np.linspace(0, 2 * np.pi, 24, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)])
    corners = [
        (corner_x, corner_y, z) + radius * circle
        for z, x, y, radius in levels
        for corner_x in (x[0] + radius, x[1] - radius)
        for corner_y in (y[0] + radius, y[1] - radius)
    ]
    return hull(corners, material)


def sheet(grid: Floats, material: Material) -> Part:
    """The surface through a (rows, columns, 3) grid of points."""
    near = np.stack([grid[:-1, :-1], grid[1:, :-1], grid[:-1, 1:]], axis=2)
    far = np.stack([grid[1:, 1:], grid[:-1, 1:], grid[1:, :-1]], axis=2)
    return Part(np.concatenate([near, far]).reshape(-1, 3, 3), material)


def rotation(heading: float) -> Floats:
    """The matrix of an anticlockwise turn about z, by `heading` degrees."""
    cos, sin = np.cos(np.radians(heading)), np.sin(np.radians(heading))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def place(model: Model, x: float, y: float, z: float, heading: float = 0.0) -> Model:
    """The model turned anticlockwise by `heading` degrees, with its origin moved to (x, y, z)."""
    turn = rotation(heading).T
    return [replace(part, triangles=part.triangles @ turn + (x, y, z)) for part in model]


def random_directions(count: int, rng: Generator) -> Floats:
    vectors = rng.normal(size=(count, 3))
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _ball(center: ArrayLike, radii: ArrayLike, count: int = 80) -> Floats:
    """Points spread evenly over an ellipsoid, along a Fibonacci spiral."""
    z = np.linspace(-1, 1, count)
    angles = np.arange(count) * np.pi * (3 - np.sqrt(5))
    girth = np.sqrt(1 - z**2)
    sphere = np.column_stack([girth * np.cos(angles), girth * np.sin(angles), z])
    return np.asarray(sphere * np.asarray(radii) + np.asarray(center), dtype=np.float64)
