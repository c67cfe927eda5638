"""How quickly the window answers, and how long its event loop ever stalls."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.driver import Driver, driving_a_window
from benchmarks.race import Figure, Outcome, Race, timed
from benchmarks.scans import Scans
from workbench import DBSCAN, KMeans, cluster
from workbench.core.wording import duration

_LONGEST_STALL = 0.1


def outcomes(scans: Scans) -> Iterator[Outcome]:
    with driving_a_window() as driver:
        yield from _stalls(driver, "sweep", scans.sweep_file)
        yield _slider_to_frame(driver, scans)
        yield from _stalls(driver, "tile", scans.tile_file)


def _stalls(driver: Driver, name: str, file: Path) -> Iterator[Outcome]:
    export, folder = driver.space.export_actions.export, driver.folder
    clipping = driver.space.clip_actions
    acts: dict[str, Callable[[], object]] = {
        "open, with its preset": partial(driver.window.open, [file]),
        "slice": clipping.slice.trigger,
        "next slice": clipping.forward.trigger,
        "end the slice": clipping.end.trigger,
        "plain clustering": driver.go_plain,
        "change eps": partial(driver.slide, "eps", 1),
        "scrub": partial(driver.space.controller.seek, 4),
        "switch to k-means": partial(driver.choose, KMeans),
        "k 150": partial(driver.slide, "k", 150),
        **{
            f"export {kind}": partial(export, folder / f"{name}.{kind}")
            for kind in ("ply", "csv", "laz")
        },
        "back to DBSCAN": partial(driver.choose, DBSCAN),
    }
    for what, act in acts.items():
        seconds, stall = driver.until_shown(act)
        stall = max(stall, driver.rest(0.2).stall)
        text = f"{name}, {what}: {duration(seconds)}, longest stall {duration(stall)} (bar 100 ms)"
        yield Figure(text, stall <= _LONGEST_STALL)


def _slider_to_frame(driver: Driver, scans: Scans) -> Race:
    import open3d

    times = []
    for eps in [0.46, 0.48, 0.52, 0.54, 0.5] * 4:
        times.append(driver.until_shown(partial(driver.slide, "eps", eps)).seconds)
        driver.rest(0.05)
    shown, expected = (
        driver.space.controller.result,
        cluster(scans.sweep, DBSCAN(eps=0.5, min_samples=10)),
    )
    is_right = shown is not None and bool((shown.labels == expected.labels).all())
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(scans.sweep.copy()))
    theirs = timed(lambda _: cloud.cluster_dbscan(0.5, 10)).seconds
    check = (
        f"worst {duration(max(times))}; labels {'equal' if is_right else 'DIFFER FROM'} Python's"
    )
    case = "sweep, slider moved to recoloured frame"
    return Race(
        case, statistics.median(times), "Open3D's cluster_dbscan", theirs, 8, check, is_right
    )
