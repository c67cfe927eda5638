"""Where each command stands in the menus and on the toolbar."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QFrame,
    QHBoxLayout,
    QLabel,
    QMainWindow,
    QMenu,
    QSizePolicy,
    QToolBar,
    QWidget,
)

from workbench.gui.actions import action
from workbench.gui.dialogs.help import show_controls
from workbench.gui.panels.source import SourceBar
from workbench.gui.theme import icon
from workbench.gui.widgets.basics import button_for, column, styled
from workbench.gui.workspace import Workspace


def fill_menus(window: QMainWindow, space: Workspace, panels: Sequence[QAction]) -> None:
    selecting, correcting, comparing = space.selecting, space.correcting, space.comparing
    file, edit, view, run, about = map(
        window.menuBar().addMenu, ("&File", "&Edit", "&View", "&Run", "&Help")
    )
    space.opening.fill_menu(file)
    _add_groups(file, [space.keeping.save, space.keeping.save_as])
    file.addSeparator()
    space.exporting.fill_menu(file)
    _add_groups(file, [action(window, "&Quit", window.close, "Ctrl+Q")])
    _add_groups(
        edit,
        [correcting.undo, correcting.redo],
        [selecting.lasso, selecting.box, selecting.clear],
        [
            correcting.merge,
            correcting.split,
            correcting.new,
            correcting.to_noise,
            space.clusters.rename,
        ],
        [space.setting_up.edit],
    )
    space.display.fill_menu(view, space.setting_up.up_axes)
    _add_groups(
        view, [selecting.hide, selecting.isolate, selecting.show_all, selecting.zoom], panels
    )
    _add_groups(
        run,
        [space.tuning.run_again, space.status.cancel],
        [space.load_recipe, space.exporting.recipe],
        [space.repeating.copy_command, space.repeating.copy_python, space.repeating.apply],
        space.timeline.commands,
        [comparing.pin, comparing.original, comparing.differences, comparing.end],
    )
    about.addAction(action(window, "&Mouse and Keys", lambda: show_controls(window), "F1"))


class Toolbar(QToolBar):
    """Files on the left, tools in the middle, and Export on the right."""

    def __init__(self, space: Workspace, clusters_panel: QAction) -> None:
        super().__init__(movable=False)
        self.setObjectName("toolbar")
        self.toggleViewAction().setVisible(False)
        display, correcting, selecting = space.display, space.correcting, space.selecting
        self.source = SourceBar(space.bench, space.opening, space.setting_up.edit)
        self.addWidget(button_for(space.opening.open_files, with_text=True))
        self.addWidget(self.source)
        size_icon = QLabel(pixmap=icon("point-size").pixmap(18, 18))
        size = display.point_size
        size.setFixedWidth(80)
        size.setSizePolicy(QSizePolicy())  # Or the row would stretch, and part it from its icon.
        size.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        for widget in (size_icon, size):
            widget.setToolTip("Point size (+ and -)")
        # A toolbar would overrule the state of buttons that were added to it directly.
        row = QHBoxLayout(tools := QWidget())
        row.setContentsMargins(0, 0, 0, 0)
        row.setSpacing(2)
        for group in (
            map(button_for, (correcting.undo, correcting.redo)),
            map(button_for, (selecting.lasso, selecting.box, space.comparing.pin)),
            (*map(button_for, (display.fit, display.lighting, display.boxes)), size_icon, size),
            (button_for(clusters_panel, with_text=True),),
        ):
            for tool in group:
                row.addWidget(tool)
            row.addWidget(styled(QFrame(), "divider"))
        self.addWidget(tools).setVisible(False)
        self.addWidget(export := QWidget())
        column(export).addWidget(button_for(space.exporting.cloud, "primary", with_text=True))

    def show_tools(self) -> None:
        for part in self.actions():
            part.setVisible(True)


def _add_groups(menu: QMenu, *groups: Sequence[QAction]) -> None:
    for group in groups:
        menu.addSeparator()
        menu.addActions(group)
