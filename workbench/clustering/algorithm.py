"""What every algorithm provides. Its panel, flags and contract tests follow from this."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Self

from workbench.core.guide import Guide
from workbench.core.parameters import Kind, Parameters
from workbench.core.step import Step
from workbench.core.textbook import Textbook
from workbench.core.work import Work
from workbench.spatial.points import Points


class Algorithm(Parameters):
    """An algorithm together with its parameters."""

    command: ClassVar[str]
    """Its name on the command line."""
    title: ClassVar[str]
    advice: ClassVar[str] = ""
    """One sentence on when to use it."""
    textbook: ClassVar[Textbook | None] = None
    metric: ClassVar[str] = ""
    """The key in `Step.metrics` that is plotted to show how the run converges."""
    needs_positions: ClassVar[bool] = False
    """Whether it works only on x, y and z, and not on other features."""

    def resolved(self, points: Points, work: Work) -> Self:
        """A copy in which the automatic parameters have values that suit these points."""
        return self

    def for_another_cloud(self) -> Self:
        """A copy in which lengths and all automatic parameters are reset to their defaults."""
        automatic = {spec.name for spec in self.specs() if spec.optional}
        return self.for_other_features()._without(automatic)

    def for_other_features(self) -> Self:
        """A copy in which lengths and positions are reset. A count such as k is kept."""
        kinds = Kind.LENGTH, Kind.POSITIONS
        return self._without({spec.name for spec in self.specs() if spec.kind in kinds})

    def _without(self, names: set[str]) -> Self:
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set - names})

    @property
    def reach(self) -> float | None:
        """The radius of a point's neighbourhood, if there is one to draw around a picked point."""
        return None

    @property
    def halo(self) -> float:
        """The distance within which other points can affect a point's cluster, once it is resolved.

        It is infinite if the algorithm is not local. Tiles match their clusters in the inner third
        of the halo, so a cluster itself may be larger.
        """
        # A border point depends on the neighbours of its neighbours, which are within 2 eps.
        return 3 * (self.as_dbscan()[0] or math.inf) if self.is_dbscan() else math.inf

    @classmethod
    def is_tileable(cls) -> bool:
        """It is not inherited, because a subclass may change the steps."""
        return cls.is_dbscan() or (cls is not Algorithm and "halo" in vars(cls))

    @classmethod
    def is_dbscan(cls) -> bool:
        return cls is not Algorithm and "as_dbscan" in vars(cls)

    def as_dbscan(self) -> tuple[float | None, int]:
        """The eps and min_samples with which DBSCAN gives the same labels, also in tiles."""
        raise NotImplementedError

    def guides(self, points: Points, work: Work) -> Iterator[Guide]:
        """Plots that help to choose parameters, quickest first.

        The window asks the resolved algorithm after every run, so use `points.remember`.
        """
        return iter(())

    @abstractmethod
    def steps(self, points: Points, work: Work) -> Iterator[Step]:
        """Run the resolved algorithm, and yield its states. The last one is the result."""
