"""The method as its textbook states it, with the current line marked, and the fitted values."""

import re
from html import escape

import numpy as np
from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtWidgets import QLabel, QScrollArea, QSizePolicy

from workbench.core.arrays import AnyArray
from workbench.core.textbook import Textbook
from workbench.gui.controller import Controller
from workbench.gui.theme import COLORS
from workbench.gui.widgets.basics import Collapsible, styled
from workbench.pipeline.result import Result
from workbench.segmentation.colors import rgba
from workbench.segmentation.model import SWATCH

_MOST_CLUSTERS, _MOST_NUMBERS = 12, 12
_LAYOUT_MS = 20
"""Nested layouts take a few turns of the event loop to settle."""
_INDENT = 7
"""The pixels for each leading space of a line."""


class TextbookPanel(Collapsible):
    """While it is folded away, it does no work."""

    def __init__(self, controller: Controller, plots: Collapsible) -> None:
        """If there is no room for both, the `plots` fold away while this is open."""
        super().__init__("How it works")
        self._controller, self._plots, self._has_folded_plots = controller, plots, False
        self._fitted_of: Result | None = None
        self._scrolled_for: object = None
        self.heading.setToolTip("The objective, the pseudocode, the cost and the fitted values")
        self.objective, self.pseudocode = self._label(""), self._label("code")
        self.cost, self.fitted = self._label("muted"), self._label("")
        self.fitted.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        for signal in controller.state_changed, controller.step_changed, controller.result_changed:
            signal.connect(self._refresh)
        self._scroll_timer = QTimer(self, singleShot=True, interval=_LAYOUT_MS)
        self._scroll_timer.timeout.connect(self._show_pseudocode)
        self.heading.toggled.connect(self._refresh)
        self.heading.clicked.connect(lambda: QTimer.singleShot(_LAYOUT_MS, self, self._make_room))

    def _label(self, role: str) -> QLabel:
        made = styled(QLabel(wordWrap=True, textFormat=Qt.TextFormat.RichText), role)
        policy = made.sizePolicy()
        policy.setHorizontalPolicy(QSizePolicy.Policy.Ignored)
        made.setSizePolicy(policy)
        self.rows.addWidget(made)
        return made

    def _refresh(self) -> None:
        controller = self._controller
        algorithm = controller.state.recipe.algorithm
        step = controller.intermediate_step
        stage = step.stage if step and step.stage and step.stage.textbook else None
        textbook = (stage or algorithm).textbook
        self.setVisible(textbook is not None)
        if textbook is None or not self.heading.isChecked():
            self.heading.setText("How it works")
            self._fitted_of = None
            return
        title = stage.title.partition(" (")[0] if stage else ""
        self.heading.setText(f"How it works: {title}" if title else "How it works")
        if step is None and controller.steps:
            step = controller.steps[-1].step
        line = step.step.line if step and step.stage is stage else ""
        symbols = f'<p style="color: {COLORS["muted"]}">{_rich(textbook.symbols)}</p>'
        formula = f'<p align="center" style="font-size: large">{_rich(textbook.objective)}</p>'
        self.objective.setText(formula + symbols)
        self.pseudocode.setText(_pseudocode(textbook, line))
        self.cost.setText(f"Cost: {_rich(textbook.cost)}")
        # While someone paints, the values stay until the next result, or the panel would jump.
        is_due = controller.loaded and controller.loaded.request.is_step and not controller.result
        if controller.result is not self._fitted_of and not (
            is_due and len(controller.document.cloud)
        ):
            self._fitted_of = result = controller.result
            self.fitted.setText(_fitted(result) if result else "")
        self.fitted.setVisible(bool(self.fitted.text()) and stage is None)
        # During a run the user may be dragging a slider, which must not scroll away.
        if controller.intermediate_step and line and not controller.is_running:
            self._scroll_timer.start()

    @property
    def _scroller(self) -> QScrollArea | None:
        parent = self.parentWidget()
        while parent and not isinstance(parent, QScrollArea):
            parent = parent.parentWidget()
        return parent if isinstance(parent, QScrollArea) else None

    def _show_pseudocode(self) -> None:
        """Only once for each method and run, so that the user can scroll back."""
        shown = self.objective.text(), id(self._controller.run)
        if (scroller := self._scroller) and shown != self._scrolled_for:
            self._scrolled_for = shown
            scroller.ensureWidgetVisible(self.pseudocode, 0, 4)

    def _make_room(self) -> None:
        plots, scroller = self._plots, self._scroller
        if not self.heading.isChecked():
            plots.heading.setChecked(plots.heading.isChecked() or self._has_folded_plots)
            self._has_folded_plots = False
        elif scroller:
            top = self.mapTo(scroller.viewport(), QPoint()).y()
            hidden = top + self.heightForWidth(self.width()) - scroller.viewport().height()
            if hidden > 0 and plots.body.isVisible():
                self._has_folded_plots = True
                plots.heading.setChecked(False)
                QTimer.singleShot(_LAYOUT_MS, self, self._make_room)
            else:
                bar = scroller.verticalScrollBar()
                bar.setValue(bar.value() + max(min(top, hidden), 0))


