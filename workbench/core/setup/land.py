"""Recognises land seen from above and trees seen from below, and tells whether there is ground."""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from workbench.core.arrays import Floats, Keys
from workbench.core.setup.guess import (
    FEWEST_POINTS,
    LARGE_SAMPLE,
    SAMPLE,
    Draw,
    Guess,
    ranked,
    snapped,
    unit_for,
)
from workbench.core.setup.model import ScanKind, Setup, Vector, Z, as_vector, levelled
from workbench.core.setup.planes import evened, large_planes
from workbench.core.units import METRES_IN

DENSE = 100
"""Points per square metre. A scan from the ground is denser, and one from the air may be."""
STEEPEST_LAND = np.cos(np.radians(45))
MOST_UPRIGHT = 0.1
"""Land from the air has a smaller `upright_share`."""

_SPARSEST, _DENSEST = 0.02, 5000
_PER_SQUARE_METRE = 45
_PLUMB = np.sin(np.radians(3))
_SMALLEST_PLOT = 15
_TREES = {"m": (4, 120), "cm": (4, 50), "mm": (5, 120)}
_CELLS_ACROSS = 12
_QUERIES = 200
_PLOT_RADIUS = 15
_LOW_OUTLIERS = 0.01
"""This share of the points may be false returns from below the ground."""
_STEM_CELL, _STEM_LAYERS, _LOWEST_LAYER = 0.4, 4, 1.0
_FEWEST_PER_METRE_OF_STEM = 15
_MOST_NEAR = 9
"""The columns within 2 m of a stem: its own four, and those of a neighbour or a bush."""


def as_sheet(
    sample: Floats,
    up: Vector,
    stated: Setup,
    count: int,
    draw: Draw,
    narrowest: float = 20,
) -> tuple[Guess, float] | None:
    """Recognise land of any relief from the air, and give its points per square metre."""
    xyz = levelled(sample, up)
    # Land looks much the same in feet as in metres, so such a unit stays unknown.
    for unit in [stated.unit] if stated.unit else ["", "mm"]:
        metres = METRES_IN[unit or "m"]
        density = _sheet_density(xyz * metres, count, narrowest)
        is_usual = unit == stated.unit and density < DENSE
        if _SPARSEST < density < _DENSEST and (
            is_usual or upright_share(draw(LARGE_SAMPLE), up) < MOST_UPRIGHT
        ):
            return Guess(ScanKind.AIRBORNE, "" if stated.unit else unit, up), density
    return None


def as_flat_land(sample: Floats, size: float, stated: Setup, draw: Draw) -> Guess | None:
    """Recognise a small plot from the air, or land in any orientation, by its ground."""
    if (ground := _ground_of_land(sample, size)) is None:
        return None
    normal, top = ground
    if abs(normal[2]) < _PLUMB and not stated.known_up and _stands_on_level_ground(sample, size):
        return None  # It is a façade.
    # A hillside is far more common than a scan that is tilted by as much.
    likeliest = Z if np.dot(normal, Z) > STEEPEST_LAND else snapped(np.array(normal), 25)
    up, unit = stated.known_up or likeliest, unit_for(top, stated, **_TREES)
    if not unit or size * METRES_IN[unit] < _SMALLEST_PLOT or np.dot(up, normal) < STEEPEST_LAND:
        return None
    if upright_share(draw(LARGE_SAMPLE), up) >= MOST_UPRIGHT:
        return None
    return Guess(ScanKind.AIRBORNE, "" if unit == "m" else unit, up)


def _stands_on_level_ground(sample: Floats, size: float) -> bool:
    """Whether the lowest layer along z holds far more points than those above it."""
    heights = sample[:, 2] - ranked(sample[:, 2], 0.01)[0]
    lowest, *higher = np.histogram(heights, size / 100 * np.arange(-1, 8, 2))[0]
    return bool(lowest > 2 * max(higher))


