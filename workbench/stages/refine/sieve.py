"""The sieve filter, which removes speckle from the clusters of a picture or an organised scan.

A *run* is a stretch of one row with one id, and a *patch* is a 4-connected set of runs with one id.
"""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from workbench.core.arrays import Bytes, Floats, Indices, Keys, Labels, read_only
from workbench.core.color_spaces import lab
from workbench.core.jit import inline, kernel
from workbench.core.parameters import parameter
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.segmentation.colors import mean_colors
from workbench.segmentation.model import Segmentation
from workbench.segmentation.ranking import renumbered
from workbench.spatial.geometry import span
from workbench.spatial.ordering import POINTS_PER_PASS
from workbench.spatial.points import sample_of
from workbench.spatial.union_find import find_root
from workbench.stages.selection import Selection
from workbench.stages.stage import Refined, Refinement

_ITEMS_PER_CHUNK = 16 * POINTS_PER_PASS
_GROWTH_PER_ROUND = 4
_COLOR_SAMPLE = 8000
_MOST_COMPARED = 1000
_NOISE_RANGE = 2.3, 12.0
"""In CIE L*a*b*. A smaller difference cannot be seen, and a larger one is texture."""


class Patches(NamedTuple):
    """A union-find forest over the runs. The root of a patch has its id and its area."""

    parents: Indices
    ids: Labels
    areas: Indices


class Sieve(Refinement):
    """The sieve filter: each small patch of pixels joins the neighbour that is nearest in colour.

    The smallest patches go first, so a fine texture becomes a region of its own and is not absorbed
    by the plain area beside it. Noise, ground and left-out pixels do not change, and neither does a
    cloud without a pixel grid. Time is linear in the number of pixels.

    >>> recipe = wb.Recipe(wb.KMeans(k=8), [wb.Sieve(min_area=0.1)], features="lab")
    """

    slot = "sieve"
    title = "Sieve filter (despeckle)"
    advice = "For a picture or an organised scan. Merges small patches into their neighbours."

    min_area: Annotated[float, Field(ge=0, le=100)] = parameter(
        0.02,
        "Patches that cover less than this percentage of the picture join a neighbour",
        title="Minimum area (%)",
        slider=(0.001, 2),
    )
    merge_alike: bool = parameter(
        False,
        "Then merge clusters whose mean colours differ less than nearby pixels do within each, if "
        "there are at most 1,000",
        title="Merge colours that only noise separates",
    )

    @property
    def needs_setup(self) -> bool:
        return False

    def refine(self, selection: Selection, clusters: Segmentation, work: Work) -> Refined:
        cloud, ids = selection.cloud, read_only(clusters.ids)
        if cloud.source.grid is None:
            return Refined(clusters, "The points are not on a pixel grid, so none was changed.")
        least, rows = round(len(ids) * self.min_area / 100), sample_of(len(ids), _COLOR_SAMPLE)
        colors = np.zeros((len(ids), 3), np.uint8) if cloud.colors is None else cloud.colors
        palette = lab(mean_colors(colors[rows], ids[rows], clusters.id_count))
        ids = sieved(ids, cloud.source.grid[1], least, palette, work)
        caption = (
            f"Merged each patch of fewer than {counted(least, 'pixel')} into the neighbour that is "
            "nearest in colour."
        )
        if self.merge_alike and cloud.colors is not None and len(palette) <= _MOST_COMPARED:
            new_ids = _alike(colors, rows, ids[rows], len(palette))
            if merged := int(np.count_nonzero(new_ids != np.arange(len(palette)))):
                ids = renumbered(ids, new_ids, work)
                caption += f" Then {counted(merged, 'cluster')} joined one of the same colour."
        return Refined(clusters.with_ids(ids), caption)


def _alike(colors: Bytes, rows: Keys, ids: Labels, id_count: int) -> Labels:
    """Map each id to an earlier one within the noise of both. `ids` are those of the `rows`."""
    palette = lab(mean_colors(colors[rows], ids, id_count))
    # Pixels that are side by side share their noise after demosaicing and compression.
    steps = np.linalg.norm(lab(colors[rows]) - lab(colors[np.maximum(rows - 2, 0)]), axis=1)
    noise, new_ids = np.zeros(id_count), np.arange(id_count, dtype=np.int32)
    for cluster in np.unique(ids[ids >= 0]):
        noise[cluster] = np.quantile(steps[ids == cluster], 0.75).clip(*_NOISE_RANGE)
        differences = np.linalg.norm(palette - palette[cluster], axis=1)
        new_ids[cluster] = new_ids[(differences < noise.clip(max=noise[cluster])).argmax()]
    return new_ids


