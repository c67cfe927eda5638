"""What a batch has done, file by file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.wording import counted, duration

_COUNTS = ("points", "clusters", "noise", "ground", "left_out")


@dataclass(frozen=True)
class FileReport:
    file: Path
    output: Path | None = None
    """None if the file failed."""
    points: int = 0
    clusters: int = 0
    noise: int = 0
    ground: int = 0
    left_out: int = 0
    seconds: float = 0.0
    error: str = ""
    """One line that names the file and the cause."""
    resumed: bool = False
    """Whether an earlier run had finished it."""

    def facts(self) -> dict[str, Any]:
        """As a row of the summary."""
        numbers = {name: getattr(self, name) for name in (*_COUNTS, "seconds")}
        return {
            "file": str(self.file),
            "output": self.output and self.output.name,
            **(dict.fromkeys(numbers) if self.error else numbers),
            "error": self.error or None,
        }


@dataclass(frozen=True, repr=False)
class BatchReport:
    rows: tuple[FileReport, ...]
    """In the order of the inputs."""
    summary_path: Path
    seconds: float

    @property
    def failures(self) -> tuple[FileReport, ...]:
        return tuple(row for row in self.rows if row.error)

    def __str__(self) -> str:
        failed = len(self.failures)
        resumed = sum(row.resumed for row in self.rows)
        share = f"{len(self.rows) - failed:,} of " if failed else ""
        parts = [
            f"{share}{counted(len(self.rows), 'file')} done in {duration(self.seconds)}"
            + (f" ({resumed:,} by an earlier run)" if resumed else ""),
            counted(sum(row.points for row in self.rows), "point"),
            counted(sum(row.clusters for row in self.rows), "cluster"),
        ]
        return ", ".join(parts) + (f"; {failed:,} failed" if failed else "")

    def __repr__(self) -> str:
        return f"<BatchReport: {self}>"


def summary_columns(rows: Sequence[FileReport]) -> dict[str, AnyArray]:
    """A file that failed has empty cells in place of counts."""
    facts = [row.facts() for row in rows]
    return {
        name: np.array(["" if each[name] is None else each[name] for each in facts], object)
        for name in facts[0]
    }
