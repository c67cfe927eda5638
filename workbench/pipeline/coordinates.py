"""Two or three coordinates for each point, in which to look at the space that is clustered."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.clustering.spectral import Spectral
from workbench.clustering.spectral.figures import drawn_vectors
from workbench.core.arrays import Floats, Labels
from workbench.core.cloud import PointCloud
from workbench.core.color_spaces import HSV_CHANNELS, hsv_channel
from workbench.core.parameters import ParameterError
from workbench.core.step import Embedding
from workbench.core.work import Work
from workbench.pipeline.features import (
    POSITIONS,
    Features,
    FeatureSpace,
    feature_space,
    offered_features,
    parse_features,
)
from workbench.pipeline.result import Result
from workbench.pipeline.run_step import RunStep

EMBEDDING = "embedding"
COLOR_TITLES = {"hsv": "HSV cone", "lab": "CIE L*a*b*", "rgb": "RGB cube"}
_COLUMN_NAMES = {
    **{name: tuple(name) for name in POSITIONS},
    "hsv": ("chroma · cos hue", "chroma · sin hue", "value"),
    "lab": ("L*", "a*", "b*"),
    "rgb": ("red", "green", "blue"),
}
_SHOWN = slice(-3, None)
"""Of more than three columns, the last are shown: positions come first, and the scan has those."""


class Space(NamedTuple):
    """The coordinates of a step or a result. They have three columns, padded with zeros."""

    title: str
    axes: tuple[str, ...]
    kind: str
    """EMBEDDING, the name of a colour space, or empty for any other features."""
    source: object
    """Spaces with the very same source and equal axes have the same values."""
    values: Callable[[], Floats]
    """Gives a row for each of the cloud's, which is NaN if that point is not in this space."""
    centers: Floats | None = None
    """The algorithm's own, by id."""
    place: Callable[[Floats], Floats] | None = None
    """Converts a step's features, such as the ends of its lines, if they lie in this space."""
    weights: tuple[float, ...] = ()
    """The factor by which each axis is stretched, if it shows a feature."""


def coordinates(shown: Result | RunStep, features: Features = None) -> Embedding:
    """The points and the centres of a result or a step, in the space in which they are clustered.

    That is the embedding if there is one, and otherwise the last three columns of the weighted
    features. `features` chooses others, such as "hsv" or "x,z,intensity". `values` has a row for
    each point and a column for each of the `axes`, and `centers` has a row for each label.

        title, axes, values, centers = wb.coordinates(wb.run(picture, "picture"), "hsv")
    """
    if not isinstance(shown, Result | RunStep):
        raise ParameterError("shown", "should be a result or a step")
    space = space_of(shown, features, Work())
    result = shown.result if isinstance(shown, RunStep) else shown
    values, ids, width = space.values(), result.ranking.ids, len(space.axes)
    centers = centroids(values, result.ids) if space.centers is None else space.centers
    return Embedding(space.title, space.axes, values[:, :width], centers[ids, :width])


def offered_axes(cloud: PointCloud) -> list[str]:
    """The features of a single column, of which any three span a space."""
    offered, fields = offered_features(cloud), cloud.attributes
    names = [name for name in offered if name in fields and fields[name].ndim == 1]
    return list(dict.fromkeys([*"xyz", *(() if cloud.colors is None else HSV_CHANNELS), *names]))


def space_of(shown: Result | RunStep, features: Features, work: Work) -> Space:
    names = list(parse_features(features))
    if isinstance(shown, RunStep):
        cloud, clustered, centers = shown.prepared.cloud, shown.prepared.space, shown.step.centers
        if shown.step.embedding and not names:
            return _of_embedding(shown, shown.step.embedding(work))
        is_own, first_id = shown.space is clustered, shown.selection.first_id
    else:
        cloud, clustered, centers, is_own, first_id = shown.cloud, shown.space, None, True, 0
        if isinstance(shown.algorithm, Spectral) and EMBEDDING in shown.fitted and not names:
            return _of_fitted_embedding(shown)
        if not names or names == list(clustered.weights):
            centers = np.full((shown.segmentation.id_count, len(clustered.column_weights)), np.nan)
            centers[shown.ranking.ids] = shown.feature_centers * clustered.column_weights
    if names and names != list(clustered.weights):
        return _of_chosen(cloud, features)
    space = _of_features(cloud, clustered)
    place = partial(_placed, clustered)
    by_id = None if centers is None else _after(first_id, place(centers))
    return space._replace(centers=by_id, place=place) if is_own else space


