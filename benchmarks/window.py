"""Drives the real window. It needs a display; `xvfb-run -s "-screen 0 1280x720x24"` gives one."""

import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import open3d
from PySide6.QtCore import QEventLoop, QSettings, Qt, QTimer

from benchmarks.race import Figure, Outcome, Race, timed
from benchmarks.scans import Scans
from workbench import DBSCAN, Algorithm, KMeans, cluster
from workbench.core.wording import duration
from workbench.gui.launch import start_application
from workbench.gui.panels.controls import NumberControl
from workbench.gui.window import MainWindow

_LONGEST_STALL = 0.1


class _Driver:
    """Times how long the event loop goes without serving a timer that is always due."""

    def __init__(self, folder: Path) -> None:
        self.window = MainWindow(
            QSettings(str(folder / "settings.ini"), QSettings.Format.IniFormat)
        )
        self.window.setWindowState(Qt.WindowState.WindowNoState)
        self.window.resize(1280, 720)
        self.window.show()
        self.window.warm_up()
        self.rest(0.5)

    def time(self, act: Callable[[], object], is_done: Callable[[], bool]) -> tuple[float, float]:
        """The seconds until it is done, and the longest stall on the way."""
        loop, heart = QEventLoop(), QTimer(interval=1, timerType=Qt.TimerType.PreciseTimer)
        beats = [time.perf_counter()]

        def beat() -> None:
            beats.append(time.perf_counter())
            if is_done():
                loop.quit()

        heart.timeout.connect(beat)
        heart.start()
        act()
        loop.exec()
        heart.stop()
        return beats[-1] - beats[0], max(after - before for before, after in pairwise(beats))

    def until_shown(self, act: Callable[[], object]) -> tuple[float, float]:
        return self.time(act, lambda: self.window.is_settled)

    def rest(self, seconds: float) -> float:
        """Also waits for the plots. Returns the longest stall."""
        end, advisor = time.perf_counter() + seconds, self.window.session.advisor
        return self.time(lambda: None, lambda: time.perf_counter() > end and not advisor.is_busy)[1]

    def choose(self, kind: type[Algorithm]) -> None:
        self.window.session.panel.chooser.setCurrentText(kind.title)

    def slide(self, name: str, value: float) -> None:
        control = self.window.session.panel.form.controls[name]
        assert isinstance(control, NumberControl)
        control.slider.setValue(int(abs(control.slider.stops - value).argmin()))


def outcomes(scans: Scans) -> Iterator[Outcome]:
    application = start_application()
    with tempfile.TemporaryDirectory() as folder:
        driver = _Driver(Path(folder))
        yield from _stalls(driver, "sweep", scans.sweep_file, Path(folder))
        yield _slider_to_frame(driver, scans)
        yield from _stalls(driver, "tile", scans.tile_file, Path(folder))
        driver.window.close()
    application.shutdown()


def _stalls(driver: _Driver, name: str, file: Path, folder: Path) -> Iterator[Outcome]:
    window = driver.window
    acts: dict[str, Callable[[], object]] = {
        "open and cluster": partial(window.open, [file]),
        "change eps": partial(driver.slide, "eps", 1),
        "scrub": partial(window.runner.seek, 4),
        "switch to k-means": partial(driver.choose, KMeans),
        "k 150": partial(driver.slide, "k", 150),
        "export PLY": partial(window.files.export, folder / f"{name}.ply"),
        "export CSV": partial(window.files.export, folder / f"{name}.csv"),
        "export LAZ": partial(window.files.export, folder / f"{name}.laz"),
        "back to DBSCAN": partial(driver.choose, DBSCAN),
    }
    for what, act in acts.items():
        seconds, stall = driver.until_shown(act)
        stall = max(stall, driver.rest(0.2))
        text = f"{name}, {what}: {duration(seconds)}, longest stall {duration(stall)} (bar 100 ms)"
        yield Figure(text, stall <= _LONGEST_STALL and not window.banner.property("failure"))


def _slider_to_frame(driver: _Driver, scans: Scans) -> Race:
    times = []
    for eps in [0.46, 0.48, 0.52, 0.54, 0.5] * 4:
        times.append(driver.until_shown(partial(driver.slide, "eps", eps))[0])
        driver.rest(0.05)
    run = driver.window.runner.shown
    assert run is not None
    expected = cluster(scans.sweep, DBSCAN(eps=0.5, min_samples=10)).labels
    is_right = bool((run.job.value.result.labels == expected).all())
    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(scans.sweep.copy()))
    theirs = timed(lambda _: cloud.cluster_dbscan(0.5, 10)).seconds
    check = (
        f"worst {duration(max(times))}; labels {'equal' if is_right else 'DIFFER FROM'} Python's"
    )
    case = "sweep, slider moved to recoloured frame"
    return Race(
        case, statistics.median(times), "Open3D's cluster_dbscan", theirs, 8, check, is_right
    )
