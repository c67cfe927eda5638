"""What the window shows while no cloud is open: an invitation to drop one, and the samples."""

import tomllib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction, QImage, QPixmap
from PySide6.QtWidgets import (
    QFrame,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
)

from workbench import formats
from workbench.core.arrays import Bytes
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.core.work import Work
from workbench.document.drawing import in_colors
from workbench.document.job import Job, Status
from workbench.gui.theme import COLORS, icon
from workbench.gui.view import Scene
from workbench.gui.widgets.basics import button_for, label, restyle, styled
from workbench.gui.worker import Worker
from workbench.rendering.projection import OVERSAMPLING, Projection
from workbench.segmentation.colors import CLUSTER_COLORS, rgba


class Sample(NamedTuple):
    title: str
    about: str
    path: Path


_LISTED = tomllib.loads((SAMPLE_CLOUDS / "samples.toml").read_text("utf-8"))["sample"]
SAMPLES = [Sample(each["title"], each["about"], SAMPLE_CLOUDS / each["file"]) for each in _LISTED]


def thumbnail(path: Path, width: int, height: int, work: Work) -> Bytes:
    """The sample in the colours of its true labels, or else in its own."""
    cloud = formats.read(formats.list_folder(path)[0] if path.is_dir() else path, work)
    scene = Scene.of(cloud)
    if "label" in cloud.attributes:
        labels = cloud.attributes["label"].astype(np.int32)
        colors = rgba(np.arange(labels.max() + 1) % len(CLUSTER_COLORS), labels)
    else:
        assert cloud.colors is not None
        colors = in_colors(cloud.colors).colors
    heights = cloud.levelled[:, 2]
    ceiling = heights > np.quantile(heights, _BELOW_CEILING) if scene.is_room else None
    projection = Projection.of(scene, scene.opening_camera(width, height), ceiling, work)
    return projection.pixels(colors, COLORS["panel"])


_PICTURE_SIZE = (146, 92)
_BELOW_CEILING = 0.6
"""The share of a room's points that is drawn, from the floor up."""
_COLUMNS = 7
_CENTERED = Qt.AlignmentFlag.AlignHCenter


class Welcome(QScrollArea):
    sample_chosen = Signal(object)

    def __init__(self, open_action: QAction, *lessons: QAction) -> None:
        super().__init__(widgetResizable=True)
        self.cards: list[QPushButton] = []
        self._pictures: list[QLabel] = []
        self._drop_zone = _drop_zone(open_action)
        grid = QGridLayout()
        grid.setSpacing(10)
        grid.addWidget(self._drop_zone, 0, 0, 1, _COLUMNS)
        grid.addLayout(heading := QHBoxLayout(), 1, 0, 1, _COLUMNS)
        heading.addWidget(label("Or try a simulated sample", "heading"), 1)
        for lesson in lessons:
            heading.addWidget(button_for(lesson, "link"))
        for place, sample in enumerate(SAMPLES):
            grid.addWidget(self._card(sample), 2 + place // _COLUMNS, place % _COLUMNS)
        page = styled(QFrame(), "canvas")
        outer = QGridLayout(page)
        outer.addLayout(grid, 0, 0, Qt.AlignmentFlag.AlignCenter)
        self.setWidget(page)
        self.worker = Worker(self)
        self.worker.job_ended.connect(self._show_pictures)

    def draw_samples(self) -> None:
        self.worker.submit(Job(_pictures))

    def set_drop_active(self, is_active: bool) -> None:
        restyle(self._drop_zone, "active", is_active)

    def _card(self, sample: Sample) -> QPushButton:
        card, picture = styled(QPushButton(), "card"), QLabel()
        card.setAccessibleName(sample.title)
        card.clicked.connect(lambda: self.sample_chosen.emit(sample.path))
        card.setCursor(Qt.CursorShape.PointingHandCursor)
        picture.setFixedSize(*_PICTURE_SIZE)
        rows = QVBoxLayout(card)
        rows.setSpacing(2)
        rows.addWidget(picture)
        rows.addWidget(label(sample.title, "strong"))
        rows.addWidget(label(sample.about, "muted", wrap=True), 1, Qt.AlignmentFlag.AlignTop)
        card.setFixedSize(
            _PICTURE_SIZE[0] + 20, _PICTURE_SIZE[1] + 4 * self.fontMetrics().height() + 24
        )
        self.cards.append(card)
        self._pictures.append(picture)
        return card

    def _show_pictures(self, job: Job[list[Bytes]]) -> None:
        if job.status is not Status.DONE:
            return
        for place, pixels in zip(self._pictures, job.value, strict=True):
            height, width, _ = pixels.shape
            image = QImage(pixels.tobytes(), width, height, QImage.Format.Format_RGBA8888).copy()
            image.setDevicePixelRatio(OVERSAMPLING)
            place.setScaledContents(True)
            place.setPixmap(QPixmap.fromImage(image))


def _drop_zone(open_action: QAction) -> QFrame:
    zone, logo = styled(QFrame(), "drop_zone"), QLabel()
    logo.setPixmap(icon("app").pixmap(48, 48))
    button = styled(QPushButton("Open a file…"), "primary")
    button.clicked.connect(open_action.trigger)
    kinds = "PLY, PCD, LAS, LAZ, E57, KITTI sweeps, ROS bags, text, meshes, pictures, or a folder"
    rows = QVBoxLayout(zone)
    rows.setContentsMargins(20, 18, 20, 20)
    rows.setSpacing(8)
    for widget in (logo, label("Drop a scan here", "title"), label(kinds, "muted"), button):
        rows.addWidget(widget, 0, _CENTERED)
    return zone


def _pictures(work: Work) -> list[Bytes]:
    return [thumbnail(sample.path, *_PICTURE_SIZE, work) for sample in SAMPLES]
