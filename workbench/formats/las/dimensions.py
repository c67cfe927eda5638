"""Chooses a LAS export's point format, scale and offset, and maps fields to its dimensions.

A cloud that was read from LAS keeps its VLRs, scale, offset and CRS.
"""

from copy import copy, deepcopy
from typing import Any, NamedTuple

import laspy
import numpy as np
from laspy.point.dims import OLD_LASPY_NAMES, WAVEFORM_FIELDS_NAMES

from workbench.core.arrays import AnyArray, Floats, Indices
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.labels import LEFT_OUT
from workbench.core.work import Work
from workbench.formats.common.fields import AXES, CHANNELS, Fields, holds, is_number, named
from workbench.formats.common.merging import STANDARD_TIME, TIME, has_standard_time
from workbench.formats.common.metadata import Encoder, FieldNote, Notes
from workbench.formats.common.results import (
    SOURCE_CHANNELS,
    color_fields,
    other_fields,
    result_fields,
)
from workbench.formats.common.rounding import Rounding
from workbench.formats.las import crs, laz
from workbench.formats.las.header import (
    EXTRA_BYTES,
    FILLER_VALUES,
    FIRST_NEW_FORMAT,
    NOTES_ID,
    Records,
    attribute_names,
)
from workbench.segmentation.model import Segmentation

_TYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8")
_MOST_EXTRA_FIELDS = 341  # Their descriptions share one record of 65,535 bytes.
_COMMENTS_PER_RECORD = 300
_MOST_UNTYPED_BYTES = 7  # laspy takes a larger size for flags, and then cannot open the file.
# laspy takes these for its own, packed or former, dimensions.
_LASPY_NAMES = ("bit_fields", "raw_classification", "classification_flags", *OLD_LASPY_NAMES)

VERSION = laspy.header.Version(1, 4)

# The largest values that the old point formats hold.
_OLD_LIMITS = {"classification": 31, "return_number": 7, "number_of_returns": 7}
_WITHOUT_WAVE_PACKETS = {9: 6, 10: 8}

_LARGEST_STEP = 2**31 - 2
_USUAL_DECIMALS, _MOST_DECIMALS = 2, 15
_CHUNK = 1 << 15
_SAMPLE_ROWS = 1000


def arrange(
    cloud: PointCloud, clusters: Segmentation | None, compress: bool, work: Work
) -> tuple[Any, Fields, Notes]:
    """A header that lacks only the notes, the values of each dimension, and those notes."""
    original, notes = cloud.source.header, Notes.about(cloud.source)
    header, has_setup = header_for(cloud, compress), notes != Notes()
    own = Grid(header.scales, header.offsets) if header.point_count else None
    if isinstance(original, Rounding) and original.grid:
        own = Grid(np.array(original.grid[0]), np.array(original.grid[1]))
    grid, steps, is_exact = snap(cloud.xyz, own, work)
    header.scales, header.offsets, notes.decimals = grid
    columns = _dimension_values(header, cloud, clusters, notes, is_exact)
    if isinstance(original, laspy.LasHeader):
        crs.keep_crs(header, original)
    notes.crs_checksum = crs.checksum(header) if has_setup else None
    return header, columns | dict(zip("XYZ", steps, strict=True)), notes


def add_notes(header: Any, notes: Notes, clusters: Segmentation | None) -> None:
    if clusters:
        places = clusters.labels.astype(np.int64) - LEFT_OUT
        if places.max(initial=0) > 2 * len(clusters.ranking.ids) + 1000:
            labels, places = np.unique(clusters.labels, return_inverse=True)
            notes.palette_labels = labels.tolist()
        palette = np.zeros((places.max(initial=-LEFT_OUT) + 1, 3), np.uint8)
        palette[places] = clusters.colors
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


