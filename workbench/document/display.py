"""How the clusters are shown: what colours the points, and which are hidden or selected."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

from workbench.analysis.scores import disagreements, true_labels
from workbench.analysis.table import ClusterTable
from workbench.core.arrays import Bytes, Floats, Keys, Labels, Mask
from workbench.core.labels import GROUND, GROUP_NAMES
from workbench.core.work import Work
from workbench.document.drawing import (
    ColorKey,
    Drawing,
    colors_of_channel,
    colors_of_field,
    in_colors,
    looked_up,
    marked,
)
from workbench.document.run import RunOutput
from workbench.pipeline.result import Result
from workbench.segmentation.colors import CLUSTER_COLORS, COLORS, in_mean_colors, parse_colors, rgba
from workbench.segmentation.model import CLASS, SWATCH, TRACK, Segmentation
from workbench.sequences.corrections import YAW

USUAL_CLASSES = {
    "vehicle": "#4c9be8",
    "person": "#e8506a",
    "cyclist": "#f58a3c",
    "pole": "#f2d13d",
    "building": "#a77bf0",
    "vegetation": "#4cc26b",
    "wall": "#33c9d0",
    "ceiling": "#f07ac4",
}
_HIDDEN_AT_FIRST = frozenset({"ceiling"})
"""The classes that would keep the user from seeing into a room."""
_NO_CLASS = "c8ccd4"
_ROWS_PER_CHUNK = 1 << 18
_FRONT_OF_ROOF, _SIDES_OF_ROOF = 10, [4, 7]
"""Places among a box's twelve edges."""


class By(Enum):
    CLUSTER = auto()
    CLASS = auto()
    SOURCE = auto()
    MEAN = auto()
    """Paints each cluster in the mean of its points' own colours."""
    CHANNEL = auto()
    """Shows the hue, the saturation or the value of the points' own colours."""
    HEIGHT = auto()
    FIELD = auto()
    DISAGREEMENT = auto()
    """Marks the points that disagree with the true labels in a field."""
    DIFFERENCE = auto()
    """Marks the points that differ from the pinned run."""


class ColorBy(NamedTuple):
    kind: By = By.CLUSTER
    field: str = ""


