"""Remembers what batches wrote in a folder, so they resume, and replace only their own files."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from workbench.core.errors import WorkbenchError
from workbench.formats.common.paths import stamp

NAME = ".workbench-batch"

# The lock lasts as long as the connection, so it keeps a second batch out, and ends with a kill.
_OPENING = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA synchronous = OFF;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS outputs (
    name TEXT, stamp TEXT, source TEXT, made_from TEXT, facts TEXT, PRIMARY KEY (name, stamp)
);
COMMIT;
"""


class ManifestEntry(NamedTuple):
    name: str
    """Of the output."""
    stamp: str
    """Of the output."""
    source: str
    """The input's path, from the folder."""
    made_from: str
    """Changes with the input and the settings."""
    facts: dict[str, Any]


class Manifest:
    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self._folder, self._database = folder, database
        rows = database.execute("SELECT * FROM outputs")
        entries = (ManifestEntry(*map(json.loads, row)) for row in rows)
        self.intact = {
            each.name: each for each in entries if stamp(folder / each.name) == each.stamp
        }
        """By name, the outputs that are still as a batch left them."""

    def publish(self, draft: Path, name: str, source: str, made_from: str, facts: Any) -> None:
        """Rename a finished file into the folder.

        The entry comes first and older ones go last, so a kill at any moment leaves a known file.
        """
        entry = ManifestEntry(name, stamp(draft), source, made_from, facts)
        row = [*map(json.dumps, entry)]
        self._database.execute("INSERT OR REPLACE INTO outputs VALUES (?, ?, ?, ?, ?)", row)
        target = self._folder / name
        if draft.is_dir() and target.exists():
            target.rename(draft.with_name(f"{draft.name}.old"))
        draft.replace(target)
        self._database.execute("DELETE FROM outputs WHERE name = ? AND stamp != ?", row[:2])
        self.intact[name] = entry


@contextmanager
def opened(folder: Path) -> Iterator[Manifest]:
    try:
        with closing(sqlite3.connect(folder / NAME, timeout=0, isolation_level=None)) as database:
            database.executescript(_OPENING)
            yield Manifest(folder, database)
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise WorkbenchError(f"another batch is writing to {folder}") from None
        raise WorkbenchError(f"Cannot keep the record {folder / NAME}: {error}") from None
