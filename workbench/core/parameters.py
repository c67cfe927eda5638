"""Parameters are declared once. Panels, flags, recipe keys and the reference follow from that."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

# Squares of lengths are compared, and these bounds keep them within float64.
Length = Annotated[float, Field(ge=1e-100, le=1e100, json_schema_extra={"length": True})]
Count = Annotated[int, Field(ge=1, le=10**9)]
Seed = Annotated[int, Field(ge=0, le=10**9)]
Positions = Annotated[
    tuple[tuple[float, ...], ...],
    BeforeValidator(lambda rows: rows.tolist() if isinstance(rows, np.ndarray) else rows),
    Field(min_length=1, json_schema_extra={"positions": True}),
]

_NULL = {"type": "null"}
_PLAIN_FIELD: dict[str, Any] = {"slider": None, "advanced": False, "only_if": {}, "unset": "Auto"}
"""The hints of a field that was declared without `parameter`."""


def parameter(
    default: object,
    help: str,
    *,
    title: str | None = None,
    slider: tuple[float, float] | None = None,
    advanced: bool = False,
    only_if: Mapping[str, tuple[object, ...]] | None = None,
    unset: str = "Auto",
) -> Any:
    """Declare a field of a `Parameters` model. `unset` is the word for a value of None.

    `slider` is the slider's range, which a length takes from the cloud instead. `advanced` puts the
    control under "More options". `only_if` shows it only while other fields have certain values.
    """
    hints = {"slider": slider, "advanced": advanced, "only_if": only_if or {}, "unset": unset}
    return Field(default, title=title, description=help, json_schema_extra=dict(hints))  # type: ignore[arg-type]


class Kind(Enum):
    LENGTH = auto()
    INTEGER = auto()
    NUMBER = auto()
    CHOICE = auto()
    FLAG = auto()
    TEXT = auto()
    POSITIONS = auto()


@dataclass(frozen=True)
class ParameterSpec:
    """All that a front end needs to know to offer one parameter."""

    name: str
    title: str
    help: str
    kind: Kind
    default: Any
    optional: bool
    """Whether None is allowed."""
    unset: str
    minimum: float | None
    maximum: float | None
    choices: tuple[Any, ...]
    slider: tuple[float, float] | None
    advanced: bool
    only_if: Mapping[str, list[object]]

    def from_text(self, text: str) -> object:
        """What a user typed, in a form that the model can convert and check."""
        if self.optional and text.lower() == self.unset.lower():
            return None
        if self.kind is Kind.POSITIONS:
            return [position.split(",") for position in text.strip("; ").split(";")]
        if self.kind is Kind.CHOICE:
            return next((each for each in self.choices if str(each).lower() == text.lower()), text)
        return text

    def matters_in(self, values: "Parameters") -> bool:
        return all(getattr(values, name) in wanted for name, wanted in self.only_if.items())


class ParameterError(ValueError):
    """A bad parameter, in one line."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(name, problem)
        self.name = name
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.name}: {self.problem}"


class Parameters(BaseModel):
    """An immutable, validated set of parameters."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise _in_one_line(type(self), error) from None

    def replace(self, **changes: Any) -> Self:
        """A changed copy. Unlike `model_copy`, this validates."""
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return type(self)(**(given | changes)) if changes else self

    @classmethod
    def specs(cls) -> tuple[ParameterSpec, ...]:
        return _specs(cls)


def _in_one_line(model: type[Parameters], error: ValidationError) -> ParameterError:
    first = error.errors()[0]
    if isinstance(cause := first.get("ctx", {}).get("error"), ParameterError):
        return cause
    name = str(first["loc"][0]) if first["loc"] else model.__name__
    if first["type"] == "extra_forbidden":
        return ParameterError(name, f"no such parameter; there are {', '.join(model.model_fields)}")
    given = " ".join(repr(first["input"]).split())[:60]
    context = first.get("ctx", {})
    if first["type"] == "greater_than_equal" and 0 < context["ge"] < 1e-9:
        return ParameterError(name, f"should be greater than 0, not {given}")
    if first["type"] == "less_than_equal":
        return ParameterError(name, f"should be at most {context['le']:g}, not {given}")
    if first["type"] == "too_long":
        most, count = context["max_length"], context["actual_length"]
        return ParameterError(name, f"{count} are given, but the most is {most}")
    if first["type"] == "too_short":
        return ParameterError(name, "should not be empty")
    problem = first["msg"].removeprefix("Input ").removeprefix("Value error, ")
    return ParameterError(name, f"{problem}, not {given}")


@cache
def _specs(model: type[Parameters]) -> tuple[ParameterSpec, ...]:
    specs = []
    for name, schema in model.model_json_schema()["properties"].items():
        field = model.model_fields[name]
        variants = schema.get("anyOf", [{}])
        schema = _PLAIN_FIELD | next(each for each in variants if each != _NULL) | schema
        title = field.title or name.replace("_", " ").capitalize()
        specs.append(
            ParameterSpec(
                name=name,
                title=title,
                help=schema.get("description", title),
                kind=_kind(name, schema),
                default=field.get_default(call_default_factory=True),
                optional=_NULL in variants,
                unset=schema["unset"],
                minimum=schema.get("minimum"),
                maximum=schema.get("maximum"),
                choices=tuple(schema.get("enum", ())),
                slider=schema["slider"] and tuple(schema["slider"]),
                advanced=schema["advanced"],
                only_if=schema["only_if"],
            )
        )
    return tuple(specs)


def _kind(name: str, schema: Mapping[str, Any]) -> Kind:
    for key, kind in (
        ("length", Kind.LENGTH),
        ("positions", Kind.POSITIONS),
        ("enum", Kind.CHOICE),
    ):
        if key in schema:
            return kind
    by_type = {"integer": Kind.INTEGER, "number": Kind.NUMBER, "boolean": Kind.FLAG}
    if kind_by_type := (by_type | {"string": Kind.TEXT}).get(schema.get("type", "")):
        return kind_by_type
    raise ParameterError(name, "its type should be int, float, bool, str, a Literal or wb.Length")