@dataclass(frozen=True, eq=False)
class DisplayOptions:
    color_by: ColorBy = ColorBy()  # noqa: RUF009
    highlight: bool = False
    hidden: frozenset[int] = frozenset()
    """The hidden ids, which may include NOISE, GROUND and LEFT_OUT."""
    hidden_classes: frozenset[str] = _HIDDEN_AT_FIRST
    """The clusters of these classes are hidden, whichever run has found them."""
    hidden_rows: Mask | None = None
    """The points that were hidden with a lasso or a box."""
    selected: frozenset[int] = frozenset()
    region: Mask | None = None
    """The rows inside a lasso or a box."""
    pinned: Labels | None = None
    on_light: bool = False
    """Whether the background is light."""
    classes: Mapping[str, str] = field(default_factory=USUAL_CLASSES.copy)
    """The classes that the user can choose, with their colours as #rrggbb."""
    only_class: str | None = None
    """The only class that is shown, if any. An empty name shows the clusters without a class."""
    is_isolated: bool = False
    """Whether all but some clusters were hidden. Tracks that come into view are then hidden too."""
    selected_elsewhere: frozenset[int] = frozenset()
    """The selected tracks that are not in the frame on show."""
    exceptions_elsewhere: frozenset[int] = frozenset()
    """The hidden tracks that are not in the frame on show, or if `is_isolated`, the shown ones."""

    def is_plain_for(self, clusters: Segmentation) -> bool:
        """Whether every point is shown, in the colour of its cluster."""
        has_masks = self.region is not None or self.hidden_rows is not None
        changes = self.highlight, self.selected, has_masks, len(self.hidden_in(clusters))
        return self.color_by.kind is By.CLUSTER and not any(changes)

    def classes_hidden_in(self, clusters: Segmentation) -> list[str]:
        """The hidden classes that these clusters have. The class filter overrules them."""
        if self.only_class is not None or CLASS not in clusters.columns:
            return []
        return sorted(self.hidden_classes & set(clusters.column(CLASS)[clusters.ranking.ids]))

    def hidden_in(self, clusters: Segmentation) -> Keys:
        """The ids that are hidden by hand, by their class or by the class filter."""
        hidden = np.fromiter(self.hidden, np.int64)
        if self.only_class is not None:
            return np.append(hidden, np.flatnonzero(clusters.column(CLASS) != self.only_class))
        for name in self.classes_hidden_in(clusters):
            hidden = np.append(hidden, np.flatnonzero(clusters.column(CLASS) == name))
        return hidden

    def hidden_points(self, clusters: Segmentation) -> Mask | None:
        """Return a mask of all hidden points, or None if there are none."""
        if len(ids := self.hidden_in(clusters)) == 0:
            return self.hidden_rows
        rows = clusters.rows_of(ids)
        return rows if self.hidden_rows is None else rows | self.hidden_rows

    def showing(self, ids: Set[int], clusters: Segmentation) -> dict[str, Any]:
        """Return the changes that show these ids. Others of a hidden class stay hidden, by id."""
        of_id = clusters.column(CLASS)
        freed = self.hidden_classes & {of_id[each] for each in ids if each >= 0}
        others = {each for each in clusters.ranking.ids.tolist() if of_id[each] in freed}
        return {
            "hidden": (self.hidden | others) - ids,
            "hidden_classes": self.hidden_classes - freed,
        }

    def selected_rows(self, clusters: Segmentation) -> Mask:
        """Return a mask of the region if there is one, or else of the selected clusters."""
        return clusters.rows_of(list(self.selected)) if self.region is None else self.region

    def for_other_clusters(self) -> "DisplayOptions":
        """Return a copy without the selection and the hidden clusters of an earlier run."""
        hidden = frozenset(cluster for cluster in self.hidden if cluster < 0)
        none: frozenset[int] = frozenset()
        return replace(
            self,
            hidden=hidden,
            selected=none,
            region=None,
            is_isolated=False,
            selected_elsewhere=none,
            exceptions_elsewhere=none,
        )

    def selected_tracks(self, clusters: Segmentation) -> frozenset[int]:
        """The selected tracks of a recording, whether or not this frame has them."""
        tracks = _tracks_by_id(clusters)
        return self.selected_elsewhere | {tracks[each] for each in self.selected & tracks.keys()}

    def following(self, before: Segmentation, after: Segmentation) -> "DisplayOptions":
        """Return a copy for another frame, in which the same tracks are selected and hidden."""
        old, new, selected = (
            _tracks_by_id(before),
            _tracks_by_id(after),
            self.selected_tracks(before),
        )
        exceptions = self.exceptions_elsewhere | {
            track for each, track in old.items() if (each in self.hidden) != self.is_isolated
        }
        hidden = (each for each, track in new.items() if (track in exceptions) != self.is_isolated)
        groups = GROUP_NAMES.keys()
        return replace(
            self,
            hidden=(self.hidden & frozenset(groups)).union(hidden),
            selected=frozenset(each for each, track in new.items() if track in selected),
            selected_elsewhere=selected.difference(new.values()),
            exceptions_elsewhere=exceptions.difference(new.values()),
        )


def _tracks_by_id(clusters: Segmentation) -> dict[int, int]:
    if TRACK not in clusters.columns:
        return {}
    ids = clusters.ranking.ids
    return dict(zip(ids.tolist(), clusters.columns[TRACK][ids].tolist(), strict=True))


def heading_arrows(table: ClusterTable, clusters: Segmentation, ranks: Keys) -> tuple[Floats, Keys]:
    """(K, 2, 2, 3) arrowheads on the roofs of the boxes that have a heading, and their ranks."""
    yaws = clusters.columns.get(YAW, np.full(clusters.id_count, np.nan))
    ranks = ranks[np.isfinite(yaws[clusters.ranking.ids[ranks]])]
    edges = table.boxes.edges(ranks)
    tips, (rear, front) = (
        edges[:, _FRONT_OF_ROOF].mean(axis=1),
        edges[:, _SIDES_OF_ROOF].transpose(2, 0, 1, 3),
    )
    tails = 0.35 * rear + 0.65 * front
    return np.stack([tails, np.broadcast_to(tips[:, None], tails.shape)], axis=2), ranks


def with_classes(classes: Mapping[str, str], clusters: Segmentation) -> Mapping[str, str]:
    """Return `classes`, extended by any other classes that the clusters have."""
    missing = sorted(set(clusters.columns.get(CLASS, ())) - {"", *classes})
    for name in missing:
        classes = {**classes, name: spare_color(classes)}
    return classes


def spare_color(classes: Mapping[str, str]) -> str:
    palette = [f"#{each.tobytes().hex()}" for each in CLUSTER_COLORS]
    return min(palette, key=list(classes.values()).count)


