"""Clouds for tests to use, and plain definitions to compare with."""

import numpy as np
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

UTM = np.array([596_648.0, 5_243_620.0, 310.0])


def blobs(count=600, groups=4, dimensions=3, seed=0, spread=0.4):
    """Round groups, well apart, and each point's group."""
    random = np.random.default_rng(seed)
    angles = 2 * np.pi * np.arange(groups) / groups
    centers = np.zeros((groups, dimensions))
    centers[:, 0], centers[:, 1] = groups * np.cos(angles), groups * np.sin(angles)
    truth = random.integers(groups, size=count)
    return 2 * centers[truth] + random.normal(0, spread, (count, dimensions)), truth


def scan(count=20_000, seed=0):
    """Ground that thins out with range, with objects on it, at a scanner's resolution."""
    random = np.random.default_rng(seed)
    reach, angle = random.exponential(8, count) + 1, random.uniform(0, 2 * np.pi, count)
    xyz = np.column_stack([reach * np.cos(angle), reach * np.sin(angle), np.zeros(count)])
    objects = random.uniform([-25, -25, 1], [25, 25, 3], (30, 3))
    xyz[::3] = objects[random.integers(30, size=len(xyz[::3]))]
    xyz[::3] += random.normal(0, 0.4, xyz[::3].shape)
    return np.round(xyz + random.normal(0, 0.02, xyz.shape), 2)


def awkward_clouds():
    some, _ = blobs(300)
    lattice = np.indices((7, 7, 3)).reshape(3, -1).T.astype(float)
    return {
        "one point": some[:1],
        "two points": some[:2],
        "all equal": np.tile(some[0], (200, 1)),
        "three places": np.tile(some[:3], (70, 1)),
        "duplicates": np.repeat(some[:60], 5, axis=0),
        "exact ties": lattice,
        "flat": some * [1, 1, 0],
        "two columns": some[:, :2],
        "a line": some * [1, 0, 0],
        "utm": some + UTM,
        "stray point": np.vstack([some, [[1e7, -1e7, 1e7]]]),
        "tiny": some * 1e-9,
    }


@st.composite
def lattice_clouds(draw, dimensions=(2, 3), most=250):
    """Points on a lattice, so that duplicates and exact ties abound; perhaps with a stray one."""
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    shape = draw(st.integers(1, most)), draw(st.sampled_from(dimensions))
    values = random.integers(0, draw(st.sampled_from([2, 5, 12, 40])), shape) * 0.25
    values[0] += draw(st.sampled_from([0, 0, 2.0**34]))
    return values + draw(st.sampled_from([0, -3, 2.0**22]))


def squared_distances(first, second):
    return cdist(first, second, "sqeuclidean")


def ranked(ids):
    """Renumber clusters largest first, ties to the lowest row."""
    ids = np.asarray(ids)
    present, first_rows, sizes = np.unique(ids[ids >= 0], return_index=True, return_counts=True)
    labels = ids.copy()
    for label, cluster in enumerate(present[np.lexsort([first_rows, -sizes])]):
        labels[ids == cluster] = label
    return labels


def same_partition(first, second):
    return np.array_equal(ranked(first), ranked(second))


def table_colors(result):
    return np.column_stack([result.table[name] for name in ("red", "green", "blue")])
