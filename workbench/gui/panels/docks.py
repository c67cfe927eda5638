"""The panels beside the view. In a narrow window they share the left side, as two tabs."""

from functools import partial

from PySide6.QtCore import QByteArray, QObject, QSettings, QSignalBlocker, Qt
from PySide6.QtWidgets import QDockWidget, QMainWindow, QScrollArea, QTabBar, QWidget

from workbench.gui.actions import toggle
from workbench.gui.panels.guides import GuidesPanel
from workbench.gui.theme import icon
from workbench.gui.widgets.basics import column, digits_wide, styled

WIDE = 1500
"""From this width on, a window has room for a panel on each side of the view."""
_TITLES = "Recipe", "Clusters"
_LAYOUT_VERSION = 2
_Area = Qt.DockWidgetArea


class Docks(QObject):
    def __init__(
        self,
        window: QMainWindow,
        recipe: QWidget,
        guides: GuidesPanel,
        clusters: QWidget,
        settings: QSettings,
    ) -> None:
        super().__init__(window)
        self._window, self._guides, self._settings = window, guides, settings
        self._are_tabs: bool | None = None
        """It is None until the panels are first shown."""
        scroller = QScrollArea(widgetResizable=True)
        scroller.setWidget(recipe)
        scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scroller.setMinimumWidth(digits_wide(window, 41))
        rows = column(tuning := QWidget(), 0)
        rows.addWidget(scroller, 1)
        rows.addWidget(guides)
        guides.heading.setChecked(bool(settings.value("plots", True, bool)))
        window.setAnimated(False)  # The view would be drawn again at every size on the way.
        self._tabs: list[QTabBar] = []
        self._widths = [scroller.minimumWidth(), clusters.sizeHint().width()]
        self._docks = self._dock(0, tuning), self._dock(1, clusters)
        self.recipe, self.clusters = self._docks

        self.side_by_side = toggle(self, "Panels Side by Si&de", lambda _: self.arrange())
        self.side_by_side.setChecked(bool(settings.value("side_by_side", False, bool)))
        self.table = self.clusters.toggleViewAction()
        self.table.setIcon(icon("table"))
        self.table.setIconVisibleInMenu(False)
        self.table.setShortcut("T")
        self.table.setToolTip("The cluster table, colours and scores (T)")
        self.table.triggered.connect(self._bring_back_recipe)
        self.commands = self.recipe.toggleViewAction(), self.table, self.side_by_side
        for command in self.commands:
            command.setEnabled(False)

    def show(self) -> None:
        stored = self._settings.value("docks")
        self._are_tabs = False
        if not (
            isinstance(stored, QByteArray) and self._window.restoreState(stored, _LAYOUT_VERSION)
        ):
            self.recipe.show()
            self.clusters.setVisible(self._window.width() >= WIDE)
        for command in self.commands:
            command.setEnabled(True)
        self._set_tabs(self._wants_tabs())

    def arrange(self) -> None:
        """Call this when the window's width changes."""
        if self._are_tabs is not None and self._wants_tabs() != self._are_tabs:
            self._set_tabs(not self._are_tabs)
            if not self._are_tabs and not all(dock.isHidden() for dock in self._docks):
                self.recipe.show()
                self.clusters.show()

    def remember(self) -> None:
        if self._are_tabs is not None:
            self._settings.setValue("docks", self._window.saveState(_LAYOUT_VERSION))
            self._settings.setValue("plots", self._guides.heading.isChecked())
            self._settings.setValue("side_by_side", self.side_by_side.isChecked())

    def _dock(self, place: int, content: QWidget) -> QDockWidget:
        dock = QDockWidget(_TITLES[place], self._window)
        tabs = styled(QTabBar(drawBase=False, expanding=False), "heading")
        tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        for title in _TITLES:
            tabs.addTab(title)
        tabs.setCurrentIndex(place)
        tabs.currentChanged.connect(partial(self._switch_from, place))
        self._tabs.append(tabs)
        rows = column(heading := QWidget())
        rows.setContentsMargins(14, 3, 14, 4)
        rows.addWidget(tabs)
        dock.setObjectName(_TITLES[place])
        dock.setTitleBarWidget(heading)
        dock.setWidget(content)
        dock.setFeatures(QDockWidget.DockWidgetFeature.DockWidgetClosable)
        dock.hide()
        dock.toggleViewAction().toggled.connect(partial(self._take_turns, place))
        self._window.addDockWidget(_Area.LeftDockWidgetArea, dock)
        return dock

    def _wants_tabs(self) -> bool:
        return self._window.width() < WIDE and not self.side_by_side.isChecked()

    def _set_tabs(self, are_tabs: bool) -> None:
        if are_tabs and not self.recipe.isHidden():
            self.clusters.hide()
        self._are_tabs = are_tabs
        side = _Area.LeftDockWidgetArea if are_tabs else _Area.RightDockWidgetArea
        if self._window.dockWidgetArea(self.clusters) != side:
            self._window.addDockWidget(side, self.clusters)
            self._restore_width(0)
        for place, tabs in enumerate(self._tabs):
            tabs.setTabVisible(1 - place, are_tabs)

    def _switch_from(self, place: int, wanted: int) -> None:
        with QSignalBlocker(self._tabs[place]):
            self._tabs[place].setCurrentIndex(place)
        self._docks[wanted].show()

    def _take_turns(self, place: int, is_shown: bool) -> None:
        if is_shown and self._are_tabs:
            self._docks[1 - place].hide()
            self._restore_width(place)
        elif self._are_tabs:
            self._widths[place] = self._docks[place].width()

    def _bring_back_recipe(self, is_table_shown: bool) -> None:
        if self._are_tabs and not is_table_shown:
            self.recipe.show()

    def _restore_width(self, place: int) -> None:
        dock, width = self._docks[place], self._widths[place]
        self._window.resizeDocks([dock], [width], Qt.Orientation.Horizontal)
