"""A picked point: its coordinates and fields, its neighbourhood, and the distance to another."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtWidgets import QGridLayout

from workbench.core.arrays import AnyArray, Bytes, Floats
from workbench.core.setup.model import levelled
from workbench.gui.actions import action
from workbench.gui.canvas import Canvas, Layer
from workbench.gui.controller import Controller
from workbench.gui.widgets.basics import Card, button_for, label
from workbench.gui.worker import BackgroundTask
from workbench.segmentation.model import CLASS

_TURN = np.linspace(0, 2 * np.pi, 65)
_CIRCLE = np.column_stack([np.cos(_TURN), np.sin(_TURN), 0 * _TURN])


class Picking(QObject):
    changed = Signal()

    def __init__(self, controller: Controller, canvas: Canvas) -> None:
        super().__init__(controller)
        self._controller, self._canvas = controller, canvas
        self._rows: list[int] = []
        self._tracer = BackgroundTask(self)
        self._tracer.done.connect(self._show_trace)
        self._tracer.failed.connect(controller.failed)
        self.card = PointCard()
        self.card.closed.connect(self.put_away)
        canvas.view.point_clicked.connect(self._pick)
        controller.cloud_changed.connect(self.put_away)
        controller.frame_changed.connect(self.put_away)
        controller.result_changed.connect(self._refresh)
        controller.step_changed.connect(self._trace)
        canvas.view.region_selected.connect(self.put_away)

    @property
    def is_busy(self) -> bool:
        return self._tracer.is_busy

    @property
    def row(self) -> int | None:
        """The point that was picked last."""
        return self._rows[-1] if self._rows else None

    def put_away(self) -> None:
        self._pick(-1)

    def _pick(self, row: int) -> None:
        is_second = self._canvas.view.click_modifiers & Qt.KeyboardModifier.ShiftModifier
        first = self._rows[:1] if is_second else []
        self._rows = [*first, row] if row >= 0 else []
        self._refresh()
        self._trace()
        self.changed.emit()

    def _trace(self) -> None:
        run, steps = self._controller.run, self._controller.steps
        step = self._controller.intermediate_step or (steps[-1].step if steps else None)
        if run and step and step.step.trace and len(self._rows) == 1:
            self._tracer.request(partial(run.trace, step, self._rows[0]))
        else:
            self._tracer.cancel()
            self._canvas.show_layer("trace", None)

    def _show_trace(self, lines: tuple[Floats, Bytes]) -> None:
        self._canvas.show_layer("trace", Layer(*lines))

    def _refresh(self) -> None:
        self.card.setVisible(bool(self._rows))
        if not self._rows:
            self._canvas.show_layer("pick", None)
            return
        cloud, shown, row = self._controller.document.cloud, self._controller.result, self._rows[-1]
        places = cloud.positions[self._rows]
        unit = f" {cloud.setup.unit}".rstrip()
        lines = self._facts(row)
        if len(places) == 2:
            offset = places[1] - places[0]
            segments = places[None]
            distance = f"{math.hypot(*offset):.4g}{unit}"
            notes = [(places.mean(axis=0), distance)]
            *level, rise = levelled(offset, cloud.setup.up)
            parts = ("horizontal", math.hypot(*level)), ("vertical", rise)
            lines[:0] = [("distance", distance), *((n, f"{v:.4g}{unit}") for n, v in parts)]
        else:
            segments = self._neighborhood(places[0])
            notes = [(places[0], f"point {row:,}")]
        title = shown.segmentation.title_of(int(shown.ids[row])) if shown else "Point"
        self.card.show_facts(
            title, lines, "" if len(places) == 2 else "Shift+click another to measure"
        )
        self._canvas.show_layer(
            "pick", Layer(segments, np.full((len(segments), 4), 255, np.uint8), notes)
        )

    def _facts(self, row: int) -> list[tuple[str, str]]:
        cloud, shown = self._controller.document.cloud, self._controller.result
        lines = [(axis, _text(cloud.xyz[row, index], 12)) for index, axis in enumerate("xyz")]
        if class_name := shown and shown.segmentation.text_of(CLASS, int(shown.ids[row])):
            lines.insert(0, ("class", class_name))
        if cloud.colors is not None:
            lines.append(("colour", _text(cloud.colors[row])))
        fields = {**shown.cloud.attributes, **shown.fields} if shown else cloud.attributes
        # Formats such as LAS have many fields that a file leaves at 0, and the card hides the view.
        used = {n: v for n, v in fields.items() if np.any(v[row] != 0) or v.any()}
        return lines + [(name, _text(values[row])) for name, values in used.items()]

    def _neighborhood(self, place: Floats) -> Floats:
        """A ball as three circles, or one circle where height does not count."""
        result = self._controller.result
        if not (
            result and result.is_from_run and result.algorithm.reach and result.space.position_axes
        ):
            return np.empty((0, 2, 3))
        scene = self._canvas.view.scene
        count = 3 if result.space.position_axes == 3 and scene and not scene.is_flat else 1
        circles = [np.roll(_CIRCLE, shift, axis=1) for shift in range(count)]
        rings = np.vstack([np.stack([each[:-1], each[1:]], axis=1) for each in circles])
        return np.asarray(place + rings * result.algorithm.reach / result.space.column_weights[0])


def _text(value: AnyArray, digits: int = 6) -> str:
    """Without the digits that only rounding put there, as in widening a float32."""
    if np.ndim(value):
        return ", ".join(map(_text, value.ravel()[:4])) + (", …" if value.size > 4 else "")
    if np.asarray(value).dtype.kind != "f":
        return str(value)[:40]
    with np.errstate(over="ignore"):
        single = value.astype(np.float32)
    if abs(value) >= 1e4:
        return f"{value:.14g}"
    return str(single) if single == value else f"{value:.{digits}g}"


_MOST_LINES = 22


class PointCard(Card):
    closed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.title, self.names, self.values = label(role="strong"), label(role="muted"), label()
        self.values.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self._hint = label(role="muted")
        grid = QGridLayout(self)
        grid.setContentsMargins(10, 4, 4, 8)
        grid.setHorizontalSpacing(10)
        grid.setVerticalSpacing(3)
        grid.addWidget(self.title, 0, 0, 1, 2)
        grid.addWidget(
            button_for(action(self, "Close", self.closed.emit, icon="close"), "small"), 0, 2
        )
        grid.addWidget(self.names, 1, 0)
        grid.addWidget(self.values, 1, 1, 1, 2)
        grid.addWidget(self._hint, 2, 0, 1, 3)
        grid.setColumnStretch(1, 1)

    def show_facts(self, title: str, lines: Sequence[tuple[str, str]], hint: str) -> None:
        if len(lines) > _MOST_LINES:
            lines = [*lines[: _MOST_LINES - 1], ("…", f"{len(lines) - _MOST_LINES + 1} more")]
        self.title.setText(title[:40])
        self.names.setText("\n".join(" ".join(name.split())[:24] for name, _ in lines))
        self.values.setText("\n".join(" ".join(value.split()) for _, value in lines))
        self._hint.setText(hint)
        self._hint.setVisible(bool(hint))
