"""Holds a view's camera, which stays fitted to the scene until somebody moves it."""

from collections.abc import Callable
from dataclasses import replace

from workbench.gui.view.camera import Camera
from workbench.gui.view.scene import Scene

_SIDES = {"top": (-90.0, 90.0), "front": (-90.0, 0.0), "side": (0.0, 0.0)}
"""The azimuth and the elevation of each."""


class Rig:
    def __init__(self) -> None:
        self._camera = Camera()
        self._fit: Callable[[Scene, Camera], Camera] | None = Scene.opened
        self._fitted_to: tuple[Scene, Camera] | None = None

    def camera(self, scene: Scene | None, width: int, height: int) -> Camera:
        self._camera = replace(self._camera, width=width, height=height)
        if scene and self._fit and self._fitted_to != (scene, self._camera):
            self._camera = self._fit(scene, self._camera)
            self._fitted_to = scene, self._camera
        return self._camera

    def place(self, camera: Camera) -> None:
        self._camera, self._fit, self._fitted_to = camera, None, None

    def open(self, up_axis: str) -> None:
        self._camera = replace(self._camera, up_axis=up_axis)
        self._fit, self._fitted_to = Scene.opened, None

    def look_from(self, side: str) -> None:
        azimuth, elevation = _SIDES[side]
        self._camera = replace(self._camera, azimuth=azimuth, elevation=elevation)
        self._fit = self._fit and Scene.framed

    def set_orthographic(self, on: bool) -> None:
        self._camera = replace(self._camera, orthographic=on)
