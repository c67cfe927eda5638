"""A picked point: its coordinates and fields, its neighbourhood, and the distance to another."""

import math

import numpy as np
from PySide6.QtCore import QObject, Qt

from workbench.core.arrays import AnyArray, Floats
from workbench.gui.bench import Bench
from workbench.gui.canvas import Canvas, Layer
from workbench.gui.panels.point_card import PointCard

_TURN = np.linspace(0, 2 * np.pi, 65)
_CIRCLE = np.column_stack([np.cos(_TURN), np.sin(_TURN), 0 * _TURN])


class Picking(QObject):
    def __init__(self, bench: Bench, canvas: Canvas) -> None:
        super().__init__(bench)
        self._bench, self._canvas = bench, canvas
        self._rows: list[int] = []
        self.card = PointCard()
        self.card.closed.connect(self.put_away)
        canvas.view.point_clicked.connect(self._pick)
        bench.cloud_changed.connect(self.put_away)
        bench.outcome_changed.connect(self._refresh)
        canvas.view.region_selected.connect(self.put_away)

    def put_away(self) -> None:
        self._pick(-1)

    def _pick(self, row: int) -> None:
        is_second = self._canvas.view.click_modifiers & Qt.KeyboardModifier.ShiftModifier
        first = self._rows[:1] if is_second else []
        self._rows = [*first, row] if row >= 0 else []
        self._refresh()

    def _refresh(self) -> None:
        self.card.setVisible(bool(self._rows))
        if not self._rows:
            self._canvas.show_layer("pick", None)
            return
        cloud, shown, row = self._bench.document.cloud, self._bench.shown, self._rows[-1]
        places = cloud.positions[self._rows]
        unit = f" {cloud.setup.unit}".rstrip()
        lines = self._facts(row)
        if len(places) == 2:
            offset = places[1] - places[0]
            segments = places[None]
            distance = f"{math.hypot(*offset):.4g}{unit}"
            notes = [(places.mean(axis=0), distance)]
            level, rise = f"{math.hypot(*offset[:2]):.4g}{unit}", f"{offset[2]:.4g}{unit}"
            lines[:0] = [("distance", distance), ("in x and y", level), ("in z", rise)]
        else:
            segments = self._neighborhood(places[0])
            notes = [(places[0], f"row {row:,}")]
        title = shown.title_of(int(shown.ids[row])) if shown else "Point"
        self.card.show_facts(
            title, lines, "" if len(places) == 2 else "Shift+click another to measure"
        )
        self._canvas.show_layer(
            "pick", Layer(segments, np.full((len(segments), 4), 255, np.uint8), notes)
        )

    def _facts(self, row: int) -> list[tuple[str, str]]:
        cloud, shown = self._bench.document.cloud, self._bench.shown
        lines = [(axis, _text(cloud.xyz[row, index], 12)) for index, axis in enumerate("xyz")]
        if cloud.colors is not None:
            lines.append(("colour", _text(cloud.colors[row])))
        fields = {**shown.base.cloud.attributes, **shown.base.fields} if shown else cloud.attributes
        return lines + [(name, _text(values[row])) for name, values in fields.items()]

    def _neighborhood(self, place: Floats) -> Floats:
        """A ball as three circles, or one circle where height does not count."""
        shown = self._bench.shown
        result = shown and shown.result
        if not (result and result.algorithm.reach and result.space.position_axes):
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
    if value.dtype.kind != "f":
        return str(value)[:40]
    with np.errstate(over="ignore"):
        single = value.astype(np.float32)
    if abs(value) >= 1e4:
        return f"{value:.14g}"
    return str(single) if single == value else f"{value:.{digits}g}"
