"""One real state of a running algorithm."""

from abc import ABC
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.core.arrays import AnyArray, Bytes, Floats, Labels
from workbench.core.work import Work

Preview = Callable[[Floats, Work], tuple[Labels, AnyArray | None]]


class Lines(NamedTuple):
    """Line segments to draw over the cloud."""

    segments: Floats
    """(S, 2, D) end points."""
    ids: Labels
    """The cluster whose colour each segment takes; negative for a neutral one."""


@dataclass(frozen=True, eq=False)
class Step(ABC):  # It is an ABC only so that `RunStep` can register with it.
    """Whatever is as large as the cloud is a function, so that an ignored step costs nothing.

    A cluster keeps its id from step to step, which is what keeps its colour. Ids are small
    non-negative numbers and may have gaps; the pipeline turns them into labels.
    """

    caption: str
    """What has just happened, in plain words."""
    labelling: Callable[[Work], Labels]
    """Gives each point's cluster id, or NOISE for a point that is in no cluster (yet)."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    """Figures by name. The one that the algorithm calls its `metric` is plotted."""
    centers: Floats | None = None
    """Row i belongs to id i, and is NaN while no cluster has that id."""
    lines: Callable[[], Lines] | None = None
    highlight: Callable[[Work], AnyArray] | None = None
    """Gives, from 0 to 1, how much paler to draw each point. The caption says what that means."""
    preview: Preview | None = None
    """Gives the ids and highlight of just some of the points, (M, D), which is quicker to scrub."""
    highlight_meaning: str = ""
    """For the last step, whose highlight is shown on request: what is pale, as a plural noun."""
    colors: Callable[[Work], Bytes] | None = None
    """Gives (N, 3) colours to show in place of the clusters'. Not for the last step."""
    fields: Callable[[Work], Mapping[str, AnyArray]] | None = None
    """Gives further floating-point outputs per point, which results and exports keep."""
    columns: Callable[[Work], Mapping[str, AnyArray]] | None = None
    """Gives columns for the cluster table, such as `class` or a measurement, indexed by id."""
    predict: Callable[[Floats, Work], Labels] | None = None
    """Gives the ids of (M, D) new finite points. Results keep it, so it must hold nothing large."""
    approximation: str = ""
    """If the result is not exact: how it was approximated, as a sentence."""
    nbytes: int = 0
    """The memory that this step alone keeps alive, besides its centres."""
