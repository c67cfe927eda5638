"""The 3D view of a cloud.

Shading is deferred. Points are drawn as row numbers into an off-screen G-buffer, which stays valid
until the camera, the size or the cloud changes. Each frame looks up the colours of its pixels. So
recolouring draws no point again, and picking a point only reads the G-buffer.

Slow drawing is cut into time slices, one for each iteration of Qt's event loop.
"""

from workbench.gui.view.gl import opengl_problem, request_opengl
from workbench.gui.view.hud import Legend
from workbench.gui.view.mouse import Tool
from workbench.gui.view.widget import CloudView
from workbench.rendering.camera import Camera
from workbench.rendering.clipping import Clip
from workbench.rendering.region import Region
from workbench.rendering.scene import Scene, ViewOverlay

__all__ = [
    "Camera",
    "Clip",
    "CloudView",
    "Legend",
    "Region",
    "Scene",
    "Tool",
    "ViewOverlay",
    "opengl_problem",
    "request_opengl",
]