def as_stems(
    sample: Floats,
    size: float,
    ups: Iterable[Vector],
    stated: Setup,
    count: int,
    draw: Draw,
) -> Guess | None:
    """Recognise trees from below by their foliage, and by stems along one of these directions."""
    if count < FEWEST_POINTS:
        return None
    # Near a scanner most points are on the ground and on bark, so each voxel counts once.
    even = evened(draw(LARGE_SAMPLE), size / 100)[:SAMPLE]
    is_foliage = _volume_share(even) > 0.75
    for rank, up in enumerate(ups):
        # A plot on its side is covered too, so a canopy counts only for the likeliest direction.
        if not (is_foliage or (rank == 0 and _has_canopy(levelled(even, up)))):
            continue
        xyz = levelled(sample, up)
        if unit := unit_for(ranked(_plot_heights(xyz), 0.99)[0], stated, **_TREES):
            area = np.ptp(xyz[:, :2], axis=0).prod() * METRES_IN[unit] ** 2
            more = draw(int(np.clip(_PER_SQUARE_METRE * area, LARGE_SAMPLE, 10 * LARGE_SAMPLE)))
            if _has_stems(levelled(more, up) * METRES_IN[unit], count / len(more)):
                return Guess(ScanKind.STEMS, unit, up)
    return None


def _sheet_density(xyz: Floats, count: int, narrowest: float = 20) -> float:
    """Return the points per square metre if they evenly cover a wide, thin sheet, or else 0."""
    xyz = xyz - xyz.min(axis=0)
    extent = xyz.max(axis=0)
    width = extent[:2].max()
    if width < 60 or extent[:2].min() < narrowest or not 1 < extent[2] < 0.75 * width:
        return 0
    cells = _plan_cells(xyz, _CELLS_ACROSS)
    counts = np.bincount(cells)
    means = np.bincount(cells, xyz[:, 2]) / np.maximum(counts, 1)
    is_thin = np.median(abs(xyz[:, 2] - means[cells])) < min(15, width / 8)
    area = np.count_nonzero(counts) * (width / _CELLS_ACROSS) ** 2
    return float(count / area) if is_thin and _is_even(counts) else 0


def _ground_of_land(sample: Floats, size: float) -> tuple[Vector, float] | None:
    """Find fairly flat ground that lies under the whole scan, in any orientation.

    The result is its normal and the height of what stands on it. A canopy is never so thin a layer.
    """
    for plane in large_planes(sample, size / 100, np.random.default_rng(0)):
        for side in plane, plane.flipped():
            heights, up = side.heights(sample), as_vector(side.normal)
            top = float(np.quantile(heights, 0.99))
            band = top / 20
            layer, above = (np.mean(abs(heights - level) < band) for level in (0, 3 * band))
            is_thin = np.mean(abs(heights) < band / 3) > layer / 2 > max(0.025, above)
            if is_thin and np.mean(heights < -3 * band) < 0.02:
                plan = levelled(sample, up)
                cells = _plan_cells(plan - plan.min(axis=0), _CELLS_ACROSS)
                is_under_all = len({*cells[abs(heights) < band / 3]}) > len({*cells}) / 2
                if is_under_all and _is_even(np.bincount(cells)):
                    return up, top
    return None


def shows_bare_ground(xyz: Floats) -> bool:
    """Whether a fifth of a levelled scan's area is a low, thin surface with nothing above it."""
    xyz = xyz - xyz.min(axis=0)
    extent = xyz[:, :2].max(axis=0)
    # A long street gets as many cells as a square.
    across = int(2 * _CELLS_ACROSS * np.sqrt(extent.max() / max(extent.min(), extent.max() / 30)))
    cells, side = _plan_cells(xyz, across), extent.max() / across
    low, high = np.full(across**2, np.inf), np.zeros(across**2)
    np.minimum.at(low, cells, xyz[:, 2])
    np.maximum.at(high, cells, xyz[:, 2])
    grid = np.pad(low.reshape(across, across), 2, constant_values=np.inf)
    around = sliding_window_view(grid, (5, 5)).min(axis=(2, 3)).ravel()
    counts = np.bincount(cells, minlength=across**2)
    is_bare = (counts > 2) & (high - low < side / 2) & (high - around < side)
    return bool(is_bare.sum() > np.count_nonzero(counts) / 5 > _CELLS_ACROSS)


def upright_share(sample: Floats, up: Vector) -> float:
    """Return the fraction of the highest tenth of the points that lie on steep, smooth faces.

    Roofs and trees have few such faces.
    """
    heights = sample @ up
    spreads, axes = _local_shapes(sample[heights >= np.quantile(heights, 0.9)], 20)
    return float(np.mean((spreads[:, 0] < spreads[:, 1] / 10) & (abs(axes[:, :, 0] @ up) < 0.5)))


def _volume_share(sample: Floats) -> float:
    """The share of the points that scatter in three dimensions, as foliage does and a cliff not."""
    spreads = _local_shapes(sample, 20)[0]
    return float(np.mean(spreads[:, 0] > spreads[:, 1] / 4))


