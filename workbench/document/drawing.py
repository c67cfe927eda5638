"""What the view shows: the colours of a step or of a field, and the markers over them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Bytes, Floats, Indices, Mask
from workbench.core.color_spaces import hsv_channel, hue_colors
from workbench.core.labels import NOISE
from workbench.core.step import Lines
from workbench.core.work import Work
from workbench.pipeline.run_step import UNSELECTED_GREY, RunStep
from workbench.segmentation.colors import CLUSTER_COLORS, COLORS, Coloring, parse_colors, rgba

MOST_MARKERS = 1000
_NEUTRAL_LINE = (200, 205, 215, 150)


class ColorKey(NamedTuple):
    """The legend, which says what the colours mean."""

    title: str
    colors: Bytes
    labels: Sequence[str]
    continuous: bool


@dataclass(frozen=True, eq=False)
class Drawing:
    """A drawing has RGBA colours, and coordinates in the frame of the cloud's `positions`."""

    colors: Bytes
    markers: Floats = field(default_factory=lambda: np.empty((0, 3)))
    marker_colors: Bytes = field(default_factory=lambda: np.empty((0, 4), np.uint8))
    segments: Floats = field(default_factory=lambda: np.empty((0, 2, 3)))
    segment_colors: Bytes = field(default_factory=lambda: np.empty((0, 4), np.uint8))
    rows: Indices | None = None
    """The rows that `colors` belongs to, or None if it has a colour for every row."""
    key: ColorKey | None = None
    hidden: Mask | None = None
    notes: Sequence[tuple[Floats, str]] = ()
    focus: Floats | None = None
    """The positions to show in close-up."""


def in_colors(colors: Bytes) -> Drawing:
    """Return a drawing of the points in these (N, 3) colours, without an overlay."""
    return Drawing(np.pad(colors, ((0, 0), (0, 1)), constant_values=255))


def draw_step(step: RunStep, coloring: Coloring, rows: Indices | None, work: Work) -> Drawing:
    """Draw a step. If `rows` is given, only those are coloured, from the step's `preview`."""
    if rows is not None and len(rows) == 0:  # The view has not drawn its first frame yet.
        return Drawing(np.empty((0, 4), np.uint8), rows=rows)
    if rows is not None:
        ids, highlight, own = step.preview(rows, work)
        if own is not None:
            return with_overlay(step, coloring, in_colors(own).colors, rows)
        colors = rgba(coloring.spare(ids.max() + 1), ids, highlight)
        return with_overlay(step, coloring, colors, rows)
    ids = step.ids(work)
    swatches = coloring.of_step(ids, work)
    if step.step.colors:
        own = step.selection.per_row(step.step.colors(work), UNSELECTED_GREY)
        return with_overlay(step, coloring, in_colors(own).colors)
    return with_overlay(step, coloring, rgba(swatches, ids, step.highlight(work), work))


def with_overlay(
    step: RunStep, coloring: Coloring, colors: Bytes, rows: Indices | None = None
) -> Drawing:
    """Add the step's centres and lines, unless its features have no position, as with colours."""
    centers = step.step.centers
    if step.space.position_axes == 0:
        return Drawing(colors, rows=rows)
    if centers is None or len(centers) > MOST_MARKERS:
        centers = np.empty((0, 3))
    in_use = np.flatnonzero(np.isfinite(centers[:, 0])).astype(np.int32)
    marker_colors = rgba(_swatches(step, coloring, len(centers)), in_use)
    segments, line_colors = colored_lines(step, coloring, step.step.lines and step.step.lines())
    markers, segments = positions_of(step, centers[in_use]), positions_of(step, segments)
    notes = [(positions_of(step, place), text) for place, text in step.step.notes]
    focus = positions_of(step, step.step.focus()) if step.step.focus else None
    return Drawing(
        colors, markers, marker_colors, segments, line_colors, rows, notes=notes, focus=focus
    )


def colored_lines(step: RunStep, coloring: Coloring, lines: Lines | None) -> tuple[Floats, Bytes]:
    """The segments, still in the step's features, and their colours."""
    if lines is None:
        return np.empty((0, 2, max(3, len(step.space.column_weights)))), np.empty((0, 4), np.uint8)
    segments, ids = lines
    swatches = _swatches(step, coloring, ids.max(initial=-1) + 1)
    colors = rgba(swatches, ids, np.full(len(ids), 0.55))
    colors[ids < 0] = _NEUTRAL_LINE
    return segments, colors


