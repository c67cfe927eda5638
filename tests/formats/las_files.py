"""LAS files as other programs write them."""

import struct

import laspy
import numpy as np
import pyproj

from workbench import formats

PLACES = np.round(np.random.default_rng(0).normal([512_345, 4_312_345, 120], 30, (40, 3)), 2)
TRANSVERSE_MERCATOR = {1024: 1, 2048: 4269, 3072: 32767, 3074: 32767, 3075: 1, 3076: 9001}
TRANSVERSE_MERCATOR |= {3080: -93.0, 3081: 0.0, 3082: 500_000.0, 3083: 0.0, 3092: 0.9996}
"""UTM zone 15N, spelled out."""


def survey(point_format=3, version="1.2", crs=None, extras=()):
    """Forty points whose every byte is random, but of one scanner channel if they have waves."""
    header = laspy.LasHeader(point_format=point_format, version=version)
    header.scales, header.offsets = np.array([0.01, 0.01, 0.001]), np.array([5e5, 4e6, -7.5])
    header.add_extra_dims(list(extras))
    if crs:
        header.add_crs(pyproj.CRS(crs))
    dtype = header.point_format.dtype()
    records = np.frombuffer(bytearray(np.random.default_rng(0).bytes(40 * dtype.itemsize)), dtype)
    if point_format in (9, 10):
        records["classification_flags"] &= 0b1100_1111
    return laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format))


def saved(path, point_format=1, records=(), encoding=0, xyz=PLACES, **fields):
    """Of the oldest version from 1.2 on that has the point format."""
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = np.full(3, 0.01), np.floor(xyz.min(axis=0))
    header.vlrs.extend(records)
    header.global_encoding.value = encoding
    data = laspy.LasData(header)
    data.x, data.y, data.z = xyz.T
    for name, values in fields.items():
        data[name] = np.broadcast_to(values, len(xyz))
    data.write(path)
    return path


def geo_keys(keys, padding=0):
    """The records for these keys. Floats go into the second."""
    entries, doubles = [1, 1, 0, len(keys)], []
    for key, value in sorted(keys.items()):
        is_double = isinstance(value, float)
        entries += [key, 34736, 1, len(doubles)] if is_double else [key, 0, 1, value]
        doubles += [value] * is_double
    directory = struct.pack(f"<{len(entries)}H", *entries) + bytes(8 * padding)
    records = [laspy.VLR("LASF_Projection", 34735, "", directory)]
    if doubles:
        records.append(laspy.VLR("LASF_Projection", 34736, "", np.array(doubles).tobytes()))
    return records


def wkt(crs):
    text = crs if "[" in str(crs) else pyproj.CRS(crs).to_wkt("WKT1_GDAL")
    return [laspy.VLR("LASF_Projection", 2112, "", text.encode() + b"\0")]


def reread(data, path):
    data.write(path)
    return formats.read(path)
