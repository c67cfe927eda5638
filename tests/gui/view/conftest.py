import numpy as np
import pytest
from PySide6.QtCore import QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QApplication

from workbench.core.cloud import PointCloud
from workbench.gui.view import CloudView, Scene

BACKGROUND = (0x14, 0x17, 0x1C)


class Stage:
    """A view on screen, and a user who looks at it. pytest-qt fails a test if a paint raises."""

    def __init__(self, qtbot, size=(400, 300)):
        self._qtbot = qtbot
        self.view = CloudView()
        qtbot.addWidget(self.view)
        self.view.resize(*size)
        self.view.set_lighting(False)
        with qtbot.waitExposed(self.view):
            self.view.show()

    def show(self, positions, colors=None, **setup):
        self.view.set_scene(Scene.of(PointCloud(positions).with_setup(**setup)))
        if colors is not None:
            self.paint(colors)
        return self.look()

    def paint(self, colors):
        rgba = np.zeros((len(self.view.scene.positions), 4), np.uint8)
        rgba[:, :3] = colors
        self.view.set_colors(rgba)

    def look(self):
        """The settled frame, as (height, width, 3)."""
        self._qtbot.waitUntil(lambda: self.view.is_settled, timeout=20_000)
        return self.current_frame()

    def current_frame(self):
        return self.view.snapshot().astype(int)

    def covered(self):
        return (self.look() != BACKGROUND).any(axis=2)

    def find(self, color):
        """The middle of the pixels that have exactly this colour."""
        lines, columns = np.nonzero((self.look() == color).all(axis=2))
        assert len(lines), f"no pixel is {color}"
        return np.array([columns.mean(), lines.mean()]) + 0.5

    def drag(self, *places, button="Left", key="No"):
        """Press at the first place, move through the others, and let go."""
        button = Qt.MouseButton[f"{button}Button"]
        none = Qt.MouseButton.NoButton
        self.send(QEvent.Type.MouseButtonPress, places[0], button, button, key)
        for place in places[1:]:
            self.send(QEvent.Type.MouseMove, place, none, button, key)
        self.send(QEvent.Type.MouseButtonRelease, places[-1], button, none, key)

    click = drag

    def send(self, kind, place, button, held, key="No"):
        place, modifier = QPointF(*place), Qt.KeyboardModifier[f"{key}Modifier"]
        QApplication.sendEvent(self.view, QMouseEvent(kind, place, place, button, held, modifier))

    def wheel(self, place, angle):
        place = QPointF(*place)
        rest = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase
        event = QWheelEvent(place, place, QPoint(), QPoint(0, angle), *rest, False)
        QApplication.sendEvent(self.view, event)


@pytest.fixture
def new_stage(qtbot):
    return lambda **options: Stage(qtbot, **options)


@pytest.fixture
def stage(new_stage):
    return new_stage()


@pytest.fixture
def hill():
    """A 61 by 61 grid over a 10 m square, with a mound in its middle."""
    x, y = np.mgrid[-5:5:61j, -5:5:61j].reshape(2, -1)
    return np.column_stack([x * 1.2, y, 2 * np.exp(-(x**2 + y**2) / 4)])


@pytest.fixture
def depth_image():
    """A simulated depth camera's view of a table that slopes away from it."""
    right, down = np.mgrid[-0.55:0.55:100j, -0.4:0.4:75j].reshape(2, -1)
    return np.column_stack([right, down, np.ones_like(down)]) / (1 + down[:, None])
