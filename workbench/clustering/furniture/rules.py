"""The rules by which parts make up furniture. Each tells which guests may join which hosts.

Lengths are in metres, and heights are above the floor.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from workbench.clustering.furniture.parts import LOWEST_SEAT, Parts
from workbench.core.arrays import AnyArray, Floats, Mask

HIGHEST_SEAT = 0.6

_HIGHEST_BACK, _THICKEST_BACK = 1.35, 0.35
_SAME_HEIGHT = 0.035
_MARGIN = 0.08
_CLEARANCE = 0.25
"""A part that ends this close above a surface may stand on it, with its foot unseen."""
_WIDEST_SHADOW = 0.3
_THICKEST_LEG = 0.15
_MOST_STRAYS, _STRAY_SPACING = 40, 0.12
_SPECK, _FRAGMENT, _BODY = 0.01, 0.15, 0.5
"""Areas, in square metres."""


def _is_speck(parts: Parts) -> Mask:
    return (parts.areas < _SPECK) | (parts.areas < 6 * parts.spacings**2)


def _is_table(parts: Parts) -> Mask:
    """Whether it ends in a level face that things can stand on. A low cabinet does too."""
    widths, lengths = parts.sides
    is_covered = parts.surface_areas > np.maximum(0.1, 0.2 * widths * lengths)
    is_large = (parts.surface_areas > 0.5) & (parts.surfaces > HIGHEST_SEAT)
    return (
        is_covered & (widths > 0.25) & (parts.tops < parts.surfaces + np.where(is_large, 0.4, 0.08))
    )


def _levels(parts: Parts) -> Floats:
    """Each part's top. For a table it is that of its level face, whatever has joined it."""
    return np.where(_is_table(parts), parts.surfaces, parts.tops)


def _rises_above(parts: Parts) -> Mask:
    guests, hosts = parts.pairs[:2]
    return parts.tops[guests] > _levels(parts)[hosts] + _SAME_HEIGHT


def _is_lesser(parts: Parts) -> Mask:
    return parts.areas[parts.pairs.guests] <= parts.areas[parts.pairs.hosts]


def _finer_spacings(parts: Parts) -> Floats:
    return np.minimum(parts.spacings[parts.pairs.guests], parts.spacings[parts.pairs.hosts])


def _reach(parts: Parts, least: Floats | float) -> Mask:
    """Whether the guest is within this distance, or a few point spacings if both are sparse."""
    return parts.pairs.distances < np.maximum(least, 5 * _finer_spacings(parts))


def _same_top(parts: Parts) -> Mask:
    guests, hosts, contacts, _ = parts.pairs
    levels, spacings = _levels(parts), _finer_spacings(parts)
    is_even = abs(levels[guests] - levels[hosts]) < np.maximum(_SAME_HEIGHT, spacings)
    step = abs(parts.surfaces[guests] - parts.surfaces[hosts])
    # What stands on a table casts a shadow across it.
    is_one_table = (step < 0.012) & (parts.tops[hosts] > HIGHEST_SEAT)
    is_one_table &= _reach(parts, _WIDEST_SHADOW)
    return is_even & _is_lesser(parts) & ((contacts > 0) | is_one_table) & ~(step > 0.02)


def _back_of_a_seat(parts: Parts) -> Mask:
    guests, hosts, contacts, distances = parts.pairs
    (widths, lengths), seats = parts.sides, parts.surfaces[hosts]
    is_seat = (seats > LOWEST_SEAT) & (seats < HIGHEST_SEAT) & (widths[hosts] > 0.12)
    is_back = (widths[guests] < _THICKEST_BACK) & (widths[guests] < 0.55 * lengths[guests])
    is_back &= (parts.tops[guests] > seats + 0.08) & (parts.tops[guests] < _HIGHEST_BACK)
    is_back &= ~_is_table(parts)[guests] | (parts.tops[guests] > seats + 0.35)
    fits = (lengths[guests] > 0.6 * widths[hosts]) & (lengths[guests] < 1.3 * lengths[hosts] + 0.2)
    at_the_edge = abs(parts.insets) < widths[guests] / 2 + 0.05 + 0.1 * lengths[guests]
    # A back may have a gap under it, but the arm of a sofa has none beside it.
    reach = np.where(parts.bottoms[guests] > seats, 0.4, parts.spacings[hosts] * 3)
    # The arms, front and back of a sofa may have any shape.
    is_frame = (parts.surface_areas[hosts] > _BODY) & (contacts > 0) & (parts.insets > -0.15)
    is_frame &= (parts.tops[guests] < seats + 0.55) & ~_is_table(parts)[guests]
    return is_seat & fits & (is_frame | (is_back & at_the_edge & (distances < reach)))