def _dimension_values(
    header: Any, cloud: PointCloud, clusters: Segmentation | None, notes: Notes, is_exact: bool
) -> Fields:
    """The values of each dimension. Fields that have none get an extra one in the header."""
    standard_colors, extra_colors = _colors(cloud, header)
    encoder = Encoder(notes, _TYPES)
    fields = other_fields(cloud, clusters, notes.legends) | standard_colors
    columns, gaps, homeless = _place(fields, header, notes)
    for name in FILLER_VALUES.keys() & notes.fillers:
        columns[name] = np.broadcast_to(np.uint8(FILLER_VALUES[name]), len(cloud))
    if cloud.colors is not None and CHANNELS[0] in notes.fillers:
        # LAS wants 16 bits. The fillers are dropped when read, but give the colours first.
        columns |= dict(zip(CHANNELS, cloud.colors.T * np.uint16(257), strict=True))
    notes.source_colors = bool(extra_colors)
    encoder.taken = {name.lower() for name in (*columns, *notes.fillers, *_LASPY_NAMES)}
    # Bytes that nothing describes are known by their place, so they come first.
    extras = list(header.point_format.extra_dimensions)
    untyped = {
        e.name: homeless.pop(e.name) for e in extras if _is_untyped(e) and e.name in homeless
    }
    for fields in (untyped, result_fields(clusters, notes.legends), extra_colors, homeless):
        encoder.add(fields)
    _add_gaps(gaps, encoder)
    if not is_exact:
        exact = cloud.xyz.astype(np.float32) if holds(np.float32, cloud.xyz) else cloud.xyz
        notes.exact = [encoder.free_name(f"exact_{axis}") for axis in AXES]
        encoder.put(named(notes.exact, exact))
        if "withheld" in notes.fillers:  # LAS's way to say that a point is not there.
            columns["withheld"] = np.asarray(~np.isfinite(cloud.xyz).all(axis=1), np.uint8)
    _declare_extras(header, columns, encoder.columns)
    return columns | encoder.columns


def _place(fields: Fields, header: Any, notes: Notes) -> tuple[Fields, Fields, Fields]:
    """What the dimensions will store, where that stands for NaN, and the fields that fit none."""
    fields = dict(fields)
    spelled = {name.replace("_", "").lower(): name for name in fields}
    columns: Fields = {}
    gaps: Fields = {}
    for name, attribute in attribute_names(header.point_format).items():
        dimension = header.point_format.dimension_by_name(name)
        if attribute not in fields and dimension.is_standard and name not in CHANNELS:
            attribute = spelled.get(name.replace("_", ""), attribute)  # Such as ReturnNumber.
        values = fields.get(attribute)
        stored = None if values is None else _as_stored(values, dimension)
        if stored is None and values is not None and values.dtype.kind == "f":
            # After a merge, some files' points lack the field. The others must not lose it.
            missing = np.isnan(values)
            if dimension.is_standard and missing.any():
                stored = _as_stored(
                    np.where(missing, FILLER_VALUES.get(name, 0), values), dimension
                )
                gaps |= {} if stored is None else {name: missing}
        if stored is not None:
            columns[name], values = stored, fields.pop(attribute)
            usual = (name, dimension.dtype or np.uint8)
            if dimension.is_standard and (attribute, values.dtype) != usual:
                notes.fields[name] = FieldNote.about(attribute, values)
        elif dimension.is_standard:
            notes.fillers.append(name)
    return columns, gaps, fields


def _add_gaps(gaps: Fields, encoder: Encoder) -> None:
    """Dimensions that lack the same rows share the field that marks them."""
    marks = encoder.notes.gaps
    for name, missing in gaps.items():
        same = (each for each in marks.values() if np.array_equal(encoder.columns[each], missing))
        marks[name] = next(same, None) or encoder.free_name(f"no_{name}")
        encoder.put({marks[name]: missing.view(np.uint8)})


