"""The ranges over which the sliders of lengths move."""

from typing import NamedTuple

from workbench.core.work import Work
from workbench.document.document import Document
from workbench.pipeline.recipe import Recipe
from workbench.spatial.points import useful_lengths


class Scales(NamedTuple):
    features: tuple[float, float]
    """For the algorithm."""
    space: tuple[float, float]
    """For the stages, whatever the features."""
    features_unit: str


def scales_of(document: Document, recipe: Recipe, work: Work) -> Scales:
    prepared = document.pipeline.prepared(recipe, work)
    features = useful_lengths(prepared.points, work)
    space = useful_lengths(prepared.selection.points, work) if recipe.stages else features
    unit = document.cloud.setup.unit if prepared.space.is_plain_position else ""
    return Scales(features, space, unit)
