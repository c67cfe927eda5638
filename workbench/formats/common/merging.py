"""Joins the clouds of several files, or of several scans in one file."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.fields import CHANNELS, Fields, concatenated, holds, unused
from workbench.formats.common.limits import require_memory
from workbench.formats.common.results import stored_labels, without_result

_GREY = np.uint8(160)


def merge(clouds: Sequence[PointCloud], work: Work) -> PointCloud:
    """The clouds of several files as one."""
    placed = [cloud.source for cloud in clouds if cloud.source.crs or cloud.source.unit]
    placed.sort(key=lambda source: not source.crs)
    for other in placed[1:]:
        _require_same_system(placed[0], other)
    source = replace(
        placed[0] if placed else clouds[0].source,
        path=clouds[0].source.path,
        format=f"{len(clouds)} files: " + "; ".join(dict.fromkeys(c.source.format for c in clouds)),
        parts=tuple(cloud.source.path for cloud in clouds if cloud.source.path),
        grid=None,
    )
    return _concatenate([_with_plain_result(cloud) for cloud in clouds], "source", source, work)


def join_scans(scans: Sequence[PointCloud], source: Source, work: Work) -> PointCloud:
    """The scans of one file as one cloud."""
    return _concatenate([scan for scan in scans if len(scan)], "scan", source, work)


def _concatenate(
    clouds: Sequence[PointCloud], index_name: str, source: Source, work: Work
) -> PointCloud:
    """One cloud after the other. If there are several, a new attribute numbers them."""
    if len(clouds) <= 1:
        return replace(clouds[0] if clouds else PointCloud(np.empty((0, 3))), source=source)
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


def _colors_or_grey(cloud: PointCloud) -> AnyArray:
    return np.broadcast_to(_GREY, cloud.xyz.shape) if cloud.colors is None else cloud.colors


def _require_same_system(first: Source, other: Source) -> None:
    same = first.unit == other.unit and (first.frame.origin is None) == (other.frame.origin is None)
    same &= replace(first.frame, origin=None) == replace(other.frame, origin=None)
    if same and other.crs and first.crs != other.crs:
        from pyproj import CRS

        same = CRS(first.crs).to_2d().equals(CRS(other.crs).to_2d(), ignore_axis_order=True)
    if not same:
        ours, theirs = (each.crs_name or each.unit for each in (first, other))
        name = other.path.name if other.path else "another"
        raise WorkbenchError(
            f"the files use different coordinates: {ours}, but {theirs} in {name}; open them apart"
        )


def _with_plain_result(cloud: PointCloud) -> PointCloud:
    """Each file counts its clusters from 0, so together they are a field but no result."""
    stored = stored_labels(cloud)
    if stored is None:
        return cloud
    kept = dict(without_result(cloud).attributes)
    for name, values in {"cluster": stored.labels, **stored.fields}.items():
        kept[unused(f"source_{name}", kept)] = values
    return replace(cloud, attributes=kept)


def _matching_fields(clouds: Sequence[PointCloud]) -> list[tuple[str, dict[int, AnyArray]]]:
    """Each field's name, and its values by the index of the cloud. Letter case does not matter."""
    fields: dict[tuple[object, ...], tuple[str, dict[int, AnyArray]]] = {}
    for index, cloud in enumerate(clouds):
        for name, values in cloud.attributes.items():
            kind = (values.shape[1:], values.dtype.kind in "biuf" or values.dtype.kind)
            key: tuple[object, ...] = (name.lower(), *kind)
            if index in fields.get(key, (name, {}))[1]:
                key = (name, "as spelled", *kind)
            fields.setdefault(key, (name, {}))[1][index] = values
    # Wide colours stand in for the 8-bit ones in exports, which only a whole, even set can.
    return [
        (f"wide_{name}" if name in CHANNELS and not _is_even(parts, clouds) else name, parts)
        for name, parts in fields.values()
    ]


def _is_even(parts: dict[int, AnyArray], clouds: Sequence[PointCloud]) -> bool:
    depths = {(each.dtype, bool(each.max(initial=0) > 255)) for each in parts.values()}
    return len(parts) == len(clouds) and len(depths) == 1


def _join(parts: dict[int, AnyArray], counts: list[int]) -> AnyArray:
    """Clouds that lack the field get NaN; or 0 or empty text, where a float cannot hold it."""
    dtype = np.result_type(*{each.dtype for each in parts.values()})
    if len(parts) < len(counts) and dtype.kind in "biu":
        wider = np.promote_types(dtype, np.float32)
        dtype = wider if all(holds(wider, each) for each in parts.values()) else dtype
    blank = np.full((), np.nan, dtype) if dtype.kind == "f" else np.zeros((), dtype)
    shape = next(iter(parts.values())).shape[1:]
    filled = [parts.get(i, np.broadcast_to(blank, (n, *shape))) for i, n in enumerate(counts)]
    return concatenated(filled, dtype)
