"""Writes docs/parameters.md from the declarations of the parameters."""

from pathlib import Path

import workbench as wb
from workbench.core.parameters import Kind, Parameters, ParameterSpec

PAGE = Path(__file__).resolve().parents[1] / "docs" / "parameters.md"

_INTRODUCTION = """# Parameters

`scripts/make_reference.py` writes this page. A parameter has the same name in Python and in a
recipe; its flag has `-` for `_`, and a stage's flags begin with its table, as in `--thin-size`.
Lengths that you give are in the cloud's unit. Defaults are in metres, and are converted.
"""


def reference() -> str:
    sections = [_INTRODUCTION, "## Algorithms\n"]
    sections += [
        _section(kind, kind.title, kind.advice, f"`{kind.command}`") for kind in wb.ALGORITHMS
    ]
    sections.append("## Stages, in the order in which they run\n")
    for stage in wb.STAGES:
        place = f"`[{stage.slot}]`" + (f' with `method = "{stage.method}"`' if stage.method else "")
        sections.append(_section(stage, stage.title, stage.advice, place))
    return "\n".join(sections)


def _section(kind: type[Parameters], title: str, advice: str, name: str) -> str:
    rows = [f"| `{spec.name}` | {_default(spec)} | {_meaning(spec)} |\n" for spec in kind.specs()]
    table = "\n| Parameter | Default | Meaning |\n|---|---|---|\n" + "".join(rows) if rows else ""
    return f"### {title}\n\n`wb.{kind.__name__}`, {name}. {advice}\n{table}"


def _default(spec: ParameterSpec) -> str:
    if spec.default is None:
        return spec.unset.lower()
    return f"{spec.default:g} m" if spec.kind is Kind.LENGTH else str(spec.default).lower()


def _meaning(spec: ParameterSpec) -> str:
    return spec.help + (f". One of {', '.join(spec.choices)}" if spec.choices else "")


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
