"""The points of each cluster side by side, in metres from the sensor, for kernels to work on."""

from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Indices, Labels, read_only
from workbench.core.cloud import HEIGHT
from workbench.core.jit import kernel
from workbench.segmentation.ranking import sizes_and_first_rows
from workbench.spatial.geometry import span
from workbench.stages.refine.objects.sweep import SensorFrame
from workbench.stages.selection import Selection


class Groups(NamedTuple):
    points: Floats
    """(N, 4): x, y, z and the height above the ground."""
    first: Indices
    """Where the points of each id start, and where the last ones end."""
    rows: Indices


def sizes_of(ids: Labels, count: int) -> Indices:
    sizes = sizes_and_first_rows(ids)[0]
    return np.append(sizes, np.zeros(count - len(sizes), np.int32))


def grouped(
    selection: Selection, frame: SensorFrame, ids: Labels, sizes: Indices, strides: AnyArray
) -> Groups:
    """Take every n-th point of each id, where n is its stride. A stride of 0 takes none."""
    heights = np.asarray(selection.derived[HEIGHT], np.float64)
    first = np.append(0, np.cumsum((strides > 0) * -(-sizes // strides.clip(1)))).astype(np.int32)
    rows = _rows_by_id(read_only(ids), first, strides.astype(np.int32))
    given = read_only(frame.cloud.levelled), read_only(heights), rows, frame.origin, frame.metres
    return Groups(_gather(*given), first, rows)


@kernel
def _rows_by_id(ids: Labels, first: Indices, strides: Indices) -> Indices:
    rows, places, waits = np.empty(first[-1], np.int32), first.copy(), np.zeros_like(strides)
    for row in span(0, len(ids)):
        each = np.uint32(ids[row])
        if ids[row] >= 0 and strides[each]:
            if waits[each] == 0:
                rows[np.uint32(places[each])] = row
                places[each], waits[each] = places[each] + 1, strides[each]
            waits[each] -= 1
    return rows


@kernel
def _gather(
    positions: Floats, heights: Floats, rows: Indices, origin: Floats, metres: float
) -> Floats:
    points, (x, y, z) = np.empty((len(rows), 4)), origin
    for place in span(0, len(rows)):
        row = np.uint32(rows[place])
        points[place, 0] = (positions[row, 0] - x) * metres
        points[place, 1] = (positions[row, 1] - y) * metres
        points[place, 2] = (positions[row, 2] - z) * metres
        points[place, 3] = heights[row] * metres
    return points
