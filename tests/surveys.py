"""Simulated airborne scans of trees and houses on a slope, with each return's true object."""

import numpy as np

import workbench as wb
from tests.clouds import UTM

SPACING = 22


def suburb(density, side=4, seed=0, houses=True):
    """Gabled houses and round trees take turns on a grid. A pulse may pass on through a tree.

    Gives the cloud and the objects' x, y, height and whether each is a house.
    """
    random = np.random.default_rng(seed)
    step, extent = density**-0.5, side * SPACING
    x, y = random.normal(np.mgrid[0:extent:step, 0:extent:step].reshape(2, -1), step / 4)
    z, truth, objects = np.zeros(len(x)), np.full(len(x), -2), []
    for number, place in enumerate(np.ndindex(side, side)):
        east, north = (np.array(place) + random.uniform(0.45, 0.55, 2)) * SPACING
        offsets = (x - east + 1j * (y - north)) * np.exp(1j * random.uniform(0, np.pi))
        if is_house := houses and sum(place) % 2 == 0:
            hit, top = (abs(offsets.real) < 7) & (abs(offsets.imag) < 5), random.uniform(7, 10)
            z[hit] = top - 0.7 * abs(offsets.imag[hit]) + 0.1 * (east - x[hit])
            z[abs(offsets - 3 - 1j) < 0.5] = top + 2.5  # A chimney.
        else:
            radius, top = random.uniform(3, 4.5), random.uniform(10, 20)
            hit = abs(offsets) < radius
            z[hit] = (
                top - 6 * (abs(offsets[hit]) / radius) ** 1.5 - random.exponential(0.5, hit.sum())
            )
        truth[hit] = number
        objects.append((east + UTM[0], north + UTM[1], top, is_house))
    objects = np.array(objects)
    passes = (truth >= 0) & (objects[truth, 3] == 0) & (random.random(len(x)) < 0.5)
    rows = np.append(np.arange(len(x)), np.flatnonzero(passes))
    z = np.append(z, np.zeros(passes.sum())) + 0.1 * x[rows] + random.normal(0, 0.03, len(rows))
    fields = {
        "truth": np.append(truth, np.full(passes.sum(), -2)),
        "return_number": 1 + (np.arange(len(rows)) >= len(x)),
        "number_of_returns": 1 + passes[rows],
    }
    xyz = np.round(np.column_stack([x[rows], y[rows], z]) + UTM, 2)
    return wb.PointCloud(xyz, attributes=fields).with_setup(unit="m", up="+z"), objects
