"""Keeps the pane beside the scan in step with it: the same step, colours, selection and pick."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QObject

from workbench.core.arrays import Indices, Mask
from workbench.core.step import Matrix
from workbench.core.work import Work
from workbench.document.display import DisplayOptions
from workbench.document.drawing import MOST_MARKERS, Drawing
from workbench.document.run import Run
from workbench.document.sketch import SketchDocument
from workbench.gui.actions import action, toggle
from workbench.gui.canvas import Canvas, Layer
from workbench.gui.commands.picking import Picking
from workbench.gui.controller import Controller
from workbench.gui.panels.figure import Figure
from workbench.gui.panels.views import Views
from workbench.gui.worker import BackgroundTask
from workbench.pipeline.coordinates import EMBEDDING, Space, centroids, space_of
from workbench.pipeline.result import Result
from workbench.pipeline.run_step import RunStep
from workbench.rendering.figures import MatrixLayout, TreeLayout
from workbench.rendering.spaces import SpaceScene
from workbench.segmentation.colors import rgba
from workbench.segmentation.model import SWATCH


class _Contents(NamedTuple):
    space: tuple[SpaceScene, Drawing] | None
    figure: Figure | None


@dataclass(frozen=True)
class _Request:
    """All that the pane's contents depend on, for a worker thread to draw them from."""

    run: Run | None
    step: RunStep | None
    """The step on show, which may be the last."""
    figure_step: RunStep | None
    """The latest step so far that has a figure."""
    result: Result | None
    """It is None while an earlier step is on show."""
    drawing: Drawing
    display: DisplayOptions
    picked: int | None
    features: list[str]
    is_asked_for: bool
    """Whether the user has asked for the space, which otherwise only follows the steps."""
    earlier: SpaceScene | None

    def contents(self, work: Work) -> _Contents:
        has_embedding = self.step is not None and self.step.step.embedding is not None
        # The points first move back from an embedding, before a figure takes its place.
        was_embedded = self.step and self.earlier and self.earlier.space.kind == EMBEDDING
        if not (self.is_asked_for or has_embedding or was_embedded):
            return _Contents(None, self._figure(work))
        has_room = self.is_asked_for or (has_embedding and self.figure_step is self.step)
        figure = self._figure(work) if has_room else None
        shown = self.result if self.is_asked_for or self.step is None else None
        source = shown or self.step
        assert source is not None
        space, scene = space_of(source, self.features, work), self.earlier
        if scene is None or not scene.has_values_of(space):
            scene = SpaceScene.of(space)
        work.check()
        return _Contents((scene._replace(space=space), self._drawing(space, scene, work)), figure)

    def _drawing(self, space: Space, scene: SpaceScene, work: Work) -> Drawing:
        """The scan's colours, with this space's centres and lines."""
        drawing = Drawing(self.drawing.colors, hidden=self.drawing.hidden)
        run, step, result, centers = self.run, self.step, self.result, space.centers
        if run is None or step is None:
            return drawing
        has_centers = run.has_centers if result else step.step.centers is not None
        if centers is None and has_centers:
            centers = centroids(scene.scene.positions, result.ids if result else step.ids(work))
        if centers is not None and (has_centers or not result) and len(centers) <= MOST_MARKERS:
            swatches = result.segmentation.columns[SWATCH] if result else run.swatches(len(centers))
            ids = np.flatnonzero(np.isfinite(centers[: len(swatches), 0])).astype(np.int32)
            drawing = replace(drawing, markers=centers[ids], marker_colors=rgba(swatches, ids))
        if space.place:
            segments, colors = run.lines(step, self.picked, work)
            drawing = replace(drawing, segments=space.place(segments), segment_colors=colors)
        return drawing

    def _figure(self, work: Work) -> Figure | None:
        run, step, row = self.run, self.figure_step, self.picked
        if run is None or step is None or step.step.figure is None:
            return None
        figure = step.step.figure(work)
        if isinstance(figure, Matrix):
            matrix = MatrixLayout.of(figure, step, self.drawing.colors)
            return Figure(matrix, None, _entry(matrix.rows, row))
        first = step.selection.first_id
        swatches = run.swatches(first + figure.ids.max(initial=-1) + 1)[first:]
        tree, rows = TreeLayout.of(figure, step, swatches, work), self.display.region
        if self.result and self.display.selected:
            rows = self.display.selected_rows(self.result.segmentation)
        selected = None if rows is None else tree.nodes_within(rows)
        return Figure(tree, selected, _entry(tree.nodes, row))


