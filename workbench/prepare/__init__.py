"""The stages around the clustering. A new one is a module here and a row in the table below."""

from workbench.prepare.class_ground import ClassGround
from workbench.prepare.crop import Crop
from workbench.prepare.crowds import PartPeople
from workbench.prepare.fragments import JoinFragments
from workbench.prepare.normals import Normals
from workbench.prepare.outliers import RadiusOutliers, StatisticalOutliers
from workbench.prepare.peaks import SplitAtPeaks
from workbench.prepare.plane_ground import PlaneGround
from workbench.prepare.rejoin import Rejoin
from workbench.prepare.sizes import SizeLimits
from workbench.prepare.stage import Stage
from workbench.prepare.sweep_ground import SweepGround
from workbench.prepare.terrain_ground import TerrainGround
from workbench.prepare.thin import VoxelThin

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
