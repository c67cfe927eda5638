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
from workbench.formats.common.fields import AXES, CHANNELS, Fields, can_hold, is_number, named
from workbench.formats.common.merging import STANDARD_TIME, TIME, has_standard_time
from workbench.formats.common.metadata import FieldEncoder, FieldMetadata, Metadata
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
    METADATA_USER_ID,
    RawVlrList,
    attribute_names,
)
from workbench.segmentation.model import Segmentation

_TYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8")
_MAX_EXTRA_FIELDS = 341  # Their descriptions share one record of 65,535 bytes.
_COMMENTS_PER_RECORD = 300
_MAX_UNTYPED_BYTES = 7  # laspy takes a larger size for flags, and then cannot open the file.
# laspy takes these for its own, packed or former, dimensions.
_LASPY_NAMES = ("bit_fields", "raw_classification", "classification_flags", *OLD_LASPY_NAMES)

VERSION = laspy.header.Version(1, 4)

# The largest values that the old point formats hold.
_OLD_LIMITS = {"classification": 31, "return_number": 7, "number_of_returns": 7}
_WITHOUT_WAVE_PACKETS = {9: 6, 10: 8}

_LARGEST_STEP = 2**31 - 2
_USUAL_DECIMALS, _MAX_DECIMALS = 2, 15
_CHUNK = 1 << 15
_SAMPLE_ROWS = 1000


def prepare_export(
    cloud: PointCloud, clusters: Segmentation | None, compress: bool, work: Work
) -> tuple[Any, Fields, Metadata]:
    """The header, the values of each dimension, and the metadata to add to the header."""
    original, metadata = cloud.source.header, Metadata.about(cloud.source)
    header, has_setup = header_for(cloud, compress), metadata != Metadata()
    own = Grid(header.scales, header.offsets) if header.point_count else None
    if isinstance(original, Rounding) and original.grid:
        own = Grid(np.array(original.grid[0]), np.array(original.grid[1]))
    grid, steps, is_exact = quantize(cloud.xyz, own, work)
    header.scales, header.offsets, metadata.decimals = grid
    columns = _dimension_values(header, cloud, clusters, metadata, is_exact)
    if isinstance(original, laspy.LasHeader):
        crs.keep_crs(header, original)
    metadata.crs_checksum = crs.checksum(header) if has_setup else None
    return header, columns | dict(zip("XYZ", steps, strict=True)), metadata


def add_metadata(header: Any, metadata: Metadata, clusters: Segmentation | None) -> None:
    if clusters:
        places = clusters.labels.astype(np.int64) - LEFT_OUT
        if places.max(initial=0) > 2 * len(clusters.ranking.ids) + 1000:
            labels, places = np.unique(clusters.labels, return_inverse=True)
            metadata.palette_labels = labels.tolist()
        palette = np.zeros((places.max(initial=-LEFT_OUT) + 1, 3), np.uint8)
        palette[places] = clusters.colors
        metadata.palette = palette.tobytes().hex()
    comments = metadata.comments()
    for start in range(0, len(comments), _COMMENTS_PER_RECORD):
        text = "".join(f"{line}\n" for line in comments[start : start + _COMMENTS_PER_RECORD])
        header.vlrs.append(
            laspy.VLR(METADATA_USER_ID, 1, "How to restore the fields", text.encode())
        )
    # laspy's running minimum and maximum of an extra dimension are those of its first value.
    for vlr in header.vlrs.get("ExtraBytesVlr"):
        for each in vlr.extra_bytes_structs:
            if each.data_type:
                each.options &= ~(each.MIN_BIT_MASK | each.MAX_BIT_MASK)


