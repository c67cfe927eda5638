"""The rules that suggest a class. Each is a list of limits on a cluster's measurements."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Keys
from workbench.stages.refine.objects.completion import overreach_of
from workbench.stages.refine.objects.measuring import Measurements

CLASSES = "vehicle", "person", "cyclist", "pole", "building", "vegetation"
"""In the order of precedence, for a cluster that fits several."""
VEHICLE, PERSON, CYCLIST, POLE, BUILDING, VEGETATION = range(len(CLASSES))
NO_CLASS = -1
_NAMES = np.array([*CLASSES, ""], object)
_MOST_OVERREACH, _OVERREACH_MARGIN = 0.8, 0.4


def _features(seen: Measurements) -> dict[str, tuple[AnyArray, float]]:
    """What the rules limit, each with the margin over which a score goes from a half to 0 or 1."""
    return {
        "points": (seen.points, 10),
        "length": (seen.lengths, 0.3),
        "width": (seen.widths, 0.2),
        "top": (seen.tops, 0.2),
        # An object may extend to the next beam above it, and to the next below.
        "reach": (seen.tops + seen.beam_gaps, 0.2),
        "bottom": (seen.bottoms - seen.beam_gaps, 0.3),
        "base": (seen.base_lengths, 0.2),
        "peak": (seen.top_lengths, 0.2),
        "taper": (seen.top_lengths / np.maximum(seen.lengths, 0.01), 0.1),
        "setback": (seen.setbacks, 0.12),
        "smoothness": (seen.smoothness, 0.15),
        "flatness": (seen.flatness, 0.15),
        "panels": ((seen.flatness + seen.smoothness) / 2, 0.12),
        "headroom": (seen.headroom, 0.1),
        "cover": (seen.cover, 0.2),
    }


class Rule(NamedTuple):
    kind: int
    reason: str
    least: Mapping[str, float]
    most: Mapping[str, float]
    """Lengths are in metres, and heights are above the ground."""


RULES = (
    Rule(
        VEHICLE,
        "smooth, flat sides under a narrower roof",
        dict(length=1.2, width=0.3, top=0.6, reach=1.15, peak=0.6, setback=0.15, panels=0.53),
        dict(length=5.9, width=2.6, top=2.0, bottom=0.8, taper=0.95, cover=0.4),
    ),
    Rule(
        VEHICLE,
        "smooth, flat sides of the size of a van",
        dict(length=1.5, width=0.9, top=1.7, peak=1.0, panels=0.58, headroom=0.15),
        dict(length=7.5, width=2.8, top=2.9, bottom=0.6, cover=0.4),
    ),
    Rule(  # Its roof may be above the highest beam.
        VEHICLE,
        "smooth, flat sides of the size of a van, with a bonnet",
        dict(length=3.5, width=1.4, top=1.5, peak=1.0, setback=0.2, panels=0.63),
        dict(length=7.0, width=2.8, top=2.4, bottom=0.9, taper=0.8),
    ),
    Rule(
        VEHICLE,
        "a smooth side and an end of the size of a bus, lorry or tram",
        dict(length=6.0, width=2.1, top=2.4, peak=3.0, panels=0.55, headroom=0.15),
        dict(length=33.0, width=3.1, top=4.2, bottom=1.0, cover=0.4),
    ),
    Rule(
        PERSON,
        "upright and slim, with a narrow top and nothing above it",
        dict(points=12, length=0.32, width=0.12, top=1.1, reach=1.4, headroom=0.05),
        dict(length=1.05, width=0.8, top=2.05, bottom=0.5, peak=0.75, cover=0.2),
    ),
    Rule(
        CYCLIST,
        "a rider's height over a longer, narrow base",
        dict(points=25, length=1.05, width=0.3, top=1.2, reach=1.5, peak=0.2, headroom=0.05),
        dict(length=2.3, width=1.1, top=2.05, bottom=0.4, peak=1, taper=0.65, flatness=0.8, cover=0.2),
    ),
    Rule(POLE, "tall, on a thin base", dict(top=2.1), dict(length=2.5, bottom=1.5, base=0.55)),
    Rule(POLE, "thin and upright", dict(top=0.8), dict(length=0.3, bottom=0.5)),
    Rule(
        BUILDING,
        "long, tall and smooth",
        dict(length=3.0, top=2.6, smoothness=0.6),
        dict(bottom=3.0),
    ),
    Rule(
        BUILDING,
        "long and smooth, up to the highest beam",
        dict(length=6.0, top=1.8, smoothness=0.6),
        dict(headroom=0.2),
    ),
    Rule(
        VEGETATION,
        "its returns scatter in depth, as from leaves",
        dict(length=0.8, width=0.4, top=0.4),
        dict(smoothness=0.42),
    ),
)
_KINDS = np.array([rule.kind for rule in RULES])


def _rule_scores(seen: Measurements) -> Floats:
    """(len(RULES), K): a rule is as good as the limit that the cluster meets worst."""
    features = _features(seen)
    values, margins = (np.array(each) for each in zip(*features.values(), strict=True))
    least = np.array([[rule.least.get(name, -np.inf) for name in features] for rule in RULES])
    most = np.array([[rule.most.get(name, np.inf) for name in features] for rule in RULES])
    values /= margins[:, None]
    inside = np.minimum(values - (least / margins)[..., None], (most / margins)[..., None] - values)
    return np.asarray((0.5 + inside.min(axis=1) / 2).clip(0, 1))


def class_scores(seen: Measurements) -> Floats:
    """(K, len(CLASSES)) scores from 0 to 1. Above a half, a cluster fits the class."""
    scores = np.maximum.reduceat(_rule_scores(seen), _KINDS.searchsorted(range(len(CLASSES)))).T
    # A whole vehicle must fit where the sensor did not see empty space.
    rows = np.flatnonzero(scores[:, VEHICLE])
    room = 0.5 + (_MOST_OVERREACH - overreach_of(seen.take(rows))) / (2 * _OVERREACH_MARGIN)
    scores[rows, VEHICLE] = room.clip(0, scores[rows, VEHICLE])
    return scores


def best_classes(scores: Floats) -> Keys:
    """The index of the first class that fits, or NO_CLASS."""
    fits = scores > 0.5
    return np.where(fits.any(axis=1), fits.argmax(axis=1), NO_CLASS)


def class_names(classes: Keys) -> AnyArray:
    return _NAMES[classes]


def reasons(seen: Measurements, classes: Keys) -> AnyArray:
    """For each cluster, its size and the rule of its class that it fits, or else empty text."""
    scores = _rule_scores(seen) * (_KINDS[:, None] == classes)
    rows, texts = np.flatnonzero(scores.max(axis=0) > 0.5), np.full(len(classes), "", object)
    parts = seen.lengths, seen.widths, seen.tops, scores.argmax(axis=0)
    texts[rows] = [
        f"{length:.1f} × {width:.1f} m, {top:.1f} m high: {RULES[rule].reason}"
        for length, width, top, rule in zip(*(each[rows].tolist() for each in parts), strict=True)
    ]
    return texts
