"""The rules that suggest a class. Each is a list of limits on a cluster's measurements."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Keys
from workbench.core.jit import kernel
from workbench.stages.refine.objects.completion import overreach_of
from workbench.stages.refine.objects.measuring import Measurements

CLASSES = "vehicle", "person", "cyclist", "pole", "building", "vegetation"
"""In the order of precedence, for a cluster that fits several."""
VEHICLE, PERSON, CYCLIST, POLE, BUILDING, VEGETATION = range(len(CLASSES))
NO_CLASS = -1
_NAMES = np.array([*CLASSES, ""], object)
_MOST_OVERREACH, _OVERREACH_MARGIN = 0.8, 0.4
_ANY = np.inf

_FEATURES: Mapping[str, tuple[Callable[[Measurements], AnyArray], float]] = {
    "points": (lambda seen: seen.points, 10),
    "length": (lambda seen: seen.lengths, 0.3),
    "width": (lambda seen: seen.widths, 0.2),
    "top": (lambda seen: seen.tops, 0.2),
    # An object may extend to the next beam above it, and to the next one below.
    "reach": (lambda seen: seen.tops + seen.beam_gaps, 0.2),
    "bottom": (lambda seen: seen.bottoms - seen.beam_gaps, 0.3),
    "clearance": (lambda seen: seen.bottoms, 0.1),
    "base": (lambda seen: seen.base_lengths, 0.2),
    "peak": (lambda seen: seen.top_lengths, 0.2),
    "taper": (lambda seen: seen.top_lengths / np.maximum(seen.lengths, 0.01), 0.1),
    "setback": (lambda seen: seen.setbacks, 0.12),
    "smoothness": (lambda seen: seen.smoothness, 0.15),
    "flatness": (lambda seen: seen.flatness, 0.15),
    "panels": (lambda seen: (seen.flatness + seen.smoothness) / 2, 0.12),
    "headroom": (lambda seen: seen.headroom, 0.1),
    "cover": (lambda seen: seen.cover, 0.2),
}
"""What rules can limit, each with the margin in which a score goes from a half to 0 or to 1."""


class Rule(NamedTuple):
    kind: int
    reason: str
    limits: list[tuple[float, float]]
    """For each feature. Lengths are in metres, and heights are above the ground."""


def _rule(kind: int, reason: str, **limits: tuple[float, float]) -> Rule:
    assert limits.keys() <= _FEATURES.keys()
    return Rule(kind, reason, [limits.get(name, (-_ANY, _ANY)) for name in _FEATURES])


RULES = (
    _rule(
        VEHICLE,
        "smooth, flat sides under a narrower roof",
        length=(1.2, 5.9),
        width=(0.3, 2.6),
        top=(0.6, 2.0),
        reach=(1.15, _ANY),
        bottom=(-_ANY, 0.8),
        peak=(0.6, _ANY),
        taper=(-_ANY, 0.95),
        setback=(0.15, _ANY),
        flatness=(0.42, _ANY),
        panels=(0.53, _ANY),
        cover=(-_ANY, 0.4),
    ),
    _rule(
        VEHICLE,
        "smooth, flat sides of the size of a van",
        length=(1.5, 7.5),
        width=(0.9, 2.8),
        top=(1.7, 2.9),
        bottom=(-_ANY, 0.6),
        peak=(1.0, _ANY),
        panels=(0.58, _ANY),
        headroom=(0.15, _ANY),
        cover=(-_ANY, 0.4),
    ),
    _rule(
        VEHICLE,
        "smooth, flat sides of the size of a van, with a bonnet",
        length=(3.5, 7.0),
        width=(1.4, 2.8),
        top=(1.5, 2.4),
        bottom=(-_ANY, 0.9),
        peak=(1.0, _ANY),
        taper=(-_ANY, 0.8),
        setback=(0.2, _ANY),
        panels=(0.63, _ANY),
    ),
    _rule(
        VEHICLE,
        "a smooth side and an end of the size of a bus, lorry or tram",
        length=(6.0, 33.0),
        width=(2.1, 3.1),
        top=(2.4, 4.2),
        bottom=(-_ANY, 1.0),
        peak=(3.0, _ANY),
        panels=(0.55, _ANY),
        headroom=(0.15, _ANY),
        cover=(-_ANY, 0.4),
    ),
    _rule(  # Its roof may be above the highest beam, as a wall's is, so its shape must be exact.
        VEHICLE,
        "a flat side and an end as wide as a bus or a tram",
        length=(7.0, 33.0),
        width=(2.25, 2.85),
        top=(1.9, 4.2),
        bottom=(-_ANY, 0.6),
        panels=(0.78, _ANY),
    ),
    _rule(
        VEHICLE,
        "a smooth side and an end of the size of a car",
        length=(3.3, 5.5),
        width=(1.3, 2.3),
        top=(0.8, 2.0),
        reach=(1.1, _ANY),
        bottom=(-_ANY, 0.5),
        panels=(0.7, _ANY),
        cover=(-_ANY, 0.4),
    ),
    _rule(
        VEHICLE,
        "a smooth end of the size of a vehicle's, clear of the ground",
        length=(1.45, 2.6),
        top=(1.3, 4.0),
        clearance=(0.17, 0.6),
        panels=(0.8, _ANY),
        headroom=(0.15, _ANY),
        cover=(-_ANY, 0.2),
    ),
    _rule(
        PERSON,
        "upright and slim, with a narrow top and nothing above it",
        points=(12, _ANY),
        length=(0.32, 1.05),
        width=(0.08, 0.8),
        top=(1.1, 2.05),
        reach=(1.4, _ANY),
        bottom=(-_ANY, 0.5),
        peak=(-_ANY, 0.75),
        headroom=(0.05, _ANY),
        cover=(-_ANY, 0.2),
    ),
    _rule(
        PERSON,
        "a head over shoulders, with the legs hidden",
        points=(20, _ANY),
        length=(0.38, 0.8),
        width=(0.12, 0.6),
        top=(1.45, 2.0),
        bottom=(0.4, 1.3),
        peak=(0.1, 0.6),
        taper=(-_ANY, 0.85),
        headroom=(0.05, _ANY),
        cover=(-_ANY, 0.1),
    ),
    _rule(
        CYCLIST,
        "a rider's height over a longer, narrow base",
        points=(25, _ANY),
        length=(1.05, 2.3),
        width=(0.3, 1.1),
        top=(1.2, 2.05),
        reach=(1.5, _ANY),
        bottom=(-_ANY, 0.4),
        peak=(0.1, 1.1),
        taper=(-_ANY, 0.65),
        flatness=(-_ANY, 0.88),
        headroom=(0.05, _ANY),
        cover=(-_ANY, 0.2),
    ),
    _rule(
        POLE,
        "tall, on a thin base",
        length=(-_ANY, 2.5),
        top=(2.1, _ANY),
        bottom=(-_ANY, 1.5),
        base=(-_ANY, 0.55),
    ),
    _rule(POLE, "thin and upright", length=(-_ANY, 0.3), top=(0.8, _ANY), bottom=(-_ANY, 0.5)),
    _rule(
        BUILDING,
        "long, tall and smooth",
        length=(3.0, _ANY),
        top=(2.6, _ANY),
        bottom=(-_ANY, 3.0),
        smoothness=(0.6, _ANY),
    ),
    _rule(
        BUILDING,
        "long and smooth, up to the highest beam",
        length=(6.0, _ANY),
        top=(1.8, _ANY),
        smoothness=(0.6, _ANY),
        headroom=(-_ANY, 0.2),
    ),
    _rule(
        VEGETATION,
        "its returns scatter in depth, as from leaves",
        length=(0.8, _ANY),
        width=(0.4, _ANY),
        top=(0.4, _ANY),
        smoothness=(-_ANY, 0.42),
    ),
)
"""In the order of the classes."""
_KINDS = np.array([rule.kind for rule in RULES])
_LIMITS = np.array([rule.limits for rule in RULES]) / [[margin] for _, margin in _FEATURES.values()]


def _rule_scores(seen: Measurements) -> Floats:
    """(len(RULES), K): a rule is as good as the limit that the cluster meets worst."""
    values = np.array([feature(seen) / margin for feature, margin in _FEATURES.values()])
    return _scores(values, _LIMITS)


@kernel
def _scores(values: Floats, limits: Floats) -> Floats:
    scores = np.empty((len(limits), values.shape[1]))
    for rule in range(len(limits)):
        for cluster in range(values.shape[1]):
            worst = 1.0
            for feature in range(len(values)):
                low, high = limits[rule, feature, 0], limits[rule, feature, 1]
                worst = min(worst, values[feature, cluster] - low, high - values[feature, cluster])
                if worst <= -1:
                    break
            scores[rule, cluster] = 0.5 + max(worst, -1.0) / 2
    return scores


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
