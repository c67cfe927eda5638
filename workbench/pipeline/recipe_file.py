"""Recipes as TOML files, and the presets, which are such files."""

import os
import tomllib
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from workbench import formats
from workbench.clustering import ALGORITHMS
from workbench.core.errors import WorkbenchError
from workbench.core.parameters import Kind, ParameterError, Parameters
from workbench.core.resources import RESOURCES
from workbench.pipeline.features import features_text
from workbench.pipeline.recipe import AutoRecipe, Recipe
from workbench.stages import SLOTS
from workbench.stages.stage import Stage

ModelT = TypeVar("ModelT", bound=Parameters)

VERSION = 1
PRESETS = {path.stem: path for path in sorted((RESOURCES / "presets").glob("*.toml"))}
AUTO = "auto"
PRESET_NAMES = (AUTO, *PRESETS)

_LARGEST_FILE = 1 << 22


def load_recipe(name: str | PathLike[str]) -> Recipe:
    """A preset by its name, or a file."""
    if isinstance(name, str) and name.lower() == AUTO:
        return AutoRecipe()
    if isinstance(name, str) and name.lower() in PRESETS:
        return _preset(name.lower())
    if not os.path.isfile(name):
        raise WorkbenchError(f"{name} is neither a file nor a preset ({', '.join(PRESET_NAMES)})")
    return _read_recipe(Path(name))


@cache
def _preset(name: str) -> Recipe:
    return _read_recipe(PRESETS[name])


def _read_recipe(path: Path) -> Recipe:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise WorkbenchError("it is far too large to be one")
        return recipe_from(tomllib.loads(path.read_text("utf-8-sig")))
    except UnicodeDecodeError:
        raise WorkbenchError(f"Cannot read the recipe {path.name}: it is not UTF-8 text") from None
    except (OSError, ValueError, WorkbenchError) as error:
        raise WorkbenchError(f"Cannot read the recipe {path.name}: {error}") from None


def save_recipe(path: str | PathLike[str], recipe: Recipe) -> None:
    import tomli_w

    if not isinstance(recipe, Recipe):
        raise ParameterError("recipe", "should be a wb.Recipe, such as a result's `recipe`")
    if isinstance(recipe, AutoRecipe):
        raise ParameterError("recipe", "auto depends on the scan; save a result's `recipe`")
    with formats.saving(Path(path)) as file:
        tomli_w.dump(table_of(recipe), file)


def table_of(recipe: Recipe) -> dict[str, Any]:
    """Defaults are spelt out, so that the file means the same when they change.

    Default lengths are not if there is no unit: they would then be read in the cloud's.
    """
    recipe = recipe.in_unit(recipe.unit) if recipe.unit else recipe
    head = {"version": VERSION, "unit": recipe.unit, "features": features_text(recipe.features)}
    table: dict[str, Any] = {key: value for key, value in head.items() if value}
    table |= {stage.slot: _values(stage, method=stage.method) for stage in recipe.preparations}
    table["cluster"] = _values(recipe.algorithm, algorithm=recipe.algorithm.command)
    return table | {stage.slot: _values(stage, method=stage.method) for stage in recipe.refinements}


def recipe_from(table: dict[str, Any]) -> Recipe:
    """A mistake is a ParameterError whose name is the key, such as cluster.eps."""
    version = table.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ParameterError("version", f"{version} needs a newer release of this program")
    if version != VERSION:
        raise ParameterError("version", f"the file should begin with version = {VERSION}, unquoted")
    texts, tables = ("unit", "features"), ("cluster", *SLOTS)
    keys = "version", *texts, *tables
    for key, value in table.items():
        if key not in keys:
            raise ParameterError(key, f"no such key; there are {', '.join(keys)}")
        if key in texts and not isinstance(value, str):
            raise ParameterError(key, "should be text in quotes")
        if key in tables and not isinstance(value, dict):
            raise ParameterError(key, f"should be a table, under the heading [{key}]")
    algorithms = {each.command: each for each in ALGORITHMS}
    algorithm = _model("cluster", table.get("cluster", {}), "algorithm", algorithms)
    stages: list[Stage] = [
        _model(slot, table[slot], "method", {each.method: each for each in rivals})
        for slot, rivals in SLOTS.items()
        if slot in table
    ]
    return Recipe(algorithm, stages, table.get("features"), table.get("unit", ""))


def _values(model: Parameters, **kind: str) -> dict[str, Any]:
    values = {
        spec.name: getattr(model, spec.name)
        for spec in model.specs()
        if spec.matters_in(model)
        if spec.kind is not Kind.LENGTH or spec.name in model.model_fields_set
    }
    return {key: value for key, value in (kind | values).items() if value not in (None, "")}


def _model(heading: str, table: dict[str, Any], key: str, kinds: dict[str, type[ModelT]]) -> ModelT:
    """The kind that `key` names, or else the first. Text is taken in any letter case."""
    values, first = dict(table), next(iter(kinds))
    foreign = values.keys() - kinds[first].model_fields.keys()
    if key not in values and any(foreign & kind.model_fields.keys() for kind in kinds.values()):
        raise ParameterError(f"{heading}.{key}", f"is missing; it is one of {', '.join(kinds)}")
    name = str(values.pop(key, first)).lower() if first else ""  # A lone stage has no method.
    if name not in kinds:
        raise ParameterError(
            f"{heading}.{key}", f"should be one of {', '.join(kinds)}, not {name!r}"
        )
    for spec in kinds[name].specs():
        if isinstance(given := values.get(spec.name), str):
            values[spec.name] = spec.from_text(given)
    try:
        return kinds[name](**values)
    except ParameterError as error:
        raise ParameterError(f"{heading}.{error.name}", error.problem) from None
