"""Merges the clouds of several files, or of several scans in one file."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.builder import require_memory
from workbench.formats.common.fields import (
    CHANNELS,
    DType,
    Fields,
    can_hold,
    concatenated,
    is_number,
    named,
    unused,
)
from workbench.formats.common.legends import text_fields
from workbench.formats.common.results import stored_result, without_result
from workbench.formats.common.units import coordinate_units

_GREY = np.uint8(160)
_16_BITS = frozenset((name, np.dtype(np.uint16)) for name in CHANNELS), True

TIME, STANDARD_TIME = "gps_time", "gps_standard_time"

_WEEK = 604_800
_ADJUSTMENT = 10**9  # Adjusted standard GPS time is this many seconds less than GPS time.
_OLD_ANGLE, _NEW_ANGLE = "scan_angle_rank", "scan_angle"
_DEGREES_PER_STEP = 0.006


def merge(clouds: Sequence[PointCloud], work: Work) -> PointCloud:
    """The clouds of several files as one."""
    placed = [cloud.source for cloud in clouds if cloud.source.crs or cloud.source.unit]
    placed.sort(key=lambda source: not source.crs)
    _require_one_system(placed)
    sources = [cloud.source for cloud in clouds]
    ups = {each.up for each in sources if each.up}
    if len({(each.sensor, each.no_return_positions) for each in sources}) > 1:
        clouds = [_without_sensor(cloud) for cloud in clouds]
    source = replace(
        placed[0] if placed else clouds[0].source,
        path=clouds[0].source.path,
        format=f"{len(clouds)} files: " + "; ".join(dict.fromkeys(c.source.format for c in clouds)),
        parts=tuple(cloud.source.path for cloud in clouds if cloud.source.path),
        kind=None,
        grid=None,
        up=ups.pop() if len(ups) == 1 else None,
        sensor=clouds[0].source.sensor,
        no_return_positions=clouds[0].source.no_return_positions,
        keeps_invalid=all(each.keeps_invalid for each in sources),
    )
    clouds = _harmonize_las_fields([_with_result_as_fields(cloud) for cloud in clouds])
    return _concatenate(clouds, "source", source, work)


def join_scans(scans: Sequence[PointCloud], source: Source, work: Work) -> PointCloud:
    """The scans of one file as one cloud."""
    return _concatenate([scan for scan in scans if len(scan)], "scan", source, work)


def _concatenate(
    clouds: Sequence[PointCloud], index_name: str, source: Source, work: Work
) -> PointCloud:
    """Concatenates the clouds. If there are several, a new attribute numbers them."""
    if len(clouds) <= 1:
        return replace(clouds[0] if clouds else PointCloud(np.empty((0, 3))), source=source)
    clouds = _with_same_color_depth(clouds)
    counts = [len(cloud) for cloud in clouds]
    sizes = (each.nbytes for cloud in clouds for each in (cloud.xyz, *cloud.attributes.values()))
    require_memory(sum(counts), sum(sizes))
    colors = None
    if any(cloud.colors is not None for cloud in clouds):
        colors = np.concatenate([_colors_or_grey(cloud) for cloud in clouds])
    attributes: Fields = {}
    for name, parts in _matching_fields(clouds):
        work.check()
        attributes[unused(name, attributes)] = _join(parts, counts)
    index = np.repeat(np.arange(len(clouds), dtype=np.int32), counts)
    attributes[unused(index_name, attributes)] = index
    xyz = np.concatenate([cloud.xyz for cloud in clouds])
    return PointCloud.adopt(xyz, colors, attributes, source)


def _without_sensor(cloud: PointCloud) -> PointCloud:
    """Missing returns become NaN, because only the sensor's position identified them."""
    source, xyz = cloud.source, cloud.xyz
    if not source.keeps_invalid and len(rows := source.rows_at_sensors(xyz)):
        xyz = xyz.copy()
        xyz[rows] = np.nan
    source = replace(source, sensor=None, no_return_positions=())
    return PointCloud.adopt(xyz, cloud.colors, cloud.attributes, source)


def _colors_or_grey(cloud: PointCloud) -> AnyArray:
    return np.broadcast_to(_GREY, cloud.xyz.shape) if cloud.colors is None else cloud.colors


def _require_one_system(sources: Sequence[Source]) -> None:
    """Sources with a CRS come first. A file that states no system can be merged with any."""
    for other in sources[1:]:
        if not _have_same_units(sources[0], other):
            raise _different(sources[0], other)
    distinct = list({each.crs: each for each in reversed(sources) if each.crs}.values())
    if len(distinct) < 2:
        return
    from pyproj import CRS

    from workbench.formats.common.crs import same_horizontal, same_vertical, vertical_datum

    systems = [(each, CRS(each.crs)) for each in sorted(distinct, key=sources.index)]
    with_datum = [(each, crs) for each, crs in systems if vertical_datum(crs)]
    for group, are_same in ((systems, same_horizontal), (with_datum, same_vertical)):
        for other, crs in group[1:]:
            if not are_same(group[0][1], crs):
                raise _different(group[0][0], other)


