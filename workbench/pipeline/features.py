"""Which columns of a cloud are clustered, and how much each counts."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Mask
from workbench.core.cloud import HEIGHT, PointCloud
from workbench.core.color_spaces import COLOR_SPACES
from workbench.core.errors import WorkbenchError
from workbench.core.parameters import ParameterError
from workbench.core.wording import counted, rounded
from workbench.stages import STAGES
from workbench.stages.stage import Preparation

Features = str | Iterable[str | tuple[str, float | None]] | Mapping[str, float | None] | None
"""Names with optional weights: "xy,intensity=5", ["xy", "lab"] or {"xy": 1, "lab": 0.1}."""

MOST_COLUMNS = 24
POSITIONS = {"xyz": slice(0, 3), "xy": slice(0, 2)}
_AXES = {"x": slice(0, 1), "y": slice(1, 2), "z": slice(2, 3)}
_LENGTHS = {*POSITIONS, *_AXES, HEIGHT}
_ROWS_FOR_SPREAD = 10_000


@dataclass(frozen=True)
class FeatureSpace:
    """Distances are measured between rows of these columns, each multiplied by its weight."""

    weights: Mapping[str, float]
    """By feature. A position comes first."""
    column_weights: tuple[float, ...]

    @property
    def position_axes(self) -> int:
        """How many of the leading columns are x, y and z."""
        return int(POSITIONS.get(next(iter(self.weights)), slice(0)).stop)

    @property
    def is_plain_position(self) -> bool:
        """Whether a distance here is a length in the cloud's own unit."""
        return self.column_weights == (1,) * self.position_axes

    @property
    def is_always_finite(self) -> bool:
        """Whether it has only colours, which no point can lack."""
        return self.weights.keys() <= COLOR_SPACES.keys() and max(self.column_weights) < 1e90

    def values(self, cloud: PointCloud) -> Floats:
        if self.weights == {"xyz": 1}:
            return cloud.positions
        values = np.hstack([_columns(cloud, name) for name in self.weights])
        if values.shape[1] != len(self.column_weights):
            raise WorkbenchError(
                f"these points have {counted(values.shape[1], 'column')} of features, "
                f"but those that were clustered have {len(self.column_weights)}"
            )
        with np.errstate(over="ignore"):
            values *= self.column_weights
        return values

    def values_at(self, cloud: PointCloud, rows: AnyArray) -> Floats:
        """With at least three columns, as algorithms have them."""
        if self.weights == {"xyz": 1}:
            return cloud.positions.take(rows, axis=0)
        values = self.values(cloud.take(rows))
        return np.pad(values, ((0, 0), (0, max(0, 3 - values.shape[1]))))

    def unweighted(self, values: Floats) -> Floats:
        """Also drops the columns with which fewer than three are padded."""
        return values[..., : len(self.column_weights)] / self.column_weights


XYZ_SPACE = FeatureSpace({"xyz": 1}, (1, 1, 1))


def offered_features(cloud: PointCloud) -> list[str]:
    numeric = [name for name, values in cloud.attributes.items() if values.dtype.kind in "biuf"]
    colors = [] if cloud.colors is None else COLOR_SPACES
    return list(dict.fromkeys([*POSITIONS, *_AXES, *colors, *numeric]))


def default_feature(cloud: PointCloud) -> str:
    return "lab" if cloud.is_picture else "xyz"


