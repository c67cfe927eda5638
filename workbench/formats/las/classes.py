"""Turns the classes of clusters into the ASPRS classes of the LAS specification.

Each point is decided by itself, so the chunks of a survey get what the whole would get.
"""

from dataclasses import replace

import numpy as np

from workbench.core.arrays import AnyArray, Bytes, Mask
from workbench.core.cloud import PointCloud
from workbench.core.labels import GROUND, LEFT_OUT, NOISE
from workbench.core.units import METRES_IN
from workbench.formats.common.fields import can_hold, find_first, is_number, unused
from workbench.formats.options import WriteOptions
from workbench.segmentation.model import CLASS, Segmentation

CLASSIFICATION = "classification"

_UNCLASSIFIED, _GROUND, _LOW_VEGETATION, _HIGH_VEGETATION, _BUILDING = 1, 2, 3, 5, 6
_BY_HEIGHT, _AS_IT_IS = -1, -2
_CODES = {
    "ground": _GROUND,
    "low vegetation": _LOW_VEGETATION,
    "medium vegetation": 4,
    "high vegetation": _HIGH_VEGETATION,
    "vegetation": _BY_HEIGHT,
    "tree": _BY_HEIGHT,
    "building": _BUILDING,
    "noise": 7,
    "low noise": 7,
    "water": 9,
    "rail": 10,
    "road": 11,
    "road surface": 11,
    "wire guard": 13,
    "wire": 14,
    "wire conductor": 14,
    "transmission tower": 15,
    "wire connector": 16,
    "bridge": 17,
    "bridge deck": 17,
    "high noise": 18,
}


def _code_of(name: str) -> int:
    """The code of a cluster's class, which is an ASPRS name or a number. All others are 1."""
    name = " ".join(name.lower().replace("_", " ").split())
    if name.isdecimal() and len(name) <= 3 and int(name) < 256:
        return int(name)
    return _CODES.get(name) or _CODES.get(name.removesuffix("s"), _UNCLASSIFIED)


def _codes_of(classes: AnyArray) -> AnyArray:
    names = classes.tolist()
    known = {name: _code_of(str(name)) for name in set(names)}
    return np.array([*map(known.get, names)], np.int16)


def is_building(classes: AnyArray) -> Mask:
    return np.asarray(_codes_of(classes) == _BUILDING)


def is_vegetation(classes: AnyArray) -> Mask:
    return np.isin(_codes_of(classes), [_BY_HEIGHT, *range(_LOW_VEGETATION, _BUILDING)])


def is_ground(classes: AnyArray) -> Mask:
    return np.asarray(_codes_of(classes) == _GROUND)


def is_noise(classes: AnyArray) -> Mask:
    return np.isin(_codes_of(classes), [_CODES["low noise"], _CODES["high noise"]])


def has_asprs_classes(classes: AnyArray) -> bool:
    return bool((_codes_of(classes) != _UNCLASSIFIED).any())


def with_asprs_classes(
    cloud: PointCloud, clusters: Segmentation, heights: AnyArray | None, options: WriteOptions
) -> PointCloud:
    """Return the cloud with the clusters' classes in its field `classification`.

    `heights` are above the ground, in the cloud's unit.
    """
    of_id = np.pad(_codes_of(clusters.column(CLASS)), (0, -LEFT_OUT))
    of_id[[LEFT_OUT, GROUND, NOISE]] = _AS_IT_IS, _GROUND, _UNCLASSIFIED
    codes = of_id[clusters.ids]
    rows = np.flatnonzero(codes == _BY_HEIGHT)
    codes[rows] = _HIGH_VEGETATION
    if heights is not None:
        metres = heights[rows] * METRES_IN[cloud.source.unit or cloud.setup.unit or "m"]
        codes[rows] -= (metres < options.high_vegetation).view(np.int8)
        codes[rows[metres < options.medium_vegetation]] = _LOW_VEGETATION
    cloud, own = _without_classes(cloud)
    # No stage finds water, bridges or wires, so a run would only turn them into ground or trees.
    stays = (codes == _AS_IT_IS) | ((own > _BUILDING) & (codes <= _BUILDING))
    return cloud.with_attributes({CLASSIFICATION: np.where(stays, own, codes).astype(np.uint8)})


def _without_classes(cloud: PointCloud) -> tuple[PointCloud, Bytes]:
    """Also returns the file's own classes. A field that cannot be ASPRS classes is renamed."""
    name = find_first((CLASSIFICATION, f"scalar_{CLASSIFICATION}"), cloud.attributes)
    own, attributes = np.zeros(len(cloud), np.uint8), dict(cloud.attributes)
    if name is None:
        return cloud, own
    values = attributes[name]
    # After a merge, the points of a file without classes have NaN.
    if values.ndim == 1 and is_number(values.dtype) and can_hold(np.uint8, np.nan_to_num(values)):
        own = np.nan_to_num(values).astype(np.uint8)
        if name == CLASSIFICATION:
            return cloud, own
        del attributes[name]
    else:
        attributes[unused(f"source_{name}", attributes)] = attributes.pop(name)
    return replace(cloud, attributes=attributes), own
