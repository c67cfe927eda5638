"""The 3D view of a cloud.

Colouring is deferred. Points are drawn as row numbers into an off-screen picture, which lasts until
the camera, the size or the cloud changes, and each frame looks up the colours of its pixels. So new
colours need no point to be drawn again, and picking is a read of that picture.
"""

from workbench.gui.view.camera import Camera
from workbench.gui.view.legend import Legend
from workbench.gui.view.mouse import Tool
from workbench.gui.view.opengl import opengl_problem, request_opengl
from workbench.gui.view.overlay import ViewOverlay
from workbench.gui.view.region import Region
from workbench.gui.view.scene import Scene
from workbench.gui.view.widget import CloudView

__all__ = [
    "Camera",
    "CloudView",
    "Legend",
    "Region",
    "Scene",
    "Tool",
    "ViewOverlay",
    "opengl_problem",
    "request_opengl",
]
