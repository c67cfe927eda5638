"""Region growing: its parameters and its steps."""

from collections.abc import Iterator
from functools import cache
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from workbench.clustering.algorithm import Algorithm
from workbench.clustering.region_growing.regions import (
    Borders,
    Regions,
    curvatures_of,
    find_borders,
    find_patches,
    merge_regions,
    patches_as_regions,
)
from workbench.core.arrays import Bytes, Floats, Indices
from workbench.core.labels import NOISE
from workbench.core.parameters import parameter
from workbench.core.pointwise import unclustered
from workbench.core.step import Step
from workbench.core.textbook import Textbook
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.normals import MAX_NORMAL_NEIGHBORS, cached_normals
from workbench.spatial.points import Points
from workbench.spatial.reordering import reordered
from workbench.spatial.visibility import Side, likely_side, normals_towards

_PALEST_CURVATURE = 40


class RegionGrowing(Algorithm):
    """Region growing segmentation: clusters are smooth surfaces that no sharp edge divides.

    Each point gets a normal and a curvature from its nearest neighbours. Regions grow from the
    flattest points, and merge unless their border bends by `angle` more than the smaller region
    does. With `convex` only concave edges count, as in LCCP (Stein et al., 2014): the faces of a
    box then merge, but not with the table under it. For (N, 3) positions the result has (N,)
    labels, with -1 for noise. Time and memory are close to O(N `neighbors`).

    >>> floor = [[x, y, 0] for x in range(1, 30) for y in range(30)]
    >>> wall = [[0, y, z] for z in range(1, 30) for y in range(30)]
    >>> wb.cluster(floor + wall, wb.RegionGrowing()).cluster_count
    2
    """

    command = "region-growing"
    title = "Region growing"
    advice = "Grows smooth surfaces up to their sharp edges. It can separate objects that touch."
    metric = "clusters"
    needs_positions = True
    textbook = Textbook(
        "A and B merge ⇔ κ(border) − κ(A) < θ",
        "κ is the mean curvature in degrees, A the smaller region, and θ the edge angle.",
        {
            "normals": "fit a normal to each point's neighbours",
            "curvature": "curvature ← how much those normals turn",
            "seeds": "grow a region around each flattest point",
            "repeat": "until no region merges:",
            "merge": "  merge each across its smoothest border",
            "label": "regions that stay too small are noise",
        },
        "Close to O(N k) time and memory, for k neighbours.",
    )

    angle: Annotated[float, Field(ge=0, le=90)] = parameter(
        12.0,
        "Smoothness threshold in degrees: regions stay separate if their border bends this much "
        "more than the surface beside it",
        title="Edge angle",
        slider=(2, 40),
    )
    convex: bool = parameter(
        False,
        "Grow across convex edges and stop only at concave ones (LCCP), to get whole objects "
        "instead of single faces",
        title="Cross convex edges",
    )
    neighbors: Annotated[int, Field(ge=3, le=MAX_NORMAL_NEIGHBORS)] = parameter(
        30,
        "Number of nearest neighbours used to estimate each normal. More neighbours smooth both "
        "noise and edges",
        title="Neighbours",
        slider=(5, 100),
    )
    facing: Side | None = parameter(
        None,
        "Orient the normals towards the sensor (origin), upwards (up), or to the side that is "
        "visible from around (outside), for a scan fused from several views",
        advanced=True,
        only_if={"convex": (True,)},
    )
    neck: Annotated[float, Field(ge=0, le=1)] = parameter(
        0.05,
        "Keep two regions separate if they meet at a narrow neck, whose width is about this "
        "fraction of the smaller region's width or less",
        slider=(0, 0.3),
        advanced=True,
    )

    def resolved(self, points: Points, work: Work) -> Self:
        if self.convex and self.facing is None:
            return self.replace(facing=likely_side(points))
        return self

    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        tree, surface = points.tree(work), cached_normals(points, self.neighbors, work)
        rows, k = tree.rows, surface.neighbors.shape[1]

        @cache
        def normal_colors() -> Bytes:
            normals = normals_towards(self.facing or likely_side(points), points, surface, Work())
            return (127.5 * normals + 128).astype(np.uint8)

        yield Step(
            f"Estimated each point's normal from its {counted(k, 'nearest neighbour')}. The "
            "colours red, green and blue show the normal's x, y and z.",
            unclustered(len(rows)),
            {"clusters": 0},
            colors=reordered(rows, lambda places: normal_colors()[places]),
            line="normals",
        )

        def oversegment() -> tuple[Floats, Indices, Borders]:
            oriented = surface
            if self.convex and self.facing:
                oriented = surface._replace(
                    normals=normals_towards(self.facing, points, surface, work)
                )
            curvatures = curvatures_of(oriented, self.convex, work)
            patches = find_patches(surface, curvatures, work)
            return curvatures, patches, find_borders(surface, curvatures, patches, work)

        curvatures, patches, borders = points.remember(
            "patches", oversegment, (k, self.convex, self.facing)
        )

        sharpness = reordered(
            rows, lambda places: np.minimum(curvatures[places] / _PALEST_CURVATURE, 1) ** 2
        )
        yield Step(
            "Pale points lie on concave edges, for example where two objects meet. Convex edges, "
            "like those of a box, are ignored."
            if self.convex
            else "Pale points have high curvature: they lie on edges, where the normals change "
            "quickly.",
            unclustered(len(rows)),
            {"clusters": 0},
            highlight=sharpness,
            line="curvature",
        )

        def step(caption: str, regions: Regions, line: str, least: int = 0) -> Step:
            is_large = regions.sizes >= least
            ids = np.where(is_large, regions.ids, np.int32(NOISE))[regions.of_patch]
            return Step(
                caption,
                reordered(rows, lambda places: ids.take(patches[places])),
                {"clusters": int(is_large.sum())},
                highlight=sharpness if least else None,
                highlight_meaning="concave edges" if self.convex else "edges",
                line=line,
                nbytes=ids.nbytes,
            )

        regions = seeds = patches_as_regions(patches, curvatures, work)
        yield step(
            "Each point followed its neighbour with the lowest curvature. That gives "
            f"{counted(len(seeds.ids), 'seed')}, each with a small region around it.",
            seeds,
            "seeds",
        )
        rounds = merge_regions(seeds, borders, k, self.angle, self.neck, work)
        for number, regions in enumerate(rounds, start=1):
            yield step(
                f"Round {number}: regions merged with a larger neighbour across their smoothest "
                "border, unless it is a sharp edge. That leaves "
                f"{counted(len(regions.ids), 'region')}.",
                regions,
                "merge",
            )
        is_small = regions.sizes < k
        yield step(
            f"Found {counted(int((~is_small).sum()), 'cluster')}, separated by gaps or by edges "
            f"of at least {self.angle:g}°. That leaves "
            f"{counted(int(regions.sizes[is_small].sum()), 'point')} as noise (grey).",
            regions,
            "label",
            least=k,
        )
