"""Chooses the columns to cluster on, and their weights."""

from collections.abc import Mapping, Sequence

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QHBoxLayout, QMenu, QPushButton, QToolButton, QWidget

from workbench.gui.theme import icon
from workbench.gui.widgets.basics import Collapsible, column, literal
from workbench.gui.widgets.inputs import Chooser, NumberBox

_TITLES = {
    "xyz": "position",
    "xy": "position (x, y)",
    "rgb": "colour (RGB)",
    "hsv": "colour (HSV)",
    "lab": "colour (Lab)",
}


class FeaturesPanel(Collapsible):
    edited = Signal(bool)
    """Whether other features were chosen, rather than other weights."""

    def __init__(self) -> None:
        super().__init__("")
        self.features: dict[str, float | None] = {}
        """A weight of None is automatic."""
        self._offered: Sequence[str] = ()
        self.weight_boxes: dict[str, NumberBox] = {}
        self._table = QWidget()
        self.add_menu = QMenu(self)
        self.add_menu.triggered.connect(lambda chosen: self.choose([*self.features, chosen.data()]))
        self._add = QPushButton(icon("add"), "Add a feature")
        self._add.setToolTip("A new feature is weighted to count as much as the first one")
        self._add.setMenu(self.add_menu)
        self.rows.addWidget(self._table)
        self.rows.addWidget(self._add)
        self.heading.setToolTip("The columns between which distances are measured")

    def show_features(self, features: dict[str, float | None], offered: Sequence[str]) -> None:
        are_others = (list(features), offered) != (list(self.weight_boxes), self._offered)
        self.features, self._offered = features, offered
        if are_others:
            self._rebuild()
        self.show_used({})

    def choose(self, names: Sequence[str]) -> None:
        self.features = {name: self.features.get(name) for name in names}
        self.edited.emit(True)

    def show_used(self, weights: Mapping[str, float | None]) -> None:
        for name, box in self.weight_boxes.items():
            if weight := self.features.get(name) or weights.get(name):
                box.show_value(weight)

    def _rebuild(self) -> None:
        names = list(self.features)
        title = f"Cluster on {', '.join(map(_title, names))}"
        self.heading.setText(literal(title if len(title) < 36 else f"{title[:34]}…"))
        self.add_menu.clear()
        for name in self._offered:
            if name not in names:
                self.add_menu.addAction(literal(_title(name))).setData(name)
        self._add.setEnabled(not self.add_menu.isEmpty())
        old, self._table, self.weight_boxes = self._table, QWidget(), {}
        self.rows.replaceWidget(old, self._table)
        old.hide()
        old.deleteLater()
        rows = column(self._table)
        for name in names:
            rows.addLayout(self._row(name, names))

    def _row(self, name: str, names: list[str]) -> QHBoxLayout:
        chooser = Chooser(narrow=True)
        options = [e for e in self._offered if e == name or e not in names]
        chooser.addItems([_title(each) for each in options])
        chooser.setCurrentIndex(options.index(name))
        chooser.activated.connect(
            lambda index: self.choose([options[index] if each == name else each for each in names])
        )
        box = self.weight_boxes[name] = NumberBox(1e-30, 1e30)
        box.setToolTip("Weight: the values are multiplied by this")
        box.setPrefix("× ")
        box.show_value(self.features[name] or 1.0)
        box.valueChanged.connect(lambda weight: self._weigh(name, weight))
        remove = QToolButton()
        remove.setIcon(icon("close"))
        remove.setToolTip("Leave this feature out")
        remove.setEnabled(len(names) > 1)
        remove.clicked.connect(lambda: self.choose([each for each in names if each != name]))
        row = QHBoxLayout()
        row.setSpacing(4)
        row.addWidget(chooser, 1)
        row.addWidget(box)
        row.addWidget(remove)
        return row

    def _weigh(self, name: str, weight: float) -> None:
        self.features = self.features | {name: weight}
        self.edited.emit(False)


def _title(name: str) -> str:
    return _TITLES.get(name, name.replace("_above_", " above "))
