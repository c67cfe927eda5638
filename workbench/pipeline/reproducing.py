"""A recipe as the command, or the Python, that runs it."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from workbench.core.parameters import Kind, Parameters
from workbench.core.plugins import is_plugin
from workbench.pipeline.features import features_text
from workbench.pipeline.recipe import Recipe


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def in_flags(recipe: Recipe, default_feature: str) -> str:
    """Such as "DBSCAN with --eps 0.5 --min-samples 10"."""
    return f"{recipe.algorithm.title} with {shlex.join(_recipe_flags(recipe, default_feature))}"


def _recipe_flags(recipe: Recipe, default_feature: str) -> list[str]:
    words = _flags(recipe.algorithm)
    for stage in recipe.stages:
        words += filter(None, [flag(stage.slot), stage.method, *_flags(stage, f"{stage.slot}_")])
    if features := _features(recipe, default_feature):
        words += ["--features", features]
    return words


def as_command(
    recipe: Recipe, default_feature: str, files: Sequence[Path], options: Parameters
) -> str:
    """The recipe's lengths must be in the unit of the files."""
    words = ["workbench", "cluster", recipe.algorithm.command, *map(str, files), *_flags(options)]
    words += [*_recipe_flags(recipe, default_feature), "-o", _output(files)]
    return _joined(words)


def as_python(
    recipe: Recipe, default_feature: str, files: Sequence[Path], options: Parameters
) -> str:
    """The recipe's lengths must be in the unit of the files."""
    paths = str(files[0]) if len(files) == 1 else [str(each) for each in files]
    reading = f"cloud = wb.read({', '.join([repr(paths), *_arguments(options)])})"
    writing = f"result = wb.run(cloud, recipe)\nwb.write({_output(files)!r}, cloud, result)"
    return _script(recipe, default_feature, reading, writing)


def as_track_command(recipe: str, path: Path, options: Parameters, tracking: Parameters) -> str:
    """`recipe` names a preset or a file."""
    words = ["workbench", "track", recipe, str(path), *_flags(options), *_flags(tracking)]
    return _joined([*words, "-o", f"{path.stem}_tracks"])


def as_track_python(
    recipe: Recipe, default_feature: str, path: Path, options: Parameters, tracking: Parameters
) -> str:
    reading = f"sequence = wb.read_sequence({', '.join([repr(str(path)), *_arguments(options)])})"
    call = f"wb.track({', '.join(['sequence', 'recipe', *_arguments(tracking)])})"
    return _script(recipe, default_feature, reading, f"for result in {call}:\n    print(result)")


def _joined(words: list[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _script(recipe: Recipe, default_feature: str, reading: str, running: str) -> str:
    parts = [_call(recipe.algorithm)]
    if recipe.stages:
        parts.append(
            "[\n" + "".join(f"        {_call(each)},\n" for each in recipe.stages) + "    ]"
        )
    if features := _features(recipe, default_feature):
        parts.append(f"features={features!r}")
    plugins = {
        type(each).__module__ for each in (recipe.algorithm, *recipe.stages) if is_plugin(each)
    }
    imports = "".join(f"import {module}\n" for module in sorted(plugins))
    return (
        f"{imports}import workbench as wb\n\n{reading}\n"
        "recipe = wb.Recipe(\n" + "".join(f"    {part},\n" for part in parts) + f")\n{running}\n"
    )


def _output(files: Sequence[Path]) -> str:
    return f"{files[0].stem}_clusters.ply"


def _features(recipe: Recipe, default: str) -> str:
    is_default = dict(recipe.features) in ({}, {default: None}, {default: 1})
    return "" if is_default else features_text(recipe.features)


def _worth_saying(model: Parameters) -> dict[str, object]:
    """The main parameters, and any other that is not at its default.

    A default length is in metres, so one that merely equals it may still need saying.
    """
    return {
        spec.name: value
        for spec in model.specs()
        if (value := getattr(model, spec.name)) is not None and spec.matters_in(model)
        if not spec.advanced or value != spec.default or spec.kind is Kind.LENGTH
    }


def _flags(model: Parameters, prefix: str = "") -> list[str]:
    words = []
    for name, value in _worth_saying(model).items():
        if isinstance(value, bool):
            words.append(flag(prefix + name if value else f"no_{prefix}{name}"))
            continue
        text = (
            ";".join(",".join(map(str, row)) for row in value)
            if isinstance(value, tuple)
            else str(value)
        )
        words += (
            [f"{flag(prefix + name)}={text}"]
            if text.startswith("-")
            else [flag(prefix + name), text]
        )
    return words


def _arguments(model: Parameters) -> list[str]:
    return [f"{name}={value!r}" for name, value in _worth_saying(model).items()]


def _call(model: Parameters) -> str:
    module = type(model).__module__ if is_plugin(model) else "wb"
    return f"{module}.{type(model).__name__}({', '.join(_arguments(model))})"