def _dimension_values(
    header: Any,
    cloud: PointCloud,
    clusters: Segmentation | None,
    metadata: Metadata,
    is_exact: bool,
) -> Fields:
    """The values of each dimension. Fields that have none get an extra one in the header."""
    standard_colors, extra_colors = _colors(cloud, header)
    encoder = FieldEncoder(metadata, _TYPES)
    fields = other_fields(cloud, clusters, metadata.legends) | standard_colors
    columns, gaps, unplaced = _place(fields, header, metadata)
    for name in FILLER_VALUES.keys() & metadata.fillers:
        columns[name] = np.broadcast_to(np.uint8(FILLER_VALUES[name]), len(cloud))
    if cloud.colors is not None and CHANNELS[0] in metadata.fillers:
        # LAS wants 16 bits. The fillers are dropped when read, but give the colours first.
        columns |= dict(zip(CHANNELS, cloud.colors.T * np.uint16(257), strict=True))
    metadata.source_colors = bool(extra_colors)
    encoder.taken = {name.lower() for name in (*columns, *metadata.fillers, *_LASPY_NAMES)}
    # Undocumented extra bytes are identified by their position, so they come first.
    extras = list(header.point_format.extra_dimensions)
    untyped = {
        e.name: unplaced.pop(e.name) for e in extras if _is_untyped(e) and e.name in unplaced
    }
    for fields in (untyped, result_fields(clusters, metadata.legends), extra_colors, unplaced):
        encoder.add(fields)
    _add_gaps(gaps, encoder)
    if not is_exact:
        exact = cloud.xyz.astype(np.float32) if can_hold(np.float32, cloud.xyz) else cloud.xyz
        metadata.exact = [encoder.free_name(f"exact_{axis}") for axis in AXES]
        encoder.put(named(metadata.exact, exact))
        if "withheld" in metadata.fillers:  # This is how LAS marks a deleted point.
            columns["withheld"] = np.asarray(~np.isfinite(cloud.xyz).all(axis=1), np.uint8)
    _declare_extras(header, columns, encoder.columns)
    return columns | encoder.columns


def _place(fields: Fields, header: Any, metadata: Metadata) -> tuple[Fields, Fields, Fields]:
    """The values of the dimensions, the masks of their NaN rows, and the fields that fit none."""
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
                metadata.fields[name] = FieldMetadata.about(attribute, values)
        elif dimension.is_standard:
            metadata.fillers.append(name)
    return columns, gaps, fields


def _add_gaps(gaps: Fields, encoder: FieldEncoder) -> None:
    """Dimensions that lack the same rows share the field that marks them."""
    marks = encoder.metadata.gaps
    for name, missing in gaps.items():
        same = (each for each in marks.values() if np.array_equal(encoder.columns[each], missing))
        marks[name] = next(same, None) or encoder.free_name(f"no_{name}")
        encoder.put({marks[name]: missing.view(np.uint8)})


def _declare_extras(header: Any, kept: Fields, added: Fields) -> None:
    point_format = laspy.PointFormat(header.point_format.id)
    point_format.dimensions += [e for e in header.point_format.extra_dimensions if e.name in kept]
    for name, values in added.items():
        point_format.add_extra_dimension(laspy.ExtraBytesParams(name, values.dtype))
    if len(list(point_format.extra_dimensions)) > _MAX_EXTRA_FIELDS:
        raise WorkbenchError(f"LAS holds {_MAX_EXTRA_FIELDS} extra values a point; use .ply")
    if added:  # Extra bytes came with LAS 1.4, and PDAL looks for them in no earlier file.
        header.version = max(header.version, VERSION)
    header.point_format = point_format


def _is_untyped(dimension: Any) -> bool:
    return bool(dimension.num_elements > _MAX_UNTYPED_BYTES)