def _entry(entries: Indices, row: int | None) -> int | None:
    return None if row is None or entries[row] < 0 else int(entries[row])


def _is_same_space(old: Space, new: Space) -> bool:
    """Whether only the points differ, as between frames. Their automatic weights may differ too."""
    return old.source is not new.source and old.title == new.title and new.kind != EMBEDDING


class SideActions(QObject):
    """The pane opens on request, or by itself once someone looks at steps that need it."""

    def __init__(
        self, controller: Controller, canvas: Canvas, picking: Picking, views: Views
    ) -> None:
        super().__init__(controller)
        self._controller, self._main, self._picking = controller, canvas, picking
        self._views, self.pane = views, views.side
        self.canvas = Canvas(self.pane.view)
        self._scene: SpaceScene | None = None
        self._follows: type | None = None
        """The algorithm for whose steps the pane has opened by itself."""
        self._declined: type | None = None
        """The algorithm for whose steps the user has closed it."""
        self._is_stale = False
        tip = "Show the points in the space in which they are clustered, beside the scan"
        self.space = toggle(self, "Feature Spac&e", lambda _: self.refresh(), "E", "space", tip)
        self.close = action(self, "Close", self._close, icon="close")
        self.pane.add_command(self.close)
        self._task = BackgroundTask(self)
        self._task.done.connect(self._show)
        self._task.failed.connect(self._on_failed)
        self.pane.chosen.connect(self._on_chosen)
        self.pane.figure.point_clicked.connect(self._click)
        self.pane.figure.rows_selected.connect(self._select)
        self.pane.view.point_clicked.connect(self._on_view_clicked)
        self.pane.view.arrived.connect(self.refresh)
        picking.changed.connect(self.refresh)
        controller.display_changed.connect(self.refresh)
        controller.cloud_changed.connect(self._forget)
        controller.step_changed.connect(self._on_steps_changed)
        self.space.setEnabled(False)

    @property
    def is_busy(self) -> bool:
        return self._task.is_busy

    @property
    def is_settled(self) -> bool:
        return not self._task.is_busy and (
            not self.pane.view.isVisible() or self.pane.view.is_settled
        )

    @property
    def _run(self) -> Run | None:
        """While a recording plays, the controller's run may be of an earlier frame."""
        run = self._controller.run
        return run if run and run.document is self._controller.document else None

    def refresh(self) -> None:
        """Call this when the scan has a new drawing."""
        controller, drawing = self._controller, self._main.drawing
        step, result = controller.intermediate_step, controller.result
        self._follow_steps()
        if not (self.space.isChecked() or self._follows):
            self._put_away()
        elif self._task.is_busy:
            self._is_stale = True  # Let it finish, or a quick scrub would show nothing.
        elif (step or result) and len(drawing.colors) == len(controller.document.cloud):
            self.pane.offer(result.cloud if result else controller.document.cloud)
            if self.pane.features and not self.space.isChecked():
                self.pane.space.setCurrentIndex(0)
            run = self._run
            so_far = (
                [each.step for each in run.steps[: controller.position + 1]][::-1] if run else []
            )
            figure_step = next((each for each in so_far if each.step.figure), None)
            shown = run, next(iter(so_far), None), figure_step, None if step else result
            options = controller.display, self._picking.row, self.pane.features
            request = _Request(*shown, drawing, *options, self.space.isChecked(), self._scene)
            self._task.request(request.contents)
        elif len(controller.document.cloud) == 0:  # Opening later would move the canvas mid-stroke.
            self._scene = None
            self.canvas.clear()
            self.pane.view.set_scene(None)
            self._show(_Contents(None, None))

    def _follow_steps(self) -> None:
        controller, run = self._controller, self._run
        kind = type(controller.state.recipe.algorithm)
        if self._follows is not kind or not (run or controller.frame or controller.state.needs_run):
            self._follows = None
        step = controller.intermediate_step if controller.is_rewound else None
        if run and run.output and step and step.is_illustrated and kind is not self._declined:
            self._follows = kind

    def _on_steps_changed(self) -> None:
        self._follow_steps()
        step = self._controller.intermediate_step
        if self._follows and step and step.is_illustrated and self.pane.isHidden():
            # If it waited for its contents, the scan's step would be drawn at two sizes.
            self.pane.figure.is_light = self._controller.display.on_light
            self.pane.show_parts(bool(step.step.embedding), bool(step.step.figure))
            self._views.show_side(True)
        elif self._follows and self._controller.frame and not step:
            self.refresh()  # A frame's steps come after its colours, with no new drawing.

    def _close(self) -> None:
        self._declined, self._follows = type(self._controller.state.recipe.algorithm), None
        self.space.setChecked(False)
        self._put_away()

    def _on_chosen(self) -> None:
        self.space.setChecked(True)
        self.refresh()

    def _on_failed(self, error: Exception) -> None:
        self._close()
        self._controller.failed.emit(error)

    def _forget(self) -> None:
        self._scene = None
        self.space.setEnabled(True)
        self._task.cancel()
        self._is_stale, loaded = False, self._controller.loaded
        if not (loaded and loaded.request.is_step):
            self._follows = self._declined = None
            self._put_away()
        if len(self._controller.document.cloud) == 0:
            self.refresh()

    def _put_away(self) -> None:
        self._task.cancel()
        self._scene, self._is_stale = None, False
        if not self.pane.isHidden():
            self.canvas.clear()
            self.pane.view.set_scene(None)
            self.pane.figure.show_figure(None)
            self._views.show_side(False)

    def _show(self, contents: _Contents) -> None:
        self.pane.figure.is_light = self._controller.display.on_light
        when = "in a later step" if self._run else "when the frames pause"
        self.pane.figure.show_figure(contents.figure, f"The figure comes {when}.")
        has_space = contents.space is not None or self.space.isChecked()
        self.pane.show_parts(has_space, bool(contents.figure or not has_space))
        self._views.show_side(True)
        if contents.space:
            self._show_space(*contents.space)
        else:
            self._scene = None
        if self._is_stale:
            self._is_stale = False
            self.refresh()

    def _show_space(self, scene: SpaceScene, drawing: Drawing) -> None:
        view, before, row = self.pane.view, self._scene, self._picking.row
        if before is None or scene.scene is not before.scene:
            if before and _is_same_space(before.space, scene.space):
                view.set_frame(scene.scene)
                if isinstance(self._controller.document, SketchDocument):
                    view.fit()
            else:
                view.move_to_scene(scene.scene, view if before else self._main.view)
        self._scene = scene
        view.set_caption(scene.space.title, is_low=True)
        self.canvas.show_drawing(drawing, hides=self._controller.intermediate_step is None)
        picked = (
            []
            if row is None or row >= len(drawing.colors)
            else [(scene.scene.positions[row], f"point {row:,}")]
        )
        notes = [*picked, *scene.notes]
        self.canvas.show_layer("axes", Layer(scene.segments, scene.colors, notes, scene.ticks))

    def _on_view_clicked(self, row: int) -> None:
        if row < len(self._controller.document.cloud):  # The pane may be a frame behind.
            self._main.view.click(row, self.pane.view.click_modifiers)

    def _click(self, row: int) -> None:
        self._main.view.click(row)

    def _select(self, region: Mask) -> None:
        """As a cluster if the rows are exactly one, and otherwise as points."""
        controller, result = self._controller, self._controller.result
        if len(region) != len(controller.document.cloud):  # The figure is of an earlier cloud.
            return
        self._picking.put_away()
        if result and not controller.intermediate_step:
            cluster = int(result.ids[region.argmax()])
            if cluster >= 0 and np.array_equal(result.ids == cluster, region):
                controller.change_display(selected=frozenset({cluster}), region=None)
                return
        controller.change_display(selected=frozenset(), region=region if region.any() else None)
