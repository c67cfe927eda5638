"""Writes files whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from workbench.formats.common.failures import failures_of


@contextmanager
def saving(path: Path) -> Iterator[BinaryIO]:
    """`replacing`, with any failure in one line."""
    with failures_of("write", path), replacing(path) as file:
        yield file


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once the block has ended without an error."""
    target = Path(os.path.realpath(path))  # A link stays a link.
    draft = draft_beside(target)
    try:
        with draft.open("xb") as file:
            if replaces := target.exists():
                shutil.copymode(target, draft)
            yield file
            if replaces:  # Only then could a power cut cost more than the export itself.
                file.flush()
                os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def draft_beside(path: Path) -> Path:
    """A hidden name. What `tempfile` makes would stay unreadable to other users."""
    return path.with_name(f".{path.name[:40]}.{secrets.token_hex(4)}.part")
