"""A spare copy of unsaved work, which the next window offers if this one crashes."""

import os
import secrets
from contextlib import suppress
from functools import partial
from pathlib import Path

from PySide6.QtCore import QLockFile, QObject, Signal

from workbench.core.work import Work
from workbench.document.project import revision_of
from workbench.formats.common.files import failures_of
from workbench.gui.background.writer import Write
from workbench.gui.worker import BackgroundTask


class RecoveryCopy(BackgroundTask):
    """A window holds a lock on its own copy, so a stale lock tells of a crash."""

    removed = Signal()
    """An orphan has been discarded, and there may be another."""

    def __init__(self, parent: QObject, folder: Path, suffix: str, contents: str) -> None:
        super().__init__(parent)
        self.path, self._contents = folder / f"{secrets.token_hex(8)}{suffix}", contents
        self._lock = _lock_of(self.path)

    def keep(self, write: Write | None) -> None:
        """`write` writes to `path`. With None, the copy is removed."""
        self.request(partial(self._store, write))

    def orphan(self) -> Path | None:
        """The latest copy whose window is gone."""
        if not os.access(folder := self.path.parent, os.R_OK):
            return None
        found = ((revision_of(path), path) for path in folder.glob(f"*{self.path.suffix}"))
        copies = [path for _, path in sorted((each for each in found if each[0]), reverse=True)]
        return next(
            (path for path in copies if path != self.path and _lock_of(path).tryLock(0)), None
        )

    def adopt(self, orphan: Path) -> None:
        self._lock.tryLock(0)
        with suppress(FileNotFoundError):  # Another window has taken it meanwhile.
            orphan.replace(self.path)

    def discard_orphan(self) -> None:
        if path := self.orphan():
            path.unlink(missing_ok=True)
        self.removed.emit()

    def close(self, is_needed: bool) -> None:
        """Call this once the thread has stopped."""
        if not is_needed:
            self._remove()
        self._lock.unlock()

    def _store(self, write: Write | None, work: Work) -> None:
        """Removing goes through the same thread, or a write that is under way could undo it."""
        if write is None:
            self._remove()
            return
        folder = self.path.parent
        with failures_of(f"keep a spare copy of the {self._contents} in the folder", folder):
            folder.mkdir(parents=True, exist_ok=True)
        if not self._lock.isLocked():
            self._lock.tryLock(0)
        write(work)

    def _remove(self) -> None:
        with suppress(OSError):  # There is none, or its folder is closed to this user.
            self.path.unlink()


def _lock_of(copy: Path) -> QLockFile:
    lock = QLockFile(str(copy.with_suffix(".lock")))
    lock.setStaleLockTime(0)  # Stale only once its process is gone, however old it is.
    return lock
