"""Colours for the values of a field, with the key that explains them."""

import numpy as np

from workbench.analysis.palette import CLUSTER_COLORS, COLORS, parse_colors
from workbench.core.arrays import AnyArray, Bytes, Mask
from workbench.core.labels import NOISE
from workbench.document.drawing import Key, in_colors

# Viridis (van der Walt and Smith, CC0), without the darkest end, which a dark view would swallow.
_ANCHORS = parse_colors("46327e 365c8d 277f8e 1fa187 4ac16d a0da39 fde725")
_LEVELS = 255
_RAMP = np.column_stack(
    [
        np.interp(np.linspace(0, len(_ANCHORS) - 1, _LEVELS), range(len(_ANCHORS)), c)
        for c in _ANCHORS.T
    ]
).astype(np.uint8)
_MARKS = parse_colors("808080 ff4757")
_MOST_CATEGORIES = 12
_SAMPLE = 200_000
_NAMES_OF_IDS = ("label", "instance", "cluster", "object", "segment")


def colors_of_field(name: str, values: AnyArray) -> tuple[Bytes, Key]:
    """(N, 4). A few values get a colour each; many lie on a ramp, whose ends take the outer 1%."""
    if values.ndim > 1:
        directions = np.nan_to_num(values[:, :3] * 127.5 + 127.5, nan=128).clip(0, 255)
        axes = np.array([[255, 128, 128], [128, 255, 128], [128, 128, 255]], np.uint8)
        return in_colors(directions.astype(np.uint8)).colors, Key(name, axes, [*"xyz"], False)
    sample = values[:: 1 + len(values) // _SAMPLE]
    is_id = values.dtype.kind in "iu" and any(word in name.lower() for word in _NAMES_OF_IDS)
    if values.dtype.kind != "f" and (values.dtype.kind not in "iu" or is_id or _are_few(sample)):
        kinds = np.unique(values)
        palette = np.resize(CLUSTER_COLORS, (len(kinds), 3))
        names = [str(each) for each in kinds[:_MOST_CATEGORIES]]
        title = name if len(kinds) == len(names) else f"{name} ({len(names)} of {len(kinds):,})"
        # numpy's search goes wrong among long strings of variable width.
        is_ragged = values.dtype.kind == "T"
        places = np.unique_inverse(values)[1] if is_ragged else kinds.searchsorted(values)
        return _looked_up(palette, places), Key(title, palette[: len(names)], names, False)
    finite = sample[np.isfinite(sample)].astype(np.float64)
    low, high = np.quantile(finite, [0.01, 0.99]) if len(finite) else (0.0, 0.0)
    with np.errstate(over="ignore"):
        levels = np.subtract(values, low, dtype=np.float64) * ((_LEVELS - 1) / (high - low or 1))
    places = np.nan_to_num(levels.clip(0, _LEVELS - 1, out=levels), copy=False, nan=_LEVELS)
    digits = 3 + int(np.log10(max(abs(low), abs(high)) / (high - low))) if high > low else 6
    names = [f"{float(f'{each:.{digits}g}'):.15g}" for each in np.linspace(low, high, 3)]
    colors = _looked_up(np.vstack([_RAMP, COLORS[NOISE]]), places.astype(np.uint8))
    return colors, Key(name, _RAMP, names, True)


def marked(mask: Mask, title: str, unmarked: str, marked: str) -> tuple[Bytes, Key]:
    count = int(np.count_nonzero(mask))
    names = [f"{len(mask) - count:,} {unmarked}", f"{count:,} {marked}"]
    return _looked_up(_MARKS, mask.view(np.uint8)), Key(title, _MARKS, names, False)


def can_color(values: AnyArray) -> bool:
    return values.ndim == 1 or (values.shape[1:] == (3,) and values.dtype.kind == "f")


def _are_few(sample: AnyArray) -> bool:
    return int(np.count_nonzero(np.diff(np.sort(sample)))) < _MOST_CATEGORIES


def _looked_up(palette: Bytes, places: AnyArray) -> Bytes:
    return in_colors(palette).colors.view(np.uint32)[places].view(np.uint8)
