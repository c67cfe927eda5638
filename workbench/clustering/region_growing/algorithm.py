"""Region growing on normals, optionally across convex edges as in LCCP (Stein and others, 2014)."""

from collections.abc import Iterator
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.region_growing.regions import (
    Borders,
    Regions,
    find_borders,
    find_patches,
    measure_bends,
    merge_regions,
    patches_as_regions,
)
from workbench.core.arrays import Bytes, Floats, Indices, Labels
from workbench.core.labels import NOISE, all_noise
from workbench.core.parameters import parameter
from workbench.core.step import Step
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.normals import (
    MOST_FITTED,
    Facing,
    likely_facing,
    oriented_normals,
    shared_surface,
)
from workbench.spatial.ordering import in_input_order
from workbench.spatial.points import Points

_PALEST_BEND = 40


class RegionGrowing(Algorithm):
    """Clusters are stretches of surface that no edge divides.

    Each point gets a normal and a bend from its nearest points, so all lengths follow the local
    spacing. Patches form around the flattest points, and merge unless their border bends by `angle`
    more than the smaller one does inside. With `convex` only concave bends count: the faces of a
    box then merge, but not with what it stands on. Time and memory are close to linear.
    """

    command = "region-growing"
    title = "Region growing"
    advice = "Follows surfaces up to their edges, and can separate objects that touch."
    metric = "clusters"
    needs_positions = True

    angle: Annotated[float, Field(ge=0, le=90)] = parameter(
        12.0,
        "A border is an edge if it bends by this many degrees more than the surface beside it",
        title="Edge angle",
        slider=(2, 40),
    )
    convex: bool = parameter(
        False,
        "Grow over convex edges and stop only at concave ones, to get objects rather than faces",
        title="Cross convex edges",
    )
    neighbors: Annotated[int, Field(ge=3, le=MOST_FITTED)] = parameter(
        30,
        "Nearest points that give each point its normal; more smooth out both noise and edges",
        title="Neighbours",
        slider=(5, 100),
    )
    facing: Facing | None = parameter(
        None,
        "Surfaces were seen from the sensor (origin), or from above (up)",
        advanced=True,
        only_if={"convex": (True,)},
    )
    neck: Annotated[float, Field(ge=0, le=1)] = parameter(
        0.05,
        "Borders not much longer than this share of a region's width count as edges",
        slider=(0, 0.3),
        advanced=True,
    )

    def resolved(self, points: Points, work: Work) -> Self:
        if self.convex and self.facing is None:
            return self.replace(facing=likely_facing(points))
        return self

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        tree, surface = points.tree(work), shared_surface(points, self.neighbors, work)
        rows, k = tree.rows, surface.neighbors.shape[1]

        def unclustered(_: Work) -> Labels:
            return all_noise(len(rows))

        def normal_colors(work: Work) -> Bytes:
            normals = oriented_normals(points, surface, self.facing or likely_facing(points), work)
            return in_input_order(rows, (127.5 * normals + 128).astype(np.uint8), work)

        yield Step(
            f"Fitted a plane to each point's {counted(k, 'nearest point')}. Colours show which way "
            "it faces: its normal's x, y and z are red, green and blue.",
            unclustered,
            {"clusters": 0},
            colors=normal_colors,
        )

        def cut_up() -> tuple[Floats, Indices, Borders]:
            sided = surface
            if self.convex and self.facing:
                sided = surface._replace(
                    normals=oriented_normals(points, surface, self.facing, work)
                )
            bends = measure_bends(sided, self.convex, work)
            patches = find_patches(surface, bends, work)
            return bends, patches, find_borders(surface, bends, patches, work)

        bends, patches, borders = points.remember("patches", cut_up, (k, self.convex, self.facing))

        def sharpness(work: Work) -> Floats:
            return in_input_order(rows, np.minimum(bends / _PALEST_BEND, 1) ** 2, work)

        yield Step(
            "Pale points lie in concave creases, as where one object meets another. Convex edges, "
            "like those of a box, do not count."
            if self.convex
            else "Pale points lie on edges: their normals differ most from their neighbours'.",
            unclustered,
            {"clusters": 0},
            highlight=sharpness,
        )

        def step(caption: str, regions: Regions, least: int = 0) -> Step:
            is_large = regions.sizes >= least
            ids = np.where(is_large, regions.ids, np.int32(NOISE))[regions.of_patch]
            return Step(
                caption,
                lambda work: in_input_order(rows, ids.take(patches), work),
                {"clusters": int(is_large.sum())},
                highlight=sharpness if least else None,
                highlight_meaning="creases" if self.convex else "edges",
                nbytes=ids.nbytes,
            )

        regions = seeds = patches_as_regions(patches, bends)
        yield step(
            "Each point followed its flattest neighbour, away from the edges. That leads to "
            f"{counted(len(seeds.ids), 'seed')}, each with a small region around it.",
            seeds,
        )
        rounds = merge_regions(seeds, borders, k, self.angle, self.neck, work)
        for number, regions in enumerate(rounds, start=1):
            yield step(
                f"Round {number}: regions joined a larger neighbour across their flattest border, "
                f"unless that is an edge. That leaves {counted(len(regions.ids), 'region')}.",
                regions,
            )
        is_small = regions.sizes < k
        yield step(
            f"Found {counted(int((~is_small).sum()), 'cluster')}, parted by gaps or by borders "
            f"that bend at least {self.angle:g}° more than the surface. That leaves "
            f"{counted(int(regions.sizes[is_small].sum()), 'stray point')} as noise (grey).",
            regions,
            least=k,
        )
