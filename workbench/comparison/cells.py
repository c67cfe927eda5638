"""The rows of a grid, the values that its cells share, and the run of one cell."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from workbench.analysis.scores import likely_truth, true_labels
from workbench.clustering.kmeans.algorithm import MAX_CLUSTERS, ClusterCount
from workbench.comparison.columns import Column, with_values
from workbench.core import jit
from workbench.core.arrays import Floats, Indices, Labels
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.labels import NOISE
from workbench.core.parameters import Length, ParameterError, Parameters, parameter
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.core.wording import duration
from workbench.core.work import Work
from workbench.pipeline.inputs import FURTHER_COLUMNS, CloudLike
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.recipe import AutoRecipe, Recipe
from workbench.pipeline.result import Result
from workbench.scale.naming import listed
from workbench.segmentation.colors import CLUSTER_COLORS, Coloring
from workbench.segmentation.ranking import cluster_means

FLAT_SAMPLES: Sequence[Path] = [
    SAMPLE_CLOUDS / f"{name}.csv" for name in ("circles", "moons", "blobs", "varied", "aniso")
]
ARI, SILHOUETTE = "ARI", "Silhouette"
NO_TRUTH = "there are no true labels to take centroids from"
RIGHT_FROM = 0.85
"""An adjusted Rand index (ARI) below this is marked."""
MEASURES = {
    ARI: "ARI: adjusted Rand index against the true labels. 1 is the same grouping, and 0 chance.",
    SILHOUETTE: "Silhouette: 1 means compact and separate. Long shapes score low.",
}


class Shared(Parameters):
    """Values for every cell whose own settings leave them automatic."""

    k: ClusterCount | None = parameter(
        None,
        "Number of clusters. Auto is a file's true number, if it has true labels",
        title="k",
        slider=(1, 50),
    )
    eps: Length | None = parameter(
        None, "Radius of DBSCAN and distance of Euclidean clustering", title="eps"
    )
    seeds: Annotated[int, Field(ge=1, le=20)] = parameter(
        1, "Give each file this many rows, each with another random seed"
    )


class Dataset:
    """A cloud, and the field that holds its true labels, if it has one."""

    def __init__(self, name: str, cloud: PointCloud, truth: str | None = None) -> None:
        self.name, self.cloud = name, cloud
        self.truth = likely_truth(cloud) if truth is None else truth
        self.true_ids: Labels | None = None
        """From 0 without gaps, or NOISE."""
        if self.truth:
            labels = true_labels(cloud.field(self.truth), self.truth)
            objects = np.unique(labels[labels >= 0])
            self.true_ids = np.where(labels < 0, NOISE, objects.searchsorted(labels)).astype(
                np.int32
            )
        self.true_count = 0 if self.true_ids is None else int(self.true_ids.max(initial=-1)) + 1

    @cached_property
    def true_centroids(self) -> Floats:
        if self.true_ids is None or self.true_count == 0:
            raise WorkbenchError(NO_TRUTH)
        invalid = self.cloud.invalid.rows
        ids = self.true_ids if invalid is None else np.where(invalid, NOISE, self.true_ids)
        means = cluster_means(self.cloud.positions, ids, self.true_count)
        return self.cloud.frame.to_source(means)

    def coloring(self) -> Coloring:
        """Along a row, the cluster that is most like a true one takes the same colour."""
        swatches: Indices = np.arange(self.true_count, dtype=np.int32) % len(CLUSTER_COLORS)
        earlier = None if self.true_ids is None else (self.true_ids, swatches)
        return Coloring(self.cloud.positions, earlier)


def named_clouds(given: CloudLike) -> list[tuple[str, CloudLike]]:
    """What `wb.compare` takes for its rows, each with a name. A folder stands for its files."""
    given = FLAT_SAMPLES if given is None else given
    if isinstance(given, Mapping) and all(map(_is_whole_cloud, given.values())):
        return [(str(name), each) for name, each in given.items()]
    is_several = isinstance(given, list | tuple | Iterator)
    items = list(given) if is_several else [given]
    if is_several and not all(map(_is_whole_cloud, items)):  # It is a list of points.
        items = [items]
    named: list[tuple[str, CloudLike]] = []
    for each in items:
        if isinstance(each, str | PathLike):
            named += [(path.name, path) for path in listed(each)]
        else:
            path = each.source.path if isinstance(each, PointCloud) else None
            named.append((path.name if path else f"Cloud {len(named) + 1}", each))
    return named


def _is_whole_cloud(item: CloudLike) -> bool:
    """If not, it is one point or one column."""
    if isinstance(item, str | PathLike | PointCloud | Mapping):
        return True
    return np.ndim(item) != 1 or bool(np.asarray(item).dtype.names)


class Row(NamedTuple):
    dataset: Dataset
    seed: int | None = None

    @property
    def title(self) -> str:
        return row_title(self.dataset.name, self.seed)


def row_title(name: str, seed: int | None) -> str:
    return name if seed is None else f"{name}, seed {seed}"


def seeds_of(shared: Shared) -> Iterable[int | None]:
    return range(shared.seeds) if shared.seeds > 1 else [None]


class Cell(NamedTuple):
    """It has either a result or a problem."""

    recipe: Recipe
    result: Result | None = None
    measure: str = ""
    """What the score is: "ARI" against the true labels, or else "Silhouette"."""
    score: float | None = None
    seconds: float = 0.0
    problem: str = ""

    @property
    def is_wrong(self) -> bool:
        return self.measure == ARI and self.score is not None and self.score < RIGHT_FROM

    @property
    def score_text(self) -> str:
        return f"{self.measure} {'–' if self.score is None else format(self.score, 'z.2f')}"

    @property
    def time_text(self) -> str:
        return duration(self.seconds)


def recipe_of(row: Row, column: Column, shared: Shared) -> Recipe:
    """The column's recipe, with the shared values. Cells with the same one need only one run."""
    dataset, recipe = row.dataset, column.recipe
    if isinstance(recipe, AutoRecipe):
        return recipe
    recipe = Pipeline(dataset.cloud).recipe_for(recipe, Work())
    algorithm, cloud = recipe.algorithm, dataset.cloud
    is_wide_array = FURTHER_COLUMNS in cloud.attributes and cloud.source.path is None
    if is_wide_array and not (recipe.stages or recipe.features):  # As in `wb.cluster`.
        recipe = Recipe(algorithm, features={"xyz": 1, FURTHER_COLUMNS: 1}, unit=recipe.unit)
    if column.starts_from_truth:
        return with_values(recipe, k=None, centers=dataset.true_centroids)
    k = shared.k or (dataset.true_count if 0 < dataset.true_count <= MAX_CLUSTERS else None)
    radius = "distance" if algorithm.command == "euclidean" else "eps"
    offered = {"k": None if getattr(algorithm, "centers", None) else k, radius: shared.eps}
    values = {}
    for spec in algorithm.specs():
        if offered.get(spec.name) and getattr(algorithm, spec.name) is None:
            values[spec.name] = offered[spec.name]
        elif spec.name == "seed" and row.seed is not None and spec.matters_in(algorithm):
            values["seed"] = getattr(algorithm, "seed") + row.seed  # noqa: B009
    return with_values(recipe, **values)


