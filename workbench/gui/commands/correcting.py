"""Corrections by hand, and undoing them."""

from functools import partial

import numpy as np
from PySide6.QtCore import QObject
from PySide6.QtWidgets import QDialog, QWidget

from workbench.core.arrays import Indices, Labels, Mask
from workbench.core.labels import NOISE
from workbench.document.look import rows_of
from workbench.document.state import Change, State
from workbench.gui.actions import action
from workbench.gui.bench import Bench
from workbench.gui.commands.selecting import selected_rows
from workbench.gui.dialogs.split import SplitDialog
from workbench.gui.widgets.basics import literal


class Correcting(QObject):
    def __init__(self, bench: Bench, window: QWidget) -> None:
        super().__init__(bench)
        self._bench, self._window = bench, window
        self.undo = action(self, "&Undo", lambda: bench.move(-1), "Ctrl+Z", "undo")
        self.redo = action(self, "&Redo", lambda: bench.move(1), "Ctrl+Shift+Z", "redo")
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
        for signal in (bench.look_changed, bench.outcome_changed):
            signal.connect(self._enable)
        self._enable()

    def rename(self, cluster: int, name: str) -> None:
        bench, name = self._bench, " ".join(name.split())
        if bench.outcome and name != bench.state.names.get(cluster, ""):
            bench.push(bench.state_with_labels.renamed(cluster, name))

    def _merge(self) -> None:
        """Into the largest, which keeps its colour; a name is kept from any of them."""
        bench = self._bench
        assert bench.outcome is not None
        outcome, look, state = bench.outcome, bench.look, bench.state_with_labels
        by_size = [each for each in outcome.ranking.ids.tolist() if each in look.selected]
        target = by_size[0] if by_size else max(look.selected)
        rows = rows_of(outcome, look.selected - {target})
        if name := next(filter(None, map(state.names.get, by_size)), None):
            state = state.renamed(target, name)
        self._assign(state, "Merge", rows if look.region is None else rows | look.region, target)

    def _make_cluster(self) -> None:
        state, region = self._bench.state_with_labels, self._bench.look.region
        assert region is not None
        self._assign(state, "New Cluster", region, state.next_id)

    def _make_noise(self) -> None:
        bench = self._bench
        assert bench.outcome is not None
        self._assign(
            bench.state_with_labels, "To Noise", selected_rows(bench.outcome, bench.look), NOISE
        )

    def _assign(self, state: State, title: str, rows: Mask, target: int) -> None:
        change = Change(np.flatnonzero(rows).astype(np.int32), np.array([target], np.int32))
        self._bench.push(state.changed(title, change))
        self._bench.change_look(region=None, selected=frozenset({target} - {NOISE}))

    def _split(self) -> None:
        """The view shows each try; all of them together are one step, which Cancel takes back."""
        bench = self._bench
        assert bench.outcome is not None
        (cluster,) = bench.look.selected
        state = bench.state_with_labels
        gesture = object()
        rows = np.flatnonzero(bench.outcome.ids == cluster).astype(np.int32)
        dialog = SplitDialog(
            self._window, bench.outcome.title_of(cluster), bench.outcome.base.cloud, rows
        )

        def close(answer: int) -> None:
            if answer != QDialog.DialogCode.Accepted:
                bench.retract(gesture)
            dialog.deleteLater()

        dialog.found.connect(partial(self._show_split, state, cluster, rows, gesture))
        dialog.finished.connect(close)
        dialog.open()

    def _show_split(
        self, state: State, cluster: int, rows: Indices, gesture: object, labels: Labels
    ) -> None:
        """The largest part stays the cluster that it was."""
        first_new = state.next_id - (cluster >= 0)
        ids = np.where(labels >= 0, labels + first_new, labels).astype(np.int32)
        ids[labels == 0] = cluster if cluster >= 0 else first_new
        self._bench.push(state.changed("Split", Change(rows, ids)), gesture)
        self._bench.change_look(selected=frozenset(np.unique(ids[ids >= 0]).tolist()))

    def _enable(self) -> None:
        bench, look = self._bench, self._bench.look
        is_ready = bench.outcome is not None
        has_region = look.region is not None
        count = len(look.selected)
        self.merge.setEnabled(is_ready and count + has_region > 1)
        self.split.setEnabled(is_ready and count == 1 and not has_region)
        self.new.setEnabled(is_ready and has_region)
        self.to_noise.setEnabled(is_ready and (has_region or bool(look.selected - {NOISE})))
        for command, verb, state in (
            (self.undo, "&Undo", bench.history.to_undo),
            (self.redo, "&Redo", bench.history.to_redo),
        ):
            command.setEnabled(state is not None)
            command.setText(f"{verb} {literal(state.title)}" if state else verb)
