"""How a command ends: with lines for people, or with JSON for programs."""

import json
from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from workbench.core.cloud import PointCloud
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.recipe_file import table_of

Facts = dict[str, Any]


def conclude(
    arguments: Namespace,
    facts: Callable[[], Facts],
    lines: Iterable[object],
    written: Iterable[Path],
) -> None:
    """Empty lines are left out."""
    if arguments.json:
        print(json.dumps(facts() | {"written": [*map(str, written)]}))
    else:
        print(*filter(None, lines), *(f"Wrote {path}" for path in written), sep="\n")


def recipe_facts(recipe: Recipe) -> Facts:
    return {
        "algorithm": recipe.algorithm.command,
        "parameters": recipe.algorithm.model_dump(),
        "recipe": table_of(recipe),
    }


def setup_facts(cloud: PointCloud) -> Facts:
    setup = cloud.setup
    parts = {"unit": setup.unit or None, "up": setup.up, "sensor": setup.sensor}
    bases = {f"{part}_basis": setup.basis(part) for part in parts}
    return {"setup": parts | bases, "invalid": dict(cloud.invalid.counts)}
