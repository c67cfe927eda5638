"""The rules by which parts make up furniture. Each tells which guests may join which hosts.

Lengths are in metres, and heights are above the floor.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.clustering.furniture.parts import Parts
from workbench.core.arrays import Mask

HIGHEST_SEAT = 0.6

_LOWEST_SEAT, _HIGHEST_BACK, _THICKEST_BACK = 0.3, 1.35, 0.35
_SAME_HEIGHT = 0.035
_MARGIN = 0.08
_CLEAR_OF_THE_FLOOR = 0.25
_WIDEST_SHADOW = 0.3
_THICKEST_LEG = 0.15
_SPECK, _FRAGMENT, _BODY = 0.015, 0.15, 0.5
"""Areas, in square metres."""


def _same_top(parts: Parts) -> Mask:
    guests, hosts, contacts, distances = parts.pairs
    spacings = np.minimum(parts.spacings[guests], parts.spacings[hosts])
    is_even = abs(parts.tops[guests] - parts.tops[hosts]) < np.maximum(_SAME_HEIGHT, spacings)
    step = abs(parts.surfaces[guests] - parts.surfaces[hosts])
    # What stands on a table casts a shadow across it.
    is_one_table = (
        (step < 0.012) & (distances < _WIDEST_SHADOW / 2) & (parts.tops[hosts] > HIGHEST_SEAT)
    )
    is_lesser = parts.areas[guests] <= parts.areas[hosts]
    return is_even & is_lesser & ((contacts > 0) | is_one_table) & ~(step > 0.02)


def _back_of_a_seat(parts: Parts) -> Mask:
    guests, hosts, _, distances = parts.pairs
    (widths, lengths), seats = parts.sides, parts.surfaces[hosts]
    is_seat = (seats > _LOWEST_SEAT) & (seats < HIGHEST_SEAT) & (widths[hosts] > 0.15)
    is_back = (widths[guests] < _THICKEST_BACK) & (widths[guests] < 0.55 * lengths[guests])
    is_back &= (parts.tops[guests] > seats + 0.08) & (parts.tops[guests] < _HIGHEST_BACK)
    fits = (lengths[guests] > 0.6 * widths[hosts]) & (lengths[guests] < 1.3 * lengths[hosts] + 0.2)
    at_the_edge = abs(parts.insets) < 0.12 + widths[guests] / 2
    # A back may have a gap under it, but the arm of a sofa has none beside it.
    reach = np.where(parts.bottoms[guests] > seats, 1.3 * _WIDEST_SHADOW, parts.spacings[hosts] * 3)
    return is_seat & is_back & fits & at_the_edge & (distances < reach)


def _within_the_footprint(parts: Parts) -> Mask:
    guests, hosts, contacts, _ = parts.pairs
    is_lower = parts.tops[guests] < parts.tops[hosts] + _SAME_HEIGHT
    return (contacts > 0) & is_lower & (parts.overhangs < _MARGIN)


def _rests_on(parts: Parts) -> Mask:
    """For each pair, whether the guest stands on the host's level face."""
    guests, hosts = parts.pairs[:2]
    surfaces, (widths, _) = parts.surfaces[hosts], parts.sides
    clearance = parts.bottoms[guests] - surfaces
    is_on = (clearance > -0.06) & (clearance < _CLEAR_OF_THE_FLOOR) & (parts.insets > 0.03)
    is_on &= (parts.tops[guests] > surfaces + 0.05) & (parts.tops[hosts] < surfaces + 0.15)
    return is_on & (widths[hosts] > 0.25) & (parts.surface_areas[hosts] > 0.1)


def _cannot_stand(parts: Parts) -> Mask:
    guests, hosts, contacts, distances = parts.pairs
    (widths, lengths), areas, spacings = parts.sides, parts.areas, parts.spacings
    rests_on = _rests_on(parts)
    rests = np.bincount(guests, rests_on, len(areas)) > 0
    floats = (parts.bottoms > _CLEAR_OF_THE_FLOOR + spacings) & ~rests
    is_speck = (areas < _SPECK) | (areas < 8 * spacings**2)
    # The legs of a table or of a person may be hidden.
    is_body = (areas > _BODY) & (widths > 0.2)
    is_loose = is_speck | (floats & ~is_body)
    is_under = (parts.tops[guests] < parts.tops[hosts] + _SAME_HEIGHT) & (parts.insets > -_MARGIN)
    is_leg = is_under & (
        (widths[guests] < _THICKEST_LEG)
        | (contacts > 0) & (parts.insets > 0.1) & np.isnan(parts.surfaces[guests])
    )
    reach = np.maximum(
        np.where((areas[guests] < _FRAGMENT) | is_leg, _WIDEST_SHADOW, 0.1), 4 * spacings[guests]
    )
    is_lesser = (areas[guests] <= areas[hosts]) | ~is_loose[hosts]
    is_stacked = (
        rests[guests] & rests[hosts] & (parts.insets > -_MARGIN) & (areas[guests] < areas[hosts])
    )
    joins = (is_loose[guests] & is_lesser) | (is_leg & (areas[guests] <= areas[hosts])) | is_stacked
    return joins & (distances < reach)


class Rule(NamedTuple):
    allows: Callable[[Parts], Mask]
    caption: str


RULES = (
    Rule(_same_top, "Joined the parts that touch and end at one height, like a cabinet's faces."),
    Rule(_back_of_a_seat, "Joined backs, arms and headboards to their seats."),
    Rule(
        _within_the_footprint,
        "Joined each part to the one that it touches and lies under, like a leg or a shelf.",
    ),
    Rule(
        _cannot_stand,
        "Joined each fragment that cannot stand by itself to its nearest neighbour. What stands "
        "on the floor or on a table stays separate.",
    ),
)
