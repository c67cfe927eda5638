"""Corrections by hand, and undoing them."""

from functools import partial

import numpy as np
from PySide6.QtCore import QObject
from PySide6.QtWidgets import QDialog, QWidget

from workbench.core.arrays import Indices, Labels, Mask
from workbench.core.labels import NOISE
from workbench.document.document import Edits
from workbench.document.tracks import TrackEdits
from workbench.gui.actions import action
from workbench.gui.controller import Controller
from workbench.gui.dialogs.split import SplitDialog
from workbench.gui.widgets.basics import literal
from workbench.segmentation.corrections import Annotation, Reassignment, Renumbering
from workbench.segmentation.model import CLASS, LOCK, LOCKED, NAME, TRACK, Segmentation


class CorrectionActions(QObject):
    def __init__(self, controller: Controller, window: QWidget) -> None:
        super().__init__(controller)
        self._controller, self._window = controller, window
        self.undo = action(self, "&Undo", lambda: controller.move(-1), "Ctrl+Z", "undo")
        self.redo = action(self, "&Redo", lambda: controller.move(1), "Ctrl+Shift+Z", "redo")
        self.merge = action(
            self,
            "&Merge",
            self._merge,
            "M",
            "merge",
            "Join the selected clusters, or selected points and a cluster",
        )
        self.split = action(
            self,
            "&Split…",
            self._split,
            "S",
            "split",
            "Run any algorithm inside the selected cluster",
        )
        self.new = action(
            self,
            "&New Cluster",
            self._make_cluster,
            "N",
            "add",
            "Make a cluster of the selected points",
        )
        self.to_noise = action(
            self, "To N&oise", self._make_noise, "Del", "noise", "Turn the selection into noise"
        )
        self.release = action(
            self,
            "Re&lease Corrections",
            controller.release,
            "R",
            tip="Let runs change the selected clusters again, or all if none is selected",
        )
        self.renumber = action(
            self,
            "Renumber by Si&ze",
            lambda: controller.correct("Renumber", Renumbering()),
            tip="Number the clusters from 0 again, largest first",
        )
        for signal in (controller.display_changed, controller.result_changed):
            signal.connect(self._enable)
        self._enable()

    @property
    def _clusters(self) -> Segmentation:
        assert self._controller.current_result is not None
        return self._controller.current_result.segmentation

    def rename(self, cluster: int, name: str) -> None:
        name = " ".join(name.split())
        if self._controller.can_correct and name != self._clusters.text_of(NAME, cluster):
            self._controller.correct(
                "Rename", Annotation(np.array([cluster], np.int32), NAME, name)
            )

    def _merge(self) -> None:
        """Into the largest, which keeps its label. Any of them may give the name and class."""
        clusters, display = self._clusters, self._controller.display
        ids, sizes = clusters.ranking
        by_size = ids[np.argsort(-sizes, kind="stable")]
        by_size = by_size[np.isin(by_size, list(display.selected))]
        if tracks := self._controller.state.tracks:  # A track that the user has worked on lasts.
            is_plain = ~np.isin(clusters.columns[TRACK][by_size], list(tracks.entries))
            by_size = by_size[is_plain.argsort(kind="stable")]
        target = int(by_size[0]) if len(by_size) else max(display.selected)
        rows = clusters.rows_of(list(display.selected - {target}))
        texts = {c: next(filter(None, clusters.column(c)[by_size]), "") for c in (NAME, CLASS)}
        kept = [Annotation(by_size[:1], column, text) for column, text in texts.items() if text]
        self._assign(
            "Merge", rows if display.region is None else rows | display.region, target, *kept
        )

    def _make_cluster(self) -> None:
        assert self._controller.display.region is not None
        self._assign("New Cluster", self._controller.display.region, self._clusters.id_count)

    def _make_noise(self) -> None:
        self._assign("To Noise", self._controller.display.selected_rows(self._clusters), NOISE)

    def _assign(self, title: str, rows: Mask, target: int, *texts: Annotation) -> None:
        move = Reassignment(np.flatnonzero(rows).astype(np.int32), np.array([target], np.int32))
        self._controller.correct(title, move, *texts)
        self._controller.change_display(region=None, selected=frozenset({target} - {NOISE}))

    def _split(self) -> None:
        """The view shows each try; all of them together are one step, which Cancel takes back."""
        controller, clusters, gesture = self._controller, self._clusters, object()
        (cluster,) = controller.display.selected
        rows = np.flatnonzero(clusters.ids == cluster).astype(np.int32)
        assert controller.result is not None
        cloud = controller.result.cloud
        dialog = SplitDialog(self._window, clusters.title_of(cluster), cloud, rows)

        def close(answer: int) -> None:
            if answer != QDialog.DialogCode.Accepted:
                controller.retract(gesture)
            dialog.deleteLater()

        before = controller.edits, clusters.id_count, clusters.text_of(CLASS, cluster)
        dialog.found.connect(partial(self._show_split, *before, cluster, rows, gesture))
        dialog.finished.connect(close)
        dialog.open()

    def _show_split(
        self,
        edits: Edits | TrackEdits,
        next_id: int,
        class_name: str,
        cluster: int,
        rows: Indices,
        gesture: object,
        labels: Labels,
    ) -> None:
        """The largest part stays the cluster that it was, and all parts keep its class."""
        first_new = next_id - (cluster >= 0)
        ids = np.where(labels >= 0, labels + first_new, labels).astype(np.int32)
        ids[labels == 0] = cluster if cluster >= 0 else first_new
        parts = np.unique(ids[ids >= 0])
        classes = [Annotation(parts, CLASS, class_name)] * bool(class_name)
        self._controller.correct(
            "Split", Reassignment(rows, ids), *classes, edits=edits, gesture=gesture
        )
        self._controller.change_display(selected=frozenset(parts.tolist()))

    def _enable(self) -> None:
        controller, display = self._controller, self._controller.display
        is_ready = controller.can_correct
        has_region = display.region is not None
        count = len(display.selected)
        self.merge.setEnabled(is_ready and count + has_region > 1)
        self.split.setEnabled(is_ready and count == 1 and not has_region)
        self.new.setEnabled(is_ready and has_region)
        self.to_noise.setEnabled(is_ready and (has_region or bool(display.selected - {NOISE})))
        self.renumber.setEnabled(is_ready and not controller.frame)
        self.release.setEnabled(is_ready and _has_locks(self._clusters))
        for command, verb, state in (
            (self.undo, "&Undo", controller.history.to_undo),
            (self.redo, "&Redo", controller.history.to_redo),
        ):
            command.setEnabled(state is not None)
            command.setText(f"{verb} {literal(state.title)}" if state else verb)


def _has_locks(clusters: Segmentation) -> bool:
    return clusters.locked_rows is not None or LOCKED in clusters.columns.get(LOCK, ())
