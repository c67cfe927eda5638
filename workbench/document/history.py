"""The steps of a run that are kept for scrubbing."""

from typing import NamedTuple

from workbench.pipeline.run_step import RunStep

_BUDGET = 256 << 20
_MOST_STEPS = 2000


class Entry(NamedTuple):
    number: int
    """Counts from 1, and skips the steps that were dropped."""
    step: RunStep


class History:
    """Over its budget it drops every other step of the middle, where the least happens.

    One thread may append while another reads `entries`, which is replaced but never shortened.
    """

    def __init__(self, budget: int = _BUDGET) -> None:
        self.entries: list[Entry] = []
        self._budget, self._used = budget, 0

    def append(self, step: RunStep) -> None:
        self.entries.append(Entry(self.entries[-1].number + 1 if self.entries else 1, step))
        self._used += _size(step)
        while len(self.entries) > 2 and (
            self._used > self._budget or len(self.entries) > _MOST_STEPS
        ):
            entries, ends = self.entries, max(1, len(self.entries) // 8)
            self.entries = entries[:ends] + entries[ends + 1 : -ends : 2] + entries[-ends:]
            self._used = sum(_size(entry.step) for entry in self.entries)


def _size(step: RunStep) -> int:
    return step.step.nbytes + (0 if step.step.centers is None else step.step.centers.nbytes)
