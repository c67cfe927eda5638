"""The menu of recently opened files."""

from pathlib import Path

from PySide6.QtCore import QSettings, Signal
from PySide6.QtWidgets import QMenu, QWidget

from workbench.gui.widgets.basics import literal

_KEY = "recent"
_MOST = 10


class RecentMenu(QMenu):
    chosen = Signal(object)

    def __init__(self, settings: QSettings, parent: QWidget) -> None:
        super().__init__("Open &Recent", parent)
        self._settings = settings
        self._fill()

    @property
    def paths(self) -> list[Path]:
        stored = self._settings.value(_KEY, [], list)
        return [Path(each) for each in stored] if isinstance(stored, list) else []

    def remember(self, path: Path) -> None:
        path = path.absolute()
        self._settings.sync()  # Another window may have added some.
        self._store([path, *(each for each in self.paths if each != path)][:_MOST])

    def _store(self, paths: list[Path]) -> None:
        self._settings.setValue(_KEY, [str(path) for path in paths])
        self._fill()

    def _fill(self) -> None:
        self.clear()
        for path in self.paths:
            entry = self.addAction(literal(f"{path.name}  –  {path.parent}"))
            entry.triggered.connect(lambda _=False, path=path: self.chosen.emit(path))
        self.addSeparator()
        self.addAction("Clear This List").triggered.connect(lambda: self._store([]))
        self.setEnabled(bool(self.paths))
