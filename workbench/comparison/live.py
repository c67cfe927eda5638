"""The grid that the window shows: one thread fills its cells while another reads them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from workbench.comparison.cells import Cell, CellCache, Dataset, Row, Shared, row_title, seeds_of
from workbench.comparison.columns import Column
from workbench.comparison.grid import Comparison
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.parameters import ParameterError
from workbench.core.work import Work
from workbench.document.reading import Request, load
from workbench.rendering.pictures import Size, Theme, Viewer
from workbench.spatial.points import Points, useful_lengths

_LENGTHS_SAMPLE = 20_000


@dataclass(eq=False)
class Source:
    """A file, which is read when its row is first computed, or a cloud that is open already."""

    name: str
    request: Request
    cloud: PointCloud | None = None
    truth: str | None = None
    dataset: Dataset | None = None
    lengths: tuple[float, float] | None = None
    """The range that suits a slider for eps."""

    @classmethod
    def of_file(cls, path: Path) -> "Source":
        return cls(path.name, Request([path]))

    def read(self, work: Work) -> Dataset:
        if self.dataset is None:
            if (cloud := self.cloud) is None:
                cloud = load(self.request, work).document.cloud
                self.name += " (sample)" * bool(cloud.source.sampled_from)
            self.lengths = useful_lengths(Points(cloud.sample(_LENGTHS_SAMPLE), work), work)
            self.dataset = Dataset(self.name, cloud, self.truth)
        return self.dataset


class Place(NamedTuple):
    source: Source
    seed: int | None
    column: Column


@dataclass(frozen=True)
class Plan:
    """All that decides what a grid looks like."""

    sources: Sequence[Source] = ()
    columns: Sequence[Column] = ()
    shared: Shared = field(default_factory=Shared)

    @property
    def rows(self) -> list[tuple[Source, int | None]]:
        return list(product(self.sources, seeds_of(self.shared)))

    @property
    def row_titles(self) -> list[str]:
        return [row_title(source.name, seed) for source, seed in self.rows]

    @property
    def places(self) -> list[list[Place]]:
        return [[Place(*row, column) for column in self.columns] for row in self.rows]


class Tile(NamedTuple):
    """A cell as it is shown."""

    cell: Cell
    picture: Image.Image | None
    look: tuple[Size, Theme]
    plan: Plan
    """The latest one for which it is right."""
    made_at: float


class LiveGrid:
    """Whatever a change leaves as it was is neither run nor drawn again."""

    def __init__(self) -> None:
        self.tiles: dict[Place, Tile] = {}
        """An outdated one stays until its successor is ready."""
        self._cache = CellCache()

    def fill(self, plan: Plan, size: Size, theme: Theme, work: Work) -> None:
        cache, earlier, look = self._cache, self.tiles, (size, theme)
        places = [place for row in plan.places for place in row]
        tiles = self.tiles = {place: earlier[place] for place in places if place in earlier}
        for (source, seed, column), tile in [*tiles.items()]:
            known = source.dataset and cache.known(Row(source.dataset, seed), column, plan.shared)
            if known is tile.cell and tile.look == look:
                tiles[Place(source, seed, column)] = tile._replace(plan=plan)
        cache.keep_only(tile.cell for tile in tiles.values())
        due = [
            place
            for place in places
            if place not in tiles or tiles[place].plan is not plan or tiles[place].look != look
        ]
        # The oldest come first, or a dragged slider would never reach the last rows.
        due.sort(key=lambda place: tiles[place].made_at if place in tiles else 0)
        viewer: Viewer | None = None
        problems: dict[Source, str] = {}
        for place in due:
            work.check()
            source, seed, column = place
            try:
                dataset = None if source in problems else source.read(work)
            except (WorkbenchError, ParameterError) as error:
                dataset, problems[source] = None, str(error)
            cell, picture = Cell(column.recipe, problem=problems.get(source, "")), None
            if dataset:
                cell = cache.cell(Row(dataset, seed), column, plan.shared, work)
            if cell.result:
                if not (viewer and viewer.cloud is cell.result.cloud):
                    viewer = Viewer(cell.result.cloud)
                picture = viewer.result_picture(cell.result, size, theme, work)
            tiles[place] = Tile(cell, picture, look, plan, time.monotonic())

    def forget(self) -> None:
        self.tiles, self._cache = {}, CellCache()

    def comparison(self, plan: Plan) -> Comparison:
        """Once `fill` has ended."""
        cells = [[self.tiles[place].cell for place in row] for row in plan.places]
        return Comparison(plan.row_titles, [column.title for column in plan.columns], cells)