def _rich(text: str) -> str:
    """Markup for a `Textbook`'s text. Braces may nest, so the innermost come first."""
    text, count = escape(text), 1
    while count:
        text, count = re.subn(r"([_^])\{([^{}]*)\}", _script, text)
    return text


def _script(found: re.Match[str]) -> str:
    tag = "sub" if found[1] == "_" else "sup"
    return f"<{tag}>{found[2]}</{tag}>"


def _pseudocode(textbook: Textbook, current: str) -> str:
    rows = []
    for key, line in textbook.pseudocode.items():
        indent = 4 + _INDENT * (len(line) - len(line.lstrip()))
        mark = f"background: {COLORS['accent_dark']}; color: white;" * (key == current)
        rows.append(f'<tr><td style="padding: 1px 4px 1px {indent}px; {mark}">{_rich(line)}</td>')
    return f'<table width="100%" cellspacing="0">{"".join(rows)}</table>'


def _fitted(result: Result) -> str:
    fitted, count = result.fitted, min(result.cluster_count, _MOST_CLUSTERS)
    colors = rgba(result.segmentation.columns[SWATCH], result.ranking.ids[:count])[:, :3]
    is_flat = result.features == {"xyz": 1} and not result.cloud.sample(1000)[:, 2].any()
    muted, rows = f'style="color: {COLORS["muted"]}"', []
    for name, values in fitted.of_clusters().items():
        if is_flat and set(values.shape[1:]) == {3}:
            values = values[(slice(None), *[slice(2)] * (values.ndim - 1))]
        more = f" (the first {count} of {len(values):,})" * (len(values) > _MOST_CLUSTERS)
        rows.append(f'<tr><td colspan="2" {muted}>{escape(name)}{more}</td>')
        for color, own in zip(colors, values, strict=False):
            swatch = f'<td style="color: #{color.tobytes().hex()}">■&nbsp;</td>'
            rows.append(f'<tr>{swatch}<td width="100%">{_numbers(own)}</td>')
    for name, values in fitted.overall().items():
        text = f"<span {muted}>{escape(name)}</span> &nbsp;{_numbers(np.asarray(values))}"
        rows.append(f'<tr><td colspan="2">{text}</td>')
    table = f'<table width="100%">{"".join(rows)}</table>'
    return f"<b>Fitted values of the result</b>{table}" if rows else ""


def _numbers(values: AnyArray) -> str:
    """A matrix has a line for each row. Map coordinates keep their decimals."""
    if values.ndim > 1:
        return "<br>".join(map(_numbers, values[:_MOST_NUMBERS]))
    numbers = values.ravel()[:_MOST_NUMBERS].tolist()
    texts = [f"{round(each, 2):.12g}" if abs(each) >= 100 else f"{each:.4g}" for each in numbers]
    return ", &nbsp;".join(texts) + ", …" * (values.size > _MOST_NUMBERS)
