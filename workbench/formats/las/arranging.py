"""Fits a cloud into LAS. One that came from there keeps its records, scale, offset and CRS."""

from copy import copy, deepcopy
from typing import Any

import laspy
import numpy as np
from laspy.point.dims import OLD_LASPY_NAMES

from workbench.core.arrays import AnyArray
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.labels import LEFT_OUT, PaintedLabels
from workbench.core.work import Work
from workbench.formats.common.fields import (
    AXES,
    CHANNELS,
    Fields,
    holds,
    is_number,
    named,
    split_components,
)
from workbench.formats.common.notes import Encoder, Notes
from workbench.formats.common.results import (
    SOURCE_CHANNELS,
    color_fields,
    other_fields,
    result_fields,
)
from workbench.formats.las.dimensions import (
    FILLER_VALUES,
    NOTES_ID,
    attribute_names,
    no_data_values,
)
from workbench.formats.las.grid import Grid, snap

_TYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8")
_MOST_EXTRA_FIELDS = 341  # Their descriptions share one record of 65,535 bytes.
_COMMENTS_PER_RECORD = 300
# laspy takes these for its own, packed or former, dimensions.
_LASPY_NAMES = ("bit_fields", "raw_classification", "classification_flags", *OLD_LASPY_NAMES)


def arrange(
    cloud: PointCloud, painted: PaintedLabels | None, work: Work
) -> tuple[Any, Fields, Notes]:
    """A header that lacks only the notes, the values of each dimension, and those notes."""
    notes = Notes()
    header = _header_for(cloud, notes)
    own = Grid(header.scales, header.offsets) if header.point_count else None
    grid, steps, is_exact = snap(cloud.xyz, own, work)
    header.scales, header.offsets, notes.decimals = grid
    columns = _dimension_values(header, cloud, painted, notes, is_exact)
    return header, columns | dict(zip("XYZ", steps, strict=True)), notes


def add_notes(header: Any, notes: Notes, painted: PaintedLabels | None) -> None:
    if painted:
        palette = np.zeros((painted.labels.max(initial=0) - LEFT_OUT + 1, 3), np.uint8)
        palette[painted.labels - LEFT_OUT] = painted.colors
        notes.palette = palette.tobytes().hex()
    comments = notes.comments()
    for start in range(0, len(comments), _COMMENTS_PER_RECORD):
        text = "".join(f"{line}\n" for line in comments[start : start + _COMMENTS_PER_RECORD])
        header.vlrs.append(laspy.VLR(NOTES_ID, 1, "How to restore the fields", text.encode()))
    # laspy's running minimum and maximum of an extra dimension are those of its first value.
    for vlr in header.vlrs.get("ExtraBytesVlr"):
        for each in vlr.extra_bytes_structs:
            if each.data_type:
                each.options &= ~(each.MIN_BIT_MASK | each.MAX_BIT_MASK)


def _header_for(cloud: PointCloud, notes: Notes) -> Any:
    source = cloud.source
    notes.unit, notes.frame = source.unit, source.frame
    if isinstance(source.header, laspy.LasHeader):
        return _reusable(source.header)
    header = laspy.LasHeader(version="1.4", point_format=7 if color_fields(cloud) else 6)
    header.global_encoding.wkt = True  # LAS 1.4 demands it of these point formats.
    header.generating_software = "Point Cloud Workbench"
    if source.crs:
        import pyproj

        crs = pyproj.CRS(source.crs)
        text = crs.to_wkt("WKT1_GDAL") if _has_wkt_1(crs) else source.crs
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(text))
        notes.crs = source.crs
    return header


def _has_wkt_1(crs: Any) -> bool:
    """LAS asks for the first version of WKT, which knows no geographic system with heights."""
    return bool(crs.is_compound or crs.is_geocentric or len(crs.axis_info) == 2)


def _reusable(original: Any) -> Any:
    """A copy without what describes the old file's layout, or an earlier export."""
    header = copy(original)
    for name in ("_vlrs", "evlrs"):
        if (records := getattr(original, name)) is not None:
            kept = (each for each in records if each.user_id not in ("copc", NOTES_ID))
            setattr(header, name, laspy.vlrs.vlrlist.VLRList(kept))
    header = deepcopy(header)
    header.start_of_waveform_data_packet_record = 0
    header.global_encoding.waveform_data_packets_internal = False
    if header.version.minor == 0:  # laspy writes no LAS 1.0; 1.1 has the same layout.
        header.version = laspy.header.Version(1, 1)
    return header


