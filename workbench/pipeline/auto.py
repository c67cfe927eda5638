"""`auto`: chooses a recipe for a scan, says why, and names the alternatives."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from workbench.clustering.choosing import choose_algorithm
from workbench.clustering.crowns import BuildingsAndTrees
from workbench.core.cloud import PointCloud
from workbench.core.setup.land import shows_bare_ground
from workbench.core.setup.model import Basis, ScanKind, as_vector, levelled
from workbench.core.setup.planes import evened, large_planes, supporting_plane
from workbench.core.units import METRES_IN
from workbench.core.wording import rounded
from workbench.core.work import Work
from workbench.pipeline.prepared import Prepared
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.recipe_file import load_recipe
from workbench.stages.ground.plane import PlaneGround
from workbench.stages.ground.terrain import TerrainGround
from workbench.stages.stage import Preparation

PLAIN = "Plain clustering"

_SUITED = {
    ScanKind.SWEEP: ("driving", "indoor"),
    ScanKind.TABLE: ("tabletop", "indoor"),
    ScanKind.ROOM: ("indoor", "tabletop"),
    ScanKind.DEPTH_VIEW: ("indoor", "tabletop"),
    ScanKind.AIRBORNE: ("airborne", "forest"),
    ScanKind.STEMS: ("stems", "forest"),
    ScanKind.PICTURE: ("picture",),
}
"""The preset for each kind of scan, and the one for the kind that it is most easily taken for."""

_SAMPLE, _FEWEST_POINTS = 8000, 1000
_OUTDOORS = 15, 1000
"""The size in metres of a scene whose ground may be uneven. Larger numbers may be millimetres."""
_UNEVEN = 0.1
_LEVEL = np.cos(np.radians(35))


class Alternative(NamedTuple):
    title: str
    recipe: Recipe


@dataclass(frozen=True)
class Choice:
    """What `auto` has made of a scan. As text, it says in one line what it chose and assumed."""

    recipe: Recipe
    preset: str | None
    """It is None for a scan of no known kind."""
    sentence: str
    alternatives: tuple[Alternative, ...]

    def __str__(self) -> str:
        return self.sentence


def suited_presets(cloud: PointCloud) -> tuple[str, ...]:
    """The presets for this kind of scan, best first. There are none for an unknown kind."""
    return _SUITED[kind] if (kind := cloud.setup.kind) else ()


def choose(cloud: PointCloud, prepare: Callable[[Recipe], Prepared], work: Work) -> Choice:
    """`prepare` caches the stages that the choice needs, so the run does not repeat them."""
    if not (names := suited_presets(cloud)):
        return _for_unknown_kind(cloud, prepare, work)
    unit, kind = cloud.setup.unit, cloud.setup.kind
    is_forest = kind is ScanKind.AIRBORNE and not _has_buildings(unit, prepare, work)
    names = names[::-1] if is_forest else names
    best, *others = (
        Alternative(f"{n.capitalize()} preset", load_recipe(n).in_unit(unit)) for n in names
    )
    assumed = "" if kind is ScanKind.PICTURE else _assumptions(cloud)
    seen = f"{kind} with no buildings" if is_forest else kind
    sentence = f"Chose the {names[0]} preset, as this looks like {seen}{assumed}."
    plain = Alternative(PLAIN, Recipe().in_unit(unit))
    return Choice(best.recipe, names[0], sentence, (*others, plain))


def _has_buildings(unit: str, prepare: Callable[[Recipe], Prepared], work: Work) -> bool:
    recipe = load_recipe("airborne").in_unit(unit)
    assert isinstance(recipe.algorithm, BuildingsAndTrees)
    points = prepare(recipe).points
    return len(points) > 0 and recipe.algorithm.finds_buildings(points, work)


def _for_unknown_kind(
    cloud: PointCloud, prepare: Callable[[Recipe], Prepared], work: Work
) -> Choice:
    unit, stages = cloud.setup.unit, _ground_stages(cloud)
    plain = Recipe(stages=stages, unit=unit).in_unit(unit)
    if len(points := prepare(plain).points) == 0:
        return Choice(plain, None, "No points are left to choose an algorithm for.", ())
    algorithm, reason, runners_up = choose_algorithm(points, work)
    rivals = [each for each in runners_up if each.title != algorithm.title]
    best, *others = (
        Alternative(each.title, Recipe(each, stages, unit=unit).in_unit(unit))
        for each in (algorithm, *rivals[:2])
    )
    if not stages:
        return Choice(best.recipe, None, f"Chose {best.title}, as {reason}.", tuple(others))
    is_terrain = isinstance(stages[0], TerrainGround)
    surface = f"ground{_assumptions(cloud)}" if is_terrain else "plane that the objects stand on"
    sentence = f"Set aside the {surface}, and chose {best.title}, as {reason}."
    keeping = Alternative("Keep the ground", Recipe(algorithm, unit=unit).in_unit(unit))
    return Choice(best.recipe, None, sentence, (*others[:1], keeping))


def _assumptions(cloud: PointCloud) -> str:
    setup = cloud.setup
    parts = [setup.parts()[p] for p in ("unit", "up") if setup.basis(p) is not Basis.STATED]
    return f" (assuming {' and '.join(parts)})" if parts else ""


def _ground_stages(cloud: PointCloud) -> list[Preparation]:
    """The stage that removes the supporting surface, if the scan shows one around its objects."""
    if cloud.valid_count < _FEWEST_POINTS:
        return []
    setup, sample = cloud.setup, cloud.sample(_SAMPLE)
    low, high = np.quantile(sample, [0.005, 0.995], axis=0)
    sample = sample.compress(((low <= sample) & (sample <= high)).all(axis=1), axis=0)
    if not (high > low).all() or len(sample) < _FEWEST_POINTS / 2:
        return []
    size = float(np.linalg.norm(high - low))
    # The objects of a long street are low beside its length.
    height = np.ptp(sample @ np.linalg.eigh(np.cov(sample.T))[1][:, 0])
    band = float(np.clip(height / 15, size / 2000, size / 100))
    metres = METRES_IN[setup.unit or "m"]
    is_outdoors = size * metres > _OUTDOORS[0] and (bool(setup.unit) or size < _OUTDOORS[1])
    even = evened(sample, band)
    if planes := list(large_planes(even, band, np.random.default_rng(0))):
        plane, bears = supporting_plane(planes, even, band, setup.known_up, setup.sensor, False)
        heights = plane.heights(even)
        if (
            bears
            and np.mean(heights < -4 * band) < 0.05
            and shows_bare_ground(levelled(even, as_vector(plane.normal)))
        ):
            # This is three standard deviations of normal noise.
            thickness = 4.5 * float(np.median(abs(heights[abs(heights) < band])))
            if is_outdoors and thickness * metres > _UNEVEN and plane.normal @ setup.up > _LEVEL:
                return [TerrainGround()]
            return [PlaneGround(distance=rounded(max(thickness, band / 10), 2))]
    has_terrain = is_outdoors and setup.known_up and shows_bare_ground(levelled(even, setup.up))
    return [TerrainGround()] if has_terrain else []
