"""Keeps corrections safe: project files, a question before they would be lost, and recovery."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QMessageBox, QWidget

from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.document.document import Edits
from workbench.document.project import SUFFIX, Revision, revision_of, save_project
from workbench.document.reading import Request
from workbench.document.track_project import TrackProject, save_tracks
from workbench.document.tracks import TrackEdits
from workbench.gui.actions import action
from workbench.gui.background.recovery import RecoveryCopy
from workbench.gui.background.writer import BackgroundWriter, Write
from workbench.gui.controller import Controller
from workbench.gui.dialogs import files as ask
from workbench.gui.panels.banner import Banner
from workbench.gui.view import CloudView

_Button = QMessageBox.StandardButton


class ProjectActions(QObject):
    changed = Signal()
    saved = Signal(object)
    """The project's path."""
    recovery_wanted = Signal(object)
    """The `Request` that opens the copy."""

    def __init__(
        self,
        controller: Controller,
        view: CloudView,
        writer: BackgroundWriter,
        banner: Banner,
        folder: Path,
    ) -> None:
        super().__init__(controller)
        self._controller = controller
        self._view = view
        self._writer = writer
        self._banner = banner
        self._path: Path | None = None
        self._revisions: dict[Path, Revision | None] = {}
        """Of projects, as this window last read or wrote them."""
        self._has_saved = False
        self._copied: Edits | TrackEdits | None = None
        self.copier = RecoveryCopy(self, folder, SUFFIX, "corrections")
        self.copier.removed.connect(self.offer_recovery)
        self.copier.failed.connect(banner.show_failure)
        self.save = action(self, "&Save Project", self._save, "Ctrl+S", "save")
        self.save_as = action(self, "Save Project &As…", self._save_as, "Ctrl+Shift+S")
        self._recover = action(self, "Recover them", self._recover_orphan)
        self._discard = action(self, "Discard them", self.copier.discard_orphan)
        self.save.setEnabled(False)
        self.save_as.setEnabled(False)
        controller.cloud_changed.connect(self._on_cloud_changed)
        controller.state_changed.connect(self._update_copy)

    @property
    def is_offering_recovery(self) -> bool:
        return self._banner.offers(self._recover)

    def offer_recovery(self) -> None:
        if self.copier.orphan():
            text = "Some corrections were not saved when the program last stopped."
            self._banner.show_message(text, self._recover, self._discard)

    def unsaved(self) -> Edits | TrackEdits | None:
        """Corrections that were saved count again once another window has written over them."""
        if self._has_saved and self._is_conflict():
            self._has_saved = False
            self._controller.history.forget_saves()
            self._update_copy()
        return self._controller.history.unsaved

    def before_leaving(self, leave: Callable[[], object]) -> None:
        """Call `leave` once the corrections are saved or given up. The user may also stay."""
        edits = self.unsaved()
        if edits is None:
            leave()
            return
        if not self._controller.document.files:
            question = "Discard your corrections? To keep them, export them or close the window."
            buttons = _Button.Discard | _Button.Cancel
            if (
                QMessageBox.question(self._window(), "Corrections", question, buttons)
                == _Button.Discard
            ):
                leave()
            return
        text = "Save your corrections in a project?"
        if self._is_conflict():
            text = "Another window has saved over this project. Save your corrections in a new one?"
        buttons = _Button.Save | _Button.Discard | _Button.Cancel
        answer = QMessageBox.question(
            self._window(), "Unsaved corrections", text, buttons, _Button.Save
        )
        if answer == _Button.Discard:
            self._mark_saved(edits)
            leave()
        elif answer == _Button.Save and (path := self._path_to_save()):
            # More may be corrected while it is written.
            self._write(path, partial(self.before_leaving, leave))

    def save_to(self, path: Path) -> None:
        self._writer.when_ready(path, lambda _: self._write(path, lambda: None))

    def close(self) -> None:
        """Call this once the copier's thread has stopped."""
        self.copier.close(self._controller.history.unsaved is not None)

    def _window(self) -> QWidget:
        window: QWidget = self._view.window()
        return window

    def _save(self) -> None:
        if path := self._path or self._ask_path():
            self.save_to(path)

    def _save_as(self) -> None:
        if path := self._ask_path():
            self.save_to(path)

    def _path_to_save(self) -> Path | None:
        return self._path if self._path and not self._is_conflict() else self._ask_path()

    def _ask_path(self) -> Path | None:
        name = self._path or self._controller.document.files[0].path
        path = ask.target(self._window(), name.with_suffix(""), ask.PROJECTS)
        if path:  # The user has agreed to replace what is there now.
            self._revisions[path] = revision_of(path)
        return path

    def _is_conflict(self) -> bool:
        """While this window writes, a new revision may be its own."""
        return bool(self._path and not self._writer.is_busy and self._was_changed(self._path))

    def _was_changed(self, path: Path) -> bool:
        return path in self._revisions and revision_of(path) not in (None, self._revisions[path])

    def _write(self, path: Path, then: Callable[[], object]) -> None:
        """The clusters on show. In the middle of a run, it is those that were corrected."""
        controller, history = self._controller, self._controller.history
        edits = controller.state.work
        save = self._saver(
            path, edits if edits and not controller.current_result else controller.edits
        )

        def write(work: Work) -> None:
            if self._was_changed(path):
                raise WorkbenchError(
                    f"{path.name} was not saved: another window has changed it. "
                    "To keep both, use File > Save Project As and give another name"
                )
            save(work)
            self._revisions[path] = revision_of(path)

        def saved() -> None:
            if history is self._controller.history:
                if path == self._path:
                    history.forget_saves()
                self._path, self._has_saved = path, True
                self._mark_saved(edits)
            self.saved.emit(path)
            then()

        self._writer.write(path, write, saved)

    def _saver(self, path: Path, edits: Edits | TrackEdits) -> Write:
        controller, camera = self._controller, self._view.camera.to_dict()
        if isinstance(edits, TrackEdits):
            assert controller.frame is not None
            project = TrackProject(
                edits, controller.frame.number, camera, controller.display.classes
            )
            return partial(save_tracks, path, project)
        return partial(
            save_project, path, controller.document, edits, camera, controller.display.classes
        )

    def _mark_saved(self, edits: Edits | TrackEdits | None) -> None:
        self._controller.history.mark_saved(edits)
        self._update_copy()

    def _on_cloud_changed(self) -> None:
        loaded = self._controller.loaded
        assert loaded is not None
        request = loaded.request
        if request.changes_setup_of is not None:
            return
        self._path, self._has_saved = None if request.is_recovery else loaded.project, False
        if self._path:
            self._revisions[self._path] = loaded.revision
        for command in self.save, self.save_as:  # A project points at its scan's files.
            command.setEnabled(bool(loaded.document.files))
        if request.is_recovery:
            self.copier.adopt(request.paths[0])

    def _update_copy(self) -> None:
        edits = self._controller.history.unsaved
        if edits is not self._copied:
            self._copied, can_copy = edits, self._controller.document.files
            write = self._saver(self.copier.path, edits) if edits and can_copy else None
            self.copier.keep(write)
            self.changed.emit()

    def _recover_orphan(self) -> None:
        if path := self.copier.orphan():
            self.recovery_wanted.emit(Request([path], is_recovery=True))
