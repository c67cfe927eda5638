"""The plots that help with choosing a parameter."""

from collections.abc import Sequence
from html import escape

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QLabel, QSizePolicy, QTabBar

from workbench.clustering.algorithm import Algorithm
from workbench.core.guide import Guide
from workbench.core.parameters import Kind, ParameterSpec
from workbench.core.wording import rounded
from workbench.gui.theme import COLORS
from workbench.gui.widgets.basics import Collapsible, label, styled
from workbench.gui.widgets.plot import CursorPlot

_LINES_FOR_A_PLOT = 13


class GuidesPanel(Collapsible):
    """It folds away while it has nothing to show."""

    picked = Signal(str, object)
    """A parameter's name, and its new value."""

    def __init__(self) -> None:
        super().__init__("Parameter plots")
        self._guides: Sequence[Guide] = ()
        self._algorithm: Algorithm | None = None
        self._plotted: Guide | None = None
        self.tabs = QTabBar(drawBase=False, expanding=False)
        self.tabs.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.tabs.currentChanged.connect(self._refresh)
        self._legend = styled(QLabel(wordWrap=True), "muted")
        self.plot = CursorPlot()
        self.plot.setMinimumHeight(80)
        self.plot.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.plot.setToolTip("Click or drag to set the parameter")
        self.plot.picked.connect(self._pick)
        self._advice = label(role="muted", wrap=True)
        self._advice.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.setContentsMargins(14, 4, 14, 6)
        self.rows.setSpacing(4)
        self.rows.addWidget(self.tabs)
        self.rows.addWidget(self._legend)
        self.rows.addWidget(self.plot, 1)
        self.rows.addWidget(self._advice)
        self.body.setFixedHeight(_LINES_FOR_A_PLOT * self.fontMetrics().height())
        self.hide()

    def show_guides(self, guides: Sequence[Guide], algorithm: Algorithm, otherwise: str) -> None:
        """`otherwise` is said in their place while there are none."""
        has_any = type(algorithm).guides is not Algorithm.guides
        self.setVisible(has_any and bool(guides or otherwise))
        self._guides, self._algorithm, self._otherwise = guides, algorithm, otherwise
        titles = [guide.title for guide in guides]
        with QSignalBlocker(self.tabs):
            while titles[: self.tabs.count()] != [
                *map(self.tabs.tabText, range(self.tabs.count()))
            ]:
                self.tabs.removeTab(self.tabs.count() - 1)
            for title in titles[self.tabs.count() :]:
                self.tabs.addTab(title)
        self._refresh()

    def show_used(self, algorithm: Algorithm) -> None:
        if type(algorithm) is type(self._algorithm):
            self._algorithm = algorithm
            if self._plotted:
                self.plot.set_cursor(getattr(algorithm, self._plotted.parameter))

    def _refresh(self) -> None:
        guide = self._guides[self.tabs.currentIndex()] if self._guides else None
        is_curve = guide is not None and len(guide.values) > 1
        self.tabs.setVisible(guide is not None)
        self._legend.setVisible(is_curve)
        self.plot.setVisible(is_curve)
        advice = guide.advice if guide and is_curve else "This cloud gives too few values to plot."
        self._advice.setText(advice if guide else self._otherwise)
        if guide and guide is not self._plotted:
            spec = self._spec(guide)
            self.plot.set_curves(
                guide.values, guide.curves, spec.kind is Kind.LENGTH, guide.upright
            )
            names = " and ".join(
                f'<span style="color: {COLORS[color]}">{escape(name)}</span>'
                for name, color in zip(guide.curves, ("accent", "second"), strict=False)
            )
            pair = (spec.name, names) if guide.upright else (names, spec.name)
            self._legend.setText("<span>{} against {}</span>".format(*pair))
        self._plotted = guide
        if self._algorithm:
            self.show_used(self._algorithm)

    def _spec(self, guide: Guide) -> ParameterSpec:
        assert self._algorithm is not None
        return next(spec for spec in self._algorithm.specs() if spec.name == guide.parameter)

    def _pick(self, value: float) -> None:
        if guide := self._plotted:
            is_whole = self._spec(guide).kind is Kind.INTEGER
            self.picked.emit(guide.parameter, round(value) if is_whole else rounded(value, 2))
