"""Which preset a cloud looks like, from the geometry of a small sample.

This is plain numpy, since it runs while kernels may still be compiling. A cloud of unknown unit is
taken to be in metres. A wrong preset does more harm than none, so every test is narrow.
"""

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.cloud import PointCloud
from workbench.core.units import conversion

_SAMPLE = 3000
_FEWEST_POINTS = 5000
_MOST_IN_A_SWEEP = 1_000_000
_FARTHEST = 1e9
_CELLS_ACROSS = 12
_PLANES_TRIED = 200


def preset_for(cloud: PointCloud) -> str | None:
    if len(cloud) < _FEWEST_POINTS:
        return None
    random = np.random.default_rng(0)
    xyz = cloud.frame.to_local(cloud.xyz[random.integers(len(cloud), size=_SAMPLE)])
    xyz = xyz[(abs(xyz) < _FARTHEST).all(axis=1)] * conversion(cloud.source.unit, "m")
    count = len(cloud) * len(xyz) / _SAMPLE
    if count < _FEWEST_POINTS or len(xyz) < _SAMPLE / 10:
        return None
    low, high = np.quantile(xyz, [0.01, 0.99], axis=0)
    if not (high > low).all():
        return None
    if count < _MOST_IN_A_SWEEP and _is_sweep(xyz):
        return "driving"
    inner = xyz[((low <= xyz) & (xyz <= high)).all(axis=1)] - low
    if _is_from_the_air(inner, high - low, count):
        return "airborne"
    return "tabletop" if _is_table(inner, float(np.linalg.norm(high - low)), random) else None


def _is_sweep(xyz: Floats) -> bool:
    """A flat fan of beams from the origin, thinning out with range, over a road."""
    ranges = np.hypot(xyz[:, 0], xyz[:, 1])
    # Nearer echoes are from the vehicle itself.
    z, ranges = xyz[ranges > 2, 2], ranges[ranges > 2]
    if len(z) < len(xyz) / 2:
        return False
    middle, far = np.quantile(ranges, [0.5, 0.98])
    if not (middle < 30 and far > max(15, 2 * middle)):
        return False
    near = np.sort(z[ranges <= middle])
    in_layer = near.searchsorted(near + 0.4) - np.arange(len(near))
    road = near[in_layer.argmax()] + 0.2
    is_in_fan = abs(z / ranges) < np.tan(np.radians(33))
    return bool(is_in_fan.mean() > 0.98 and in_layer.max() > len(near) / 6 and -3 < road < 0.3)


def _is_from_the_air(xyz: Floats, extent: Floats, count: float) -> bool:
    """A wide, thin sheet that is covered evenly, as no scanner on the ground covers one."""
    width = extent[:2].max()
    if width < 60 or extent[:2].min() < 20 or not 1 < extent[2] < 0.75 * width:
        return False
    side = width / _CELLS_ACROSS
    cells = (xyz[:, :2] // side @ (_CELLS_ACROSS + 1, 1)).astype(np.intp)
    counts = np.bincount(cells)
    means = np.bincount(cells, xyz[:, 2]) / np.maximum(counts, 1)
    thickness = np.median(abs(xyz[:, 2] - means[cells]))
    counts = np.sort(counts[counts > 0])
    density = count / (len(counts) * side**2)
    in_densest_fifth = counts[-(len(counts) // 5 or 1) :].sum() / len(xyz)
    is_sheet = thickness < min(15, width / 8) and len(counts) >= 2 * _CELLS_ACROSS
    return bool(is_sheet and in_densest_fifth < 0.5 and 0.02 < density < 300)


def _is_table(xyz: Floats, diagonal: float, random: np.random.Generator) -> bool:
    """One plane of about a table's size, at any angle, with low things on one side of it."""
    if not 0.3 < diagonal < 4:
        return False
    xyz = xyz[: _SAMPLE // 4]
    first, second, third = xyz[random.integers(len(xyz), size=(3, _PLANES_TRIED))]
    normals = np.cross(second - first, third - first)
    lengths = np.linalg.norm(normals, axis=1, keepdims=True)
    if not (spans := lengths[:, 0] > 0).any():
        return False
    normals = normals[spans] / lengths[spans]
    heights = normals @ xyz.T - np.vecdot(normals, first[spans])[:, None]
    heights = heights[(abs(heights) < diagonal / 150).sum(axis=1).argmax()]
    below, above = sorted(np.mean(side * heights > diagonal / 50) for side in (1, -1))
    is_low = np.quantile(abs(heights), 0.98) < diagonal / 2
    is_flat = np.mean(abs(heights) < diagonal / 150) > 0.4
    return bool(is_flat and is_low and above > 0.02 and below < above / 5)
