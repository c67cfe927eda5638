"""The box around all points."""

import numpy as np

from workbench.core.arrays import Floats, read_only
from workbench.core.jit import kernel
from workbench.core.lanes import WIDTH, filled, greater, lesser, load, select
from workbench.core.work import Work
from workbench.spatial.geometry import Axes
from workbench.spatial.ordering import POINTS_PER_PASS


def bounds_of(values: Floats, work: Work) -> tuple[Floats, Floats]:
    """The least and greatest value in each column; a NaN makes a greatest value infinite."""
    if len(values) == 0:
        return np.zeros(values.shape[1]), np.zeros(values.shape[1])
    axes, flat = tuple(range(values.shape[1])), read_only(values.ravel())
    chunks = np.array(work.spread(_bounds, len(values), POINTS_PER_PASS, axes, flat))
    return chunks[:, 0].min(axis=0), chunks[:, 1].max(axis=0)


@kernel
def _bounds(axes: Axes, values: Floats, start: int, stop: int) -> Floats:
    bounds = np.empty((2, len(axes)))
    for axis in range(len(axes)):
        bounds[0, axis], bounds[1, axis] = np.inf, -np.inf
    # In a flat array, a lane that moves on by eight rows stays on one axis.
    for offset in range(0, WIDTH * len(axes), WIDTH):
        least, most = filled(np.inf), filled(-np.inf)
        for place in range(start * len(axes) + offset, stop * len(axes), WIDTH * len(axes)):
            least = lesser(load(values, place, stop * len(axes), np.inf), least)
            loaded = load(values, place, stop * len(axes), -np.inf)
            most = greater(select(loaded == loaded, loaded, np.inf), most)
        for lane in range(WIDTH):
            axis = (offset + lane) % len(axes)
            bounds[0, axis] = min(bounds[0, axis], least[lane])
            bounds[1, axis] = max(bounds[1, axis], most[lane])
    return bounds
