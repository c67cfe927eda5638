"""The stages around the clustering. A new one is a module here and a row in the table below."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from workbench.core.errors import WorkbenchError
from workbench.core.plugins import RESERVED, Registry, check_name, check_unused, checked_class
from workbench.stages.filters.color_sampling import ColorSampling
from workbench.stages.filters.crop import Crop
from workbench.stages.filters.downsampling import VoxelThin
from workbench.stages.filters.normals import Normals
from workbench.stages.filters.outliers import RadiusOutliers, StatisticalOutliers
from workbench.stages.ground.classification import ClassGround
from workbench.stages.ground.forest_floor import ForestFloor
from workbench.stages.ground.plane import PlaneGround
from workbench.stages.ground.sweep import SweepGround
from workbench.stages.ground.terrain import TerrainGround
from workbench.stages.indoor.shell import RoomShell
from workbench.stages.refine.ego import RemoveEgo
from workbench.stages.refine.fragments import JoinFragments
from workbench.stages.refine.objects.classify import ClassifyObjects
from workbench.stages.refine.occlusion import Rejoin
from workbench.stages.refine.pedestrians import PartPeople
from workbench.stages.refine.sieve import Sieve
from workbench.stages.refine.sizes import SizeLimits
from workbench.stages.refine.sparse import ClusterSparse
from workbench.stages.refine.watershed import SplitAtPeaks
from workbench.stages.stage import Preparation, Refinement, Stage

_BUILT_IN: tuple[type[Stage], ...] = (
    Crop,
    StatisticalOutliers,
    RadiusOutliers,
    PlaneGround,
    SweepGround,
    TerrainGround,
    ForestFloor,
    ClassGround,
    RoomShell,
    VoxelThin,
    ColorSampling,
    Normals,
    RemoveEgo,
    Rejoin,
    JoinFragments,
    PartPeople,
    SplitAtPeaks,
    Sieve,
    ClusterSparse,
    SizeLimits,
    ClassifyObjects,
)
"""In the order in which they run. The first of a slot is its default."""

_BUILT_IN_SLOTS = [stage.slot for stage in _BUILT_IN]


def in_run_order(stages: Iterable[Stage]) -> tuple[Stage, ...]:
    """In the order of the table, but with a crop after the stages whose fields it uses."""
    ordered = sorted(stages, key=lambda stage: run_order(type(stage)))
    if ordered and isinstance(crop := ordered[0], Crop):
        needed = [isinstance(each, Preparation) and crop.uses(each.derives) for each in ordered]
        ordered.insert(max((i for i, each in enumerate(needed) if each), default=0), ordered.pop(0))
    return tuple(ordered)


def passes(stages: Sequence[Preparation]) -> tuple[Preparation, ...]:
    """What runs for these ordered stages. A crop that has to wait applies its other limits first.

    Otherwise a condition on the height would change the region in which the ground is sought.
    """
    derived = [name for stage in stages for name in stage.derives]
    early = (each.without(derived) for each in stages[1:] if isinstance(each, Crop))
    return *(each for each in early if each != Crop()), *stages


def run_order(kind: type[Stage]) -> tuple[float, str]:
    """A sort key. A plug-in's own slot runs just before downsampling, or the size filter."""
    if kind.slot in _BUILT_IN_SLOTS:
        return _BUILT_IN_SLOTS.index(kind.slot), ""
    successor = VoxelThin if issubclass(kind, Preparation) else SizeLimits
    return _BUILT_IN.index(successor) - 0.5, kind.slot


def _checked(plugin: object, others: Sequence[type[Stage]]) -> type[Stage]:
    kind: type[Stage] = checked_class(plugin, (Preparation, Refinement), "slot")
    check_unused("slot", kind.slot, RESERVED)
    if kind.method:
        check_name("method", kind.method)
    for other in (each for each in others if each.slot == kind.slot):
        if not other.method or issubclass(other, Preparation) != issubclass(kind, Preparation):
            check_unused("slot", kind.slot, [other.slot])
        if not kind.method:
            raise WorkbenchError(
                f"it needs a method, since other stages have the slot {kind.slot!r}"
            )
        check_unused("method", kind.method, [other.method])
    check_unused("title", kind.title, (each.title for each in others))
    return kind


class _Slots(Mapping[str, tuple[type[Stage], ...]]):
    """Unlike a dictionary, this loads no plug-in until it is read."""

    def __getitem__(self, slot: str) -> tuple[type[Stage], ...]:
        if kinds := tuple(each for each in STAGES if each.slot == slot):
            return kinds
        raise KeyError(slot)

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(each.slot for each in sorted(STAGES, key=run_order)))

    def __len__(self) -> int:
        return len({each.slot for each in STAGES})


STAGES = Registry("workbench.stages", _checked, _BUILT_IN)
SLOTS = _Slots()
"""The stages of each slot. The slots are in the order in which they run."""
