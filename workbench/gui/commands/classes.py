"""Gives clusters a class, from a list that the user can edit."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import numpy as np
from PySide6.QtCore import QObject, QSettings, Qt
from PySide6.QtGui import QAction, QColor
from PySide6.QtWidgets import (
    QColorDialog,
    QDialog,
    QHBoxLayout,
    QListWidget,
    QListWidgetItem,
    QMenu,
    QPushButton,
    QWidget,
)

from workbench.document.display import spare_color
from workbench.gui.actions import action
from workbench.gui.controller import Controller
from workbench.gui.widgets.basics import add_buttons, color_icon, column, label, literal
from workbench.segmentation.corrections import Annotation, Reassignment
from workbench.segmentation.model import CLASS
from workbench.sequences.corrections import ClassRenaming

_KEYS = "123456789"
_OLD_NAME, _COLOR = Qt.ItemDataRole.UserRole, Qt.ItemDataRole.UserRole + 1


class ClassActions(QObject):
    """The list is remembered between launches, and saved with a project."""

    def __init__(self, controller: Controller, window: QWidget, settings: QSettings) -> None:
        super().__init__(controller)
        self._controller, self._window, self._settings = controller, window, settings
        self._listed: Mapping[str, str] | None = None
        self._choices: list[QAction] = []
        self.menu = QMenu("Set &Class", window)
        self.none = action(self, "No Class", partial(self.set_class, ""), "0")
        self.edit = action(self, "&Edit Classes…", self._ask)
        self.menu.addAction(self.none)
        self.menu.addSeparator()
        self.menu.addAction(self.edit)
        with suppress(ValueError, TypeError):  # There is no list yet, or it is damaged.
            stored = json.loads(str(settings.value("classes")))
            controller.change_display(classes={str(n): QColor(c).name() for n, c in stored})
        for signal in (controller.display_changed, controller.result_changed):
            signal.connect(self._refresh)
        self._refresh()

    def set_class(self, name: str) -> None:
        """Of the selected clusters. Selected points first become a cluster."""
        controller, display = self._controller, self._controller.display
        assert controller.current_result is not None
        hidden = display.classes_hidden_in(controller.current_result.segmentation)
        if name in display.hidden_classes and name not in hidden:
            # What the user labels must not vanish, unless the rest of its class is hidden too.
            controller.change_display(hidden_classes=display.hidden_classes - {name})
        if display.region is None:
            chosen = np.array([each for each in display.selected if each >= 0], np.int32)
            controller.correct("Set Class", Annotation(chosen, CLASS, name))
            return
        new = np.array([controller.current_result.segmentation.id_count], np.int32)
        move = Reassignment(np.flatnonzero(display.region).astype(np.int32), new)
        controller.correct("Set Class", move, Annotation(new, CLASS, name))
        controller.change_display(region=None, selected=frozenset(new.tolist()))

    def _refresh(self) -> None:
        display = self._controller.display
        if display.classes is not self._listed:
            self._listed = display.classes
            for choice in self._choices:
                self.menu.removeAction(choice)
                choice.deleteLater()
            self._choices = []
            for place, (name, color) in enumerate(display.classes.items()):
                choice = action(
                    self, literal(name), partial(self.set_class, name), _KEYS[place : place + 1]
                )
                choice.setIcon(color_icon(color))
                self._choices.append(choice)
            self.menu.insertActions(self.none, self._choices)
        is_ready = self._controller.can_correct
        has_clusters = display.region is not None or max(display.selected, default=-1) >= 0
        for choice in (*self._choices, self.none):
            choice.setEnabled(is_ready and has_clusters)
        self.edit.setEnabled(is_ready)

    def _ask(self) -> None:
        dialog = ClassesDialog(self._window, self._controller.display.classes)
        dialog.accepted.connect(lambda: self._change_list(*dialog.answer()))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def _change_list(self, classes: Mapping[str, str], new_names: Mapping[str, str]) -> None:
        """Clusters follow a class that is renamed, and lose one that is removed."""
        controller = self._controller
        assert controller.current_result is not None
        of_id = controller.current_result.segmentation.column(CLASS)
        changes = [
            Annotation(
                np.flatnonzero(of_id == name).astype(np.int32), CLASS, new_names.get(name, "")
            )
            for name in sorted(set(of_id) - {""})
            if new_names.get(name) != name
        ]
        before = controller.display.classes
        self._settings.setValue("classes", json.dumps(list(classes.items())))
        controller.change_display(classes=classes, only_class=None)
        if controller.frame:
            if renamed := {n: new_names.get(n, "") for n in before if new_names.get(n) != n}:
                controller.correct_tracks("Edit Classes", ClassRenaming(renamed))
        elif changes:
            controller.correct("Edit Classes", *changes)


class ClassesDialog(QDialog):
    def __init__(self, parent: QWidget, classes: Mapping[str, str]) -> None:
        super().__init__(parent)
        self.setWindowTitle("Classes")
        self.list = QListWidget()
        self.list.setDragDropMode(QListWidget.DragDropMode.InternalMove)
        for name, color in classes.items():
            self._add_item(name, color).setData(_OLD_NAME, name)
        self.list.setCurrentRow(0)
        buttons = QHBoxLayout()
        for text, respond in (
            ("Add", self.add),
            ("Colour…", self._ask_color),
            ("Remove", self.remove),
        ):
            buttons.addWidget(button := QPushButton(text, autoDefault=False))
            button.clicked.connect(respond)
        rows = column(self, 10)
        rows.setContentsMargins(16, 16, 16, 16)
        advice = "Double-click a class to rename it, or drag it to move it. Keys 1 to 9 set them."
        rows.addWidget(label(advice, "muted", wrap=True))
        rows.addWidget(self.list, 1)
        rows.addLayout(buttons)
        add_buttons(self, "Apply")
        self.resize(380, 440)

    def answer(self) -> tuple[dict[str, str], dict[str, str]]:
        """The colours by name, and the new name of each class that was there before."""
        items = [self.list.item(row) for row in range(self.list.count())]
        named = [(" ".join(item.text().split()) or item.data(_OLD_NAME), item) for item in items]
        classes = {name: item.data(_COLOR) for name, item in named if name}
        return classes, {item.data(_OLD_NAME): name for name, item in named if name}

    def add(self) -> None:
        item = self._add_item("", spare_color(self.answer()[0]))
        self.list.setCurrentItem(item)
        self.list.editItem(item)

    def remove(self) -> None:
        self.list.takeItem(self.list.currentRow())

    def _add_item(self, name: str, color: str) -> QListWidgetItem:
        item = QListWidgetItem(color_icon(color), name, self.list)
        item.setData(_COLOR, color)
        item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
        return item

    def _ask_color(self) -> None:
        item = self.list.currentItem()
        if item and (color := QColorDialog.getColor(QColor(item.data(_COLOR)), self)).isValid():
            item.setData(_COLOR, color.name())
            item.setIcon(color_icon(color.name()))
