"""The base classes of the stages. Panels, flags and recipe keys are generated from them."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

import numpy as np

from workbench.core.arrays import AnyArray, Mask
from workbench.core.cloud import PointCloud
from workbench.core.parameters import Parameters
from workbench.core.work import Work
from workbench.segmentation.model import Segmentation
from workbench.stages.selection import Selection, StageResult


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

    @property
    def is_tileable(self) -> bool:
        """Whether it gives the same result on a survey that is never whole in memory."""
        return False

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

    @property
    def halo(self) -> float:
        """The distance within which other points can affect whether a point is kept.

        It is 0 if the stage decides on each point by itself, and tiles can then run it. Leave it
        infinite if the stage reads `selection.derived`, or takes a parameter from the points.
        """
        return math.inf

    @property
    def is_tileable(self) -> bool:
        return self.halo == 0

    def resolved(self, selection: Selection, work: Work) -> Self:
        """A copy in which the automatic parameters have values that suit these points."""
        return self

    @abstractmethod
    def apply(self, selection: Selection, work: Work) -> StageResult:
        """Runs the resolved stage on `selection.points`."""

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

    @property
    def is_tileable(self) -> bool:
        return self.keeps_sizes(np.ones(1, np.int64)) is not None

    def keeps_sizes(self, sizes: AnyArray) -> Mask | None:
        """For a stage that only drops clusters by size: which sizes it keeps. Otherwise None."""
        return None

    @abstractmethod
    def refine(self, selection: Selection, clusters: Segmentation, work: Work) -> Refined:
        """`clusters` covers every row of the cloud. Answer with `with_ids` or `with_column`."""
