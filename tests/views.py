"""Simulated views of simple solids from a sensor at the origin, which looks along y and down."""

import numpy as np

TABLE = -0.5


def box(x, y, z):
    """Each is a span; heights count from the table."""
    low, high = np.array([x, y, np.add(z, TABLE)]).T

    def ranges(rays):
        near = np.minimum(low / rays, high / rays).max(axis=1)
        far = np.maximum(low / rays, high / rays).min(axis=1)
        return np.where(near < far, near, np.inf)

    return ranges


def bowl(x, y, radius):
    """The lower half of a thin sphere."""
    center = np.array([x, y, TABLE + radius])

    def ranges(rays):
        along = rays @ center
        square = along**2 - center @ center + radius**2
        hits = along[:, None] + np.sqrt(np.maximum(square, 0))[:, None] * [-1, 1]
        is_solid = (square[:, None] > 0) & (hits * rays[:, 2:] < center[2])
        return np.where(is_solid, hits, np.inf).min(axis=1)

    return ranges


def view(*solids, noise=0.0007):
    """The points, and the solid that each lies on, or -2 for the table."""
    across, down = np.mgrid[-0.301:0.3:0.0025, -1.1:-0.4:0.003].reshape(2, -1)
    rays = np.column_stack([across, np.ones_like(across), down])
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    ranges = np.array([TABLE / rays[:, 2], *(solid(rays) for solid in solids)])
    nearest = ranges.argmin(axis=0)
    measured = np.random.default_rng(0).normal(ranges.min(axis=0), noise)
    return rays * measured[:, None], np.where(nearest == 0, -2, nearest - 1)


def overlaps(truth, labels):
    """Each true object's intersection over union with the cluster that holds most of it."""
    found = []
    for number in range(truth.max() + 1):
        inside = truth == number
        cluster = labels == np.bincount(labels[inside & (labels >= 0)], minlength=1).argmax()
        found.append((inside & cluster).sum() / (inside | cluster).sum())
    return np.array(found)
