"""How the clusters are shown: what colours the points, and which are hidden or selected."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from workbench.analysis.palette import COLORS, rgba
from workbench.analysis.scores import disagreements, true_labels
from workbench.core.arrays import Bytes, Labels, Mask
from workbench.core.labels import GROUND, LEFT_OUT
from workbench.core.work import Work
from workbench.document.drawing import Drawing, Key, in_colors
from workbench.document.field_colors import colors_of_field, marked
from workbench.document.outcome import GROUP_NAMES, Outcome

_ROWS_PER_CHUNK = 1 << 18


class By(Enum):
    CLUSTER = auto()
    SOURCE = auto()
    HEIGHT = auto()
    FIELD = auto()
    DISAGREEMENT = auto()
    """With the true labels in a field."""
    DIFFERENCE = auto()
    """From the pinned run."""


class ColorBy(NamedTuple):
    kind: By = By.CLUSTER
    field: str = ""


@dataclass(frozen=True, eq=False)
class Look:
    color_by: ColorBy = ColorBy()  # noqa: RUF009
    highlight: bool = False
    hidden: frozenset[int] = frozenset()
    """Ids, which may be those of noise, ground and left out."""
    selected: frozenset[int] = frozenset()
    region: Mask | None = None
    """The rows inside a lasso or a box."""
    pinned: Labels | None = None
    on_light: bool = False
    """Whether the background is."""

    @property
    def is_plain(self) -> bool:
        changes = self.highlight, self.hidden, self.selected, self.region is not None
        return self.color_by.kind is By.CLUSTER and not any(changes)

    def for_other_clusters(self) -> "Look":
        """Without what pointed at the ids of an earlier run."""
        hidden = frozenset(cluster for cluster in self.hidden if cluster < 0)
        return replace(self, hidden=hidden, selected=frozenset(), region=None)


def rows_of(outcome: Outcome, clusters: Collection[int]) -> Mask:
    is_wanted = np.zeros(len(outcome.swatches) - LEFT_OUT, np.bool_)
    is_wanted[[cluster for cluster in clusters if cluster < len(outcome.swatches)]] = True
    return is_wanted[outcome.ids]


def cluster_colors(outcome: Outcome, look: Look, work: Work) -> Bytes:
    if highlight := look.highlight and outcome.highlight and outcome.highlight():
        return rgba(outcome.swatches, outcome.ids, highlight(work))
    return outcome.drawing.colors


def paint(outcome: Outcome, look: Look, work: Work) -> Drawing:
    """With a plain look this costs nothing."""
    colors, key = _colors(outcome, look, work)
    if look.selected or look.region is not None:
        colors = _emphasised(colors, rows_of(outcome, look.selected), look, work)
    hidden = rows_of(outcome, look.hidden) if look.hidden else None
    return replace(outcome.drawing, colors=colors, key=key, hidden=hidden)


def _colors(outcome: Outcome, look: Look, work: Work) -> tuple[Bytes, Key | None]:
    cloud, (kind, name) = outcome.base.cloud, look.color_by
    if kind is By.SOURCE and cloud.colors is not None:
        return in_colors(cloud.colors).colors, None
    if kind is By.HEIGHT:
        heights = (
            cloud.xyz[:, 2]
            if outcome.base.up[2] == 1
            else np.vecdot(cloud.positions, outcome.base.up)
        )
        return colors_of_field("Height", heights)
    if kind is By.FIELD and name in cloud.attributes:
        return colors_of_field(name, cloud.attributes[name])
    if kind is By.DISAGREEMENT and name in cloud.attributes:
        wrong = disagreements(true_labels(cloud.attributes[name], name), outcome.labels)
        return marked(wrong, f"Against {name}", "agree", "disagree")
    if kind is By.DIFFERENCE and look.pinned is not None:
        differing = disagreements(look.pinned.astype(np.int64), outcome.labels)
        return marked(differing, "Against the pinned run", "agree", "differ")
    groups = [group for group in GROUP_NAMES if outcome.group_sizes[group]]
    key = Key("", COLORS[groups], [GROUP_NAMES[group] for group in groups], False)
    return cluster_colors(outcome, look, work), key if GROUND in groups else None


def _emphasised(colors: Bytes, selected: Mask, look: Look, work: Work) -> Bytes:
    """The selected clusters keep their colours, the region stands out, and the rest fades."""
    faded, bold = (0xA8A8A8A8, 0x20202020) if look.on_light else (0x38383838, 0xC0C0C0C0)
    packed = colors.view(np.uint32)[:, 0]
    changed = np.empty_like(packed)

    def blend(start: int, stop: int) -> None:
        part = slice(start, stop)
        quarter = packed[part] >> 2 & 0x3F3F3F3F
        changed[part] = np.where(selected[part], packed[part], quarter + faded)
        if look.region is not None:
            np.putmask(changed[part], look.region[part], quarter + bold)

    work.spread(blend, len(packed), _ROWS_PER_CHUNK)
    return changed.view(np.uint8).reshape(-1, 4)
