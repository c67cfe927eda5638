"""Says what to change when a result looks poor."""

import numpy as np

from workbench.core.cloud import HEIGHT
from workbench.core.parameters import Kind, ParameterSpec
from workbench.core.setup.model import ORIGIN, Basis
from workbench.pipeline.result import Result
from workbench.stages.stage import lacks_ground

_ONE_BLOB, _ONE_BLOB_AMONG_MANY = 0.6, 0.35
_MOSTLY_NOISE = 0.4
_MANY = 50


def hint(result: Result) -> str:
    """A sentence that names the control, or nothing."""
    skipped = [stage for stage in result.recipe.refinements if stage.needs_ground]
    if skipped and not any(HEIGHT in stage.derives for stage in result.recipe.preparations):
        return lacks_ground(skipped)
    advice = _advice(result)
    if advice and any(stage.slot == "ground" for stage in result.recipe.stages):
        # No slider makes up for lengths in the wrong unit, or for ground that is sought sideways.
        setup = result.cloud.setup
        doubts = [setup.parts()[p] for p in ("unit", "up") if setup.basis(p) is Basis.ASSUMED]
        if doubts and setup.kind is None:
            return f"First check the scan's set-up, which assumes {' and '.join(doubts)}. {advice}"
    return advice


def _advice(result: Result) -> str:
    algorithm, sizes = result.algorithm, result.sizes
    specs = [spec for spec in algorithm.specs() if spec.matters_in(algorithm)]
    names = [spec.name for spec in specs]
    lengths = [_named(spec) for spec in specs if spec.kind is Kind.LENGTH][:1]
    counts = [name for name in ("min_samples", "min_cluster_size") if name in names]
    clustered, noise = int(sizes.sum()), result.noise_count
    total = clustered + noise
    if total == 0:
        return _why_nothing_is_left(result)
    if "k" in names:
        return ""
    if noise > _MOSTLY_NOISE * total:
        remedies = [
            *(f"raise {name}" for name in lengths),
            *(f"lower {name}" for name in counts[:1]),
        ]
        if any(stage.slot == "sizes" for stage in result.recipe.stages):
            remedies.append("widen the size limits")
        which = "points" if total == len(result.cloud) else "remaining points"
        return _sentence(f"{noise / total:.0%} of the {which} are noise", remedies)
    is_large = sizes[0] > total * (_ONE_BLOB_AMONG_MANY if len(sizes) > _MANY else _ONE_BLOB)
    # A cluster that was recognised, such as a ceiling, is no blob.
    if is_large and not result.class_of(0):
        remedies = [f"lower {name}" for name in lengths or counts[-1:]]
        has_height = (
            result.space.position_axes == 3 and result.cloud.xyz[:: 1 + total // 999, 2].any()
        )
        if has_height and not any(stage.slot == "ground" for stage in result.recipe.stages):
            remedies.insert(0, "remove the ground")
        elif _largest_hugs_the_sensor(result):
            remedies = ["they are next to the sensor, so add a Crop stage with min_range"]
        return _sentence(f"One cluster holds {sizes[0] / total:.0%} of the points", remedies)
    if len(sizes) > _MANY and clustered < 5 * len(sizes):
        return _sentence(
            "The clusters have only a few points each", [f"raise {n}" for n in lengths]
        )
    return ""


def _why_nothing_is_left(result: Result) -> str:
    if result.ground_count:
        return "There are no objects: every point that reached the ground stage is ground."
    if result.left_out_count > sum(result.cloud.invalid.counts.values()):
        return "The stages leave out every point: widen the crop, or loosen the outlier filter."
    return "No point is a valid measurement: --keep-invalid clusters them anyway."


def _largest_hugs_the_sensor(result: Result) -> bool:
    """As the returns from a vehicle's own roof do."""
    stride = 1 + len(result.ids) // 2000
    ids = result.ids[::stride]
    is_largest = np.isin(ids, result.ranking.ids[:1])
    offsets = result.cloud.positions[::stride] - (result.cloud.setup.sensor or ORIGIN)
    ranges = np.linalg.norm(offsets, axis=1)
    own, others = ranges[is_largest], ranges[(ids >= 0) & ~is_largest]
    return bool(len(own) and len(others) and own.max() < np.median(others) / 4)


def _named(spec: ParameterSpec) -> str:
    """So that it can be found both in the window and among the flags."""
    return spec.name if spec.name in spec.title.lower() else f"{spec.title.lower()} ({spec.name})"


def _sentence(finding: str, remedies: list[str]) -> str:
    return f"{finding}: {' or '.join(remedies)}." if remedies else ""
