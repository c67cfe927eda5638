"""Looking inside a scan with a clipping box or a slice. They change the view and nothing else."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtCore import QObject
from PySide6.QtWidgets import QMenu

from workbench.core.wording import round_length
from workbench.gui.actions import action, toggle
from workbench.gui.controller import Controller
from workbench.gui.panels.clip_bar import ClipBar
from workbench.gui.panels.views import Views
from workbench.gui.view import Clip, Scene

_UP = 2
_FIRST_SLICES = 4
"""A new slice is so thin that at least this many fill the scan."""


class ClipActions(QObject):
    """The box and the slice are each kept while they are switched off, until another scan opens."""

    def __init__(self, controller: Controller, views: Views) -> None:
        super().__init__(controller)
        self._controller, self._views = controller, views
        self.clip: Clip | None = None
        self._kept: dict[bool, Clip] = {}
        """By whether it is the slice."""
        self.box = toggle(self, "&Clipping Box", None, "C", "clip", "Show only what is in a box")
        self.slice = toggle(self, "&Slice", None, "X", "slice", "Show only a thin slice")
        self.box.triggered.connect(lambda is_on: self._switch(False, is_on))
        self.slice.triggered.connect(lambda is_on: self._switch(True, is_on))
        self.back = action(self, "Previous Slice", partial(self._step, -1), "[", "previous")
        self.forward = action(self, "Next Slice", partial(self._step, 1), "]", "next")
        self.thinner = action(self, "Thinner Slice", partial(self._scale, 0.5), "{")
        self.thicker = action(self, "Thicker Slice", partial(self._scale, 2), "}")
        self.reset = action(self, "Reset", self._reset, tip="Open the box to the whole scan")
        self.end = action(self, "Show the whole scan", partial(self._show, None), icon="close")
        self.bar = ClipBar(self.back, self.forward, self.reset, self.end)
        self.bar.edited.connect(self._show)
        self.bar.axis_chosen.connect(lambda axis: self._change(partial(self._sliced, axis)))
        self.bar.turned.connect(
            lambda turn: self._change(lambda clip: clip.turned(turn, self._scene.outline))
        )
        for view in views.main, views.other:
            view.clip_dragged.connect(self._show)
        controller.cloud_changed.connect(self._on_cloud_changed)
        self._show(None)

    def fill_menu(self, menu: QMenu) -> None:
        menu.addSeparator()
        menu.addActions([self.box, self.slice])
        moves = menu.addMenu("Move Slice")
        moves.addActions([self.forward, self.back, self.thicker, self.thinner])

    @property
    def _scene(self) -> Scene:
        assert self._views.main.scene is not None
        return self._views.main.scene

    def _switch(self, is_slice: bool, is_on: bool) -> None:
        clip = self._kept.get(is_slice) if is_on else None
        if is_on and clip is None:
            clip = self._whole(self._kept[not is_slice].turn if self._kept else 0.0)
            if is_slice:
                sizes = [clip.thickness(axis) for axis in range(3)]
                clip = self._sliced(int(np.argmax(sizes)) if self._scene.is_flat else _UP, clip)
        self._show(clip)

    def _whole(self, turn: float) -> Clip:
        return Clip.around(self._scene.outline, self._scene.origin, self._scene.up, turn)

    def _sliced(self, axis: int, before: Clip) -> Clip:
        """A slice through the middle of the points, with round numbers for its faces."""
        clip = replace(before, spans=before.bounds, slice_axis=axis)
        places = clip.coordinates(self._scene.outline)[:, axis]
        low, high = np.quantile(places, [0.05, 0.95]).tolist()
        thickness = round_length((high - low or clip.size) / _FIRST_SLICES)
        return clip.with_slab(axis, round((low + high) / 2 / thickness) * thickness, thickness)

    def _step(self, steps: int) -> None:
        if self.clip and (axis := self.clip.slice_axis) is not None:
            self._show(self.clip.stepped(axis, steps))

    def _scale(self, factor: float) -> None:
        if (clip := self.clip) and (axis := clip.slice_axis) is not None:
            thickness = min(factor * clip.thickness(axis), 2 * clip.size)
            self._show(clip.with_slab(axis, clip.middle(axis), thickness))

    def _reset(self) -> None:
        self._show(self._whole(0.0))

    def _change(self, change: Callable[[Clip], Clip]) -> None:
        self._show(self.clip and change(self.clip))

    def _on_cloud_changed(self) -> None:
        """The next file of a folder keeps the clipping, unless that would show nothing of it."""
        clip, scene, loaded = self.clip, self._scene, self._controller.loaded
        self._kept = {}
        is_kept = clip and loaded and loaded.request.is_step and clip.contains(scene.outline).any()
        self._show(clip.turned(clip.turn, scene.outline) if clip and is_kept else None)

    def _show(self, clip: Clip | None) -> None:
        self.clip, is_slice = clip, clip is not None and clip.slice_axis is not None
        if clip:
            self._kept[is_slice] = clip
            self.bar.show_clip(clip, self._controller.document.cloud)
        self.bar.setVisible(clip is not None)
        for view in self._views.main, self._views.other:
            view.set_clip(clip)
        for switch, is_on in (self.box, clip is not None and not is_slice), (self.slice, is_slice):
            switch.setEnabled(self._controller.loaded is not None)
            switch.setChecked(is_on)
        for command in self.back, self.forward, self.thinner, self.thicker:
            command.setEnabled(is_slice)