def sieved(ids: Labels, width: int, least: int, palette: Floats, work: Work) -> Labels:
    """Return the ids without patches of fewer than `least` pixels. `palette` is indexed by id."""
    band = width * (_ITEMS_PER_CHUNK // 4 // width + 1)
    bounds = np.concatenate(
        [np.zeros(1, np.int32), *work.spread(_ends, len(ids), band, ids, width)]
    )
    count = len(bounds) - 1
    patches = Patches(np.arange(count, dtype=np.int32), ids.take(bounds[:-1]), np.diff(bounds))
    # Neighbouring runs may be in one patch, so only one thread at a time may join them.
    serial = range(0, count, _ITEMS_PER_CHUNK // 4)
    contacts = []
    for start in serial:
        work.check()
        contacts.append(_link(bounds, width, patches, start, min(start + serial.step, count)))
    hosts, limit = np.full(count, -1, np.int32), 1
    while contacts := _each(_pruned, contacts, work, patches, least):
        limit = min(limit * _GROWTH_PER_ROUND, least)
        if guests := _each(_choose, contacts, work, patches, palette, limit, hosts):
            _absorb(np.concatenate(guests), hosts, patches)
    changed = np.empty_like(ids)
    work.spread(_paint, count, _ITEMS_PER_CHUNK // 64, bounds, patches, changed)
    return changed


def _each(
    function: Callable[..., Indices], chunks: list[Indices], work: Work, *arguments: object
) -> list[Indices]:
    """Call a kernel on one chunk after another, and return the results that are not empty."""
    results = []
    for chunk in chunks:
        work.check()
        results.append(function(chunk, *arguments))
    return [each for each in results if len(each)]


@kernel
def _ends(ids: Labels, width: int, start: int, stop: int) -> Indices:
    """The pixel after each run of some whole rows."""
    ends, count = np.empty(stop - start, np.int32), 0
    for first in range(start, stop, width):
        for pixel in span(first + 1, first + width):
            ends[np.uint32(count)] = pixel
            count += ids[pixel] != ids[np.uint32(pixel - 1)]
        ends[count] = first + width
        count += 1
    return ends[:count].copy()


@inline
def _is_smaller(patches: Patches, first: int, second: int) -> bool:
    areas = patches.areas
    return bool((areas[first], second) < (areas[second], first))


@inline
def _distance(palette: Floats, first: int, second: int) -> float:
    total = 0.0
    for channel in range(3):
        total += (palette[first, channel] - palette[second, channel]) ** 2
    return total


@inline
def _unite(patches: Patches, first: int, second: int) -> None:
    lower, higher = min(first, second), max(first, second)
    if lower != higher:
        patches.parents[higher] = lower
        patches.areas[lower] += patches.areas[higher]


@kernel
def _link(bounds: Indices, width: int, patches: Patches, start: int, stop: int) -> Indices:
    """Unite each run with those above it that have its id, and list its other contacts."""
    parents, ids = patches.parents, patches.ids
    contacts, count = np.empty((3 * (stop - start) + 2 * width, 2), np.int32), 0
    above = start
    while above > 0 and bounds[above] > bounds[start] - width:
        above -= 1
    for run in span(start, stop):
        left, right = bounds[run] - width, bounds[run + 1] - width
        if ids[run] < 0:
            continue
        if left % width and ids[run - 1] >= 0:
            contacts[count, 0], contacts[count, 1] = run - 1, run
            count += 1
        while bounds[above + 1] <= left:
            above += 1
        other = above
        while bounds[other] < right:
            if ids[other] == ids[run]:
                _unite(patches, find_root(parents, other), find_root(parents, run))
            elif ids[other] >= 0:
                contacts[count, 0], contacts[count, 1] = other, run
                count += 1
            other += 1
    return contacts[:count].copy()


@kernel
def _pruned(contacts: Indices, patches: Patches, least: int) -> Indices:
    """Unite the patches in contact that have one id, and keep the contacts of small patches."""
    count = 0
    for contact in range(len(contacts)):
        first = find_root(patches.parents, contacts[contact, 0])
        second = find_root(patches.parents, contacts[contact, 1])
        if patches.ids[first] == patches.ids[second]:
            _unite(patches, first, second)
        elif min(patches.areas[first], patches.areas[second]) < least:
            contacts[count, 0], contacts[count, 1] = first, second
            count += 1
    return contacts[:count]


@kernel
def _choose(
    contacts: Indices, patches: Patches, palette: Floats, limit: int, hosts: Indices
) -> Indices:
    """Give each patch under the limit its best host so far, and list those that had none."""
    guests, count, ids = np.empty(2 * len(contacts), np.int32), 0, patches.ids
    for contact in range(len(contacts)):
        guest = find_root(patches.parents, contacts[contact, 0])
        host = find_root(patches.parents, contacts[contact, 1])
        for _ in range(2):
            guest, host = host, guest
            if patches.areas[guest] >= limit:
                continue
            rival = hosts[guest]
            if rival < 0:
                hosts[guest], guests[count] = host, guest
                count += 1
                continue
            gain = _distance(palette, ids[guest], ids[rival]) - _distance(
                palette, ids[guest], ids[host]
            )
            if gain > 0 or (gain == 0 and _is_smaller(patches, rival, host)):
                hosts[guest] = host
    return guests[:count]


@kernel
def _absorb(guests: Indices, hosts: Indices, patches: Patches) -> None:
    """A guest whose host is smaller waits for the next round, so there can be no cycle."""
    for guest in guests:
        if _is_smaller(patches, guest, hosts[guest]):
            patches.parents[guest] = hosts[guest]
        hosts[guest] = -1
    for guest in guests:
        root = find_root(patches.parents, guest)
        if root != guest:
            patches.areas[root] += patches.areas[guest]


@kernel
def _paint(bounds: Indices, patches: Patches, changed: Labels, start: int, stop: int) -> None:
    for run in span(start, stop):
        cluster = patches.ids[find_root(patches.parents, run)]
        for pixel in span(bounds[run], bounds[run + 1]):
            changed[pixel] = cluster
