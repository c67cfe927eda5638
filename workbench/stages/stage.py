"""What every stage provides. Its panel, flags and recipe keys follow from this."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple, Self

from workbench.core.cloud import PointCloud
from workbench.core.parameters import Parameters
from workbench.core.work import Work
from workbench.segmentation.model import Segmentation
from workbench.stages.selection import Selection, StageResult


class Stage(Parameters):
    """An optional part of a recipe, with its parameters.

    Declare the defaults of lengths in metres. They are converted to the cloud's unit before the
    stage runs, so it must hold no length that is not a parameter or a multiple of one.
    """

    slot: ClassVar[str]
    """Its table in a recipe, which holds one stage at most. The stages of a slot are rivals."""
    method: ClassVar[str] = ""
    """What tells it from its rivals, if it has any."""
    title: ClassVar[str]
    advice: ClassVar[str] = ""
    """One sentence on when to use it."""

    def slider_ranges(self, cloud: PointCloud) -> Mapping[str, tuple[float, float]]:
        """For the parameters that move evenly between bounds that the cloud sets."""
        return {}


class Preparation(Stage):
    """A stage before the clustering."""

    derives: ClassVar[tuple[str, ...]] = ()
    """The names of the fields that its result adds."""

    def resolved(self, selection: Selection, work: Work) -> Self:
        """A copy in which the automatic parameters have values that suit these points."""
        return self

    @abstractmethod
    def apply(self, selection: Selection, work: Work) -> StageResult:
        """The result of the resolved stage on `selection.points`."""


class Refined(NamedTuple):
    clusters: Segmentation
    caption: str
    """What was done, as a sentence."""


class Refinement(Stage):
    """A stage after the clustering."""

    keeps_centers: ClassVar[bool] = False
    """Whether the algorithm's centres still describe the clusters that remain."""

    @abstractmethod
    def refine(self, selection: Selection, clusters: Segmentation, work: Work) -> Refined:
        """`clusters` covers every row of the cloud. Answer with `with_ids` or `with_column`."""