def _swatches(step: RunStep, coloring: Coloring, id_count: int) -> Indices:
    first = step.selection.first_id
    return coloring.spare(first + id_count)[first:]


def positions_of(step: RunStep, features: Floats) -> Floats:
    """Convert features to positions. If they have only x and y, z is the cloud's median height."""
    axes = step.space.position_axes
    found = np.empty((*features.shape[:-1], 3))
    found[..., :axes] = features[..., :axes] / step.space.column_weights[:axes]
    if axes < 3 and len(found):
        heights = step.selection.points.values[:, 2]
        found[..., 2] = np.median(heights[:: 1 + len(heights) // 1000])
    return found


# The viridis colormap (van der Walt and Smith, CC0), without its darkest end, which would be
# invisible on a dark background.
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


def colors_of_field(name: str, values: AnyArray) -> tuple[Bytes, ColorKey]:
    """Return (N, 4) colours for a scalar field, and their legend.

    If there are few distinct values, each gets its own colour. Otherwise a colour map spans the
    values from the 1st to the 99th percentile.
    """
    if values.ndim > 1:
        directions = np.nan_to_num(values[:, :3] * 127.5 + 127.5, nan=128).clip(0, 255)
        axes = np.array([[255, 128, 128], [128, 255, 128], [128, 128, 255]], np.uint8)
        return in_colors(directions.astype(np.uint8)).colors, ColorKey(name, axes, [*"xyz"], False)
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
        return looked_up(palette, places), ColorKey(title, palette[: len(names)], names, False)
    finite = sample[np.isfinite(sample)].astype(np.float64)
    low, high = np.quantile(finite, [0.01, 0.99]) if len(finite) else (0.0, 0.0)
    with np.errstate(over="ignore"):
        levels = np.subtract(values, low, dtype=np.float64) * ((_LEVELS - 1) / (high - low or 1))
    places = np.nan_to_num(levels.clip(0, _LEVELS - 1, out=levels), copy=False, nan=_LEVELS)
    digits = 3 + int(np.log10(max(abs(low), abs(high)) / (high - low))) if high > low else 6
    names = [f"{float(f'{each:.{digits}g}'):.15g}" for each in np.linspace(low, high, 3)]
    colors = looked_up(np.vstack([_RAMP, COLORS[NOISE]]), places.astype(np.uint8))
    return colors, ColorKey(name, _RAMP, names, True)


def colors_of_channel(name: str, colors: Bytes) -> tuple[Bytes, ColorKey]:
    """Show the hue as pure colours, and the saturation or the value from black to white."""
    values, is_hue = hsv_channel(colors, name), name == "hue"
    ramp = np.arange(256, dtype=np.uint8)[:, None].repeat(3, axis=1)
    ramp = hue_colors(np.linspace(0, 360, 256)) if is_hue else ramp
    levels = np.rint(values * (255 / (360 if is_hue else 100))).astype(np.uint8)
    labels = ["0°", "120°", "240°", "360°"] if is_hue else ["0", "50", "100"]
    return looked_up(ramp, levels), ColorKey(name.capitalize(), ramp, labels, True)


def marked(mask: Mask, title: str, unmarked: str, marked: str) -> tuple[Bytes, ColorKey]:
    count = int(np.count_nonzero(mask))
    names = [f"{len(mask) - count:,} {unmarked}", f"{count:,} {marked}"]
    return looked_up(_MARKS, mask.view(np.uint8)), ColorKey(title, _MARKS, names, False)


def can_color(values: AnyArray) -> bool:
    return values.ndim == 1 or (values.shape[1:] == (3,) and values.dtype.kind == "f")


def _are_few(sample: AnyArray) -> bool:
    return int(np.count_nonzero(np.diff(np.sort(sample)))) < _MOST_CATEGORIES


def looked_up(palette: Bytes, places: AnyArray) -> Bytes:
    return in_colors(palette).colors.view(np.uint32)[places].view(np.uint8)
