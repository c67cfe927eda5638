"""One stage of the recipe: a line with its effect, which folds out into its parameters."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from workbench.core.cloud import PointCloud
from workbench.gui.actions import action
from workbench.gui.panels.form import Form
from workbench.gui.widgets.basics import Collapsible, button_for, label
from workbench.stages.stage import Stage


class StagePanel(Collapsible):
    """The controls are made when first wanted, since all of a preset's would hold up a drop."""

    edited = Signal()
    refused = Signal(str)
    removed = Signal()

    def __init__(self, stage: Stage, cloud: PointCloud, parent: QWidget) -> None:
        super().__init__(stage.title)
        self.setParent(parent)
        self._stage, self._cloud = stage, cloud
        self._used: Stage | None = None
        self._lengths: tuple[float, float] | None = None
        self._form: Form[Stage] | None = None
        self.heading.setToolTip(stage.advice)
        self.heading.toggled.connect(lambda: self.form)
        self.effect = label(role="muted")
        self.remove = action(self, "Remove this stage", self.removed.emit, icon="close")
        self.top_row.addWidget(self.effect)
        self.top_row.addWidget(button_for(self.remove, "small"))

    @property
    def stage(self) -> Stage:
        return self._form.model if self._form else self._stage

    @property
    def form(self) -> Form[Stage]:
        if self._form is None:
            self._form = Form(self._stage)
            self._form.edited.connect(self.edited)
            self._form.refused.connect(self.refused)
            self._form.show_ranges(self._stage.slider_ranges(self._cloud))
            self.rows.setContentsMargins(16, 0, 0, 6)
            self.rows.addWidget(label(self._stage.advice, "muted", wrap=True))
            self.rows.addWidget(self._form)
            self.show_used(self._used)
            self.show_lengths(self._lengths)
        return self._form

    def show_stage(self, stage: Stage) -> None:
        self._stage = stage
        if self._form:
            self._form.show_model(stage)

    def show_used(self, used: Stage | None) -> None:
        self._used = used
        if self._form:
            self._form.show_used(used)

    def show_lengths(self, lengths: tuple[float, float] | None) -> None:
        self._lengths = lengths
        if self._form and lengths:
            self._form.show_lengths(lengths, self._cloud.setup.unit)
