"""One real state of a running algorithm."""

from abc import ABC
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.core.arrays import AnyArray, Bytes, Floats, Indices, Labels
from workbench.core.fitted import Fitted
from workbench.core.work import Work


class Lines(NamedTuple):
    """Line segments to draw over the cloud."""

    segments: Floats
    """(S, 2, D) end points."""
    ids: Labels
    """The cluster whose colour each segment takes; negative for a neutral one."""


class Embedding(NamedTuple):
    """Other coordinates of the points, in which a step happens."""

    title: str
    axes: tuple[str, ...]
    """The names of the columns of `values`."""
    values: Floats
    """(N, 2) or (N, 3)."""
    centers: Floats | None = None
    """Row i belongs to id i."""


class Matrix(NamedTuple):
    """A square matrix over the points, such as their affinities, to draw as a picture."""

    title: str
    values: Floats
    """(M, M), from 0 to 1."""
    points: Indices
    """(M,): a point of each row and column."""
    rows: AnyArray
    """(N,): the row of each point, or -1. A row may stand for several points."""


class CondensedTree(NamedTuple):
    """A hierarchy of clusters over the density level. The arrays have an entry per node."""

    title: str
    parents: Indices
    """Negative for a root. A parent comes before its children."""
    levels: Sequence[Floats]
    """For each node, ascending levels from its birth to its end."""
    sizes: Sequence[Floats]
    """For each node, the number of points that it has at each of its levels."""
    ids: Labels
    """The cluster whose colour each node takes; negative for one that is not selected."""
    nodes: Callable[[Work], Indices]
    """Gives the deepest node that each point belongs to."""
    level: float | None = None
    """The level at which this step cuts the tree."""


@dataclass(frozen=True, eq=False)
class Step(ABC):  # It is an ABC only so that `RunStep` can register with it.
    """Whatever is as large as the cloud is a function, so that an ignored step costs nothing.

    A cluster keeps its id from step to step, which is what keeps its colour. Ids are small
    non-negative numbers and may have gaps; the pipeline turns them into labels.

    A large cloud scrubs quickly if `labelling`, `highlight` and `colors` each return an array that
    exists already, or are `Pointwise`.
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
    fitted: Callable[[], Fitted] | None = None
    """Gives the model's own arrays, for `Result.fitted`. Without it, they are the `centers`."""
    approximation: str = ""
    """If the result is not exact: how it was approximated, as a sentence."""
    detail: Callable[[Work], Sequence["Step"]] | None = None
    """Gives the textbook's finer steps, which take this step's place when someone watches.

    A mere report of progress gives none. The last step of a run has no detail.
    """
    line: str = ""
    """The key of the line in the algorithm's pseudocode that this step has carried out."""
    embedding: Callable[[Work], Embedding] | None = None
    figure: Callable[[Work], Matrix | CondensedTree] | None = None
    trace: Callable[[int, Work], Lines] | None = None
    """Gives what to draw for a point that the user has picked, such as its own path."""
    notes: Sequence[tuple[Floats, str]] = ()
    """A few words each, to write at places in the features."""
    focus: Callable[[], Floats] | None = None
    """Gives (M, D) places around what happens. A view zooms to them if they are a small part."""
    nbytes: int = 0
    """The memory that this step alone keeps alive, besides its centres."""
