"""Generates flags from parameter models, and models from the flags given."""

import argparse
from collections.abc import Sequence
from typing import Any, TypeVar

from workbench.core.parameters import Kind, ParameterError, Parameters, ParameterSpec
from workbench.core.plugins import report
from workbench.pipeline.reproducing import flag
from workbench.stages import SLOTS, STAGES
from workbench.stages.stage import Stage

ModelT = TypeVar("ModelT", bound=Parameters)

_USABLE_SLOTS = "usable slots"
_PLACEHOLDERS = {
    Kind.LENGTH: "LENGTH",
    Kind.INTEGER: "N",
    Kind.NUMBER: "NUMBER",
    Kind.POSITIONS: "X,Y,Z;...",
    Kind.TEXT: "TEXT",
}


def add_flags(parser: argparse.ArgumentParser, title: str, model: type[Parameters]) -> Any:
    """Returns their group."""
    group = parser.add_argument_group(title)
    for spec in model.specs():
        try:
            group.add_argument(flag(spec.name), **_options(spec, _help(spec)))
        except argparse.ArgumentError:
            if spec.name != "sensor":  # Range DBSCAN and reading share this flag, which sets both.
                raise
    return group


def add_stage_flags(parser: argparse.ArgumentParser) -> None:
    """`--ground plane` turns a stage on. So does any of its own flags, such as --thin-size."""
    built_in = dict.fromkeys(stage.slot for stage in STAGES.built_in)
    usable = []
    # The built-in stages come first, so that they keep their flags if a plug-in's clash.
    for slot in built_in | dict.fromkeys(SLOTS):
        try:
            _add_slot(parser, slot, SLOTS[slot])
            usable.append(slot)
        except argparse.ArgumentError as clash:
            if slot in built_in:
                raise
            report(
                f"The {slot} stage works only in recipes: {clash.argument_name} is already in use"
            )
    parser.set_defaults(**{_USABLE_SLOTS: usable})


def _add_slot(
    parser: argparse.ArgumentParser, slot: str, alternatives: Sequence[type[Stage]]
) -> None:
    group = parser.add_argument_group(f"{slot} stage")
    switch: dict[str, Any] = {"action": "store_const", "const": ""}
    if alternatives[0].method:
        switch = {"choices": [each.method for each in alternatives], "type": str.lower}
    advice, owners = [], dict[str, list[tuple[str, ParameterSpec]]]()
    for stage in alternatives:
        prefix = stage.method and f"{stage.method}: "
        advice.append(prefix + (stage.advice or stage.title).replace("%", "%%"))
        for spec in stage.specs():
            owners.setdefault(spec.name, []).append((prefix, spec))
    group.add_argument(
        flag(slot), dest=slot, default=argparse.SUPPRESS, help=" ".join(advice), **switch
    )
    for name, uses in owners.items():
        text = "; ".join(prefix + _help(spec) for prefix, spec in uses)
        group.add_argument(
            flag(f"{slot}_{name}"), dest=f"{slot}_{name}", **_options(uses[0][1], text)
        )


def from_flags(model: type[ModelT], arguments: argparse.Namespace, prefix: str = "") -> ModelT:
    """The model converts and checks the text, as it would for any other caller."""
    values = {}
    for spec in model.specs():
        if (given := getattr(arguments, prefix + spec.name, None)) is not None:
            values[spec.name] = spec.from_text(given) if isinstance(given, str) else given
    try:
        return model(**values)
    except ParameterError as error:
        raise ParameterError(prefix + error.name, error.problem) from None


def stages_from_flags(arguments: argparse.Namespace) -> list[Stage]:
    stages = []
    for slot in getattr(arguments, _USABLE_SLOTS):
        alternatives = SLOTS[slot]
        names = {name for each in alternatives for name in each.model_fields}
        given = sorted(name for name in names if f"{slot}_{name}" in arguments)
        if slot in arguments or given:
            stages.append(
                from_flags(_chosen(alternatives, given, arguments), arguments, f"{slot}_")
            )
    return stages


def _chosen(
    alternatives: Sequence[type[Stage]], given: list[str], arguments: argparse.Namespace
) -> type[Stage]:
    slot = alternatives[0].slot
    if len(alternatives) > 1 and slot not in arguments:
        methods = " or ".join(each.method for each in alternatives if given[0] in each.model_fields)
        raise ParameterError(f"{slot}_{given[0]}", f"needs {flag(slot)} {methods}")
    stage = next(
        each for each in alternatives if each.method == getattr(arguments, slot, each.method)
    )
    if foreign := [name for name in given if name not in stage.model_fields]:
        raise ParameterError(
            f"{slot}_{foreign[0]}", f"does not apply to {flag(slot)} {stage.method}"
        )
    return stage


def _options(spec: ParameterSpec, text: str) -> dict[str, Any]:
    options: dict[str, Any] = {"default": argparse.SUPPRESS, "help": text.replace("%", "%%")}
    if spec.kind is Kind.FLAG:
        return options | {"action": argparse.BooleanOptionalAction}
    choices = "{" + ",".join(map(str, spec.choices)) + "}"
    return options | {"metavar": _PLACEHOLDERS.get(spec.kind, choices)}


def _help(spec: ParameterSpec) -> str:
    default = spec.unset.lower() if spec.default is None else spec.default
    if spec.kind is Kind.FLAG:
        default = "on" if spec.default else "off"
    unit = " m" if spec.kind is Kind.LENGTH and spec.default else ""
    return spec.help if spec.kind is Kind.POSITIONS else f"{spec.help} (default: {default}{unit})"
