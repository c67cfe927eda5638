"""Simulated airborne scans of difficult ground. Each is its points, and which are ground."""

import numpy as np
from scipy.spatial import KDTree

from tests.clouds import UTM


class Site:
    def __init__(self, level, density, side=200, seed=0):
        self.random, self.side = np.random.default_rng(seed), side
        lattice = np.mgrid[0 : side : density**-0.5, 0 : side : density**-0.5].reshape(2, -1)
        self.x, self.y = self.random.normal(lattice, 0.3 * density**-0.5)
        self.level = level(self.x, self.y) + 0.2 * np.sin(self.x / 5) * np.sin(self.y / 7)
        self.z = self.level.copy()

    def inside(self, x, y, length, width):
        return (abs(self.x - x) < length / 2) & (abs(self.y - y) < width / 2)

    def build(self, x, y, length, width, height, pitch=0.0):
        hit = self.inside(x, y, length, width)
        self.z[hit] = (
            self.level[hit].max(initial=0) + height + pitch * (width / 2 - abs(self.y[hit] - y))
        )
        return self

    def plant(self, count, cover=0.7):
        tree = KDTree(np.column_stack([self.x, self.y]), balanced_tree=False)
        for x, y, radius in self.random.uniform([0, 0, 2], [self.side, self.side, 6], (count, 3)):
            hit = np.sort(np.array(tree.query_ball_point((x, y), radius), int))
            hit = hit[self.random.random(len(hit)) < cover]
            crown = self.level[hit] + radius * self.random.uniform(0.5, 3, len(hit))
            self.z[hit] = np.maximum(self.z[hit], crown)
        return self

    def sink(self, where, share, least, most):
        """Echoes that came back late."""
        hit = where & (self.random.random(len(self.z)) < share)
        self.z[hit] = self.level[hit] - self.random.uniform(least, most, hit.sum())
        return self

    def scan(self, gap=False):
        xyz = np.column_stack([self.x, self.y, self.random.normal(self.z, 0.05)]) + UTM
        seen = ~np.broadcast_to(gap, len(xyz))
        return xyz[seen], (self.z == self.level)[seen]


def quarry(density):
    """Benches with faces of 70 degrees, round a pit with bays and spurs."""

    def level(x, y):
        outward = np.hypot(x - 150, y - 130) + 9 * np.sin(x / 14) + 8 * np.cos(y / 11)
        return sum(11 * np.clip((outward - at) / 4, 0, 1) for at in (40, 62, 80, 110))

    return Site(level, density, 300).plant(100).scan()


def cliffs(density):
    """Narrow benches with rough, nearly vertical faces, and a few trees."""

    def level(x, y):
        inward = y + 14 * np.sin(x / 19) + 2 * np.sin(x / 3.1) + 0.8 * np.sin(x / 1.1 + y / 1.7)
        faces = (40, 1.5, 6), (52, 3, 18), (61, 1, 3), (95, 6, 14), (108, 2, 9), (125, 4, 22)
        return 0.05 * x + sum(rise * np.clip((inward - at) / run, 0, 1) for at, run, rise in faces)

    return Site(level, density).plant(45).scan()


def embankments(density):
    """A road and a narrow dyke on banks, and a ditch."""

    def level(x, y):
        road = np.clip((17 - abs(x - 80 - 0.3 * y)) / 1.5, 0, 8)
        dyke = np.clip((7.5 - abs(y - 200 + 0.2 * x)) / 1.5, 0, 4)
        return np.maximum(road, dyke) - np.clip(3 - abs(x - 240) / 1.5, 0, 2)

    return Site(level, density, 300).plant(90).scan()


def mountain(density):
    """Wooded slopes of 40 degrees, with a sharp ridge and a ravine."""
    site = Site(lambda x, y: 0.8 * abs(abs(x - 70 + 10 * np.sin(y / 30)) - 80) + 0.2 * y, density)
    return site.plant(400).build(110, 60, 12, 9, 3, 0.6).scan()


def forest(density):
    return Site(lambda x, y: 0.2 * x + 5 * np.sin(y / 25), density).plant(2000, 0.55).scan()


def town(density):
    """Houses, cars and a hall of 50 by 70 m."""
    site = Site(lambda x, y: 0.04 * x + 3.0 * (y > 170), density).build(140, 60, 70, 50, 9)
    for x in range(15, 100, 22):
        for y in range(15, 160, 24):
            site.build(x, y, 16, 12, 3 + x % 7, 0.6).build(x, y + 11, 4.5, 2, 1.4)
    return site.build(150, 130, 40, 25, 5).build(150, 130, 15, 15, 20).plant(60).scan()


def bridge(density):
    site = Site(lambda x, y: np.clip((abs(x - 100) - 20) / 2, 0, 8), density)
    deck = site.inside(100, 100, 68, 12)
    site.z[deck] = 8.1
    return site.plant(40).scan()


def low_outliers(density):
    """Some everywhere, and two clumps beside large buildings and a gap in the data."""
    site = Site(lambda x, y: 0.03 * y, density, 160).build(50, 60, 60, 30, 15)
    site.build(120, 110, 35, 50, 12).plant(30).sink(True, 0.003, 3, 40)
    site.sink(site.inside(60, 90, 22, 16), 0.6, 15, 30)
    site.sink(site.inside(120, 40, 9, 9), 1, 12, 12.5)
    return site.scan(gap=site.inside(40, 32, 90, 26) | site.inside(80, 130, 20, 60))


SITES = (quarry, cliffs, embankments, mountain, forest, town, bridge, low_outliers)


def kappa(true, found):
    chance = true.mean() * found.mean() + (1 - true.mean()) * (1 - found.mean())
    return ((true == found).mean() - chance) / (1 - chance)