def _have_same_units(first: Source, other: Source) -> bool:
    (xy_unit, height), (other_xy_unit, other_height) = map(coordinate_units, (first, other))
    if not (xy_unit and height and other_xy_unit and other_height):
        return first.unit == other.unit
    return (
        xy_unit.is_angle == other_xy_unit.is_angle
        and first.frame.latitude_first == other.frame.latitude_first
        and math.isclose(xy_unit.size, other_xy_unit.size, rel_tol=1e-7)
        and math.isclose(height.size, other_height.size, rel_tol=1e-5)
    )


def _different(first: Source, other: Source) -> WorkbenchError:
    ours, theirs = (e.crs_name or e.frame.description or e.unit for e in (first, other))
    theirs = "another definition of it" if theirs == ours else theirs
    name = other.path.name if other.path else "another"
    return WorkbenchError(
        f"the files use different coordinates: {ours}, but {theirs} in {name}; open them separately"
    )


def _with_result_as_fields(cloud: PointCloud) -> PointCloud:
    """Each file numbers its clusters from 0, so after a merge they are only ordinary fields."""
    stored = stored_result(cloud)
    if stored is None:
        return cloud
    kept = dict(without_result(cloud).attributes)
    for name, values in {"cluster": stored.labels, **stored.fields, **text_fields(stored)}.items():
        kept[unused(f"source_{name}", kept)] = values
    return replace(cloud, attributes=kept)


def _matching_fields(clouds: Sequence[PointCloud]) -> list[tuple[str, dict[int, AnyArray]]]:
    """Each field's name, and its values by the index of the cloud. Letter case does not matter."""
    fields: dict[tuple[object, ...], tuple[str, dict[int, AnyArray]]] = {}
    for index, cloud in enumerate(clouds):
        for name, values in cloud.attributes.items():
            kind = (
                values.shape[1:],
                values.dtype.kind in "biuf" or values.dtype.kind.replace("T", "U"),
            )
            key: tuple[object, ...] = (name.lower(), *kind)
            if index in fields.get(key, (name, {}))[1]:
                key = (name, "as spelled", *kind)
            fields.setdefault(key, (name, {}))[1][index] = values
    return list(fields.values())


def _with_same_color_depth(clouds: Sequence[PointCloud]) -> Sequence[PointCloud]:
    """Exports prefer 16-bit or float colours, so all clouds must have them in the same depth."""
    depths = [_color_depth(cloud) for cloud in clouds]
    if len(set(depths)) == 1:
        return clouds
    is_16_bit = _16_BITS in depths and all(wide == _16_BITS[0] for wide, _ in depths if wide)
    converted = []
    for cloud, depth in zip(clouds, depths, strict=True):
        fields = dict(cloud.attributes)
        if not is_16_bit:
            fields = {f"wide_{n}" if n in CHANNELS else n: each for n, each in fields.items()}
        elif depth != _16_BITS:
            fields |= named(CHANNELS, _colors_or_grey(cloud) * np.uint16(257))
        converted.append(PointCloud.adopt(cloud.xyz, cloud.colors, fields, cloud.source))
    return converted


def _color_depth(cloud: PointCloud) -> tuple[frozenset[tuple[str, DType]], bool]:
    """The 16-bit or float channels with their types, and whether any value exceeds 255."""
    wide = {name: each for name, each in cloud.attributes.items() if name in CHANNELS}
    is_deep = any(is_number(each.dtype) and each.max(initial=0) > 255 for each in wide.values())
    return frozenset((name, each.dtype) for name, each in wide.items()), is_deep


def _join(parts: dict[int, AnyArray], counts: list[int]) -> AnyArray:
    """Clouds that lack the field get NaN, or 0 or empty text if a float cannot hold the field."""
    dtype = np.result_type(*{each.dtype for each in parts.values()})
    if len(parts) < len(counts) and dtype.kind in "biu":
        wider = np.promote_types(dtype, np.float32)
        dtype = wider if all(can_hold(wider, each) for each in parts.values()) else dtype
    blank = np.full((), {"f": np.nan, "O": ""}.get(dtype.kind, np.zeros((), dtype)), dtype)
    shape = next(iter(parts.values())).shape[1:]
    filled = [parts.get(i, np.broadcast_to(blank, (n, *shape))) for i, n in enumerate(counts)]
    return concatenated(filled, dtype)


def _harmonize_las_fields(clouds: Sequence[PointCloud]) -> list[PointCloud]:
    """Gives LAS clouds the same GPS time base, and the same field for the scan angle."""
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