def _within_the_footprint(parts: Parts) -> Mask:
    guests, hosts, contacts, _ = parts.pairs
    is_under = ~_rises_above(parts) & (parts.overhangs < _MARGIN)
    # The seat and back of a sofa lie between its arms.
    is_between = (parts.insets > 0.1) & (parts.overhangs < 0.3) & ~_is_table(parts)[hosts]
    is_seat = (parts.surfaces[guests] < HIGHEST_SEAT) & (parts.tops[guests] < _HIGHEST_BACK)
    is_as_low = parts.tops[guests] < parts.tops[hosts] + _MARGIN
    is_between &= is_seat | (is_as_low & ~_is_table(parts)[guests])
    return (contacts > 0) & (is_under | is_between)


def _leg(parts: Parts) -> Mask:
    guests, hosts, contacts, _ = parts.pairs
    is_thin = (parts.sides[0][guests] < _THICKEST_LEG) & (parts.insets > -_MARGIN)
    is_base = (parts.insets > 0.05) & (parts.tops[guests] < parts.bottoms[hosts] + _CLEARANCE)
    is_base &= ~_is_table(parts)[guests]
    is_base &= (contacts > 0) | (parts.tops[hosts] > parts.surfaces[hosts] + 0.2)
    is_lower = ~_rises_above(parts) & ~_is_speck(parts)[hosts]
    return (is_thin & _is_lesser(parts) | is_base) & is_lower & _reach(parts, _WIDEST_SHADOW)


def _unsupported(parts: Parts) -> Mask:
    guests, hosts, contacts, _ = parts.pairs
    areas, is_table, is_speck = parts.areas, _is_table(parts), _is_speck(parts)
    is_over = is_table[hosts] & _rises_above(parts)
    clearance = parts.bottoms[guests] - parts.surfaces[hosts]
    rests_on = is_over & (clearance > -0.06) & (clearance < _CLEARANCE) & (parts.insets > 0)
    rests = np.bincount(guests, rests_on, len(areas)) > 0
    # The legs of a table or of a person may be hidden.
    is_body = (areas > _BODY) & (parts.sides[0] > 0.2) | is_table & (parts.tops > HIGHEST_SEAT)
    is_loose = (parts.bottoms > _CLEARANCE + parts.spacings) & ~rests & ~is_body
    is_stacked = rests[guests] & rests[hosts] & (parts.insets > -_MARGIN) & _is_lesser(parts)
    is_stacked &= ~is_table[hosts]
    joins = is_loose[guests] & (_is_lesser(parts) | ~is_loose[hosts]) & ~is_over | is_stacked
    joins &= ~(is_table[guests] & rests[hosts]) & ~is_speck[guests] & ~is_speck[hosts]
    # The backs of two chairs may be closer to each other than to their hidden seats.
    joins &= (contacts > 0) | (parts.insets > -0.2) | (parts.sides[1][guests] < 0.3)
    return joins & _reach(parts, np.where(areas[guests] < _FRAGMENT, _WIDEST_SHADOW, 0.1))


def _speck(parts: Parts) -> Mask:
    guests, hosts = parts.pairs[:2]
    is_over = _is_table(parts)[hosts] & (parts.tops[guests] > parts.surfaces[hosts] + _MARGIN)
    return _is_speck(parts)[guests] & _is_lesser(parts) & ~is_over & _reach(parts, 0.15)


def are_strays(parts: Parts, sizes: AnyArray) -> Mask:
    """A few scattered points in the air, such as the mixed pixels behind an edge."""
    is_scattered = (sizes < _MOST_STRAYS) & (parts.spacings > _STRAY_SPACING)
    return np.asarray(is_scattered & (parts.bottoms > _CLEARANCE))


class Rule(NamedTuple):
    allows: Callable[[Parts], Mask]
    caption: str


RULES = (
    Rule(_same_top, "Joined the parts that touch and end at one height, like a cabinet's faces."),
    Rule(_back_of_a_seat, "Joined backs, arms and headboards to their seats."),
    Rule(_within_the_footprint, "Joined the parts that lie within the outline of one they touch."),
    Rule(_leg, "Joined legs and bases to what they carry."),
    Rule(
        _unsupported,
        "Joined each part that would hang in the air to its neighbour. What stands on the floor "
        "or on a table stays separate.",
    ),
    Rule(_speck, "Joined specks to the nearest object."),
)
