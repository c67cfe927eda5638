"""Generates flags from parameter models, and models from the flags given."""

import argparse
from collections.abc import Callable
from typing import Any, TypeVar

from workbench.core.parameters import Kind, Parameters, ParameterSpec

ModelT = TypeVar("ModelT", bound=Parameters)

_PLACEHOLDERS = {
    Kind.LENGTH: "LENGTH",
    Kind.INTEGER: "N",
    Kind.NUMBER: "NUMBER",
    Kind.POSITIONS: "X,Y,Z;...",
    Kind.TEXT: "TEXT",
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def add_flags(parser: argparse.ArgumentParser, title: str, model: type[Parameters]) -> None:
    group = parser.add_argument_group(title)
    for spec in model.specs():
        options: dict[str, Any] = {"default": argparse.SUPPRESS, "help": _help(spec)}
        if spec.kind is Kind.FLAG:
            options["action"] = argparse.BooleanOptionalAction if spec.default else "store_true"
        else:
            choices = "{" + ",".join(map(str, spec.choices)) + "}"
            options |= {"type": _reader(spec), "metavar": _PLACEHOLDERS.get(spec.kind, choices)}
        group.add_argument(flag(spec.name), **options)


def from_flags(model: type[ModelT], arguments: argparse.Namespace) -> ModelT:
    """The model converts and checks the text, as it would for any other caller."""
    given = vars(arguments)
    return model(**{name: given[name] for name in model.model_fields if name in given})


def _help(spec: ParameterSpec) -> str:
    text = spec.help.replace("%", "%%")
    if spec.kind in (Kind.FLAG, Kind.POSITIONS):
        return text
    return f"{text} (default: {'auto' if spec.default is None else spec.default})"


def _reader(spec: ParameterSpec) -> Callable[[str], object]:
    def read(text: str) -> object:
        if spec.optional and text.lower() == "auto":
            return None
        if spec.kind is Kind.POSITIONS:
            return [position.split(",") for position in text.strip("; ").split(";")]
        return text.lower() if spec.kind is Kind.CHOICE else text

    return read
