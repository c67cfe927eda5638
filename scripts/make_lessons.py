"""Draws the pictures of docs/learn.md. Each panel is a real step, with its own caption."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

import workbench as wb
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.rendering.lettering import Lettering
from workbench.rendering.pictures import DARK, Size
from workbench.rendering.steps import StepPictures

_PANEL = 440, 290
_COLUMNS, _GAP = 2, 12
_TITLES, _CAPTIONS = Lettering(26), Lettering(20)


class Panel(NamedTuple):
    title: str
    step: wb.RunStep
    part: Callable[[StepPictures, Size], Image.Image] = StepPictures.scan
    caption: str = ""
    """For a second view of a step, in place of its caption."""


class Run:
    def __init__(self, sample: str, plan: wb.Algorithm | wb.Recipe, every: int = 1) -> None:
        """Among fewer points, a single one can be seen."""
        cloud = wb.read(SAMPLE_CLOUDS / sample)
        cloud = cloud.take(np.arange(0, len(cloud), every)) if every > 1 else cloud
        self.steps = list(wb.steps(cloud, plan))

    def __call__(self, line: str, index: int = 0) -> wb.RunStep:
        """One of the steps that carry out this line of the pseudocode."""
        return [step for step in self.steps if step.step.line == line][index]


def lessons() -> Iterator[tuple[str, list[Panel]]]:
    figure, embedding = StepPictures.figure, StepPictures.embedding
    run = Run("varied.csv", wb.KMeans(k=3, init="random", seed=3))
    yield (
        "kmeans",
        [
            Panel("Start from k centroids", run("start", -1)),
            Panel("E step: assign the points", run("assign", 1)),
            Panel("M step: move the centroids", run("update", 1)),
            Panel("Repeat until nothing moves", run("stop")),
        ],
    )
    run = Run("varied.csv", wb.KMeans(k=3, method="hartigan", init="random", seed=3), every=40)
    yield (
        "hartigan",
        [
            Panel("Compare two costs", run("compare")),
            Panel("Move one point", run("move")),
        ],
    )
    run = Run("moons.csv", wb.KMedoids(k=2), every=12)
    yield (
        "kmedoids",
        [
            Panel("Try a point as a medoid", run("try")),
            Panel("Swap if the total falls", run("swap")),
        ],
    )
    run = Run("aniso.csv", wb.GaussianMixture(k=3))
    yield (
        "mixture",
        [
            Panel("Start from k-means", run("start")),
            Panel("E step: share out each point", run("expect", 4)),
            Panel("M step: refit the Gaussians", run("maximise", 9)),
            Panel("Repeat until the fit is steady", run("label")),
        ],
    )
    run = Run("varied.csv", wb.MeanShift())
    yield (
        "meanshift",
        [
            Panel("A window moves to its mean", run("shift", 3)),
            Panel("It stops at a mode", run("converge")),
            Panel("Every seed does the same", run("shift", -18)),
            Panel("Each mode is a cluster", run("label")),
        ],
    )
    run = Run("moons.csv", wb.DBSCAN(eps=0.2, min_samples=11), every=5)
    yield (
        "dbscan",
        [
            Panel("Find the core points", run("core")),
            Panel("Expand a seed", run("expand")),
            Panel("Grow through the frontier", run("expand", 64)),
            Panel("Add the border points", run("border")),
        ],
    )
    run = Run("varied.csv", wb.HDBSCAN(min_cluster_size=15))
    cut, last = run("cut", 6), run("label")
    yield (
        "hdbscan",
        [
            Panel("Cluster at every distance", cut),
            Panel(
                "That is one cut through a tree",
                cut,
                figure,
                "The dashed line is that cut. A branch is a cluster, and its width is its "
                "number of points. Density rises downwards.",
            ),
            Panel(
                "Select the stable branches",
                last,
                figure,
                "A branch is stable if it keeps many points over a long range. It is selected "
                "if it is more stable than its descendants together.",
            ),
            Panel("Each has a density of its own", last),
        ],
    )
    run = Run("varied.csv", wb.Spectral(k=3))
    last = run("label")
    yield (
        "spectral",
        [
            Panel("Connect the neighbours", run("graph")),
            Panel("Find the lowest eigenvectors", run("eigenvectors")),
            Panel("Use them as coordinates", run("embed"), embedding),
            Panel("Run k-means there", run("update", -1), embedding),
            Panel("Go back to the cloud", last),
            Panel(
                "Few edges are cut",
                last,
                figure,
                "A bright cell is an edge between the points of its row and column. Nearly all "
                "lie in the blocks of the three clusters.",
            ),
        ],
    )
    run = Run("tabletop.ply", wb.Recipe(stages=[wb.PlaneGround()]))
    yield (
        "ransac",
        [
            Panel("Try planes through three points", run("count")),
            Panel("Refit the one with most inliers", run("refit")),
        ],
    )
    run = Run("terrain.laz", wb.Recipe(stages=[wb.TerrainGround()]))
    yield (
        "terrain",
        [
            Panel("A small window levels narrow objects", run("mark", 1)),
            Panel("A large one levels whole halls", run("mark", -1)),
        ],
    )


def draw(panels: list[Panel]) -> Image.Image:
    (width, height), top = _PANEL, _TITLES.line + _GAP
    captions = [_CAPTIONS.wrapped(each.caption or each.step.caption, width, 9) for each in panels]
    side = width + _GAP, top + height + _CAPTIONS.line * max(map(len, captions)) + _GAP
    rows = -(-len(panels) // _COLUMNS)
    image = Image.new("RGB", (side[0] * _COLUMNS + _GAP, side[1] * rows), DARK.background)
    for number, (panel, caption) in enumerate(zip(panels, captions, strict=True)):
        x, y = _GAP + number % _COLUMNS * side[0], number // _COLUMNS * side[1] + top
        image.paste(panel.part(StepPictures(panel.step, DARK), _PANEL), (x, y))
        middle, below = x + width / 2, y + height + _CAPTIONS.line * len(caption) / 2
        title = f"{number + 1}. {panel.title}"
        _TITLES.write(image, [title], (middle, y - _TITLES.line / 2), DARK.text)
        _CAPTIONS.write(image, caption, (middle, below), DARK.muted)
    return image


if __name__ == "__main__":
    default = Path(__file__).resolve().parents[1] / "docs" / "learn"
    (folder := Path(sys.argv[1]) if len(sys.argv) > 1 else default).mkdir(exist_ok=True)
    for name, panels in lessons():
        picture = draw(panels).quantize(256, Image.Quantize.FASTOCTREE)
        picture.save(folder / f"{name}.png", optimize=True)
