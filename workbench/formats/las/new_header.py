"""The header of an export. A cloud that came from LAS keeps its records, scale, offset and CRS."""

from copy import copy, deepcopy
from typing import Any

import laspy
import numpy as np
from laspy.point.dims import WAVEFORM_FIELDS_NAMES

from workbench.core.cloud import PointCloud
from workbench.formats.common.fields import CHANNELS, is_number
from workbench.formats.common.results import color_fields
from workbench.formats.las import crs, laz
from workbench.formats.las.dimensions import EXTRA_BYTES, FIRST_NEW_FORMAT, NOTES_ID
from workbench.formats.las.header import Records
from workbench.formats.las.merging import STANDARD_TIME, TIME, has_standard_time

VERSION = laspy.header.Version(1, 4)

# The largest values that the old point formats hold.
_OLD_LIMITS = {"classification": 31, "return_number": 7, "number_of_returns": 7}
_WITHOUT_WAVE_PACKETS = {9: 6, 10: 8}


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
