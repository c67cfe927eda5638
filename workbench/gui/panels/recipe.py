"""The whole recipe: a preset, the stages before the clustering, the algorithm, and those after."""

from collections.abc import Iterable
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QHBoxLayout, QMenu, QPushButton, QWidget, QWidgetAction

from workbench.clustering.algorithm import Algorithm
from workbench.core.cloud import PointCloud
from workbench.document.run import Run, Scales
from workbench.gui.actions import action
from workbench.gui.panels.algorithm import AlgorithmPanel
from workbench.gui.panels.features import FeaturesPanel
from workbench.gui.panels.form import Form
from workbench.gui.theme import icon
from workbench.gui.widgets.basics import Collapsible, button_for, column, label, literal_tip
from workbench.gui.widgets.inputs import Chooser
from workbench.pipeline.auto import PLAIN
from workbench.pipeline.features import default_feature, offered_features
from workbench.pipeline.recipe import Recipe, converted
from workbench.pipeline.recipe_file import AUTO, PRESET_NAMES, PRESETS, load_recipe
from workbench.stages import SLOTS
from workbench.stages.stage import Preparation, Refinement, Stage


class StagePanel(Collapsible):
    """The controls are made when first wanted, since all of a preset's would hold up a drop."""

    edited = Signal()
    refused = Signal(str)
    removed = Signal()

    def __init__(self, stage: Stage, cloud: PointCloud, parent: QWidget) -> None:
        # The method in brackets would make the panel too wide. The advice names it.
        super().__init__(stage.title.partition(" (")[0])
        self.setParent(parent)
        self._stage, self._cloud = stage, cloud
        self._used: Stage | None = None
        self._lengths: tuple[float, float] | None = None
        self._form: Form[Stage] | None = None
        self.heading.setToolTip(literal_tip(f"{stage.title}. {stage.advice}"))
        self.heading.setMinimumWidth(1)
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