def feature_space(cloud: PointCloud, features: Features, kept: Mask | None) -> FeatureSpace:
    """With no weight given, the first feature has 1, and another varies as much as that one.

    Lengths are not stretched against each other unasked: "x,y,z" is "xyz".
    """
    given = parse_features(features) or {default_feature(cloud): None}
    given = {_own_spelling(cloud, name): weight for name, weight in given.items()}
    names = _positions_first(given)
    rows = np.arange(1)
    if len(names) > 1:
        rows = np.arange(len(cloud)) if kept is None else np.flatnonzero(kept)
    sample = cloud.take(rows[:: 1 + len(rows) // _ROWS_FOR_SPREAD])
    columns = [_columns(sample, name) for name in names]
    widths = [each.shape[1] for each in columns]
    if sum(widths) > MOST_COLUMNS:
        raise WorkbenchError(f"the features have {sum(widths)} columns; the most is {MOST_COLUMNS}")
    weights = {names[0]: given[names[0]] or 1.0}
    of_lengths = 1.0 if _is_length(names[0]) else None
    for name, values in zip(names[1:], columns[1:], strict=True):
        usual = rounded(weights[names[0]] * _spread(columns[0]) / _spread(values), 2)
        if _is_length(name):
            usual = of_lengths = of_lengths or usual
        weights[name] = given[name] or usual
    return FeatureSpace(weights, tuple(np.repeat(list(weights.values()), widths).tolist()))


def measures_lengths(features: Features) -> bool:
    """Whether distances between features follow the cloud's unit. The first feature decides."""
    return all(map(_is_length, _positions_first(parse_features(features))[:1]))


def rescaled(features: Features, factor: float) -> dict[str, float | None]:
    """The weights that keep the features' balance when all lengths are multiplied by `factor`."""
    weights, by_length = parse_features(features), measures_lengths(features)
    for name, weight in weights.items():
        if weight and factor != 1 and _is_length(name) != by_length:
            weights[name] = rounded(weight * factor if by_length else weight / factor, 4)
    return weights


def parse_features(features: Features) -> dict[str, float | None]:
    entries = features.split(",") if isinstance(features, str) else features or ()
    entries = entries.items() if isinstance(entries, Mapping) else entries
    try:
        pairs = (each.partition("=")[::2] if isinstance(each, str) else each for each in entries)
        named = {name.strip(): weight for name, weight in pairs}
    except (AttributeError, TypeError, ValueError):
        problem = f'should be names, as in "xy,intensity=5", not {features!r:.60}'
        raise ParameterError("features", problem) from None
    return {name: _weight(name, weight) for name, weight in named.items() if name}


def features_text(features: Features) -> str:
    """What `parse_features` reads back."""
    pairs = parse_features(features).items()
    return ",".join(
        name if weight is None else f"{name}={weight}".removesuffix(".0") for name, weight in pairs
    )


def _positions_first(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: name.casefold() not in POSITIONS)


def _is_length(name: str) -> bool:
    return name.casefold() in _LENGTHS


def _weight(name: str, given: object) -> float | None:
    if given is None or given == "":
        return None
    try:
        weight = float(str(given))
    except ValueError:
        weight = math.nan
    if not 0 < weight < math.inf:
        raise ParameterError("features", f"the weight of {name} should be above 0, not {given!r}")
    return weight


def _own_spelling(cloud: PointCloud, name: str) -> str:
    offered = offered_features(cloud)
    if matches := [each for each in offered if each.casefold() == name.casefold()]:
        return name if name in matches else matches[0]
    for stage in STAGES:
        if issubclass(stage, Preparation) and name.casefold() in stage.derives:
            raise WorkbenchError(f"the cloud has no feature {name!r} without a {stage.slot} stage")
    if name.casefold() in COLOR_SPACES:
        raise WorkbenchError(f"the cloud has no colours, and so no feature {name!r}")
    raise WorkbenchError(f"the cloud has no feature {name!r}; it has {', '.join(offered)}")


def _columns(cloud: PointCloud, name: str) -> Floats:
    if axes := (POSITIONS | _AXES).get(name):
        return cloud.positions[:, axes]
    if name in COLOR_SPACES and cloud.colors is not None:
        return COLOR_SPACES[name](cloud.colors)
    values = cloud.attributes[_own_spelling(cloud, name)]
    return values.reshape(len(cloud), math.prod(values.shape[1:])).astype(np.float64)


def _spread(values: Floats) -> float:
    """The width of the middle 96% of the values, which a stray one does not change."""
    values = values[np.isfinite(values).all(axis=1)]
    if len(values) == 0:
        return 1.0
    low, high = np.quantile(values, [0.02, 0.98], axis=0)
    return math.hypot(*(high - low)) or math.hypot(*np.ptp(values, axis=0)) or 1.0