def cluster_colors(
    clusters: Segmentation, display: DisplayOptions, run: RunOutput | None, work: Work
) -> Bytes:
    """Return each point's colour. `run` is the run that found exactly these clusters, if any."""
    if highlight := display.highlight and run and run.highlight():
        return rgba(clusters.columns[SWATCH], clusters.ids, highlight(work))
    return clusters.rgba


def paint(result: Result, display: DisplayOptions, run: RunOutput | None, work: Work) -> Drawing:
    """Colour the result as the options say. With the default options this takes no time."""
    clusters = result.segmentation
    colors, key = _colors(result, display, run, work)
    if display.selected or display.region is not None:
        colors = emphasised(colors, clusters.rows_of(list(display.selected)), display, work)
    hidden = display.hidden_points(clusters)
    return replace(run.drawing if run else Drawing(colors), colors=colors, key=key, hidden=hidden)


def _colors(
    result: Result, display: DisplayOptions, run: RunOutput | None, work: Work
) -> tuple[Bytes, ColorKey | None]:
    cloud, (kind, name) = result.cloud, display.color_by
    groups = [group for group in GROUP_NAMES if result.group_sizes[group]]
    key = ColorKey("", COLORS[groups], [GROUP_NAMES[group] for group in groups], False)
    if kind is By.CLASS:
        return _colors_of_classes(result.segmentation, display.classes, key)
    if kind is By.SOURCE and cloud.colors is not None:
        return in_colors(cloud.colors).colors, None
    if kind is By.MEAN and cloud.colors is not None:
        return in_mean_colors(cloud.colors, result.ids, result.segmentation.id_count), None
    if kind is By.CHANNEL and cloud.colors is not None:
        return colors_of_channel(name, cloud.colors)
    if kind is By.HEIGHT:
        is_z = result.up[2] == 1 and not cloud.frame.is_geocentric
        heights = cloud.xyz[:, 2] if is_z else np.vecdot(cloud.positions, result.up)
        return colors_of_field("Height", heights)
    if kind is By.FIELD and name in cloud.attributes:
        return colors_of_field(name, cloud.attributes[name])
    if kind is By.DISAGREEMENT and name in cloud.attributes:
        wrong = disagreements(true_labels(cloud.attributes[name], name), result.ids)
        return marked(wrong, f"Against {name}", "agree", "disagree")
    if kind is By.DIFFERENCE and display.pinned is not None:
        differing = disagreements(display.pinned.astype(np.int64), result.ids)
        return marked(differing, "Against the pinned run", "agree", "differ")
    return cluster_colors(
        result.segmentation, display, run, work
    ), key if GROUND in groups else None


def _colors_of_classes(
    clusters: Segmentation, classes: Mapping[str, str], groups: ColorKey
) -> tuple[Bytes, ColorKey]:
    of_id, classes = clusters.column(CLASS), with_classes(classes, clusters)
    present = set(of_id[clusters.ranking.ids])
    names = [name for name in (*classes, "") if name in present]
    palette = parse_colors(" ".join(classes.get(name, _NO_CLASS).lstrip("#") for name in names))
    by_id = np.zeros((len(of_id), 3), np.uint8)
    for name, color in zip(names, palette, strict=True):
        by_id[of_id == name] = color
    colors = looked_up(np.vstack([by_id, COLORS[len(CLUSTER_COLORS) :]]), clusters.ids)
    titles = [*(name or "No class" for name in names), *groups.labels]
    return colors, ColorKey("Class", np.vstack([palette, groups.colors]), titles, False)


def emphasised(colors: Bytes, selected: Mask, display: DisplayOptions, work: Work) -> Bytes:
    """The selected clusters keep their colours, the region stands out, and the rest fades."""
    faded, bold = (0xA8A8A8A8, 0x20202020) if display.on_light else (0x38383838, 0xC0C0C0C0)
    packed = colors.view(np.uint32)[:, 0]
    changed = np.empty_like(packed)

    def blend(start: int, stop: int) -> None:
        part = slice(start, stop)
        quarter = packed[part] >> 2 & 0x3F3F3F3F
        changed[part] = np.where(selected[part], packed[part], quarter + faded)
        if display.region is not None:
            np.putmask(changed[part], display.region[part], quarter + bold)

    work.spread(blend, len(packed), _ROWS_PER_CHUNK)
    return changed.view(np.uint8).reshape(-1, 4)
