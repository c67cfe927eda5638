"""Asks for the OpenGL that the view needs, and finds out whether it is there."""

from collections.abc import Callable

from PySide6.QtCore import QCoreApplication, Qt, QTimer
from PySide6.QtGui import QGuiApplication, QOffscreenSurface, QOpenGLContext, QSurfaceFormat

_VERSION = (3, 3)


def request_opengl() -> None:
    """Call this before the application exists."""
    surface = QSurfaceFormat()
    surface.setRenderableType(QSurfaceFormat.RenderableType.OpenGL)
    surface.setVersion(*_VERSION)
    surface.setProfile(QSurfaceFormat.OpenGLContextProfile.CoreProfile)
    # The view keeps its own depth; the window would clear these for nothing at every frame.
    surface.setDepthBufferSize(0)
    surface.setStencilBufferSize(0)
    QSurfaceFormat.setDefaultFormat(surface)
    # Sharing also keeps a view's context alive when the view moves to another window.
    QCoreApplication.setAttribute(Qt.ApplicationAttribute.AA_ShareOpenGLContexts)


def opengl_problem() -> str | None:
    """Why the view cannot draw, in a few words, or None. Call it once the application exists."""
    platform = QGuiApplication.platformName()
    if platform in ("offscreen", "minimal"):
        return f"Qt's {platform} platform draws nothing"
    context = QOpenGLContext()
    if not context.create():
        return "no OpenGL driver was found"
    found = context.format().majorVersion(), context.format().minorVersion()
    if context.isOpenGLES() or found < _VERSION:
        kind = "OpenGL ES" if context.isOpenGLES() else "OpenGL"
        return f"the graphics driver offers only {kind} {found[0]}.{found[1]}"
    return None


def run_in_spare_context(action: Callable[[], None]) -> None:
    """Soon, and not in the middle of a paint, call `action` with the shared objects in reach."""

    def run() -> None:
        surface, context = QOffscreenSurface(), QOpenGLContext()
        surface.create()
        context.setShareContext(QOpenGLContext.globalShareContext())
        if context.create() and context.makeCurrent(surface):
            action()
            context.doneCurrent()

    if application := QCoreApplication.instance():
        QTimer.singleShot(0, application, run)