class CellCache:
    """Runs cells, and remembers them."""

    def __init__(self) -> None:
        self._cells: dict[tuple[Dataset, Recipe], Cell] = {}

    def known(self, row: Row, column: Column, shared: Shared) -> Cell | None:
        try:
            return self._cells.get((row.dataset, recipe_of(row, column, shared)))
        except (WorkbenchError, ParameterError) as error:
            return Cell(column.recipe, problem=str(error))

    def cell(self, row: Row, column: Column, shared: Shared, work: Work) -> Cell:
        if (cell := self.known(row, column, shared)) is None:
            recipe = recipe_of(row, column, shared)
            cell = self._cells[row.dataset, recipe] = _run(row.dataset, recipe, work)
        return cell

    def keep_only(self, cells: Iterable[Cell]) -> None:
        wanted = set(map(id, cells))
        self._cells = {key: cell for key, cell in self._cells.items() if id(cell) in wanted}


def _run(dataset: Dataset, recipe: Recipe, work: Work) -> Cell:
    try:
        kernels = jit.loaded_count()
        result, seconds = _timed(dataset.cloud, recipe, work)
        if jit.loaded_count() > kernels:  # That time was mostly the loading of machine code.
            result, seconds = _timed(dataset.cloud, recipe, work)
    except (WorkbenchError, ParameterError) as error:
        return Cell(recipe, problem=str(error))
    except MemoryError:
        return Cell(recipe, problem="there is not enough memory")
    result = result.with_colors(dataset.coloring(), work)
    if not dataset.truth:
        return Cell(recipe, result, SILHOUETTE, result.silhouette, seconds)
    try:
        return Cell(recipe, result, ARI, result.score(dataset.truth).adjusted_rand_index, seconds)
    except WorkbenchError:  # No point that was clustered has a true label.
        return Cell(recipe, result, ARI, None, seconds)


def _timed(cloud: PointCloud, recipe: Recipe, work: Work) -> tuple[Result, float]:
    """Each cell has a pipeline of its own, so that none gains by another's spatial index."""
    started = time.perf_counter()
    return Pipeline(cloud).result(recipe, work), time.perf_counter() - started
