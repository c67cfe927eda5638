import pytest
from PySide6.QtCore import QEvent, QEventLoop, QObject, Qt, QTimer
from PySide6.QtWidgets import QApplication

from workbench.core.resources import SAMPLE_CLOUDS

MOONS = SAMPLE_CLOUDS / "moons.csv"


class Listener(QObject):
    def __init__(self):
        super().__init__()
        self.heard = []

    def eventFilter(self, watched, event):
        is_work = event.type() in (QEvent.Type.Paint, QEvent.Type.Timer, QEvent.Type.LayoutRequest)
        if is_work and watched.parent() is not self:
            self.heard.append((type(watched).__name__, event.type().name))
        return False


def events_while_waiting():
    """For longer than the period of any poll, and of a text cursor's blink."""
    listener, loop = Listener(), QEventLoop()
    timer = QTimer(listener, singleShot=True, interval=700)
    timer.timeout.connect(loop.quit)
    QApplication.instance().installEventFilter(listener)
    timer.start()
    loop.exec()
    QApplication.instance().removeEventFilter(listener)
    return listener.heard


def after_a_failure(user):
    user.drop(MOONS)
    user.drop(MOONS.with_name("missing.ply"))


def with_panels_and_a_text_cursor(user):
    user.drop(MOONS)
    user.window.docks.clusters.show()
    user.press(Qt.Key.Key_P)
    user.control("eps").box.setFocus()
    user.wait_for_plots()


@pytest.mark.parametrize("use", [lambda user: None, after_a_failure, with_panels_and_a_text_cursor])
def test_an_untouched_window_comes_to_rest(user, use):
    use(user)
    user.wait_for_plots()
    for _ in range(10):
        if not (heard := events_while_waiting()):
            break
    assert heard == []
