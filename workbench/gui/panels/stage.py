"""One stage of the recipe: a line with its effect, which folds out into its parameters."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from workbench.gui.actions import action
from workbench.gui.panels.fold import Fold
from workbench.gui.panels.form import Form
from workbench.gui.theme import button_for, label
from workbench.prepare.stage import Stage


class StagePanel(Fold):
    removed = Signal()

    def __init__(self, stage: Stage, parent: QWidget) -> None:
        super().__init__(stage.title)
        self.setParent(parent)
        self.heading.setToolTip(stage.advice)
        self.effect = label(role="muted")
        self.remove = action(self, "Remove this stage", self.removed.emit, icon="close")
        self.top_row.addWidget(self.effect)
        self.top_row.addWidget(button_for(self.remove, "small"))
        self.form = Form(stage)
        self.rows.setContentsMargins(16, 0, 0, 6)
        self.rows.addWidget(label(stage.advice, "muted", wrap=True))
        self.rows.addWidget(self.form)
