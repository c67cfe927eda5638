"""DBSCAN against the `dbscan` package for speed, and against scikit-learn for the answer."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial

import dbscan
import numpy as np
import sklearn.cluster

import workbench as wb
from benchmarks.race import Figure, Outcome, Race, bytes_per_point, timed
from benchmarks.scans import Scans
from workbench.core.arrays import Floats
from workbench.core.work import Work
from workbench.pipeline.pipeline import Pipeline

_MIN_SAMPLES = 10
_COLORED = "autzen_trim.laz", "labelcloud_exemplary.ply", "office_floor.pcd"
_APART = 1 + 1e-6


def outcomes(scans: Scans) -> Iterator[Outcome]:
    ratios = []
    for name, xyz, radii in (
        ("sweep", scans.sweep, (0.2, 0.5, 2)),
        ("tile", scans.tile, (0.5, 1, 3)),
    ):
        for eps in radii:
            race = _race(f"{name}, eps {eps}", xyz, eps, 5)
            ratios.append(race.ratio)
            yield race
    mean = statistics.geometric_mean(ratios)
    yield Figure(f"geometric mean: {mean:.3g}x (bar 8x)", mean >= 8)
    for file in _COLORED:
        yield _race_with_color(wb.read(scans.folder / "scans" / file), file)

    settings = [
        wb.DBSCAN(eps=eps, min_samples=count)
        for eps in (1e-9, 0.02, 0.5, 3, 1000)
        for count in (1, 10, 1000)
    ]
    most = max(bytes_per_point(xyz, each) for xyz in (scans.sweep, scans.tile) for each in settings)
    yield Figure(
        f"most memory over {len(settings)} settings: {most:.0f} bytes a point", most <= 100
    )
    for shape in _clump_in_a_shell, _concentric_shells, _parallel_sheets, _line_in_a_pipe:
        yield _growth(shape)
    yield _growth(_clump_in_a_shell_in_6d)


def _growth(shape: Callable[[int], Floats]) -> Figure:
    """On two simulated objects that miss each other by a millionth of eps."""
    cluster = partial(wb.cluster, algorithm=wb.DBSCAN(eps=1, min_samples=_MIN_SAMPLES))
    small, large = (timed(cluster, shape(count).copy) for count in (50_000, 500_000))
    factor, name = large.seconds / small.seconds, shape.__name__.replace("_", " ").strip()
    return Figure(
        f"{name}: {factor:.3g} times the time for 10 times the points (bar 15)",
        factor <= 15 and large.answer.cluster_count == 2,
    )


def _sphere(count: int, seed: int, dimensions: int = 3) -> Floats:
    directions = np.random.default_rng(seed).normal(size=(count, dimensions))
    return np.asarray(directions / np.linalg.norm(directions, axis=1, keepdims=True))


def _clump_in_a_shell(count: int, dimensions: int = 3) -> Floats:
    radii = 0.001 * np.random.default_rng(0).random((count, 1)) ** (1 / dimensions)
    clump, shell = (_sphere(count, seed, dimensions) for seed in (1, 2))
    return np.vstack([clump * radii, shell * (0.001 + _APART)])


def _clump_in_a_shell_in_6d(count: int) -> Floats:
    return _clump_in_a_shell(count, 6)


def _line_in_a_pipe(count: int) -> Floats:
    random = np.random.default_rng(0)
    across = np.vstack([np.zeros((count, 2)), _sphere(count, 1, 2) * _APART])
    upright = np.column_stack([across, random.uniform(0, 3, 2 * count)])
    return np.asarray(upright @ np.linalg.qr(random.normal(size=(3, 3))).Q)


def _concentric_shells(count: int) -> Floats:
    return np.vstack([_sphere(count, 1) * 0.3, _sphere(count, 2) * (0.3 + _APART)])


def _parallel_sheets(count: int) -> Floats:
    random = np.random.default_rng(0)
    level = np.column_stack([random.uniform(0, 3, (2 * count, 2)), np.repeat([0, _APART], count)])
    return np.asarray(level @ np.linalg.qr(random.normal(size=(3, 3))).Q)


def _race_with_color(cloud: wb.PointCloud, name: str) -> Race:
    """On six columns, with the weight and the radius that a user gets by default."""
    result = wb.cluster(cloud, wb.DBSCAN(min_samples=_MIN_SAMPLES), "xyz,rgb")
    prepared = Pipeline(cloud).prepared(result.recipe, Work())
    eps = result.recipe.algorithm.reach
    assert eps is not None
    return _race(f"{name}, position and colour, eps {eps:g}", prepared.points.values, eps, 6)


def _race(case: str, xyz: Floats, eps: float, bar: float) -> Race:
    ours = timed(
        partial(wb.cluster, algorithm=wb.DBSCAN(eps=eps, min_samples=_MIN_SAMPLES)), xyz.copy
    )
    theirs = timed(lambda fresh: dbscan.DBSCAN(fresh, eps, _MIN_SAMPLES), xyz.copy)
    reference = sklearn.cluster.DBSCAN(eps, min_samples=_MIN_SAMPLES, algorithm="kd_tree").fit(xyz)
    labels, core = ours.answer.labels, reference.core_sample_indices_
    pairs = np.unique(np.column_stack([labels[core], reference.labels_[core]]), axis=0)
    is_right = (
        np.array_equal(labels == wb.NOISE, reference.labels_ == -1)
        and ours.answer.metrics["core points"] == len(core)
        and len(pairs) == ours.answer.cluster_count == reference.labels_.max() + 1
    )
    check = f"noise and core partition {'equal' if is_right else 'DIFFER FROM'} scikit-learn's"
    return Race(case, ours.seconds, "dbscan", theirs.seconds, bar, check, is_right)
