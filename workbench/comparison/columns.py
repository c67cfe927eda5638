"""What a grid compares: algorithms, recipes, the values of a parameter, or k-means' starts."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from workbench.clustering import ALGORITHMS
from workbench.clustering.algorithm import Algorithm
from workbench.clustering.kmeans import KMeans
from workbench.core.parameters import Kind, ParameterError, ParameterSpec
from workbench.core.wording import rounded
from workbench.formats.common.files import AnyPath
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.recipe_file import PRESET_NAMES, load_recipe

Setting = Algorithm | Recipe | AnyPath
Settings = Setting | Iterable[Setting] | Mapping[str, Setting]

_FACTORS = 0.25, 0.5, 1, 2, 4


class Column(NamedTuple):
    title: str
    recipe: Recipe
    starts_from_truth: bool = False
    """Whether the algorithm is given the centroids of the true clusters as its `centers`."""


def algorithm_columns() -> list[Column]:
    """The algorithms for any kind of data, with their defaults."""
    return [Column(kind.title, Recipe(kind())) for kind in ALGORITHMS if not kind.needs_positions]


def preset_column(name: str) -> Column:
    return Column(f"{name.capitalize()} preset", load_recipe(name))


def start_columns(recipe: Recipe | None = None) -> list[Column]:
    """The six initialisations of k-means, and given centroids: the recipe's, or the true ones."""
    recipe = recipe if recipe and type(recipe.algorithm) is KMeans else Recipe(KMeans())
    kmeans = recipe.algorithm
    assert isinstance(kmeans, KMeans)
    k = len(kmeans.centers) if kmeans.centers else kmeans.k
    (init,) = (spec for spec in KMeans.specs() if spec.name == "init")
    columns = [
        Column(name, with_values(recipe, init=name, k=k, centers=None)) for name in init.choices
    ]
    if kmeans.centers:
        return [*columns, Column("placed by hand", recipe)]
    return [*columns, Column("true centroids", recipe, starts_from_truth=True)]


def variable_parameters(algorithm: Algorithm) -> list[ParameterSpec]:
    """Those for which `varied_columns` has values, given an algorithm that is resolved."""
    return [
        spec
        for spec in algorithm.specs()
        if spec.matters_in(algorithm) and len(_values(spec, getattr(algorithm, spec.name))) > 1
    ]


def varied_columns(recipe: Recipe, used: Algorithm, spec: ParameterSpec) -> list[Column]:
    """The recipe with each choice of a parameter, or with numbers about the one that was used."""
    columns = []
    for value in _values(spec, getattr(used, spec.name)):
        try:
            columns.append(
                Column(f"{spec.name} {value}", with_values(recipe, **{spec.name: value}))
            )
        except ParameterError:  # It is out of range, or at odds with another parameter.
            continue
    return columns


def _values(spec: ParameterSpec, used: object) -> list[object]:
    if spec.kind in (Kind.CHOICE, Kind.FLAG):
        return list(spec.choices or (False, True))
    if not isinstance(used, int | float):
        return []
    if spec.kind is Kind.INTEGER and spec.name in ("k", "seed"):
        first = max(int(used) - 2, int(spec.minimum or 0))
        return list(range(first, first + len(_FACTORS)))
    whole = spec.kind is Kind.INTEGER
    return list(dict.fromkeys(round(used * f) if whole else rounded(used * f) for f in _FACTORS))


def with_values(recipe: Recipe, **values: object) -> Recipe:
    if not values:
        return recipe
    algorithm = recipe.algorithm.replace(**values)
    return Recipe(algorithm, recipe.stages, recipe.features, recipe.unit)


def columns_of(settings: Settings) -> list[Column]:
    """A mapping gives the titles."""
    if isinstance(settings, Mapping):
        return [
            column._replace(title=str(title))
            for title, setting in settings.items()
            for column in _columns(setting)
        ]
    if isinstance(settings, Algorithm | str) or not isinstance(settings, Iterable):
        return _columns(settings)
    return [column for setting in settings for column in _columns(setting)]


def _columns(setting: Setting) -> list[Column]:
    if isinstance(setting, str):
        return _named(setting)
    if isinstance(setting, os.PathLike):
        return [Column(Path(setting).stem, load_recipe(setting))]
    recipe = setting if isinstance(setting, Recipe) else Recipe(setting)
    algorithm = recipe.algorithm
    given = [
        f"{spec.name} {getattr(algorithm, spec.name)}"
        for spec in algorithm.specs()
        if spec.name in algorithm.model_fields_set and spec.kind is not Kind.POSITIONS
        if getattr(algorithm, spec.name) is not None
    ]
    return [Column(", ".join([algorithm.title, *given]), recipe)]


def _named(text: str) -> list[Column]:
    """Such as "all", "starts", "driving", "mine.toml", "dbscan" or "kmeans:k=3,init=random"."""
    name, _, assignments = (part.strip() for part in text.partition(":"))
    groups = {"all": algorithm_columns, "starts": start_columns}
    if group := groups.get(text.lower()):
        return group()
    if text.lower() in PRESET_NAMES:
        return [preset_column(text.lower())]
    kind = next((each for each in ALGORITHMS if each.command == name.lower()), None)
    if kind is None and (Path(text).suffix.lower() == ".toml" or os.path.isfile(text)):
        return _columns(Path(text))
    if kind is None:
        known = ", ".join([*groups, *(each.command for each in ALGORITHMS), *PRESET_NAMES])
        raise ParameterError("across", f"should be a recipe file or one of {known}, not {text!r}")
    specs, values = {spec.name: spec for spec in kind.specs()}, {}
    for assignment in filter(None, assignments.split(",")):
        key, _, value = (part.strip() for part in assignment.partition("="))
        key = key.lower().replace("-", "_")
        values[key] = specs[key].from_text(value) if key in specs else value
    try:
        return _columns(kind(**values))
    except ParameterError as error:
        raise ParameterError("across", f"{name}: {error}") from None
