"""What can be drawn on top of the cloud."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from workbench.core.arrays import Bytes, Floats

MARKER_DIAMETER = 19.0
"""In device-independent pixels, outline included."""

Note = tuple[Floats | Sequence[float], str]


@dataclass(frozen=True, eq=False)
class ViewOverlay:
    """Markers and line segments in the file's coordinates, each with an RGBA colour."""

    markers: Floats = field(default_factory=lambda: np.empty((0, 3)))
    marker_colors: Bytes = field(default_factory=lambda: np.empty((0, 4), np.uint8))
    segments: Floats = field(default_factory=lambda: np.empty((0, 2, 3)))
    segment_colors: Bytes = field(default_factory=lambda: np.empty((0, 4), np.uint8))
    line_width: float = 2.0
    """In device-independent pixels. At 1 or less the lines are hairlines, with no casing."""
    notes: Sequence[Note] = ()
    """Plain text pinned to places. Of two that would overlap, the earlier is shown."""
