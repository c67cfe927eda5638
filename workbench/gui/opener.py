"""Reads files in the background. The open cloud stays until another has been read whole."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal

from workbench import formats
from workbench.core.errors import WorkbenchError
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.document.document import Document
from workbench.document.drawing import Drawing, in_colors
from workbench.document.job import Job, State
from workbench.formats import ReadOptions
from workbench.gui.view import Scene
from workbench.gui.worker import Worker
from workbench.pipeline.result import summary


class Request(NamedTuple):
    paths: Sequence[Path]
    """Files that make one cloud, or one folder."""
    options: ReadOptions = ReadOptions()
    sequence: Sequence[Path] = ()
    """The files of the folder that is being stepped through."""
    keep_settings: bool = False

    @property
    def name(self) -> str:
        return self.paths[0].name if len(self.paths) == 1 else counted(len(self.paths), "file")


class Opened(NamedTuple):
    request: Request
    """For a folder, that for its first file."""
    document: Document
    scene: Scene
    drawing: Drawing | None
    """Of the clusters that the file came with, or else of its own colours."""
    summary: list[str]


class Opener(QObject):
    opened = Signal(object)
    failed = Signal(object, object)
    """The `Request` and the error."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.request: Request | None = None
        """The latest, whether or not it could be read."""
        self._job: Job[Opened] | None = None
        self.worker = Worker(self)
        self.worker.job_ended.connect(self._on_ended)

    @property
    def is_busy(self) -> bool:
        return self._job is not None

    def open(self, request: Request) -> None:
        if len(request.paths) == 1 and request.paths[0].is_dir():
            try:
                sequence = formats.list_folder(request.paths[0])
            except WorkbenchError as error:
                self.failed.emit(request, error)
                return
            request = Request(sequence[:1], sequence=sequence)
        self.worker.cancel()
        self.request, self._job = request, Job(partial(_read, request), f"Reading {request.name}")
        self.worker.submit(self._job)

    def stop(self) -> None:
        self._job = None
        self.worker.cancel()
        self.worker.stop()

    def _on_ended(self, job: Job[Opened]) -> None:
        if job is not self._job:
            return
        self._job = None
        if job.state is State.DONE:
            self.opened.emit(job.value)
        elif job.state is State.FAILED:
            self.failed.emit(self.request, job.error)


def _read(request: Request, work: Work) -> Opened:
    document = Document(formats.read(request.paths, work, **dict(request.options)))
    cloud, stored = document.cloud, document.stored
    colors = stored.colors if stored else cloud.colors
    drawing = None if colors is None else in_colors(colors)
    counts = summary(stored.labels) if stored else [counted(len(cloud), "point")]
    scene = Scene.of(cloud.positions)
    work.check()
    return Opened(request, document, scene, drawing, counts)
