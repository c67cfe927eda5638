"""The parameters of tracking, and what it adds to each frame."""

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from workbench.core.arrays import AnyArray, Floats, Indices
from workbench.core.parameters import Parameters, parameter
from workbench.pipeline.result import Result
from workbench.segmentation.colors import CLUSTER_COLORS

VELOCITY = "velocity_x", "velocity_y", "velocity_z"
"""Over the ground, along the frame's own axes, in the cloud's unit per second."""


class Tracking(Parameters):
    """How far an object is followed."""

    max_speed: Annotated[float, Field(gt=0, le=1000)] = parameter(
        40.0, "The highest speed of an object or of the sensor, in metres per second"
    )
    max_gap: Annotated[float, Field(ge=0, le=60)] = parameter(
        2.0, "For how many seconds an object may be hidden and still keep its track"
    )
    look_ahead: Annotated[float, Field(ge=0, le=10)] = parameter(
        1.0, "How many seconds of later frames may improve a frame; its result waits for them"
    )
    fixed_sensor: bool = parameter(
        False, "The sensor stands still, so its motion is not estimated", advanced=True
    )


class TrackedFrame(NamedTuple):
    number: int
    """The frame's index in the sequence."""
    time: float
    pose: Floats
    """The (4, 4) transform from the cloud's `positions` to a fixed world, in the same unit."""
    result: Result


def track_swatches(tracks: AnyArray) -> Indices:
    """Each track's place in the palette, which depends on its number alone."""
    return np.asarray(tracks % len(CLUSTER_COLORS), np.int32)