def _declare_extras(header: Any, kept: Fields, added: Fields) -> None:
    point_format = laspy.PointFormat(header.point_format.id)
    point_format.dimensions += [e for e in header.point_format.extra_dimensions if e.name in kept]
    for name, values in added.items():
        point_format.add_extra_dimension(laspy.ExtraBytesParams(name, values.dtype))
    if len(list(point_format.extra_dimensions)) > _MOST_EXTRA_FIELDS:
        raise WorkbenchError(f"LAS holds {_MOST_EXTRA_FIELDS} extra values a point; use .ply")
    if added:  # Extra bytes came with LAS 1.4, and PDAL looks for them in no earlier file.
        header.version = max(header.version, VERSION)
    header.point_format = point_format


def _is_untyped(dimension: Any) -> bool:
    return bool(dimension.num_elements > _MOST_UNTYPED_BYTES)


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


def _as_stored(values: AnyArray, dimension: Any) -> AnyArray | None:
    """The values as a dimension stores them, or None if it cannot."""
    shape = (dimension.num_elements,) if dimension.num_elements > 1 else ()
    if not is_number(values.dtype) or values.shape[1:] != shape or _is_untyped(dimension):
        return None
    stored = values
    if dimension.is_scaled:
        stored = (values - dimension.offsets) / dimension.scales
        stored = stored if dimension.dtype.base.kind == "f" else np.rint(stored)
        if not np.allclose(stored * dimension.scales + dimension.offsets, values, 1e-15, 0, True):
            return None
    if dimension.no_data is not None and stored.dtype.kind == "f":
        stored = np.where(np.isnan(stored), dimension.no_data, stored)
    is_bits = dimension.kind == laspy.DimensionKind.BitField
    if not holds(np.dtype(np.uint8) if is_bits else dimension.dtype.base, stored):
        return None
    if is_bits:
        return (
            stored.astype(np.uint8, copy=False) if stored.max(initial=0) <= dimension.max else None
        )
    return stored


def header_for(cloud: PointCloud, compress: bool) -> Any:
    """Its point format has the extra dimensions that the source had."""
    original = cloud.source.header
    if isinstance(original, laspy.LasHeader):
        header = _copied(original)
        point_format = _point_format(original.point_format, cloud, compress)
        if point_format.id != original.point_format.id:
            header.version = max(header.version, VERSION)
        header._point_format = point_format
        knows_time = TIME in original.point_format.standard_dimension_names
    else:
        number = 6 if not color_fields(cloud) else 8 if "nir" in cloud.attributes else 7
        header, knows_time = laspy.LasHeader(version=VERSION, point_format=number), False
        header.generating_software = "Point Cloud Workbench"
        header._vlrs = Records()
        crs.state_crs(header, cloud.source)
    if not knows_time or STANDARD_TIME in cloud.attributes:
        is_standard = has_standard_time(cloud)
        if is_standard is not None:
            header.global_encoding.gps_time_type = is_standard
    return header


def _copied(original: Any) -> Any:
    """Without what describes the old file's layout, or an earlier export."""
    header = copy(original)
    for name in ("_vlrs", "evlrs"):
        kept = (
            each
            for each in getattr(original, name)
            if each.user_id not in ("copc", laz.USER_ID, NOTES_ID)
            and (each.user_id, each.record_id) != EXTRA_BYTES
        )
        setattr(header, name, Records(kept))
    header = deepcopy(header)
    header.start_of_waveform_data_packet_record = 0
    header.global_encoding.waveform_data_packets_internal = False
    if header.version.minor == 0:  # laspy writes no LAS 1.0; 1.1 has the same layout.
        header.version = laspy.header.Version(1, 1)
    return header