def _colors(cloud: PointCloud, header: Any) -> tuple[Fields, Fields]:
    """The colours that go into LAS's own channels just as they are, and those that need extras."""
    own = color_fields(cloud)
    if CHANNELS[0] in header.point_format.standard_dimension_names:
        if all(each.dtype == np.uint8 for each in own.values()):
            if cloud.colors is None or cloud.colors.any():  # All black would be read as unset.
                return {}, {}
        elif all(each.dtype.kind in "iu" and can_hold(np.uint16, each) for each in own.values()):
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
    if not can_hold(np.dtype(np.uint8) if is_bits else dimension.dtype.base, stored):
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
        header._vlrs = RawVlrList()
        crs.state_crs(header, cloud.source)
    if not knows_time or STANDARD_TIME in cloud.attributes:
        is_standard = has_standard_time(cloud)
        if is_standard is not None:
            header.global_encoding.gps_time_type = is_standard
    return header


def _copied(original: Any) -> Any:
    """A copy without the VLRs that describe the old file's layout or an earlier export."""
    header = copy(original)
    for name in ("_vlrs", "evlrs"):
        kept = (
            each
            for each in getattr(original, name)
            if each.user_id not in ("copc", laz.USER_ID, METADATA_USER_ID)
            and (each.user_id, each.record_id) != EXTRA_BYTES
        )
        setattr(header, name, RawVlrList(kept))
    header = deepcopy(header)
    header.start_of_waveform_data_packet_record = 0
    header.global_encoding.waveform_data_packets_internal = False
    if header.version.minor == 0:  # laspy writes no LAS 1.0; 1.1 has the same layout.
        header.version = laspy.header.Version(1, 1)
    return header


def _point_format(own: Any, cloud: PointCloud, compress: bool) -> Any:
    """The source's point format, or the first one that also holds merged or edited fields."""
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
    """Checks every field whose name the export would map to `scanner_channel`."""
    return any(
        (values != values[:1]).any()
        for name, values in cloud.attributes.items()
        if name.replace("_", "").lower() == "scannerchannel"
    )


class Grid(NamedTuple):
    scales: Floats
    offsets: Floats
    decimals: int | None = None
    """Set if coordinates are to be rounded to this many places when they are read."""


class Quantized(NamedTuple):
    grid: Grid
    steps: Indices
    """(3, N); meaningless where a coordinate is not finite."""
    is_exact: bool


def quantize(xyz: Floats, preferred: Grid | None, work: Work) -> Quantized:
    """Converts coordinates to LAS's integers, with the preferred scale if that is exact.

    Otherwise it uses the coarsest decimal scale that is exact, or else the finest that fits.
    """
    steps = np.empty((3, len(xyz)), np.int32)

    def error_on(grid: Grid, points: Floats) -> float:
        return max(
            work.spread(_quantize_rows, len(points), _CHUNK, grid, points, steps), default=0.0
        )

    if preferred and error_on(preferred, xyz) == 0:
        return Quantized(preferred, steps, is_exact=True)
    finite = np.isfinite(xyz)
    columns = [c if kept.all() else c[kept] for c, kept in zip(xyz.T, finite.T, strict=True)]
    low, high = (np.array([f(c) if len(c) else 0 for c in columns]) for f in (np.min, np.max))
    middle = np.round(low / 2 + high / 2)
    known = xyz if finite.all() else np.where(finite, xyz, middle)
    reach = float(np.max([high - middle, middle - low]))
    finest = min(int(np.floor(np.log10(_LARGEST_STEP / max(reach, 1e-9)))), _MAX_DECIMALS)
    noise = 4 * float(np.spacing(np.abs([low, high]).max()))
    for decimals in range(min(_USUAL_DECIMALS, finest), finest + 1):
        grid = Grid(np.full(3, 10.0**-decimals), middle, decimals)
        is_promising = decimals == finest or error_on(grid, known[:_SAMPLE_ROWS]) <= noise
        if is_promising and (error := error_on(grid, known)) <= noise:
            break
    return Quantized(grid, steps, is_exact=error == 0 and known is xyz)


def _quantize_rows(grid: Grid, xyz: Floats, steps: Indices, start: int, stop: int) -> float:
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
