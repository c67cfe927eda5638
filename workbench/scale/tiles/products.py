"""The cluster table and the rasters of a survey, from the results that its tiles have stored."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from workbench.analysis.map_plane import plan_spacing
from workbench.analysis.rasters import Grid, Surface, SurfacePoints, automatic_cell
from workbench.analysis.table import ClusterTable
from workbench.core.arrays import Floats, Keys, Labels
from workbench.core.cloud import HEIGHT, PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.labels import GROUND, LEFT_OUT
from workbench.core.work import Share, Work
from workbench.formats.common.fields import Fields
from workbench.formats.common.files import failures_of
from workbench.formats.geotiff import Window, write_geotiff
from workbench.formats.reports import SHAPE_SUFFIXES, write_table
from workbench.formats.vector import Shapes, write_shapes
from workbench.scale.engine import Engine
from workbench.scale.tiles.buffered import Job, Joined
from workbench.scale.tiles.context import touching, within
from workbench.scale.tiles.labelling import Classes, swatches_of
from workbench.scale.tiles.scratch import Scratch, joined
from workbench.segmentation.model import CLASS, LABEL, SWATCH, Segmentation

_SMALLEST_BLOCK, _LARGEST_BLOCK = 64, 1024


def _labels_of(store: Scratch, tile: int) -> Labels:
    return np.asarray(store.labels.mapped(0)[store.local_ids.load(tile)])


def write_clusters(path: Path, found: Joined, engine: Engine, work: Work) -> None:
    """Each cluster is measured once, by its home tile, on its points from all tiles."""
    columns = found.columns | {LABEL: np.arange(len(found.homes), dtype=np.int32)}
    for name, values in found.columns.items():
        if values.dtype.kind == "f":  # A stage has measured only the part that its tile saw.
            columns[name] = np.where(found.is_oversized, np.nan, values)
    has_shapes, tasks = path.suffix.lower() in SHAPE_SUFFIXES, []
    part_homes, classes = found.homes[found.parts[:, 0]], found.labelling.classes
    for home in np.unique(found.homes).tolist() or [0]:
        labels, tiles = np.flatnonzero(found.homes == home), found.parts[part_homes == home, 1]
        own = {name: values[labels] for name, values in columns.items()}
        sizes, tiles = found.labelling.sizes[labels], np.union1d(tiles, [home]).tolist()
        tasks.append(partial(_measure, found.job, tiles, own, sizes, classes, has_shapes))
    parts = engine.in_order(tasks, work)
    if has_shapes:
        write_shapes(path, parts, Work())  # The parts show the progress, and can be cancelled.
        return
    table = joined([dict(part.columns) for part in parts])
    order = table["cluster"].argsort()
    write_table(path, {name: table.pop(name)[order] for name in [*table]}, Share(work, 1, 1, 0))


def _measure(
    job: Job,
    tiles: Sequence[int],
    columns: Fields,
    sizes: Keys,
    classes: Classes,
    has_shapes: bool,
    work: Work,
) -> Shapes:
    """A cluster with more points than a tile holds is measured on a random part of them."""
    store, labels, parts = job.store, columns[LABEL], []
    beyond = int(labels.max(initial=-1)) + 1
    id_of_label = np.full(beyond + 1 - LEFT_OUT, -1, np.int32)
    id_of_label[labels] = np.arange(len(labels))
    for tile in tiles:
        work.check()
        own, ids = store.results.mapped(tile), id_of_label[_labels_of(store, tile).clip(max=beyond)]
        rows = np.flatnonzero((ids >= 0) & ~own["is_copy"])
        if len(labels) == 0:  # A table with no rows still needs a cloud.
            rows = np.arange(1)
        elif sizes.max() > job.most_measured:
            draws = np.random.default_rng(tile).random(len(rows))
            rows = rows[draws * sizes[ids[rows]] < job.most_measured]
        wanted = {"row": own["row"], "id": ids, "xyz": own["xyz"]}
        wanted |= {f".{name}": values for name, values in store.fields.mapped(tile).items()}
        parts.append({name: values.take(rows, axis=0) for name, values in wanted.items()})
    points = joined(parts)
    del parts
    order = points.pop("row").argsort(kind="stable")  # A box is fitted to every n-th point.
    ids, cloud = points.pop("id")[order], _cloud(job, points.pop("xyz").take(order, axis=0))
    clusters = Segmentation(ids, {name[1:]: values[order] for name, values in points.items()})
    if CLASS in columns:  # The classes of the whole survey decide which columns the table has.
        columns = columns | {CLASS: np.append(columns[CLASS], classes.names)}
    for name, values in (columns | {SWATCH: swatches_of(labels)}).items():
        clusters = clusters.with_column(name, values)
    table = ClusterTable.of(cloud, clusters, job.context.setup.up, work)
    shapes = table.shapes(work) if has_shapes else Shapes({}, np.empty(0), np.empty(0), "")
    return shapes._replace(columns=table.columns() | {"points": sizes})


def _cloud(job: Job, xyz: Floats) -> PointCloud:
    return job.context.cloud({"xyz": xyz}, with_copies=True)[0]


def write_raster(
    path: Path,
    surface: Surface,
    cell: float | None,
    found: Joined,
    engine: Engine,
    work: Work,
) -> None:
    """The blocks of the raster are independent of the tiles, and have a halo of their own."""
    job = found.job
    plane, count = job.context.plane, sum(found.groups.values()) + found.labelling.sizes.sum()
    spacing = plan_spacing(found.map_sample / plane.scale[:2], count - found.groups[LEFT_OUT])
    grid = Grid(plane, cell or automatic_cell(spacing, plane))
    side = int(math.sqrt(job.tile_points / 2) * spacing / grid.cell)
    side = min(max(side, _SMALLEST_BLOCK), _LARGEST_BLOCK)
    boxes = found.map_boxes
    with failures_of("write", path):
        if not len(filled := boxes[np.isfinite(boxes).all(axis=(1, 2))]):
            raise WorkbenchError("no point has a height above the ground")
        window = grid.window_around(filled[:, 0].min(axis=0), filled[:, 1].max(axis=0))
    blocks, tasks = [], []
    for block in window.blocks(side):
        if len(tiles := touching(boxes, _box_of(block.padded(grid.halo(surface)), grid))):
            blocks.append(block)
            settings = job, grid, surface, found.labelling.classes
            tasks.append(partial(_raster_block, *settings, block, tiles.tolist()))

    def parts() -> Iterator[tuple[Window, Floats]]:
        yield from zip(blocks, engine.in_order(tasks, work), strict=True)

    write_geotiff(path, grid.layout(surface, window), parts(), work)


def _box_of(window: Window, grid: Grid) -> Floats:
    return np.asarray(np.reshape(window, (2, 2)) * grid.sides)


def _raster_block(
    job: Job,
    grid: Grid,
    surface: Surface,
    classes: Classes,
    block: Window,
    tiles: Sequence[int],
    work: Work,
) -> Floats:
    """The terrain has a wide halo, but only the ground matters in most of it."""
    near, far = (_box_of(block.padded(grid.halo(each) + 1), grid) for each in ("canopy", surface))
    store, parts = job.store, []
    for tile in tiles:
        work.check()
        own, labels = store.results.mapped(tile), _labels_of(store, tile)
        plan = own.get("map", own["xyz"])
        is_needed = within(plan, near) | ((labels == GROUND) & within(plan, far))
        rows = np.flatnonzero(is_needed & ~own["is_copy"])
        cloud, heights = _cloud(job, own["xyz"][rows]), store.fields.mapped(tile)[HEIGHT][rows]
        clusters = classes.added_to(Segmentation.of_labels(labels[rows]), store)
        parts.append(SurfacePoints.of(cloud, clusters, heights, grid.plane))
    points = SurfacePoints(*map(np.concatenate, zip(*parts, strict=True)))
    del parts
    if len(points.ids) == 0:
        return np.full(block.shape, np.nan, np.float32)
    return grid.compute(surface, points, block, work).astype(np.float32)