def _dimension_values(
    header: Any, cloud: PointCloud, painted: PaintedLabels | None, notes: Notes, is_exact: bool
) -> Fields:
    """The values of each dimension. Fields that have none get an extra one in the header."""
    standard_colors, extra_colors = _colors(cloud, header)
    encoder = Encoder(notes, _TYPES)
    columns, homeless = _place(other_fields(cloud, painted) | standard_colors, header, encoder)
    for name in FILLER_VALUES.keys() & notes.fillers:
        columns[name] = np.broadcast_to(np.uint8(FILLER_VALUES[name]), len(cloud))
    if cloud.colors is not None and CHANNELS[0] in notes.fillers:
        # LAS wants 16 bits. The fillers are dropped when read, but give the colours first.
        columns |= dict(zip(CHANNELS, cloud.colors.T * np.uint16(257), strict=True))
    notes.source_colors = bool(extra_colors)
    encoder.taken = {name.lower() for name in (*columns, *notes.fillers, *_LASPY_NAMES)}
    for fields in (result_fields(painted), extra_colors, homeless):
        encoder.add(fields)
    if not is_exact:
        exact = cloud.xyz.astype(np.float32) if holds(np.float32, cloud.xyz) else cloud.xyz
        notes.exact = [encoder.free_name(f"exact_{axis}") for axis in AXES]
        encoder.put(named(notes.exact, exact))
        if "withheld" in notes.fillers:  # LAS's way to say that a point is not there.
            columns["withheld"] = np.asarray(~np.isfinite(cloud.xyz).all(axis=1), np.uint8)
    added = split_components(encoder.columns)
    _declare_extras(header, columns, added)
    return columns | added


def _place(fields: Fields, header: Any, encoder: Encoder) -> tuple[Fields, Fields]:
    """What the header's dimensions will store, and the fields that none of them can."""
    fields, no_data = dict(fields), no_data_values(header)
    spelled = {name.replace("_", "").lower(): name for name in fields}
    columns: Fields = {}
    for name, attribute in attribute_names(header.point_format).items():
        dimension = header.point_format.dimension_by_name(name)
        if attribute not in fields and dimension.is_standard and name not in CHANNELS:
            attribute = spelled.get(name.replace("_", ""), attribute)  # Such as ReturnNumber.
        values = fields.get(attribute)
        stored = None if values is None else _as_stored(values, dimension, no_data.get(name))
        if stored is not None:
            columns[name], values = stored, fields.pop(attribute)
            usual = (name, dimension.dtype or np.uint8)
            if dimension.is_standard and (attribute, values.dtype) != usual:
                encoder.note(name, attribute, values)
        elif dimension.is_standard:
            encoder.notes.fillers.append(name)
    return columns, fields


def _declare_extras(header: Any, kept: Fields, added: Fields) -> None:
    no_data = no_data_values(header)
    extras = [
        laspy.ExtraBytesParams(
            each.name,
            each.dtype,
            each.description,
            each.offsets,
            each.scales,
            no_data.get(each.name),
        )
        for each in header.point_format.extra_dimensions
        if each.name in kept
    ]
    extras += [laspy.ExtraBytesParams(name, values.dtype) for name, values in added.items()]
    if len(extras) > _MOST_EXTRA_FIELDS:
        raise WorkbenchError(f"LAS holds {_MOST_EXTRA_FIELDS} extra values a point; use .ply")
    header.point_format = laspy.PointFormat(header.point_format.id)
    header.add_extra_dims(extras)


def _colors(cloud: PointCloud, header: Any) -> tuple[Fields, Fields]:
    """The colours that go into LAS's own channels just as they are, and those that need extras."""
    own = color_fields(cloud)
    if CHANNELS[0] in header.point_format.standard_dimension_names:
        if all(each.dtype == np.uint8 for each in own.values()):
            if cloud.colors is None or cloud.colors.any():  # All black would pass for unset.
                return {}, {}
        elif all(each.dtype.kind in "iu" and holds(np.uint16, each) for each in own.values()):
            return own, {}
    return {}, dict(zip(SOURCE_CHANNELS, own.values(), strict=False))


def _as_stored(values: AnyArray, dimension: Any, no_data: AnyArray | None) -> AnyArray | None:
    """The values as a dimension stores them, or None if it cannot."""
    shape = (dimension.num_elements,) if dimension.num_elements > 1 else ()
    if not is_number(values.dtype) or values.shape[1:] != shape:
        return None
    stored = values
    if dimension.is_scaled:
        stored = (values - dimension.offsets) / dimension.scales
        stored = stored if dimension.dtype.base.kind == "f" else np.rint(stored)
        if not np.allclose(stored * dimension.scales + dimension.offsets, values, 1e-15, 0, True):
            return None
    if no_data is not None and stored.dtype.kind == "f":
        stored = np.where(np.isnan(stored), no_data, stored)
    is_bits = dimension.kind == laspy.DimensionKind.BitField
    if not holds(np.dtype(np.uint8) if is_bits else dimension.dtype.base, stored):
        return None
    if is_bits:
        return (
            stored.astype(np.uint8, copy=False) if stored.max(initial=0) <= dimension.max else None
        )
    return stored
