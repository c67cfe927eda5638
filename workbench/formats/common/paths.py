"""How files are named by users and in records, and how a change to one is noticed."""

import os
from collections.abc import Iterable
from pathlib import Path

from workbench.core.errors import WorkbenchError

AnyPath = str | os.PathLike[str]
Paths = AnyPath | Iterable[AnyPath]


def path_list(given: Paths) -> list[Path]:
    paths = [Path(given)] if isinstance(given, str | os.PathLike) else [*map(Path, given)]
    if not paths:
        raise WorkbenchError("There is no file to read")
    return paths


def require_file_or_nothing(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise WorkbenchError("it is a folder" if path.is_dir() else "it is no ordinary file")


def is_same_file(path: Path, other: Path) -> bool:
    """Not if either is missing, or has a name that the system refuses."""
    try:
        return path.samefile(other)
    except OSError:
        return False


def located(file: Path) -> Path:
    """One spelling for all ways to a file. A link keeps its own name, which tells its format."""
    return Path(os.path.realpath(file.parent), file.name)


def relative_path(file: Path, real_folder: Path) -> Path:
    """It stays the same when both are moved together. On Windows none leads to another drive."""
    file = located(file)
    return Path(os.path.relpath(file, real_folder)) if file.drive == real_folder.drive else file


def stamp(path: Path) -> str:
    """Changes when the file or folder does. Empty if there is none."""
    try:
        states = [each.stat() for each in (path.iterdir() if path.is_dir() else [path])]
    except OSError:
        return ""
    newest = max((state.st_mtime_ns for state in states), default=0)
    return f"{len(states)} {sum(state.st_size for state in states)} {newest}"
