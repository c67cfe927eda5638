"""The rules that suggest a class. Each is a list of limits on a cluster's measurements."""

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Keys
from workbench.stages.refine.objects.measuring import Measurements

CLASSES = "vehicle", "person", "cyclist", "pole", "building", "vegetation"
VEHICLE, PERSON, CYCLIST, POLE, BUILDING, VEGETATION = range(len(CLASSES))
NO_CLASS = -1
_NAMES = np.array([*CLASSES, ""], object)


def _within(values: Floats, *limits: float) -> Floats:
    return np.interp(values, limits, (0, 1, 1, 0))


def class_scores(seen: Measurements) -> Floats:
    """(K, len(CLASSES)) scores from 0 to 1. Above a half, a cluster fits the class."""
    stands = _within(seen.bottoms, -9, -8, 0.7, 1.2)

    def sized(length: tuple[float, ...], width: float, top: tuple[float, ...]) -> Floats:
        fits = _within(seen.lengths, *length) * _within(seen.tops, *top)
        return fits * _within(seen.widths, -1, 0, width, 1.3 * width)

    flat = _within(seen.flatness, 0.45, 0.65, 2, 3)
    return np.column_stack(
        [
            stands * flat * sized((1.1, 1.5, 5.5, 7), 2.3, (0.9, 1.3, 2.3, 2.9)),
            stands * sized((0.2, 0.35, 0.9, 1.2), 0.7, (1.1, 1.4, 2, 2.2)),
            stands * sized((1, 1.3, 1.9, 2.2), 0.8, (1.4, 1.6, 1.95, 2.1)),
            sized((-1, 0, 0.6, 1), 0.5, (2.1, 2.4, 30, 40)),
            flat * sized((4, 7, 1e3, 2e3), 1e3, (2.5, 3, 1e3, 2e3)),
            (1 - flat) * sized((0.7, 1.2, 1e3, 2e3), 1e3, (0.3, 0.6, 1e3, 2e3)),
        ]
    )


def best_classes(scores: Floats) -> Keys:
    """The index of the class with the highest score, or NO_CLASS if none fits."""
    return np.where(scores.max(axis=1) > 0.5, scores.argmax(axis=1), NO_CLASS)


def class_names(classes: Keys) -> AnyArray:
    return _NAMES[classes]


def reasons(seen: Measurements, classes: Keys) -> AnyArray:
    """For each cluster, the measurements that speak for its class, in words."""
    rows = zip(seen.lengths.tolist(), seen.widths.tolist(), seen.tops.tolist(), strict=True)
    texts = np.array([f"{a:.1f} × {b:.1f} m, {c:.1f} m high" for a, b, c in rows], object)
    return np.where(classes == NO_CLASS, "", texts)
