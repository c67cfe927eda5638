"""Brings LAS's fields into line where files that are opened together state them differently."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workbench.core.cloud import PointCloud
from workbench.formats.common.fields import is_number

TIME, STANDARD_TIME = "gps_time", "gps_standard_time"

_WEEK = 604_800
_ADJUSTMENT = 10**9  # Adjusted standard GPS time is so many seconds less than GPS time.
_OLD_ANGLE, _NEW_ANGLE = "scan_angle_rank", "scan_angle"
_DEGREES_PER_STEP = 0.006


def in_line(clouds: Sequence[PointCloud]) -> list[PointCloud]:
    """With one time base, and with one field for the scan angle."""
    clouds = list(clouds)
    if sum(_has(cloud, TIME) for cloud in clouds) > 1:
        bases = [has_standard_time(cloud) for cloud in clouds]
        if False in bases and True in bases:
            clouds = [_in_week_time(c) if b else c for c, b in zip(clouds, bases, strict=True)]
    if any(_has(cloud, _NEW_ANGLE) and not _has(cloud, _OLD_ANGLE) for cloud in clouds):
        clouds = [_with_new_angle(cloud) for cloud in clouds]
    return clouds


def has_standard_time(cloud: PointCloud) -> bool | None:
    """Whether `gps_time` is adjusted standard time, not seconds of the week; None if it is unset.

    The values count too, since other formats have no such flag and many LAS writers forget it.
    """
    if not _has(cloud, TIME):
        return None
    times = cloud.attributes[TIME]
    low, high = np.fmin.reduce(times, initial=0), np.fmax.reduce(times, initial=0)
    if low == high:
        return None
    encoding = getattr(cloud.source.header, "global_encoding", None)
    is_flagged = encoding and encoding.gps_time_type and STANDARD_TIME not in cloud.attributes
    # A flight that passes the end of the week may go on counting.
    return bool(is_flagged or low < -_WEEK or high > 2 * _WEEK)


def _in_week_time(cloud: PointCloud) -> PointCloud:
    """The reverse is not possible: a file in week time does not say which week."""
    standard = cloud.attributes[TIME]
    with np.errstate(invalid="ignore"):
        week = (standard + np.float64(_ADJUSTMENT % _WEEK)) % _WEEK
    return replace(cloud, attributes={**cloud.attributes, TIME: week, STANDARD_TIME: standard})


def _with_new_angle(cloud: PointCloud) -> PointCloud:
    attributes = dict(cloud.attributes)
    if _has(cloud, _NEW_ANGLE) or not _has(cloud, _OLD_ANGLE):
        return cloud
    if attributes[_OLD_ANGLE].dtype != np.int8:
        return cloud
    steps = np.rint(attributes.pop(_OLD_ANGLE) / _DEGREES_PER_STEP).astype(np.int16)
    return replace(cloud, attributes=attributes | {_NEW_ANGLE: steps})


def _has(cloud: PointCloud, name: str) -> bool:
    values = cloud.attributes.get(name)
    return values is not None and values.ndim == 1 and is_number(values.dtype)
