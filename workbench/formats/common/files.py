"""Paths, atomic writes, and errors of one line that name the file and the cause."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from workbench.core.errors import CancelledError, WorkbenchError

AnyPath = str | os.PathLike[str]
Paths = AnyPath | Iterable[AnyPath]


@contextmanager
def failures_of(action: str, path: Path) -> Iterator[None]:
    def line(cause: object) -> str:
        text = f"Cannot {action} {path.name or path}: {cause}"
        return "".join(letter if letter.isprintable() else " " for letter in text)

    try:
        yield
    except WorkbenchError as error:
        error.args = (line(error),)
        raise
    except OSError as error:
        raise WorkbenchError(line(cause_of(error))) from error
    except MemoryError as error:
        raise WorkbenchError(line("there is not enough memory")) from error


def cause_of(error: OSError) -> str:
    cause = error.strerror or str(error) or "the system refused"
    return cause[0].lower() + cause[1:]


@contextmanager
def library_errors(problem: str) -> Iterator[None]:
    """Turns any error of a library into one line. That includes Rust panics (BaseException)."""
    try:
        yield
    except (WorkbenchError, CancelledError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        if isinstance(error, OSError) and error.errno:
            raise
        detail = str(error).strip().partition("\n")[0][:100] or type(error).__name__
        raise WorkbenchError(f"{problem} ({detail})") from error


def path_list(given: Paths) -> list[Path]:
    paths = [Path(given)] if isinstance(given, str | os.PathLike) else [*map(Path, given)]
    if not paths:
        raise WorkbenchError("There is no file to read")
    return paths


def require_file_or_nothing(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise WorkbenchError("it is a folder" if path.is_dir() else "it is not a regular file")


def is_same_file(path: Path, other: Path) -> bool:
    """False if either file is missing, or has a name that the system refuses."""
    try:
        return path.samefile(other)
    except OSError:
        return False


def located(file: Path) -> Path:
    """The canonical path of a file. A link keeps its own name, because that gives its format."""
    return Path(os.path.realpath(file.parent), file.name)


def relative_path(file: Path, real_folder: Path) -> Path:
    """The path from the folder to the file. It is absolute if they are on different drives."""
    file = located(file)
    return Path(os.path.relpath(file, real_folder)) if file.drive == real_folder.drive else file


def stamp(path: Path) -> str:
    """A text that changes whenever the file or folder changes. Empty if it does not exist."""
    try:
        states = [each.stat() for each in (path.iterdir() if path.is_dir() else [path])]
    except OSError:
        return ""
    newest = max((state.st_mtime_ns for state in states), default=0)
    return f"{len(states)} {sum(state.st_size for state in states)} {newest}"


@contextmanager
def saving(path: Path) -> Iterator[BinaryIO]:
    """The same as `replacing`, but any failure becomes an error of one line."""
    with failures_of("write", path), replacing(path) as file:
        yield file


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Writes atomically: the file replaces `path` only if the block ends without an error."""
    target = Path(os.path.realpath(path))  # A link stays a link.
    temporary = temporary_path(target)
    try:
        with temporary.open("xb") as file:
            if replaces := target.exists():
                shutil.copymode(target, temporary)
            yield file
            if replaces:  # Only then could a power cut cost more than the export itself.
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """As `replacing`, for GDAL, which needs a path. Other files in its folder are deleted.

    It is in the system's temporary folder, since pyogrio takes any "!" in a path for an archive,
    and SQLite's locks can fail on a network drive.
    """
    with replacing(path) as file, tempfile.TemporaryDirectory(prefix="workbench-") as folder:
        yield (draft := Path(folder, f"draft{path.suffix.lower()}"))
        with draft.open("rb") as written:
            shutil.copyfileobj(written, file)


def temporary_path(path: Path) -> Path:
    """A hidden temporary name. Files from `tempfile` would be unreadable to other users."""
    return path.with_name(f".{path.name[:40]}.{secrets.token_hex(4)}.part")
