"""The grid that the window shows: one thread fills its cells while another reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from workbench.comparison.cells import Cell, CellCache, Dataset, Row, Shared, row_title, seeds_of
from workbench.comparison.columns import Column
from workbench.comparison.grid import Comparison, cell_picture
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
    path: Path | None = None
    cloud: PointCloud | None = None
    truth: str | None = None
    dataset: Dataset | None = None
    lengths: tuple[float, float] | None = None
    """The range that suits a slider for eps."""

    def read(self, work: Work) -> Dataset:
        if self.dataset is None:
            if (cloud := self.cloud) is None:
                assert self.path is not None
                cloud = load(Request([self.path]), work).document.cloud
            self.lengths = useful_lengths(Points(cloud.sample(_LENGTHS_SAMPLE), work), work)
            name = self.name + " (sample)" * bool(self.path and cloud.source.sampled_from)
            self.dataset = Dataset(name, cloud, self.truth)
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
        return [row_title((source.dataset or source).name, seed) for source, seed in self.rows]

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


class LiveGrid:
    """Whatever a change leaves as it was is neither run nor drawn again."""

    def __init__(self) -> None:
        self.tiles: dict[Place, Tile] = {}
        """An outdated one stays until its successor is ready."""
        self._cache = CellCache()

    def fill(self, plan: Plan, size: Size, theme: Theme, work: Work) -> None:
        viewer: Viewer | None = None
        places = [place for row in plan.places for place in row]
        self.tiles = {place: self.tiles[place] for place in places if place in self.tiles}
        problems: dict[Source, str] = {}
        for place in places:
            work.check()
            source, seed, column = place
            try:
                dataset = None if source in problems else source.read(work)
            except (WorkbenchError, ParameterError) as error:
                dataset, problems[source] = None, str(error)
            if dataset is None:
                cell = Cell(column.recipe, problem=problems[source])
            else:
                cell = self._cache.cell(Row(dataset, seed), column, plan.shared, work)
            before, picture = self.tiles.get(place), None
            if before and before.cell is cell and before.look == (size, theme):
                picture = before.picture
            elif cell.result:
                if not (viewer and viewer.cloud is cell.result.cloud):
                    viewer = Viewer(cell.result.cloud)
                picture = cell_picture(viewer, cell.result, size, theme, work)
            self.tiles[place] = Tile(cell, picture, (size, theme), plan)
        self._cache.sweep()

    def comparison(self, plan: Plan) -> Comparison:
        """Once `fill` has ended."""
        cells = [[self.tiles[place].cell for place in row] for row in plan.places]
        return Comparison(plan.row_titles, [column.title for column in plan.columns], cells)
