"""Records what batches wrote in a folder, so that they resume and replace only their own files."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from workbench.core.errors import WorkbenchError
from workbench.formats.common.files import stamp

NAME = ".workbench-batch"

# The lock keeps a second batch out. It ends with the connection, even if the process is killed.
_OPEN_SQL = """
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
    """The name of the output."""
    stamp: str
    """The size and modification time of the output."""
    source: str
    """The path of the input, relative to the folder."""
    fingerprint: str
    """It changes whenever the input or the settings change."""
    facts: dict[str, Any]


class Manifest:
    def __init__(self, folder: Path, database: sqlite3.Connection) -> None:
        self._folder, self._database = folder, database
        rows = database.execute("SELECT * FROM outputs")
        entries = (ManifestEntry(*map(json.loads, row)) for row in rows)
        self.unchanged = {
            each.name: each for each in entries if stamp(folder / each.name) == each.stamp
        }
        """The outputs that have not changed since a batch wrote them, by name."""

    def publish(self, draft: Path, name: str, source: str, fingerprint: str, facts: Any) -> None:
        """Moves a finished file into the folder.

        The new entry is added first and older ones are deleted last, so the file is in the manifest
        even if the process is killed in between.
        """
        entry = ManifestEntry(name, stamp(draft), source, fingerprint, facts)
        row = [*map(json.dumps, entry)]
        self._database.execute("INSERT OR REPLACE INTO outputs VALUES (?, ?, ?, ?, ?)", row)
        target = self._folder / name
        if draft.is_dir() and target.exists():
            target.rename(draft.with_name(f"{draft.name}.old"))
        draft.replace(target)
        self._database.execute("DELETE FROM outputs WHERE name = ? AND stamp != ?", row[:2])
        self.unchanged[name] = entry


@contextmanager
def opened(folder: Path) -> Iterator[Manifest]:
    try:
        with closing(sqlite3.connect(folder / NAME, timeout=0, isolation_level=None)) as database:
            database.executescript(_OPEN_SQL)
            yield Manifest(folder, database)
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise WorkbenchError(f"another batch is writing to {folder}") from None
        raise WorkbenchError(f"Cannot update the batch manifest {folder / NAME}: {error}") from None
