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
from workbench.gui.dialogs.help import show_about, show_controls
from workbench.gui.dialogs.manual import Manual
from workbench.gui.panels.source import SourceBar
from workbench.gui.theme import icon
from workbench.gui.widgets.basics import button_for, column, styled
from workbench.gui.workspace import Workspace


def fill_menus(window: QMainWindow, space: Workspace, panels: Sequence[QAction]) -> None:
    selection, corrections, comparison = (
        space.selection_actions,
        space.correction_actions,
        space.comparison_actions,
    )
    file, edit, view, run, about = map(
        window.menuBar().addMenu, ("&File", "&Edit", "&View", "&Run", "&Help")
    )
    space.open_actions.fill_menu(file)
    _add_groups(
        file,
        [space.sketch_actions.new, space.sketch_actions.resume, space.sketch_actions.save],
        [space.project_actions.save, space.project_actions.save_as],
    )
    file.addSeparator()
    space.export_actions.fill_menu(file)
    file.insertAction(space.export_actions.options, space.box_actions.export)
    _add_groups(file, [action(window, "&Quit", window.close, "Ctrl+Q")])
    _add_groups(
        edit,
        [corrections.undo, corrections.redo],
        [selection.lasso, selection.box, space.clusters.find_rows, selection.clear, space.escape],
        [
            corrections.merge,
            corrections.split,
            corrections.new,
            corrections.to_noise,
            space.clusters.rename,
            space.class_actions.menu.menuAction(),
        ],
        space.track_actions.corrections,
        [corrections.release, corrections.renumber],
        [space.setup_actions.edit],
    )
    space.view_actions.fill_menu(view, space.setup_actions.up_axes)
    view.addAction(space.track_actions.trails)
    space.clip_actions.fill_menu(view)
    view.addAction(space.side_actions.space)
    _add_groups(
        view, [selection.hide, selection.isolate, selection.show_all, selection.zoom], panels
    )
    _add_groups(
        run,
        [space.recipe_actions.run_again, space.status.cancel],
        [space.load_recipe, space.export_actions.recipe],
        [
            space.batch_actions.copy_command,
            space.batch_actions.copy_python,
            space.batch_actions.apply,
        ],
        [*space.frames.commands, space.frames.steps, space.track_actions.options],
        space.timeline.commands,
        [comparison.pin, comparison.original, comparison.differences, comparison.end],
        [space.grid_actions.compare, space.box_actions.score],
    )
    _add_groups(
        about,
        [
            action(window, "&Manual", lambda: Manual(window).show(), "Shift+F1"),
            action(window, "Mouse and &Keys", lambda: show_controls(window), "F1"),
        ],
        [action(window, "&About", lambda: show_about(window))],
    )


class Toolbar(QToolBar):
    """Files on the left, tools in the middle, and Export on the right."""

    def __init__(self, space: Workspace, clusters_panel: QAction) -> None:
        super().__init__(movable=False)
        self.setObjectName("toolbar")
        self.toggleViewAction().setVisible(False)
        display, corrections, selection = (
            space.view_actions,
            space.correction_actions,
            space.selection_actions,
        )
        files = space.open_actions
        self.source = SourceBar(space.controller, files.previous, files.next)
        self.addWidget(button_for(space.open_actions.open_files, with_text=True))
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
            map(button_for, (corrections.undo, corrections.redo)),
            map(button_for, (selection.lasso, selection.box)),
            map(
                button_for,
                (space.clip_actions.box, space.clip_actions.slice, space.comparison_actions.pin),
            ),
            (button_for(space.side_actions.space),),
            (*map(button_for, (display.fit, display.lighting, display.boxes)), size_icon, size),
            (button_for(clusters_panel, with_text=True),),
        ):
            for tool in group:
                row.addWidget(tool)
            row.addWidget(styled(QFrame(), "divider"))
        self.addWidget(tools).setVisible(False)
        self.addWidget(export := QWidget())
        column(export).addWidget(button_for(space.export_actions.cloud, "primary", with_text=True))

    def show_tools(self) -> None:
        for part in self.actions():
            part.setVisible(True)


def _add_groups(menu: QMenu, *groups: Sequence[QAction]) -> None:
    for group in groups:
        menu.addSeparator()
        menu.addActions(group)
