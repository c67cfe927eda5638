"""A simulated site with known clusters, classes and shapes, in any coordinate system."""

from dataclasses import replace
from functools import cache

import numpy as np
import pyproj
import shapely

import workbench as wb
from workbench.core.cloud import Source
from workbench.formats.common.units import units_of, with_units

ORIGIN = np.array([500_000.0, 5_000_000.0, 0.0])
"""In UTM zone 10N."""
HOUSE = shapely.box(5, 5, 27, 21) - shapely.box(15, 13, 30, 30)
TREES = (40, 10, 12.0), (48, 28, 20.0)
"""x, y and height. Each is a cone with a radius of 4."""
CAR = shapely.box(10, 30, 14, 32)
CLASSES = "building", "vegetation", "vegetation", ""


def elevation(x, y):
    return 100 + 0.2 * x - 0.1 * y


@cache
def local_site():
    """60 by 40 m at 5 points a square metre: x, y and z, the heights, and the labels."""
    x, y = np.random.default_rng(0).uniform((0, 0), (60, 40), (12_000, 2)).round(2).T
    x[:2], y[:2], _ = np.transpose(TREES)
    heights, labels = np.zeros(len(x)), np.full(len(x), wb.GROUND, np.int32)
    for label, shape, height in (0, HOUSE, 6), (3, CAR, 1.5):
        inside = shapely.contains_xy(shape, x, y)
        heights[inside], labels[inside] = height, label
    for label, (east, north, height) in enumerate(TREES, start=1):
        share = 1 - np.hypot(x - east, y - north) / 4
        heights[share > 0], labels[share > 0] = height * share[share > 0], label
    return np.column_stack([x, y, elevation(x, y) + heights]), heights, labels


def site(crs="EPSG:32610", classes=CLASSES, **fields):
    """The site as a result, whose cloud is as if it was read from a file with this CRS."""
    xyz, heights, labels = local_site()
    xyz, source = xyz + ORIGIN, Source()
    if crs:
        crs = pyproj.CRS(crs)
        xy_unit, z_unit = units_of(crs)
        xyz = to_crs(xyz, crs)
        if not crs.is_geocentric:
            xyz[:, 2] /= (z_unit or xy_unit).size
        source = with_units(replace(source, crs=crs.to_wkt()), xyz, xy_unit, z_unit)
    cloud = wb.PointCloud(xyz, attributes=fields, source=source).with_setup()
    metre = {"ft": 1 / 0.3048, "US ft": 3937 / 1200}.get(cloud.source.unit, 1)
    clusters = wb.Segmentation.of_labels(labels).with_column("class", classes)
    return wb.Result(cloud.with_attributes({"height_above_ground": heights * metre}), clusters)


def to_crs(xyz, crs):
    """z changes only for ECEF."""
    crs = pyproj.CRS(crs)
    transform = pyproj.Transformer.from_crs(32610, (crs.sub_crs_list or [crs])[0], always_xy=True)
    return np.column_stack(transform.transform(*xyz.T))


def in_local_metres(geometry, crs):
    crs = pyproj.CRS(crs)
    transform = pyproj.Transformer.from_crs((crs.sub_crs_list or [crs])[0], 32610, always_xy=True)
    moved = shapely.transform(geometry, transform.transform, interleaved=False)
    return shapely.transform(moved, lambda xy: xy - ORIGIN[:2])


def iou(first, second):
    return (first & second).area / (first | second).area


SYSTEMS = {
    "metres": "EPSG:32610",
    "feet": "EPSG:2992",
    "compound": "EPSG:6339+5703",
    "metres with heights in feet": "EPSG:6339+8228",
    "degrees": "EPSG:4326",
    "Web Mercator": "EPSG:3857",
    "ECEF": "EPSG:4978",
}
