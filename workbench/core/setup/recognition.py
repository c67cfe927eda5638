"""Recognises the kind of a scan from its geometry, and infers the set-up that is not stated.

A wrong guess does more harm than none, so every test is strict and prefers metres with z up.
"""

from dataclasses import replace

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.setup.guess import FEWEST_POINTS, SAMPLE, Draw, Guess, ranked
from workbench.core.setup.indoors import by_its_planes
from workbench.core.setup.land import DENSE, STEEPEST_LAND, as_flat_land, as_sheet, as_stems
from workbench.core.setup.model import ORIGIN, UP_AXES, Basis, ScanKind, Setup, Z
from workbench.core.setup.sweep import as_sweep
from workbench.core.setup.viewpoint import is_optical_frame

_FEWEST_IN_A_PLOT = 1000
_MOST_IN_A_SWEEP = 3_000_000
_FARTHEST = 1e12
_ON_A_MAP, _HIGHEST_PEAK = 100_000, 9000


def recognise(stated: Setup, count: int, draw: Draw) -> Setup:
    """Complete the set-up of a cloud of `count` valid points. `draw(n)` samples n of them."""
    if count < _FEWEST_IN_A_PLOT or stated.kind is ScanKind.PICTURE:
        return stated
    sample = draw(SAMPLE)
    sample = sample.compress(np.maximum.reduce(abs(sample.T)) < _FARTHEST, axis=0)
    if len(sample) < min(count, SAMPLE) / 2:
        return stated
    given = stated
    if is_on_a_map(sample):
        given = replace(
            stated, unit=stated.unit or "m", bases={"up": Basis.INFERRED, **stated.bases}
        )
    could_be_sweep = FEWEST_POINTS <= count < _MOST_IN_A_SWEEP and not stated.kind
    guess = as_sweep(sample, given) if could_be_sweep else None
    # Away from the origin, a table in centimetres can be as dense in its middle as a sweep.
    if guess is None or not (given.unit or stated.sensor or guess.sensor == ORIGIN):
        other = _as_surfaces(sample, given, count, draw)
        guess = other if guess is None or (other and other.kind is ScanKind.TABLE) else guess
    if stated.kind and not guess:
        guess = Guess(stated.kind, "", None)
    if guess is None:
        return stated
    if given is not stated:
        guess = guess._replace(up=Z)
    found = {part: getattr(guess, part) for part in ("unit", "up", "sensor")}
    found = {part: value for part, value in found.items() if value and part not in stated.bases}
    bases = {**stated.bases, **dict.fromkeys(found, Basis.INFERRED)}
    if guess.kind is ScanKind.DEPTH_VIEW and "up" not in bases:
        found["up"] = UP_AXES["-y"]
    return replace(stated, **found, kind=guess.kind, bases=bases)


def is_on_a_map(sample: Floats) -> bool:
    """Whether the coordinates are an easting, a northing and a height, and so not millimetres."""
    x, y, z = ranked(abs(sample.T), 0.5)[0]
    return bool(min(x, y) > _ON_A_MAP and z < _HIGHEST_PEAK)


def _as_surfaces(sample: Floats, stated: Setup, count: int, draw: Draw) -> Guess | None:
    low, high = ranked(sample.T, 0.01, 0.99)
    if not (high > low).all():
        return None
    inner = sample.compress(((low <= sample) & (sample <= high)).all(axis=1), axis=0)
    size = float(np.linalg.norm(np.ptp(inner @ np.linalg.eigh(np.cov(inner.T))[1], axis=0)))
    if stated.sensor in (None, ORIGIN) and (
        stated.kind is ScanKind.DEPTH_VIEW or (count >= FEWEST_POINTS and is_optical_frame(sample))
    ):
        return by_its_planes(inner, size, stated, True, count, draw)
    sheet = as_sheet(inner, stated.known_up or Z, stated, count, draw)
    could_be_table = not stated.unit and 30 < size < 4000 and np.hypot.reduce(low) < 20 * size
    if sheet and stated.known_up and not could_be_table and sheet[1] < DENSE:
        return sheet[0]
    is_in_doubt = (could_be_table or not sheet) and count >= FEWEST_POINTS
    guess = by_its_planes(inner, size, stated, False, count, draw) if is_in_doubt else None
    if guess and (guess.kind is ScanKind.TABLE or not sheet or size > 300):
        # The level floor of a forest plot looks like that of a room.
        ups = (
            [guess.up] if guess.kind is ScanKind.ROOM and guess.up and not guess.is_enclosed else []
        )
        return (as_stems(inner, size, ups, stated, count, draw) if ups else None) or guess
    # Meshing and game tools have y up, and a survey that has been through one comes back so.
    if not (sheet or stated.known_up):
        sheet = as_sheet(inner, UP_AXES["+y"], stated, count, draw, 60)
    flat = as_flat_land(inner, size, stated, draw)
    if not sheet or sheet[1] >= DENSE:
        ups = [stated.up] if stated.known_up else [Z, (flat and flat.up) or UP_AXES["+y"]]
        if guess := as_stems(inner, size, dict.fromkeys(ups), stated, count, draw):
            return guess
    # A sheet is taken to face the usual way, unless its ground says otherwise.
    is_turned = flat and sheet and np.dot(flat.up or Z, sheet[0].up or Z) < STEEPEST_LAND
    return sheet[0] if sheet and not is_turned else flat
