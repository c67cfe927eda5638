"""What a recipe asks of the tiles, and the refusal of what they cannot do exactly."""

from dataclasses import dataclass

import numpy as np

from workbench.clustering.dbscan import DBSCAN
from workbench.core.arrays import AnyArray, Floats, Keys, Mask
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.labels import GROUND, LEFT_OUT, NOISE
from workbench.core.setup.model import ORIGIN, Basis, Setup
from workbench.core.setup.validity import finite_rows
from workbench.core.work import Work
from workbench.pipeline.features import POSITIONS, feature_space
from workbench.pipeline.recipe import AutoRecipe, Recipe
from workbench.scale.defaults import TILEABLE
from workbench.spatial.points import Points
from workbench.stages.filters.crop import Crop
from workbench.stages.ground.classification import ClassGround
from workbench.stages.refine.sizes import SizeLimits
from workbench.stages.selection import Selection


def check_tileable(recipe: Recipe) -> None:
    """A stage can be tiled if it judges each point, or each whole cluster, by itself."""
    if isinstance(recipe, AutoRecipe):
        raise WorkbenchError("auto cannot be tiled; give DBSCAN or Euclidean clustering")
    unfit = [
        f'the {stage.slot} stage "{stage.title}"'
        for stage in recipe.stages
        if type(stage) not in (Crop, ClassGround, SizeLimits)
    ]
    if type(recipe.algorithm) not in TILEABLE:
        unfit.insert(0, recipe.algorithm.title)
    names = [name.lower() for name, _ in recipe.features]
    if len(names) > 1 or set(names) - set(POSITIONS):
        unfit.append(f"the features {' and '.join(names)}")
    if unfit:
        raise WorkbenchError(
            f"this cannot be tiled exactly: {', '.join(unfit)}; tiles take DBSCAN or Euclidean "
            "clustering on xyz or xy, with crop, the file's ground class and size limits"
        )


def crops_by_range(recipe: Recipe) -> bool:
    return any(isinstance(s, Crop) and (s.min_range or s.max_range) for s in recipe.stages)


@dataclass(frozen=True)
class Rules:
    """A recipe that can be tiled, in the survey's unit."""

    recipe: Recipe

    @classmethod
    def fitted(cls, recipe: Recipe, probe: PointCloud, setup: Setup, work: Work) -> "Rules":
        is_estimate = setup.basis("sensor") is Basis.INFERRED and setup.sensor != ORIGIN
        if is_estimate and crops_by_range(recipe):
            raise WorkbenchError("in tiles, a crop by range needs --sensor for this scan")
        recipe = recipe.in_unit(unit := setup.unit)
        everything = Selection(probe, Points(probe.xyz))
        stages = [*(s.resolved(everything, work) for s in recipe.preparations), *recipe.refinements]
        return cls(Recipe(recipe.algorithm, stages, recipe.features, unit))

    @property
    def min_samples(self) -> int:
        algorithm = self.recipe.algorithm
        return algorithm.min_samples if isinstance(algorithm, DBSCAN) else 1

    @property
    def ground(self) -> ClassGround | None:
        return next((each for each in self.recipe.stages if isinstance(each, ClassGround)), None)

    def apply(self, cloud: PointCloud, invalid: Mask | None, work: Work) -> tuple[AnyArray, Floats]:
        """Each row's fate, which is NOISE if it is to be clustered, and its place for that."""
        kept = finite_rows(cloud.positions)
        if invalid is not None:
            kept &= ~invalid
        # One part must not infer a sensor of its own.
        vars(cloud)["setup"] = cloud.source.stated_setup()
        for stage in self.recipe.stages:
            if isinstance(stage, Crop):
                result = stage.apply(Selection(cloud, Points(cloud.positions, work)), work)
                assert result.kept is not None
                kept &= result.kept
        fates = np.where(kept, np.int8(NOISE), np.int8(LEFT_OUT))
        if self.ground:
            np.putmask(fates, kept & self.ground.is_ground(cloud), GROUND)
        values = feature_space(cloud, self.recipe.features, None).values(cloud)
        return fates, values if values.shape[1] == 3 else np.pad(values, ((0, 0), (0, 1)))

    def check_counts(self, kept: int, ground: int) -> None:
        if self.ground and kept and not ground:
            raise WorkbenchError(
                f"no point has {self.ground.field} {self.ground.value}; leave out the ground stage"
            )

    def keeps(self, sizes: Keys) -> Mask:
        """Which clusters of these sizes stay."""
        kept = sizes > 0
        for stage in self.recipe.stages:
            if isinstance(stage, SizeLimits):
                kept &= stage.allows(sizes)
        return kept
