"""Which recipes are local, so that tiles can run them."""

from workbench.core.errors import WorkbenchError
from workbench.pipeline.features import POSITIONS
from workbench.pipeline.recipe import Recipe


def check_tileable(recipe: Recipe, context: str = "") -> None:
    """Refuses a recipe in which a point's label can depend on points at any distance."""
    unfit = [f'the {s.slot} stage "{s.title}"' for s in recipe.stages if not s.is_tileable]
    unfit += [] if recipe.algorithm.is_tileable() else [recipe.algorithm.title]
    names = [name.lower() for name, _ in recipe.features]
    if names and not POSITIONS.keys() & names:
        unfit.append(f"clustering on {' and '.join(names)} without xyz or xy")
    if unfit:
        *others, last = unfit
        parts = f"{', '.join(others)} and {last} need" if others else f"{last} needs"
        raise WorkbenchError(f"{context}this cannot be tiled: {parts} the whole cloud at once")