def _has_canopy(xyz: Floats) -> bool:
    """Whether foliage covers most of a levelled scan, however much ground it shows too."""
    heights, cells = _plot_heights(xyz), _plan_cells(xyz - xyz.min(axis=0), _CELLS_ACROSS)
    is_high = heights > ranked(heights, 0.99)[0] / 4
    is_covered = len(np.unique(cells[is_high])) > 0.6 * len(np.unique(cells))
    return is_covered and _volume_share(xyz[is_high]) > 0.6


def _plot_heights(xyz: Floats) -> Floats:
    """Return the heights above a plane through the lowest points, which need not be ground."""
    xyz = xyz - xyz.min(axis=0)
    cells = _plan_cells(xyz, 8)
    order = np.lexsort((xyz[:, 2], cells))
    _, firsts, counts = np.unique(cells[order], return_index=True, return_counts=True)
    lowest = xyz[order[firsts + (counts * _LOW_OUTLIERS).astype(np.intp)]]
    terms, is_low = np.c_[lowest[:, :2], np.ones(len(lowest))], np.ones(len(lowest), np.bool_)
    for _ in range(4):
        fit = np.linalg.lstsq(terms[is_low], lowest[is_low, 2])[0]
        misfits = lowest[:, 2] - terms @ fit
        least, most = ranked(misfits, 0.1, 0.6)
        is_low = (least <= misfits) & (misfits <= most)
    return np.asarray(xyz[:, 2] - xyz[:, :2] @ fit[:2] - fit[2])


def _has_stems(xyz: Floats, points_per_sample: float) -> bool:
    """Whether a levelled sample in metres shows stems, densely enough to measure them.

    A stem is a narrow column about as dense in each metre from 1 to 5 m. Unlike the columns of a
    wall or a cliff, stems stand apart, and take up little of the area under the crowns.
    """
    xyz = xyz - np.median(xyz, axis=0)
    if len(xyz := xyz[abs(xyz[:, :2]).max(axis=1) < _PLOT_RADIUS]) < _QUERIES:
        return False
    layers = np.floor(_plot_heights(xyz) - _LOWEST_LAYER).astype(np.intp)
    across = round(2 * _PLOT_RADIUS / _STEM_CELL) + 1
    cells = ((xyz[:, :2] + _PLOT_RADIUS) // _STEM_CELL @ (across, 1)).astype(np.intp)
    is_low = (layers >= 0) & (layers < _STEM_LAYERS)
    counts = np.bincount((cells * _STEM_LAYERS + layers)[is_low], None, across**2 * _STEM_LAYERS)
    columns = counts.reshape(-1, _STEM_LAYERS)
    is_stem = columns.min(axis=1) >= np.maximum(2, columns.max(axis=1) / 5)
    stems = columns[found := np.flatnonzero(is_stem)]
    places = np.column_stack(np.divmod(found, across)) * _STEM_CELL
    return bool(
        stems.sum() > counts.sum() / 8
        and np.median((abs(places - places[:, None]).max(axis=2) < 2).sum(axis=1)) <= _MOST_NEAR
        and len(stems) < len(np.unique(cells[layers >= _STEM_LAYERS])) / 8
        and np.median(stems) * points_per_sample >= _FEWEST_PER_METRE_OF_STEM
    )


def _plan_cells(xyz: Floats, across: int) -> Keys:
    """Number the squares of a grid over points whose least coordinates are 0."""
    side = xyz[:, :2].max() / across * (1 + 1e-9) or 1
    return np.asarray(xyz[:, :2] // side @ (across, 1), np.intp)


def _is_even(counts: Keys) -> bool:
    """A scan from the ground has most points in a few cells: at walls, or near the sensor."""
    counts = np.sort(counts[counts > 0])
    in_densest_fifth = counts[-(len(counts) // 5 or 1) :].sum() / counts.sum()
    return bool(len(counts) >= 2 * _CELLS_ACROSS and in_densest_fifth < 0.5)


def _local_shapes(sample: Floats, neighbors: int) -> tuple[Floats, Floats]:
    """Return the variances and principal axes of the neighbourhoods of the first points."""
    sample = sample - sample[0]
    distances = np.vecdot(sample, sample) - 2 * sample[:_QUERIES] @ sample.T
    around = sample[distances.argpartition(min(neighbors, len(sample) - 1))[:, :neighbors]]
    around -= around.mean(axis=1, keepdims=True)
    return np.linalg.eigh(around.mT @ around)
