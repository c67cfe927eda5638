"""The stages around the clustering. A new one is a module here and a row in the table below."""

from workbench.stages.filters.crop import Crop
from workbench.stages.filters.downsampling import VoxelThin
from workbench.stages.filters.normals import Normals
from workbench.stages.filters.outliers import RadiusOutliers, StatisticalOutliers
from workbench.stages.ground.classification import ClassGround
from workbench.stages.ground.plane import PlaneGround
from workbench.stages.ground.sweep import SweepGround
from workbench.stages.ground.terrain import TerrainGround
from workbench.stages.refine.fragments import JoinFragments
from workbench.stages.refine.occlusion import Rejoin
from workbench.stages.refine.pedestrians import PartPeople
from workbench.stages.refine.sizes import SizeLimits
from workbench.stages.refine.watershed import SplitAtPeaks
from workbench.stages.stage import Stage

STAGES: tuple[type[Stage], ...] = (
    Crop,
    StatisticalOutliers,
    RadiusOutliers,
    PlaneGround,
    SweepGround,
    TerrainGround,
    ClassGround,
    VoxelThin,
    Normals,
    Rejoin,
    PartPeople,
    JoinFragments,
    SplitAtPeaks,
    SizeLimits,
)
"""In the order in which they run. The first of a slot is its default."""

SLOTS = {
    slot: tuple(each for each in STAGES if each.slot == slot)
    for slot in (stage.slot for stage in STAGES)
}
