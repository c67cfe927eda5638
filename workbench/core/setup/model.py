"""The set-up itself, and the options with which a user states it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

from workbench.core.arrays import Floats
from workbench.core.parameters import Parameters, parameter

Vector = tuple[float, float, float]

ORIGIN: Vector = (0.0, 0.0, 0.0)
Z: Vector = (0.0, 0.0, 1.0)
UP_AXES: Mapping[str, Vector] = {
    "+z": Z,
    "-z": (0.0, 0.0, -1.0),
    "+y": (0.0, 1.0, 0.0),
    "-y": (0.0, -1.0, 0.0),
    "+x": (1.0, 0.0, 0.0),
    "-x": (-1.0, 0.0, 0.0),
}


class Basis(StrEnum):
    """How a part of the set-up is known."""

    STATED = "stated"
    """The file or the user has stated it."""
    INFERRED = "inferred"
    ASSUMED = "assumed"


class ScanKind(StrEnum):
    SWEEP = "a LiDAR sweep"
    TABLE = "objects on a table"
    AIRBORNE = "an airborne scan"
    STEMS = "trees seen from below"
    ROOM = "a room"
    DEPTH_VIEW = "a depth camera's view"
    PICTURE = "a picture"


@dataclass(frozen=True)
class Setup:
    """Stages and boxes use this set-up. Its vectors are in the frame of the cloud's `positions`."""

    unit: str = ""
    """It is empty if the unit is unknown. Default lengths then assume metres."""
    up: Vector = Z
    sensor: Vector | None = None
    """It is None unless the scan was clearly taken from one position."""
    kind: ScanKind | None = None
    bases: Mapping[str, Basis] = field(default_factory=dict)
    """How "unit", "up" and "sensor" are known. Those that are only assumed have no entry."""

    def basis(self, part: str) -> Basis:
        return self.bases.get(part, Basis.ASSUMED)

    @property
    def known_up(self) -> Vector | None:
        return None if self.basis("up") is Basis.ASSUMED else self.up

    def parts(self) -> dict[str, str]:
        """Describe the unit, the up direction and the sensor, each in a few words."""
        up = f"{up_text(self.up)} up"
        if self.up not in UP_AXES.values():
            name, axis = max(UP_AXES.items(), key=lambda each: np.dot(each[1], self.up))
            up = f"up {np.degrees(np.arccos(min(np.dot(axis, self.up), 1))):.0f}° from {name}"
        parts = {"unit": self.unit or "m", "up": up}
        if self.sensor is not None:
            place = ", ".join(f"{round(each, 2) + 0.0:.10g}" for each in self.sensor)
            parts["sensor"] = f"sensor at {'the origin' if self.sensor == ORIGIN else place}"
        return parts

    def __str__(self) -> str:
        return ", ".join(f"{text} ({self.basis(part)})" for part, text in self.parts().items())


def as_vector(values: Floats) -> Vector:
    x, y, z = (values + 0.0).tolist()
    return x, y, z


def _three_numbers(text: str) -> Floats | None:
    words = text.replace("−", "-").strip(" ()[]").replace(",", " ").split()
    try:
        values = np.array(words, np.float64)
    except ValueError:
        return None
    return values if len(values) == 3 and (abs(values) < 1e100).all() else None


def parse_place(text: str) -> Vector:
    if (values := _three_numbers(text)) is None:
        raise ValueError("should be one position, as x,y,z")
    return as_vector(values)


def parse_up(text: str) -> Vector:
    """Parse an axis such as "-y" or "z", or three numbers."""
    name = text.strip().lower().replace("−", "-")
    if axis := UP_AXES.get(name) or UP_AXES.get(f"+{name}"):
        return axis
    if (values := _three_numbers(text)) is None or not values.any():
        raise ValueError("should be an axis such as +z or -y, or a direction such as 0,-0.5,0.9")
    return as_vector(values / np.hypot.reduce(values))


def up_text(up: Vector) -> str:
    """Write the direction as text that `parse_up` can read."""
    names = (name for name, axis in UP_AXES.items() if axis == up)
    return next(names, ",".join(f"{each:.6g}" for each in up))


def level_axes(up: Vector) -> Floats:
    """Return a rotation matrix whose rows are two horizontal directions and the up direction."""
    x, y, z = up
    north = np.array([0, z, -y] if abs(x) < 0.9 else [-z, 0, x])
    a, b, c = (north / np.hypot.reduce(north)).tolist()
    east = b * z - c * y, c * x - a * z, a * y - b * x
    return np.array([[each + 0.0 for each in row] for row in (east, (a, b, c), up)])


def levelled(positions: Floats, up: Vector) -> Floats:
    """Rotate about the origin so that z is up. If z is up already, nothing is copied."""
    if up == Z:
        return positions
    return np.asarray(np.einsum("...j,kj->...k", positions, level_axes(up), order="C"))


def _as_text(given: object) -> str:
    is_sequence = isinstance(given, tuple | list | np.ndarray)
    return ",".join(map(str, np.ravel(np.array(given, object)))) if is_sequence else str(given)


def _checked_up(given: object) -> str | None:
    return None if given is None else up_text(parse_up(_as_text(given)))


def _checked_place(given: object) -> str | None:
    if given is None:
        return None
    return ",".join(str(each).removesuffix(".0") for each in parse_place(_as_text(given)))


UnitName = Literal["m", "cm", "mm", "km", "ft", "US ft", "in", "deg"]


class SetupOptions(Parameters):
    """An option that is not given comes from the file, or else from the geometry."""

    unit: UnitName | None = parameter(
        None, "The unit of the coordinates; deg means longitude and latitude, with z in metres"
    )
    up: Annotated[str, BeforeValidator(_checked_up)] | None = parameter(
        None, "Which way is up: an axis such as +z or -y, or a direction as x,y,z"
    )
    sensor: Annotated[str, BeforeValidator(_checked_place)] | None = parameter(
        None, "Where the sensor stood, as x,y,z in the file's coordinates"
    )
    keep_invalid: bool = parameter(
        False,
        "Also cluster missing returns at 0,0,0, and LAS points that are withheld or classed as "
        "noise",
        title="Keep invalid points",
        advanced=True,
    )

    def setup_values(self) -> dict[str, Any]:
        """Return the values of these options, without those that a subclass adds."""
        return {name: getattr(self, name) for name in SetupOptions.model_fields}
