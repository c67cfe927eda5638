"""Trees from below: the parameters and steps of stem detection and crown growing."""

from collections.abc import Generator, Iterator
from functools import cache, partial

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.stems import growth
from workbench.clustering.stems.cylinders import LEAN_X, LEAN_Y, RADIUS, X, Y
from workbench.clustering.stems.detection import (
    Sample,
    Stem,
    StemFinder,
    Surroundings,
    upright_patches,
    voxel_centroids,
)
from workbench.core.arrays import AnyArray, Floats, Labels, Mask
from workbench.core.cloud import HEIGHT
from workbench.core.labels import NOISE, all_noise
from workbench.core.parameters import Length, parameter
from workbench.core.pointwise import POINTS_AT_ONCE, compressed, unclustered, via
from workbench.core.setup.model import level_axes
from workbench.core.step import Lines, Step
from workbench.core.textbook import Textbook
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.points import Points

_FIT_VOXEL = 0.7
_PATCH_VOXEL = 1.7
_HALO_VOXELS = 80
_GROWTH_STEPS = 8
_RING_SEGMENTS = 24


class Stems(Algorithm):
    """Individual trees in a terrestrial or handheld scan (TLS, MLS), with their diameter (DBH).

    Leaning, tapering cylinders are fitted with RANSAC to the upright surfaces in a slice above the
    ground. Each other point goes to the stem with the shortest path to it in a neighbour graph
    (Tao et al., 2015). The table gets `dbh`, `stem_x` and `stem_y`, which are NaN where they could
    not be measured. Use it after a ground stage; without one, the ground is taken to be level with
    the lowest point. Time and memory are close to O(N).

    >>> from math import cos, sin
    >>> stem = [[0.2 * cos(i), 0.2 * sin(i), i / 1000] for i in range(5000)]
    >>> wb.cluster(stem, wb.Stems()).table["dbh"].round(2)
    array([0.4])
    """

    command = "stems"
    title = "Tree stems (from below)"
    advice = "Finds the trees of a terrestrial or handheld scan by their stems, and measures DBH."
    metric = "clusters"
    needs_positions = True
    textbook = Textbook(
        "tree(x) = argmin_{s} g(x, s)",
        "g is the cost of the shortest path from the point x to the stem s, in a neighbour graph.",
        {
            "slice": "take a slice above the ground",
            "pieces": "find its pieces of upright surface",
            "fit": "fit a cylinder to each by RANSAC",
            "grow": "grow the trees along the shortest paths",
            "label": "other tall plants are trees too",
        },
        "Close to O(N) time and memory.",
    )

    breast_height: Length = parameter(
        1.3, "Height above the ground at which the diameter (DBH) is measured"
    )
    max_diameter: Length = parameter(2.5, "Diameter of the thickest stem", title="Max. diameter")
    min_height: Length = parameter(
        2.0,
        "Plants with no visible stem are trees if they are this tall, and otherwise noise",
        title="Min. tree height",
    )
    thickness: Length = parameter(
        3.0,
        "Thickness of the slice in which stems are sought. It starts at half of breast height",
        title="Slice thickness",
        advanced=True,
    )
    tolerance: Length = parameter(
        0.03,
        "Largest standard deviation of a stem's points from a cylinder, from noise and bark",
        title="Stem roughness",
        advanced=True,
    )
    voxel: Length = parameter(
        0.25, "Size of the voxels through which the crowns grow", title="Voxel size", advanced=True
    )
    max_gap: Length = parameter(
        1.5, "Widest gap that a crown can grow across", title="Max. gap", advanced=True
    )

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        level = points.levelled(work)
        heights = _heights_of(points, level)
        in_slice = (heights >= self.breast_height / 2) & (heights <= self._slice_top)
        yield Step(
            f"Stems are sought in the pale slice, which is {self.breast_height / 2:g} to "
            f"{self._slice_top:g} above the ground.",
            unclustered(len(points)),
            {"clusters": 0},
            highlight=lambda _: in_slice,
            line="slice",
        )
        stems: list[Stem] = []
        if in_slice.any():
            stems = yield from self._find_stems(level, heights, in_slice, work)
        yield from self._grow_trees(points, stems, heights, work)

    @property
    def halo(self) -> float:
        """A path can be longer, but hardly a crown is."""
        return _HALO_VOXELS * self.voxel

    @property
    def _slice_top(self) -> float:
        return self.breast_height / 2 + self.thickness

    def _find_stems(
        self, level: Points, heights: Floats, in_slice: Mask, work: Work
    ) -> Generator[Step, None, list[Stem]]:
        unit = self.tolerance
        xyz, heights = (compressed(each, in_slice, work) for each in (level.values, heights))
        for start, stop in work.in_turn(len(xyz), POINTS_AT_ONCE):
            xyz[start:stop] /= unit
            heights[start:stop] /= unit
        fine = voxel_centroids(Points(xyz, work), heights, _FIT_VOXEL, work)
        coarse = voxel_centroids(Points(fine.xyz, work), fine.heights, _PATCH_VOXEL, work)
        patches = upright_patches(coarse, work)

        @cache
        def patch_ids() -> Labels:
            ids, of_voxel = all_noise(len(level)), all_noise(len(coarse.xyz))
            for number, rows in enumerate(patches.members):
                of_voxel[rows] = number
            ids[in_slice] = of_voxel[coarse.voxel_of][fine.voxel_of]
            return ids

        yield Step(
            f"The normals in the slice show {counted(len(patches.members), 'piece')} of upright "
            "surface. Each may be part of a stem.",
            lambda _: patch_ids(),
            {"clusters": len(patches.members)},
            line="pieces",
        )
        breast_height, radius = self.breast_height / unit, self.max_diameter / 2 / unit
        return StemFinder(fine, patches, breast_height, self._reach / unit, radius, work).find(work)

    @property
    def _reach(self) -> float:
        """How far the slice and the ground can be from breast height."""
        return max(self._slice_top - self.breast_height, self.breast_height)

    def _grow_trees(
        self, points: Points, stems: list[Stem], heights: Floats, work: Work
    ) -> Iterator[Step]:
        voxels = voxel_centroids(points.levelled(work), heights, self.voxel, work)
        seeds = self._seeds(stems, voxels, work)
        axes = level_axes(points.setup.up)
        lines = partial(self._outlines, stems, axes)
        measured = sum(stem.is_measured for stem in stems)

        def step(caption: str, ids: Labels, line: str, count: int = len(stems)) -> Step:
            return Step(
                caption,
                via(voxels.voxel_of, ids),
                {"clusters": count},
                lines=lines,
                columns=lambda _: self._columns(stems, count, points),
                line=line,
                nbytes=ids.nbytes,
            )

        yield step(
            f"Fitted a cylinder to each piece, and kept the {counted(len(stems), 'stem')} that are "
            "long and hollow. The rings are at breast height.",
            seeds,
            "fit",
        )
        gap = self.max_gap / self.voxel
        graph = growth.neighbor_graph(voxels.xyz / self.voxel, gap, work)
        # Paths start on the ground too, so that undergrowth is not added to the nearest tree.
        is_source = (seeds != NOISE) | (voxels.heights < self.breast_height / 2)
        costs, sources = growth.shortest_paths(graph, is_source, gap, work)
        ids = seeds.take(sources)
        if stems:
            grown = np.sort(costs[ids != NOISE])
            for number in range(1, _GROWTH_STEPS):
                limit = grown[len(grown) * number // _GROWTH_STEPS]
                yield step(
                    "The trees grow along the shortest paths from their stems, and have reached "
                    f"{number / _GROWTH_STEPS:.0%} of their voxels.",
                    np.where(costs <= limit, ids, np.int32(NOISE)),
                    "grow",
                )
        others = self._other_trees(graph, ids == NOISE, voxels.heights, sources, work)
        count = len(stems) + int(others.max()) + 1
        yield step(
            f"Found {counted(count, 'tree')}: {measured:,} with a diameter, and "
            f"{count - measured:,} whose stem is too hidden or thin to measure. Undergrowth is "
            "noise (grey).",
            np.where(others == NOISE, ids, others + np.int32(len(stems))),
            "label",
            count,
        )

    def _seeds(self, stems: list[Stem], voxels: Sample, work: Work) -> Labels:
        """Gives each stem its voxels, from the ground to the top of the slice."""
        seeds, unit = all_noise(len(voxels.xyz)), self.tolerance
        if stems:
            low = np.flatnonzero(voxels.heights <= self._slice_top + self.voxel)
            around = Surroundings(voxels.xyz[low] / unit, work)
            # The narrow margin comes last, so that a stem keeps its own voxels from its neighbour.
            for margin in (self.voxel / 2 / unit, 1.0):
                for number, stem in enumerate(stems):
                    rows = around.of(stem.model, stem.elevation, self._reach / unit, margin)
                    seeds[low[rows]] = number
        return seeds

    def _other_trees(
        self, graph: growth.Graph, is_free: Mask, heights: Floats, sources: Labels, work: Work
    ) -> Labels:
        """Numbers the tall plants that no stem has reached, such as saplings hidden by foliage."""
        # They are told apart above the undergrowth, which would connect them all.
        is_high = is_free & (heights >= min(self.breast_height, self.min_height))
        ids = growth.watershed(graph, is_high, heights, self.min_height, work)
        of_source = all_noise(len(ids))
        of_source[sources[ids != NOISE]] = ids[ids != NOISE]
        return np.where(is_high, ids, of_source[sources])

    def _columns(self, stems: list[Stem], count: int, points: Points) -> dict[str, AnyArray]:
        dbh, centers = np.full(count, np.nan), np.full((count, 3), np.nan)
        for number, (_, elevation, section, is_measured) in enumerate(stems):
            centers[number] = section[X], section[Y], elevation
            dbh[number] = 2 * section[RADIUS] * self.tolerance if is_measured else np.nan
        x, y, z = points.to_source(centers * self.tolerance @ level_axes(points.setup.up)).T
        classes = np.full(count, "vegetation")
        return {"class": classes, "dbh": dbh, "stem_x": x, "stem_y": y, "stem_z": z}

    def _outlines(self, stems: list[Stem], axes: Floats) -> Lines:
        """Each stem's ring at breast height, and its axis through the slice."""
        angles = np.linspace(0, 2 * np.pi, _RING_SEGMENTS + 1)
        circle = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
        ends = (np.array([[0], [self._slice_top]]) - self.breast_height) / self.tolerance
        segments = np.empty((len(stems), _RING_SEGMENTS + 1, 2, 3))
        for own, (model, elevation, section, _) in zip(segments, stems, strict=True):
            center = np.array([section[X], section[Y], elevation])
            ring = center + section[RADIUS] * circle
            own[1:, 0], own[1:, 1] = ring[:-1], ring[1:]
            own[0] = center + ends * (model[LEAN_X], model[LEAN_Y], 1)
        ids = np.arange(len(stems), dtype=np.int32).repeat(_RING_SEGMENTS + 1)
        return Lines(segments.reshape(-1, 2, 3) * self.tolerance @ axes, ids)


def _heights_of(points: Points, level: Points) -> Floats:
    heights = points.field(HEIGHT)
    if heights is None:
        return np.asarray(level.values[:, 2] - level.low[2])
    return np.nan_to_num(np.asarray(heights, np.float64), nan=0.0)
