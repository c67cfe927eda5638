"""The comparison grid's window: what goes across and down, the shared values, and the table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from PySide6.QtCore import QTimer
from PySide6.QtGui import QHideEvent, QMouseEvent, QShowEvent
from PySide6.QtWidgets import QDialog, QHBoxLayout, QMenu, QPushButton, QVBoxLayout, QWidget

from workbench.clustering import ALGORITHMS
from workbench.comparison.cells import FLAT_SAMPLES, Shared
from workbench.comparison.columns import (
    Column,
    algorithm_columns,
    columns_of,
    preset_column,
    start_columns,
    variable_parameters,
    varied_columns,
)
from workbench.comparison.grid import check_size
from workbench.comparison.live import LiveGrid, Plan, Source
from workbench.core.errors import WorkbenchError
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.core.work import Work
from workbench.gui.background.inspector import Inspector
from workbench.gui.background.writer import BackgroundWriter
from workbench.gui.controller import Controller
from workbench.gui.dialogs import files as ask
from workbench.gui.panels.form import NumberControl
from workbench.gui.panels.grid_table import GridTable
from workbench.gui.panels.welcome import SAMPLES
from workbench.gui.theme import icon
from workbench.gui.widgets.basics import ElidedLabel, digits_wide, literal, styled
from workbench.gui.worker import BackgroundTask
from workbench.pipeline.recipe import AutoRecipe, Recipe, describe
from workbench.pipeline.recipe_file import PRESET_NAMES
from workbench.rendering.pictures import DARK, LIGHT
from workbench.scale.naming import check_free

T = TypeVar("T")

_POLL_MS = 80
_USUAL = "dbscan", "hdbscan", "kmeans"
_SAMPLE_FOR_STARTS = SAMPLE_CLOUDS / "shapes.ply"
_SEEDS_OF_STARTS, _MOST_STARTS = 5, 50


class GridDialog(QDialog):
    """It computes only while it is shown, and keeps its cells while it is hidden."""

    def __init__(
        self,
        window: QWidget,
        controller: Controller,
        inspector: Inspector,
        writer: BackgroundWriter,
        usual_folder: Callable[[], Path],
    ) -> None:
        super().__init__(window)
        self.setWindowTitle("Comparison grid")
        self._controller, self._inspector = controller, inspector
        self._writer, self._usual_folder = writer, usual_folder
        self._grid = LiveGrid()
        self._samples = {
            each.path: Source.of_file(each.path) for each in SAMPLES if each.path.is_file()
        }
        self._open_source: Source | None = None
        self.table, self.note = GridTable(self._grid), ElidedLabel("muted")
        self.controls = {spec.name: NumberControl(spec) for spec in Shared.specs()}
        self.across, self.down = _Checklist(self), _Checklist(self)
        self.across.aboutToShow.connect(self._offer_columns)
        self.down.aboutToShow.connect(self._offer_sources)
        self.save = styled(QPushButton("Save picture…"), "primary")
        self.save.clicked.connect(self._ask_where)
        self.task = BackgroundTask(self)
        self.task.done.connect(self._on_done)
        self.task.failed.connect(self._on_failed)
        self._poll = QTimer(self, interval=_POLL_MS)
        self._poll.timeout.connect(self._show_progress)
        self.table.resized.connect(self._compute)
        writer.written.connect(lambda path: self.note.setText(f"Wrote {path}"))
        writer.failed.connect(self.note.setText)
        self._lay_out()
        self.resize(window.size() * 0.97)

    @property
    def plan(self) -> Plan:
        return self.table.cells.plan

    def set_plan(self, plan: Plan) -> None:
        try:
            check_size(len(plan.rows) or 1, len(plan.columns) or 1)
        except WorkbenchError as error:
            self.note.setText(str(error))
        else:
            self.table.cells.set_plan(plan)
            self._compute()
        for name, control in self.controls.items():
            control.show_value(getattr(self.plan.shared, name), None)

    def show_samples(self) -> None:
        self.set_plan(Plan([self._samples[path] for path in FLAT_SAMPLES], algorithm_columns()))

    def show_open_cloud(self) -> None:
        """A single row has few columns at first, so that its pictures are large."""
        usual = self._with_current(columns_of(_USUAL))
        columns = self.plan.columns or usual
        self.set_plan(replace(self.plan, sources=[self._of_open_cloud()], columns=columns))

    def show_starts(self) -> None:
        """On the open cloud, or else on a sample on which the start matters."""
        controller, shared = self._controller, self.plan.shared.replace(seeds=_SEEDS_OF_STARTS)
        if controller.loaded is None:
            self.set_plan(Plan([self._samples[_SAMPLE_FOR_STARTS]], start_columns(), shared))
            return
        source, columns = self._of_open_cloud(), start_columns(controller.state.recipe)
        if not source.truth:  # An automatic k could differ from seed to seed.
            columns = [each for each in columns if not each.starts_from_truth]
            found = controller.result.cluster_count if controller.result else 0
            shared = shared.replace(k=shared.k or min(max(found, 2), _MOST_STARTS))
        self.set_plan(Plan([source], columns, shared))

    def release_open_cloud(self) -> None:
        """Once another has taken its place, its memory is needed."""
        if gone := self._open_source:
            self._open_source = None
            self.set_plan(replace(self.plan, sources=_toggled(self.plan.sources, gone, False)))
            self._grid.forget()

    def showEvent(self, event: QShowEvent) -> None:
        self._compute()

    def hideEvent(self, event: QHideEvent) -> None:
        self.task.cancel()
        self._poll.stop()

    def _lay_out(self) -> None:
        top, bottom = QHBoxLayout(), QHBoxLayout()
        for title, menu in ("Across", self.across), ("Down", self.down):
            top.addWidget(button := QPushButton(icon("down"), title))
            button.setMenu(menu)
        top.addStretch(1)
        for name, control in self.controls.items():
            control.edited.connect(partial(self._share, name))
            if name != "seeds":
                control.setFixedWidth(digits_wide(self, 30))
            top.addSpacing(18)
            top.addWidget(control)
        bottom.addWidget(self.note, 1)
        for title, tip, respond in (
            ("2D samples", "The five 2D samples by all algorithms", self.show_samples),
            ("k-means starts", "The seven starts of k-means, over five seeds", self.show_starts),
        ):
            bottom.addWidget(button := QPushButton(title))
            button.setToolTip(tip)
            button.clicked.connect(respond)
        bottom.addWidget(self.save)
        rows = QVBoxLayout(self)
        rows.addLayout(top)
        rows.addWidget(self.table, 1)
        rows.addLayout(bottom)
        for button in self.findChildren(QPushButton):  # Enter belongs to the boxes and the table.
            button.setAutoDefault(False)
        self.table.setFocus()

    def _share(self, name: str, value: object) -> None:
        self.set_plan(replace(self.plan, shared=self.plan.shared.replace(**{name: value})))

    def _compute(self) -> None:
        self.task.cancel()
        self.save.setEnabled(False)
        self.table.theme = LIGHT if self._controller.display.on_light else DARK
        if not (self.plan.sources and self.plan.columns):
            self._poll.stop()
            self.note.setText("Choose what goes across, and which files go down.")
        elif self.isVisible():
            look = self.table.picture_size, self.table.theme
            self.task.request(partial(self._grid.fill, self.plan, *look))
            if not self._poll.isActive():
                self._poll.start()

    def _show_progress(self) -> None:
        plan = self.plan
        done = sum(tile.plan is plan for tile in [*self._grid.tiles.values()])
        self.note.setText(f"Clustering: {done} of {len(plan.rows) * len(plan.columns)} are done")
        self.table.viewport().update()
        if lengths := [source.lengths for source in plan.sources if source.lengths]:
            lows, highs = zip(*lengths, strict=True)
            self.controls["eps"].slider.set_scale(min(lows), max(highs), is_whole=False)
            self.controls["eps"].show_value(plan.shared.eps, None)

    def _on_done(self) -> None:
        self._poll.stop()
        self._show_progress()
        self.table.verticalHeader().viewport().update()
        self.note.setText(f"Click a cell to open it. {self._grid.comparison(self.plan).legend}")
        self.save.setEnabled(True)

    def _on_failed(self, error: Exception) -> None:
        self._poll.stop()
        self.note.setText(str(error))

    def _ask_where(self) -> None:
        comparison, is_light = self._grid.comparison(self.plan), self.table.theme is LIGHT
        inputs = [path for source in self.plan.sources for path in source.request.paths]

        def write(path: Path, work: Work) -> None:
            check_free(path, inputs, force=True)
            comparison.save(path, light=is_light)

        if path := ask.target(self, self._usual_folder() / "grid", ask.PICTURES):
            self._writer.write(path, partial(write, path))

    def _of_open_cloud(self) -> Source:
        loaded, known = self._controller.loaded, self._open_source
        assert loaded is not None
        document, truth = loaded.document, self._inspector.true_field
        if not (known and known.cloud is document.cloud and known.truth == truth):
            known = self._open_source = Source(document.name, loaded.request, document.cloud, truth)
        return known

    def _with_current(self, columns: Sequence[Column]) -> Sequence[Column]:
        """The main window's settings come first, unless they are among the columns."""
        recipe = self._controller.state.recipe
        known = (each.recipe.in_unit(recipe.unit) for each in columns)
        if isinstance(recipe, AutoRecipe) or recipe in known:
            return columns
        presets = map(preset_column, PRESET_NAMES)
        same = (each for each in presets if each.recipe.in_unit(recipe.unit) == recipe)
        return [next(same, Column(describe(recipe), recipe)), *columns]

    def _set_columns(self, columns: Sequence[Column]) -> None:
        self.set_plan(replace(self.plan, columns=columns))

    def _offer_columns(self) -> None:
        menu, controller = self.across, self._controller
        menu.clear()
        algorithms = [Column(kind.title, Recipe(kind())) for kind in ALGORITHMS]
        presets = [preset_column(name) for name in PRESET_NAMES]
        own = [each for each in self.plan.columns if each not in (*algorithms, *presets)]
        menu.addAction("Clear", partial(self._set_columns, []))
        if result := controller.loaded and controller.result:
            menu.addAction(
                "Add the Main Window's Settings",
                lambda: self._set_columns(self._with_current(self.plan.columns)),
            )
            recipe, used = controller.state.recipe, result.algorithm
            vary = menu.add_list(literal(f"Vary a Parameter of {recipe.algorithm.title}"))
            for spec in variable_parameters(used) if type(used) is type(recipe.algorithm) else ():
                varied = varied_columns(recipe, used, spec)
                vary.addAction(literal(spec.title), partial(self._set_columns, varied))
        for where, columns in (menu.add_list("Presets"), presets), (menu, [*algorithms, *own]):
            where.addSeparator()
            for each in columns:
                where.add_choice(each.title, each in self.plan.columns, partial(self._choose, each))

    def _offer_sources(self) -> None:
        self.down.clear()
        self.down.addAction("Clear", lambda: self.set_plan(replace(self.plan, sources=[])))
        self.down.addAction("Add Files…", self._ask_files)
        self.down.addSeparator()
        opened = [self._of_open_cloud()] if self._controller.loaded else []
        own = [each for each in self.plan.sources if each not in self._samples.values()]
        for each in dict.fromkeys([*opened, *own, *self._samples.values()]):
            title = each.name + " (open)" * (each in opened)
            self.down.add_choice(title, each in self.plan.sources, partial(self._choose, each))

    def _choose(self, chosen: Column | Source, is_on: bool) -> None:
        if isinstance(chosen, Column):
            self._set_columns(_toggled(self.plan.columns, chosen, is_on))
        else:
            self.set_plan(replace(self.plan, sources=_toggled(self.plan.sources, chosen, is_on)))

    def _ask_files(self) -> None:
        added = map(Source.of_file, ask.files(self, self._usual_folder()))
        self.set_plan(replace(self.plan, sources=[*self.plan.sources, *added]))


def _toggled(items: Sequence[T], item: T, is_on: bool) -> list[T]:
    return [each for each in items if each != item] + [item] * is_on


class _Checklist(QMenu):
    """A menu that stays open while its choices are ticked."""

    def add_choice(self, title: str, is_on: bool, respond: Callable[[bool], object]) -> None:
        choice = self.addAction(literal(title))
        choice.setCheckable(True)
        choice.setChecked(is_on)
        choice.toggled.connect(respond)

    def add_list(self, title: str) -> "_Checklist":
        self.addMenu(menu := _Checklist(title, self))
        return menu

    def clear(self) -> None:
        super().clear()
        for menu in self.findChildren(_Checklist):
            menu.deleteLater()

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        if (choice := self.actionAt(event.position().toPoint())) and choice.isCheckable():
            choice.toggle()
        else:
            super().mouseReleaseEvent(event)