class RecipePanel(QWidget):
    """Shows the recipe that it is given, and reports the one that the user wants instead."""

    edited = Signal(object)
    refused = Signal(str)
    positions_wanted = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._recipe, self._cloud = Recipe(), PointCloud([[0, 0]])  # type: ignore[arg-type]
        self._presets: dict[str, Recipe] = {}
        self.stages: dict[type[Stage], StagePanel] = {}
        self.preset = Chooser()
        self.preset.setToolTip("A preset is a recipe for one kind of scan")
        self.preset.setPlaceholderText("Custom recipe")
        self.preset.addItem("Choose automatically", AUTO)
        self.preset.addItem(PLAIN, "")
        for name in PRESETS:
            self.preset.addItem(f"{name.capitalize()} preset", name)
        self.preset.activated.connect(lambda index: self.choose_preset(self.preset.itemData(index)))
        self.algorithm = AlgorithmPanel()
        self.features = FeaturesPanel()
        self.highlight = QCheckBox()
        self.algorithm.edited.connect(lambda: self._report(self._recipe.stages))
        self.algorithm.refused.connect(self.refused)
        self.algorithm.positions_wanted.connect(self.positions_wanted)
        self.features.edited.connect(self._on_features_edited)

        top, before, after = QHBoxLayout(), QWidget(), QWidget()
        top.addWidget(self.preset, 1)
        top.addWidget(self._adder())
        self._before, self._after = column(before, 0), column(after, 0)
        rows = column(self, 6)
        rows.setContentsMargins(14, 4, 14, 8)
        rows.addLayout(top)
        for widget in (before, self.algorithm, self.features, after, self.highlight):
            rows.addWidget(widget)
        rows.addStretch()
        self.highlight.hide()

    @property
    def form(self) -> Form[Algorithm]:
        return self.algorithm.form

    def set_cloud(self, cloud: PointCloud) -> None:
        self._cloud, unit = cloud, cloud.setup.unit
        self._presets = {name: load_recipe(name).in_unit(unit) for name in PRESET_NAMES}
        self.algorithm.set_unit(unit)
        self.algorithm.reset()
        for kind in list(self.stages):
            self._remove_panel(kind)

    def choose_preset(self, name: str) -> None:
        """The empty name stands for plain clustering."""
        self.edited.emit(self._presets.get(name) or Recipe().in_unit(self._cloud.setup.unit))

    def add_stage(self, kind: type[Stage]) -> None:
        others = [each for each in self._recipe.stages if each.slot != kind.slot]
        self._report([*others, converted(kind(), "", self._cloud.setup.unit)])
        if kind in self.stages:
            self.stages[kind].heading.setChecked(True)

    def show_recipe(self, recipe: Recipe) -> None:
        before, self._recipe = self._recipe, recipe
        name = next((name for name, each in self._presets.items() if each == recipe), None)
        if name or not recipe.stages:
            self.preset.setCurrentIndex(self.preset.findData(name or ""))
        else:
            self.preset.setCurrentIndex(-1)  # Shows the placeholder.
        for widget in self.algorithm, self.features:
            widget.setVisible(name != AUTO)  # They would show settings that are not in use.
        self.algorithm.show_model(recipe.algorithm)
        if type(before.algorithm) is not type(recipe.algorithm):
            self.highlight.hide()
        features = dict(recipe.features) or {default_feature(self._cloud): None}
        self.features.show_features(features, self._offered_features(recipe.stages))
        for kind in set(self.stages) - set(map(type, recipe.stages)):
            self._remove_panel(kind)
        for place, stage in enumerate(recipe.stages):
            panel = self.stages.get(type(stage)) or self._new_panel(stage)
            self._place(panel, place)
            panel.show_stage(stage)

    def show_scales(self, scales: Scales) -> None:
        self.form.show_lengths(scales.features, scales.features_unit)
        for panel in self.stages.values():
            panel.show_lengths(scales.space)

    def show_used(self, used: Recipe) -> None:
        """The recipe on show, with what a run makes of its automatic values."""
        self.form.show_used(used.algorithm)
        self.features.show_used(dict(used.features))
        for stage in used.stages:
            self.stages[type(stage)].show_used(stage)

    def show_run(self, run: Run) -> None:
        """Show what the run has found out: automatic values, the scale of lengths, and counts."""
        step = run.history.entries[-1].step
        assert run.scales is not None
        self.show_scales(run.scales)
        self.show_used(step.recipe)
        entries = run.history.entries  # The stages' steps are at either end.
        for _, each in entries[: len(step.prepared.passed)] + entries[-len(self.stages) :]:
            if each.stage:
                self.stages[type(each.stage)].effect.setText(each.effect)
                self.stages[type(each.stage)].effect.setToolTip(literal_tip(each.caption))
        if run.output:
            self.highlight.setText(f"Show {step.step.highlight_meaning} paler")
            self.highlight.setVisible(bool(step.step.highlight_meaning))

    def forget_run(self) -> None:
        """What it found out does not hold for clusters that another run has made."""
        self.form.show_used(None)
        self.highlight.hide()
        for panel in self.stages.values():
            panel.show_used(None)
            panel.effect.clear()

    def _adder(self) -> QPushButton:
        button = QPushButton(icon("add"), "Stage")
        button.setToolTip("Add a stage before or after the clustering")
        button.setMenu(menu := QMenu(button, toolTipsVisible=True))
        kinds = [kind for rivals in SLOTS.values() for kind in rivals]
        for title, phase in ("Before clustering", Preparation), ("After clustering", Refinement):
            heading, entry = label(title, "heading"), QWidgetAction(menu)
            heading.setContentsMargins(10, 6, 10, 2)
            entry.setDefaultWidget(heading)
            entry.setEnabled(False)
            menu.addAction(entry)
            menu.addActions(
                [
                    action(menu, kind.title, partial(self.add_stage, kind), tip=kind.advice)
                    for kind in kinds
                    if issubclass(kind, phase)
                ]
            )
        return button

    def _new_panel(self, stage: Stage) -> StagePanel:
        panel = self.stages[type(stage)] = StagePanel(stage, self._cloud, self)
        panel.edited.connect(lambda: self._report(each.stage for each in self.stages.values()))
        panel.refused.connect(self.refused)
        panel.removed.connect(
            lambda: self._report(each for each in self._recipe.stages if each.slot != stage.slot)
        )
        return panel

    def _place(self, panel: StagePanel, place: int) -> None:
        rows = self._before if isinstance(panel.stage, Preparation) else self._after
        place -= 0 if rows is self._before else len(self._recipe.preparations)
        if rows.indexOf(panel) != place:
            rows.removeWidget(panel)
            rows.insertWidget(place, panel)
            panel.show()

    def _remove_panel(self, kind: type[Stage]) -> None:
        panel = self.stages.pop(kind)
        self._before.removeWidget(panel)
        self._after.removeWidget(panel)
        panel.hide()
        panel.deleteLater()

    def _on_features_edited(self, are_other_features: bool) -> None:
        if are_other_features:
            self.algorithm.forget_lengths()
        self._report(self._recipe.stages)

    def _offered_features(self, stages: Iterable[Stage]) -> list[str]:
        preparations = (each for each in stages if isinstance(each, Preparation))
        derived = [name for each in preparations for name in each.derives]
        return list(dict.fromkeys([*offered_features(self._cloud), *derived]))

    def _report(self, stages: Iterable[Stage]) -> None:
        """A feature goes with the stage that derived it."""
        stages = list(stages)
        offered = self._offered_features(stages)
        features = {
            name: weight for name, weight in self.features.features.items() if name in offered
        }
        is_default = features == {default_feature(self._cloud): None}
        self.edited.emit(
            Recipe(
                self.form.model, stages, None if is_default else features, self._cloud.setup.unit
            )
        )
