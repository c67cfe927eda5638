"""Cropping: the crop box, pass-through and conditional filters of other libraries, in one."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from workbench.core.arrays import AnyArray, Floats, Mask
from workbench.core.cloud import HEIGHT, PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.parameters import Length, ParameterError, parameter
from workbench.core.setup.model import ORIGIN
from workbench.core.work import Work
from workbench.stages.selection import Selection, StageResult
from workbench.stages.stage import Preparation

Coordinate = Annotated[float, Field(ge=-1e100, le=1e100)]

_AXES = {"x": 0, "y": 1, "z": 2}


def _limit(side: str, what: str, title: str, advanced: bool = False) -> Any:
    text = f"Remove the points whose {what} is {side} this value"
    return parameter(None, text, title=title, advanced=advanced, unset="Off")


class Crop(Preparation):
    """Keeps the points that are within all the given limits, or exactly on one.

    Coordinates are those of the file. The range is the distance from the sensor, or from the origin
    if the set-up has no sensor. A condition on a field that another stage derives, such as
    `height_above_ground<2`, is applied after that stage. Time is linear in the number of points.

    >>> recipe = wb.Recipe(stages=[wb.Crop(max_range=40, where="intensity>0.2")])
    """

    slot = "crop"
    title = "Crop"
    advice = "Removes the points outside a box, a height or range limit, or a condition on a field."

    min_z: Coordinate | None = _limit("below", "z", "Minimum z")
    max_z: Coordinate | None = _limit("above", "z", "Maximum z")
    min_range: Length | None = _limit("below", "distance from the sensor", "Minimum range")
    max_range: Length | None = _limit("above", "distance from the sensor", "Maximum range")
    min_x: Coordinate | None = _limit("below", "x", "Minimum x", advanced=True)
    max_x: Coordinate | None = _limit("above", "x", "Maximum x", advanced=True)
    min_y: Coordinate | None = _limit("below", "y", "Minimum y", advanced=True)
    max_y: Coordinate | None = _limit("above", "y", "Maximum y", advanced=True)
    where: str | None = parameter(
        None,
        "Keep only the points that meet this, such as classification=5,6 and height_above_ground<2",
        title="Condition",
        unset="Off",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        for what in ("x", "y", "z", "range"):
            low, high = getattr(self, f"min_{what}"), getattr(self, f"max_{what}")
            if low is not None and high is not None and low > high:
                raise ParameterError(f"min_{what}", f"{low:g} is above max_{what}, {high:g}")
        _conditions(self.where)
        return self

    @property
    def halo(self) -> float:
        return 0

    @property
    def needs_setup(self) -> bool:
        return bool(self.min_range or self.max_range)

    def uses(self, fields: Collection[str]) -> bool:
        return any(name.lower() in fields for name, _, _ in _conditions(self.where))

    def without(self, fields: Collection[str]) -> "Crop":
        """A copy without the conditions on these fields."""
        parts = (part for part in _parts(self.where) if not Crop(where=part).uses(fields))
        return self.replace(where=" and ".join(parts) or None)

    def slider_ranges(self, cloud: PointCloud) -> Mapping[str, tuple[float, float]]:
        if len(sample := cloud.sample(5000)) == 0:
            return {}
        values = *cloud.frame.to_source(sample).T, _ranges(sample, cloud)
        columns = zip(("x", "y", "z", "range"), values, strict=True)
        ranges = {what: tuple(np.quantile(each, [0.001, 0.999]).tolist()) for what, each in columns}
        return {f"{side}_{what}": ranges[what] for what in ranges for side in ("min", "max")}

    def apply(self, selection: Selection, work: Work) -> StageResult:
        cloud, kept = selection.cloud, np.ones(len(selection.cloud), np.bool_)
        for axis, what in enumerate(("x", "y", "z", "range")):
            low, high = getattr(self, f"min_{what}"), getattr(self, f"max_{what}")
            if low is not None or high is not None:
                values = cloud.xyz[:, axis] if axis < 3 else _ranges(cloud.positions, cloud)
                kept &= values >= (-np.inf if low is None else low)
                kept &= values <= (np.inf if high is None else high)
                work.check()
        for name, relation, numbers in _conditions(self.where):
            axis = _AXES.get(name.lower(), -1)
            values = _field(name, selection) if axis < 0 else cloud.xyz[:, axis]
            kept &= _meets_condition(values, relation, numbers)
        return StageResult(selection.of_points(kept))


def _ranges(positions: Floats, cloud: PointCloud) -> Floats:
    sensor = cloud.setup.sensor or ORIGIN
    offsets = positions - sensor if any(sensor) else positions
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", offsets, offsets)))


def _field(name: str, selection: Selection) -> AnyArray:
    cloud = selection.cloud
    if name.lower() == HEIGHT and HEIGHT not in {*selection.derived, *cloud.attributes}:
        raise WorkbenchError(f"a crop by {HEIGHT} needs a ground stage")
    return (cloud.with_attributes(selection.derived) if selection.derived else cloud).numbers(name)


def _parts(text: str | None) -> list[str]:
    return [*filter(str.strip, re.split(r"(?i)\s+and\s+", text or ""))]


def _conditions(text: str | None) -> list[tuple[str, str, list[float]]]:
    conditions = []
    for part in _parts(text):
        try:
            name, relation, listed = re.split(r"\s*(==?|!=|<=?|>=?)\s*", part.strip())
            numbers = [float(each) for each in listed.split(",")]
        except ValueError:
            numbers = []
        if not numbers or np.isnan(numbers).any() or (len(numbers) > 1 and relation[0] in "<>"):
            raise ParameterError(
                "where", f"should be like class=5,6 or intensity>0.2, not {part!r}"
            )
        conditions.append((name, relation, numbers))
    return conditions


def _meets_condition(values: AnyArray, relation: str, numbers: list[float]) -> Mask:
    compare = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
    if relation in compare:
        return np.asarray(compare[relation](values, numbers[0]))
    # Each number is compared separately, so that 0.1 is compared in the precision of the field.
    matches = np.any([values == number for number in numbers], axis=0)
    return np.asarray(~matches if relation == "!=" else matches)
