"""How long each step stays on show while a run is played."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from workbench.core.arrays import Floats, Indices
from workbench.document.run import NumberedStep

_READING = 1.8
"""The seconds for a step of a kind that is new, whose caption has to be read."""
_QUICKEST, _SLOWEST = 0.025, 0.9
_PER_KIND = 8.0
"""The seconds that all the repeats of one kind of step should take together."""
_SPEED_UP = 0.75


def seconds_per_step(entries: Sequence[NumberedStep]) -> Floats:
    """A kind of step speeds up as it repeats, so a rare one stands out among a thousand others."""
    kinds = [
        step.step.line or re.sub(r"[\d.,]+", "", step.caption[:30])[:12] for _, step in entries
    ]
    totals, seen = Counter(kinds), Counter[str]()
    seconds = np.empty(len(kinds))
    for position, kind in enumerate(kinds):
        usual = min(max(_PER_KIND / totals[kind], _QUICKEST), _SLOWEST)
        seconds[position] = max(usual, _READING * _SPEED_UP ** seen[kind])
        seen[kind] += 1
    return seconds


def positions_to_record(entries: Sequence[NumberedStep], most: int) -> Indices:
    """All positions if there are few, and otherwise those on show at even intervals of playing."""
    if len(entries) <= most:
        return np.arange(len(entries), dtype=np.int32)
    seconds = seconds_per_step(entries)
    for _ in range(20):  # A step that stays longer than the interval needs only one picture.
        seconds = np.minimum(seconds, seconds.sum() / most)
    ends = seconds.cumsum()
    return np.unique(ends.searchsorted(np.linspace(0, ends[-1], most))).astype(np.int32)