def centroids(values: Floats, ids: Labels) -> Floats:
    """By id. They are NaN for an id that has no point in this space."""
    rows = np.flatnonzero((ids >= 0) & np.isfinite(values.sum(axis=1)))
    members, count = ids[rows], int(ids.max(initial=-1)) + 1
    sums = np.column_stack([np.bincount(members, column[rows], count) for column in values.T])
    with np.errstate(invalid="ignore"):
        return np.asarray(sums / np.bincount(members, minlength=count)[:, None])


def _of_embedding(step: RunStep, embedding: Embedding) -> Space:
    title, axes, values, centers = embedding
    by_id = None if centers is None else _after(step.selection.first_id, _padded(centers))
    per_row = partial(step.selection.per_row, values, np.nan)
    return Space(title, axes, EMBEDDING, values, lambda: _padded(per_row()), by_id)


def _of_fitted_embedding(result: Result) -> Space:
    eigenvalues = result.fitted["eigenvalues"]
    vectors = drawn_vectors(len(eigenvalues), int(np.count_nonzero(eigenvalues == 0)))
    axes = tuple(f"eigenvector {number + 1}" for number in vectors)
    title = "Spectral embedding"
    if len(axes) < len(eigenvalues):
        title += f" ({len(axes)} of its {len(eigenvalues):,} coordinates)"
    return Space(
        title, axes, EMBEDDING, result, lambda: _padded(result.fitted[EMBEDDING][:, vectors])
    )


def _of_chosen(cloud: PointCloud, features: Features) -> Space:
    """Each column is stretched to the first one's spread, unless it has a weight."""
    channels = parse_features(features).keys() & {*HSV_CHANNELS} - cloud.attributes.keys()

    def with_channels(part: PointCloud) -> PointCloud:
        if part.colors is None or not channels:
            return part
        return part.with_attributes({name: hsv_channel(part.colors, name) for name in channels})

    # A sample gives the weights, so that a space that is on show already costs no time.
    sample = with_channels(cloud.take(np.arange(0, len(cloud), 1 + len(cloud) // 10_000)))
    chosen = feature_space(sample, features, None)
    space = _of_features(sample, chosen)
    return space._replace(
        source=cloud, values=lambda: _placed(chosen, chosen.values(with_channels(cloud)))
    )


def _of_features(cloud: PointCloud, space: FeatureSpace) -> Space:
    names: list[str] = []
    for name, weight in space.weights.items():
        width = cloud.attributes[name][:1].size if name in cloud.attributes else 1
        own = [f"{name} {number + 1}" for number in range(width)] if width > 1 else [name]
        suffix = "" if weight == 1 else f" × {weight:g}"
        names += [each + suffix for each in _COLUMN_NAMES.get(name, own)]
    kind = name if name in COLOR_TITLES else ""
    title = COLOR_TITLES.get(kind, "Feature space") + ": the radius is the chroma" * (kind == "hsv")
    if len(names) > 3:
        title += f" (3 of {len(names)} dimensions)"
    kind = kind if weight == 1 else ""  # Only then does its usual outline fit.
    axes, weights = tuple(names[_SHOWN]), tuple(space.column_weights[_SHOWN])
    return Space(
        title, axes, kind, cloud, lambda: _placed(space, space.values(cloud)), weights=weights
    )


def _placed(space: FeatureSpace, features: Floats) -> Floats:
    return _padded(features[..., : len(space.column_weights)][..., _SHOWN])


def _padded(values: Floats) -> Floats:
    if values.shape[-1] == 3:
        return np.ascontiguousarray(values, np.float64)
    padded = np.zeros((*values.shape[:-1], 3))
    padded[..., : values.shape[-1]] = values
    return padded


def _after(first_id: int, centers: Floats) -> Floats:
    return np.pad(centers, ((first_id, 0), (0, 0)), constant_values=np.nan)
