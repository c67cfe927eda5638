"""The base classes of the stages. Panels, flags and recipe keys are generated from them."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import ClassVar, NamedTuple, Self

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Mask
from workbench.core.cloud import PointCloud
from workbench.core.parameters import Parameters
from workbench.core.textbook import Textbook
from workbench.core.work import Work
from workbench.segmentation.model import Segmentation
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.points import Points, sample_of
from workbench.stages.selection import Selection, StageResult

_HALO_QUERIES = 20_000


class Stage(Parameters):
    """An optional part of a recipe, with its parameters.

    Declare the defaults of lengths in metres. They are converted to the unit of the cloud before
    the stage runs, so every length that it uses must be a parameter or a multiple of one.
    """

    slot: ClassVar[str]
    """The name of its table in a recipe. A recipe has at most one stage in each slot."""
    method: ClassVar[str] = ""
    """Its name among the stages of its slot, if there are several."""
    title: ClassVar[str]
    advice: ClassVar[str] = ""
    """One sentence on when to use it."""
    textbook: ClassVar[Textbook | None] = None

    @property
    def halo(self) -> float:
        """The distance within which other points can affect what the stage does to a point.

        It is 0 if the stage decides on each point by itself, and infinite if it is not local.
        Tiles read it from the resolved stage, and add up the halos of a recipe.
        """
        return math.inf

    def halo_in(self, sample: Selection, work: Work) -> float:
        """The halo in a survey like this sample, for a search that no distance limits."""
        return self.halo

    @property
    def is_tileable(self) -> bool:
        """Whether it declares a halo. The value may be known only after it is resolved."""
        return type(self).halo is not Stage.halo or type(self).halo_in is not Stage.halo_in

    @property
    def needs_setup(self) -> bool:
        """Whether it uses the unit, up direction or sensor, which cost tiles a pass to infer."""
        return True

    def slider_ranges(self, cloud: PointCloud) -> Mapping[str, tuple[float, float]]:
        """The bounds of the linear sliders whose range depends on the cloud."""
        return {}


class Preparation(Stage):
    """A stage before the clustering."""

    derives: ClassVar[tuple[str, ...]] = ()
    """The names of the per-point fields that it adds."""

    def resolved(self, selection: Selection, work: Work) -> Self:
        """A copy in which the automatic parameters have values that suit these points."""
        return self

    @abstractmethod
    def apply(self, selection: Selection, work: Work) -> StageResult:
        """Runs the resolved stage on `selection.points`."""

    def halo_points(self, selection: Selection, work: Work) -> Mask | None:
        """The only points that can affect the others, or None for all. They make a wide halo cheap.

        The selection is any part of a survey. The mask may include more points than are needed.
        """
        return None

    def check_counts(self, given: int, kept: int) -> None:
        """Raises if these totals show a mistake. Tiles call it, since one chunk cannot tell."""


class Refined(NamedTuple):
    clusters: Segmentation
    caption: str
    """What was done, as a sentence."""


class Refinement(Stage):
    """A stage after the clustering."""

    keeps_centers: ClassVar[bool] = False
    """Whether the algorithm's centres still describe the clusters that remain."""
    needs_ground: ClassVar[bool] = False
    """Whether it is skipped if no stage has derived the height above ground."""

    @property
    def filters_sizes(self) -> bool:
        return self.keeps_sizes(np.ones(1, np.int64)) is not None

    @property
    def is_tileable(self) -> bool:
        return self.filters_sizes or super().is_tileable

    def keeps_sizes(self, sizes: AnyArray) -> Mask | None:
        """For a stage that only drops clusters by size: which sizes it keeps. Otherwise None."""
        return None

    @abstractmethod
    def refine(self, selection: Selection, clusters: Segmentation, work: Work) -> Refined:
        """`clusters` covers every row of the cloud. Answer with `with_ids` or `with_column`."""


def lacks_ground(skipped: Iterable[Refinement]) -> str:
    titles = ", ".join(stage.title for stage in skipped)
    return f"Add a ground removal stage. Without one, this does nothing: {titles}."


def neighbor_halo(points: Points, queries: Floats, neighbors: int, work: Work) -> float:
    """A halo for a nearest-neighbour search: three times as far as 999 in 1,000 queries reach."""
    queries = queries[sample_of(len(queries), _HALO_QUERIES)]
    squares = nearest_neighbors(points.tree(work), queries, neighbors, work).squared_distances
    return 3 * math.sqrt(np.quantile(squares[:, -1], 0.999, method="lower"))
