"""Small jobs on the samples that together call every kernel, as real jobs call it.

A kernel is compiled for the types of its arguments, and for the number of features. Running real
code finds those, so no list of signatures has to be kept up to date.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from workbench import api, formats
from workbench.clustering import ALGORITHMS
from workbench.clustering.algorithm import Algorithm
from workbench.clustering.dbscan.algorithm import DBSCAN
from workbench.clustering.meanshift.shifting import sums_by_subtree
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.core.work import Work
from workbench.document.report import report
from workbench.document.warm_up import finished_run, small_cloud
from workbench.pipeline.recipe import AutoRecipe, Recipe
from workbench.pipeline.recipe_file import load_recipe
from workbench.pipeline.result import Result
from workbench.rendering.camera import Camera
from workbench.rendering.region import Region
from workbench.spatial.points import Points
from workbench.stages import STAGES

Exercise = Callable[[], object]

FEATURES = "xyz", "xyz,rgb", "xyz,intensity"
"""Three, six and four columns. Two are padded to three."""

_SAMPLES_OF_PRESETS = {
    "driving": "street.ply",
    "tabletop": "tabletop.ply",
    "indoor": "room.laz",
    "airborne": "terrain.laz",
    "forest": "terrain.laz",
    "picture": "fruit.png",
}
_STEPS_DRAWN = 25


def exercises() -> list[Exercise]:
    """The likeliest needs come first. Neighbours share few kernels, since they run side by side.

    Helpers are not cached on disk, so the jobs that share the most of them are one exercise.
    """
    general = [kind for kind in ALGORITHMS.built_in if not kind.needs_positions]
    plain, *further = ([partial(_algorithm, k, each) for k in general] for each in FEATURES)
    return [
        partial(_in_turn, [partial(_preset, "driving"), _drive]),
        partial(_in_turn, [partial(_preset, name) for name in ("airborne", "forest")]),
        partial(_in_turn, [partial(_preset, name) for name in ("tabletop", "indoor", "picture")]),
        partial(_in_turn, [_stems, _stages]),
        partial(_in_turn, plain),
        *(partial(_in_turn, jobs) for jobs in further),
        _tiles,
        formats.warm_up,
        _near_miss,
        _large_windows,
        _estimators,
        _lasso,
    ]


def _in_turn(jobs: Iterable[Exercise]) -> None:
    for job in jobs:
        job()


def _as_in_the_window(cloud: PointCloud, recipe: Recipe) -> Result:
    run = finished_run(cloud, recipe, work := Work(threads=1))
    if run.output is None:
        raise run.job.error or AssertionError
    for _, step in run.steps[:: 1 + len(run.steps) // _STEPS_DRAWN]:
        run.drawing(step, np.arange(min(len(cloud), 10), dtype=np.int32), work)
    steps = run.detail(work).entries
    for _, step in steps[:: 1 + len(steps) // _STEPS_DRAWN]:
        run.drawing(step, None, work)
    list(run.document.pipeline.guides(run.output.result.recipe, work))
    report(run.output.result, "", None, work)
    return run.output.result


def _preset(name: str) -> None:
    cloud = api.read(SAMPLE_CLOUDS / _SAMPLES_OF_PRESETS[name])
    result = _as_in_the_window(cloud, load_recipe(name))
    if name == "airborne":
        with TemporaryDirectory() as folder:
            result.table.save(Path(folder, "objects.geojson"))
            result.terrain().save(Path(folder, "terrain.tif"))
            result.canopy().save(Path(folder, "canopy.tif"))
            api.write(Path(folder, "classes.las"), cloud, result, classify=True)


def _stems() -> None:
    random = np.random.default_rng(0)
    angles, heights = random.uniform(0, 2 * np.pi, 20_000), random.uniform(0, 8, 20_000)
    trunks = np.column_stack([0.2 * np.cos(angles), 0.2 * np.sin(angles), heights])
    trunks[::2, 0] += 2
    floor = random.uniform([-2, -2, 0], [4, 2, 0.02], (10_000, 3))
    crown_without_stem = random.normal([8, 0, 4], 0.5, (1000, 3))
    cloud = PointCloud(np.vstack([trunks, floor, crown_without_stem])).with_setup(unit="m", up="+z")
    _as_in_the_window(cloud, load_recipe("stems"))


def _large_windows() -> None:
    """Mean shift takes this path on about a million points with six features."""
    tree = Points(np.eye(6)).tree(work := Work(threads=1))
    sums_by_subtree(tree, 1.0, np.eye(6), 1, work)


def _variants(kind: type[Algorithm]) -> Iterator[Algorithm]:
    yield kind()
    for spec in kind.specs():
        for choice in spec.choices:
            if choice != getattr(kind(), spec.name):
                yield kind(**{spec.name: choice})


def _algorithm(kind: type[Algorithm], features: str) -> None:
    cloud = small_cloud()
    for algorithm in _variants(kind):
        if "k" in kind.model_fields and algorithm != kind():
            algorithm = algorithm.replace(k=4)
        result = _as_in_the_window(cloud, Recipe(algorithm, features=features))
    if features == "xyz":
        api.cluster(cloud.xyz[:, :2], kind())
    with suppress(WorkbenchError):  # Only some algorithms have a model.
        result.predict(cloud)


def _stages() -> None:
    for kind in STAGES.built_in:
        _as_in_the_window(small_cloud(), Recipe(stages=[kind()]))
    _as_in_the_window(api.read(SAMPLE_CLOUDS / "moons.csv"), AutoRecipe())


def _drive() -> None:
    sequence = api.read_sequence(SAMPLE_CLOUDS / "drive")
    for frames in sequence, [sequence[0], sequence[1]]:  # Those in a list have no poses.
        for result in islice(api.track(frames, "driving"), 2):
            len(result.table)


def _near_miss() -> None:
    """Two dense sheets barely beyond the radius cannot be told apart by their bounding boxes."""
    x, y = np.random.default_rng(0).random((2, 10_000)) / 20
    sheet = np.column_stack([x, y, x + y])
    api.cluster(np.vstack([sheet, np.add(sheet, [-1, -1, 1])]), DBSCAN(eps=3**0.5 - 1e-12))


def _lasso() -> None:
    Region(Camera(), ((0, 0), (1, 0), (0, 1))).contains(small_cloud().positions, Work())


def _estimators() -> None:
    with suppress(ImportError):  # scikit-learn is optional.
        from workbench import sklearn

        for columns in 3, 4, 6:
            table = np.random.default_rng(0).random((50, columns))
            sklearn.KMeans(2).fit(table)
            sklearn.DBSCAN().fit(table)
        sklearn.HDBSCAN().fit(table)


def _tiles() -> None:
    with TemporaryDirectory() as folder:
        scan, output = SAMPLE_CLOUDS / "terrain.laz", Path(folder, "tiled.ply")
        api.run_tiled(DBSCAN(), scan, output, tile_points=30_000)
