"""Opening files, folders and projects. The open cloud stays until another has been read whole."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, QSettings, QTimer, Signal
from PySide6.QtWidgets import QApplication, QDialog, QMenu, QWidget

from workbench.core.resources import SAMPLE_CLOUDS
from workbench.core.spill import LARGE_CLOUD, release_all, spilled
from workbench.core.work import Work
from workbench.document.drawing import Drawing, in_colors
from workbench.document.project import SourceError
from workbench.document.reading import Loaded, Request, load
from workbench.formats import (
    AmbiguousColumnsError,
    AmbiguousTopicError,
    MissingIntrinsicsError,
    ReadOptions,
)
from workbench.gui.actions import action, toggle
from workbench.gui.controller import Controller
from workbench.gui.dialogs import files as ask
from workbench.gui.dialogs.reading import DepthDialog, ReadDialog
from workbench.gui.dialogs.tracking import TopicDialog
from workbench.gui.panels.banner import Banner
from workbench.gui.panels.welcome import SAMPLES
from workbench.gui.view import Scene
from workbench.gui.widgets.basics import literal
from workbench.gui.worker import BackgroundTask
from workbench.pipeline.reproducing import flag
from workbench.sequences.folders import FolderSequence

_DIALOG_POLL_MS = 100


class Opened(NamedTuple):
    loaded: Loaded
    scene: Scene
    own_colors: Drawing | None


class OpenActions(QObject):
    opened = Signal(object)

    def __init__(
        self, controller: Controller, window: QWidget, banner: Banner, settings: QSettings
    ) -> None:
        super().__init__(controller)
        self._controller, self._window, self._banner = controller, window, banner
        self._request = Request([])
        """The one that is being read, or else that could not be, or else that is open."""
        self._held: Opened | None = None
        self._project_folders: set[Path] = set()
        self.reader = BackgroundTask(self)
        self.reader.done.connect(self._hold)
        self.reader.failed.connect(self._on_failed)
        self.recent = RecentMenu(settings, window)
        self.recent.chosen.connect(lambda path: self.open([path]))

        self.open_files = action(
            self, "&Open…", self._asker(ask.files), "Ctrl+O", "open", "Open scans or a project"
        )
        self.previous = action(self, "&Previous File", lambda: self._step(-1), "PgUp", "previous")
        self.next = action(self, "&Next File", lambda: self._step(1), "PgDown", "next")
        self._reopen = action(
            self, "Reopen with Options…", lambda: self._ask_options(self._current())
        )
        self.as_recording = toggle(self, "Play Folder as a Recording", None)
        self.as_recording.setToolTip("Its files are then frames, and not separate scans")
        self.as_recording.triggered.connect(self._switch_folder)
        self.as_recording.setVisible(False)
        self._failure: Exception | None = None
        self._retry = action(
            self, "Reading options…", lambda: self._ask_options(self._request, self._failure)
        )
        self._has_lost_folder = False
        self._locate = action(self, "Locate the scan…", self._ask_where)
        self._accept = action(
            self,
            "Use it anyway",
            lambda: self.read(self._request._replace(accept_changed=True)),
        )
        controller.cloud_changed.connect(self._on_cloud_changed)
        for command in (self._reopen, self.previous, self.next):
            command.setEnabled(False)

    @property
    def is_busy(self) -> bool:
        return self.reader.is_busy or self._held is not None

    @property
    def usual_folder(self) -> Path:
        return next((path.parent for path in self.recent.paths), Path())

    def fill_menu(self, menu: QMenu) -> None:
        menu.addAction(self.open_files)
        menu.addAction(action(self, "Open &Folder…", self._asker(ask.folder), "Ctrl+Shift+O"))
        menu.addMenu(self.recent)
        samples = menu.addMenu("Open Sa&mple")
        for sample in SAMPLES:
            samples.addAction(action(self, sample.title, partial(self.open, [sample.path])))
        menu.addActions([self._reopen, self.as_recording, self.previous, self.next])

    def open(self, paths: Sequence[Path]) -> None:
        if len(paths) == 1 and os.path.isdir(paths[0]):
            self.read(Request(paths, project_folders=[*self._project_folders]))
        elif paths:
            self.read(Request(paths))

    def read(self, request: Request) -> None:
        self._request, self._held = request, None
        self.reader.request(partial(_read, request), f"Reading {request.name}")

    def reopen(self, options: ReadOptions) -> None:
        """What `auto` chose is chosen again. A project's recipe may be the user's, so it stays."""
        document, loaded = self._controller.document, self._controller.loaded
        keep = self._controller.history.has_own_recipe or bool(loaded and loaded.project)
        is_setup = options == document.options.replace(**options.setup_values(), rate=options.rate)
        request = self._current()._replace(options=options, keep_recipe=keep)
        self.read(request._replace(changes_setup_of=document.files if is_setup else None))

    def note_project(self, path: Path) -> None:
        """One that has just been saved, to be found again when its scan is stepped to."""
        self._project_folders.add(path.parent)

    def _read_in_sequence(self, request: Request) -> None:
        folders = [*{request.paths[0].parent, *self._project_folders}]
        self.read(request._replace(project_folders=folders))

    def _hold(self, opened: Opened) -> None:
        self._held = opened
        self._hand_over()

    def _hand_over(self) -> None:
        """Not while a dialog is up, which is about the cloud that is open."""
        if self._held and QApplication.activeModalWidget():
            QTimer.singleShot(_DIALOG_POLL_MS, self, self._hand_over)
        elif opened := self._held:
            self._held = None
            if self._controller.loaded:  # The user may yet choose to stay with that.
                self._request = self._controller.loaded.request
            self.opened.emit(opened)

    def _current(self) -> Request:
        """For the scan itself, even if it came by way of a project."""
        document, loaded = self._controller.document, self._controller.loaded
        assert loaded is not None
        if frame := self._controller.frame:
            if document.files:
                return Request([frame.sequence.path], document.options, as_recording=True)
            return Request([], document.options, given=frame.sequence)
        if loaded.request.is_project:
            return Request([each.path for each in document.files], document.options)
        return loaded.request._replace(
            is_step=False, keep_recipe=False, project_folders=(), changes_setup_of=None, recipe=None
        )

    def _switch_folder(self, is_recording: bool) -> None:
        self.as_recording.setChecked(not is_recording)  # Until the folder has been read that way.
        request = self._current()
        folder = request.paths[0].parent if request.sequence else request.paths[0]
        if (frame := self._controller.frame) and isinstance(frame.sequence, FolderSequence):
            folder = frame.sequence.files[0].parent
        folders = [*self._project_folders]
        self.read(
            Request([folder], request.options, project_folders=folders, as_recording=is_recording)
        )

    def _asker(self, question: Callable[[QWidget, Path], list[Path]]) -> Callable[[], None]:
        return lambda: self.open(question(self._window, self.usual_folder))

    def _on_cloud_changed(self) -> None:
        assert self._controller.loaded is not None
        request = self._request = self._controller.loaded.request
        self._reopen.setEnabled(True)
        self.previous.setEnabled(len(request.sequence) > 1)
        self.next.setEnabled(len(request.sequence) > 1)
        frame = self._controller.frame
        is_folder = frame is not None and isinstance(frame.sequence, FolderSequence)
        self.as_recording.setVisible(is_folder or len(request.sequence) > 1)
        self.as_recording.setChecked(is_folder)
        if request.sequence:
            self.recent.remember(request.paths[0].parent)
        elif (
            len(request.paths) == 1
            and request.paths[0].parent != SAMPLE_CLOUDS
            and not request.is_recovery
        ):
            self.recent.remember(request.paths[0])

    def _on_failed(self, error: Exception) -> None:
        request = self._request
        flags = map(flag, ReadOptions.model_fields)
        if isinstance(error, AmbiguousColumnsError) and not request.is_project:
            self._ask_options(request, error)
        elif isinstance(error, MissingIntrinsicsError) and not request.is_project:
            dialog = DepthDialog(self._window, request, error)
            dialog.accepted.connect(lambda: self.read(dialog.request))
            dialog.finished.connect(dialog.deleteLater)
            dialog.open()
        elif isinstance(error, AmbiguousTopicError) and not request.is_project:
            self._ask_topic(request, error)
        elif isinstance(error, SourceError):
            self._has_lost_folder = error.is_folder
            self._banner.show_failure(
                error, self._locate, *([self._accept] if error.exists else [])
            )
        elif request.options != ReadOptions() or any(each in str(error) for each in flags):
            self._failure = error.with_traceback(None)
            self._banner.show_failure(error, self._retry)
        else:
            self._banner.show_failure(error)

    def _step(self, steps: int) -> None:
        """From the file last asked for, so that a broken one can be stepped over."""
        request, keep = self._current(), self._controller.history.has_own_recipe
        if self._request.sequence is request.sequence:
            request = self._request._replace(changes_setup_of=None)
        place = request.sequence.index(request.paths[0]) + steps
        if 0 <= place < len(request.sequence):
            paths = [request.sequence[place]]
            self._read_in_sequence(request._replace(paths=paths, is_step=True, keep_recipe=keep))

    def _ask_topic(self, request: Request, error: AmbiguousTopicError) -> None:
        def answer() -> None:
            self.read(request._replace(options=request.options.replace(topic=dialog.topic)))

        dialog = TopicDialog(self._window, request.name, error.topics)
        dialog.accepted.connect(answer)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def _ask_where(self) -> None:
        request = self._request
        question = ask.folder if self._has_lost_folder else ask.files
        if paths := question(self._window, request.paths[0].parent):
            self.read(request._replace(relocated=paths, accept_changed=False))

    def _ask_options(self, request: Request, failure: Exception | None = None) -> None:
        def answer(result: int) -> None:
            if result == QDialog.DialogCode.Accepted:
                self.read(request._replace(options=dialog.form.model))
            dialog.deleteLater()

        dialog = ReadDialog(self._window, request.name, request.options, failure)
        dialog.finished.connect(answer)
        dialog.open()


def _read(request: Request, work: Work) -> Opened:
    loaded = load(request, work)
    cloud = loaded.document.cloud
    scene = Scene.of(cloud)
    if len(cloud) >= LARGE_CLOUD:
        scene = replace(scene, order=spilled(scene.order, work))
        release_all()
    work.check()
    return Opened(loaded, scene, None if cloud.colors is None else in_colors(cloud.colors))


_KEY = "recent"
_MOST = 10


class RecentMenu(QMenu):
    chosen = Signal(object)

    def __init__(self, settings: QSettings, parent: QWidget) -> None:
        super().__init__("Open &Recent", parent)
        self._settings = settings
        self._fill()

    @property
    def paths(self) -> list[Path]:
        stored = self._settings.value(_KEY, [], list)
        return [Path(each) for each in stored] if isinstance(stored, list) else []

    def remember(self, path: Path) -> None:
        path = path.absolute()
        self._settings.sync()  # Another window may have added some.
        self._store([path, *(each for each in self.paths if each != path)][:_MOST])

    def _store(self, paths: list[Path]) -> None:
        self._settings.setValue(_KEY, [str(path) for path in paths])
        self._fill()

    def _fill(self) -> None:
        self.clear()
        for path in self.paths:
            entry = self.addAction(literal(f"{path.name}  –  {path.parent}"))
            entry.triggered.connect(lambda _=False, path=path: self.chosen.emit(path))
        self.addSeparator()
        self.addAction("Clear This List").triggered.connect(lambda: self._store([]))
        self.setEnabled(bool(self.paths))