def _point_format(own: Any, cloud: PointCloud, compress: bool) -> Any:
    """The source's own, or the first that also holds what merging or editing has added."""
    wanted, extras = set(own.standard_dimension_names), list(own.extra_dimensions)
    if cloud.source.parts:
        present = {*cloud.attributes, *(CHANNELS if cloud.colors is not None else ())}
        wanted |= (present - set(own.extra_dimension_names)) & {TIME, "scan_angle", "nir", "red"}
    if own.id < FIRST_NEW_FORMAT and (wanted & {"scan_angle", "nir"} or _exceeds_old_limits(cloud)):
        wanted = (wanted - {"scan_angle_rank"}) | {"scan_angle"}
    chosen = next(
        each
        for each in map(laspy.PointFormat, range(own.id, 11))
        if wanted <= set(each.dimension_names)
    )
    if compress and chosen.id in _WITHOUT_WAVE_PACKETS and _has_several_channels(cloud):
        # lazrs mixes up the wave packets of several channels, but not their extra bytes.
        waves = map(chosen.dimension_by_name, WAVEFORM_FIELDS_NAMES)
        extras = [each._replace(is_standard=False) for each in waves] + extras
        chosen = laspy.PointFormat(_WITHOUT_WAVE_PACKETS[chosen.id])
    standard = set(chosen.dimension_names)
    chosen.dimensions += [each for each in extras if each.name not in standard]
    return chosen


def _exceeds_old_limits(cloud: PointCloud) -> bool:
    fields = ((cloud.attributes.get(name), limit) for name, limit in _OLD_LIMITS.items())
    return any(
        limit < np.fmax.reduce(values, axis=None, initial=0) < 256
        for values, limit in fields
        if values is not None and is_number(values.dtype)
    )


def _has_several_channels(cloud: PointCloud) -> bool:
    """In any spelling that the export would take for that dimension."""
    return any(
        (values != values[:1]).any()
        for name, values in cloud.attributes.items()
        if name.replace("_", "").lower() == "scannerchannel"
    )


class Grid(NamedTuple):
    scales: Floats
    offsets: Floats
    decimals: int | None = None
    """Set if coordinates are to be rounded to so many places when they are read."""


class Snapped(NamedTuple):
    grid: Grid
    steps: Indices
    """(3, N); meaningless where a coordinate is not finite."""
    is_exact: bool


def snap(xyz: Floats, preferred: Grid | None, work: Work) -> Snapped:
    """Use the preferred grid or the coarsest decimal one that holds the points, else the finest."""
    steps = np.empty((3, len(xyz)), np.int32)

    def error_on(grid: Grid, points: Floats) -> float:
        return max(work.spread(_snap_rows, len(points), _CHUNK, grid, points, steps), default=0.0)

    if preferred and error_on(preferred, xyz) == 0:
        return Snapped(preferred, steps, is_exact=True)
    finite = np.isfinite(xyz)
    columns = [c if kept.all() else c[kept] for c, kept in zip(xyz.T, finite.T, strict=True)]
    low, high = (np.array([f(c) if len(c) else 0 for c in columns]) for f in (np.min, np.max))
    middle = np.round(low / 2 + high / 2)
    known = xyz if finite.all() else np.where(finite, xyz, middle)
    reach = float(np.max([high - middle, middle - low]))
    finest = min(int(np.floor(np.log10(_LARGEST_STEP / max(reach, 1e-9)))), _MOST_DECIMALS)
    noise = 4 * float(np.spacing(np.abs([low, high]).max()))
    for decimals in range(min(_USUAL_DECIMALS, finest), finest + 1):
        grid = Grid(np.full(3, 10.0**-decimals), middle, decimals)
        is_promising = decimals == finest or error_on(grid, known[:_SAMPLE_ROWS]) <= noise
        if is_promising and (error := error_on(grid, known)) <= noise:
            break
    return Snapped(grid, steps, is_exact=error == 0 and known is xyz)


def _snap_rows(grid: Grid, xyz: Floats, steps: Indices, start: int, stop: int) -> float:
    """Store the rows' steps, and return how far from its place a point will be when it is read."""
    exact = np.ascontiguousarray(xyz[start:stop].T)
    scales, offsets = grid.scales[:, None], grid.offsets[:, None]
    with np.errstate(all="ignore"):
        values = exact - offsets
        values /= scales
        steps[:, start:stop] = np.rint(values, out=values)
        np.multiply(steps[:, start:stop], scales, out=values)
        values += offsets
        if grid.decimals is not None:
            np.round(values, grid.decimals, out=values)
        values -= exact
    error = float(np.abs(values, out=values).max())
    return np.inf if np.isnan(error) else error
