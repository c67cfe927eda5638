"""Shows the scan's unit, up direction and sensor, and lets the user state them."""

from functools import partial

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QMenu, QWidget

from workbench.core.setup.model import UP_AXES, Basis, up_text
from workbench.gui.actions import action
from workbench.gui.commands.opening import OpenActions
from workbench.gui.controller import Controller
from workbench.gui.dialogs.reading import SetupDialog

_AUTOMATIC = "Auto"


class SetupActions(QObject):
    """The set-up is among the reading options, so a project and a folder's other files share it."""

    def __init__(self, controller: Controller, opening: OpenActions, window: QWidget) -> None:
        super().__init__(controller)
        self._controller, self._opening, self._window = controller, opening, window
        self.edit = action(self, "Scan Set-&up…", self._ask, "Ctrl+U")
        self.up_axes = QMenu("&Up Axis", window)
        for name in (_AUTOMATIC, *UP_AXES):
            choice = action(self, name, partial(self._change, up=UP_AXES.get(name)))
            choice.setCheckable(True)
            self.up_axes.addAction(choice)
        self.edit.setEnabled(False)
        self.up_axes.setEnabled(False)
        controller.cloud_changed.connect(self._show)

    def _show(self) -> None:
        setup, given = self._controller.document.cloud.setup, self._controller.document.options.up
        parts = setup.parts()
        brief = (
            parts[part] + " (assumed)" * (setup.basis(part) is Basis.ASSUMED)
            for part in ("unit", "up")
        )
        is_picture = self._controller.document.cloud.is_picture and not setup.unit
        self.edit.setIconText("pixels" if is_picture else ", ".join(brief))
        self.edit.setToolTip(f"Set-up: {setup}. Click to change it (Ctrl+U)")
        self.edit.setEnabled(True)
        self.up_axes.setEnabled(True)
        for choice in self.up_axes.actions():
            choice.setChecked(choice.text() == (up_text(setup.up) if given else _AUTOMATIC))

    def _ask(self) -> None:
        dialog = SetupDialog(self._window, self._controller.document)
        dialog.accepted.connect(lambda: self._change(**dict(dialog.form.model)))
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def _change(self, **changes: object) -> None:
        self._show()  # Until the scan has been read that way, the old choice holds.
        options = self._controller.document.options
        if (changed := options.replace(**changes)) != options:
            self._opening.reopen(changed)
