"""What a notebook shows for a result or a step: HTML that holds its own picture."""

from base64 import b64encode
from collections.abc import Iterable
from html import escape
from io import BytesIO

import numpy as np
from PIL import Image

from workbench.analysis.table import ClusterTable
from workbench.core.arrays import AnyArray
from workbench.core.wording import counted
from workbench.pipeline.recipe import describe
from workbench.pipeline.result import Result
from workbench.pipeline.run_step import RunStep

_MOST_ROWS = 12
_LONGEST_TEXT = 40
_COLOR = "red", "green", "blue"
_LEFT_OUT = {*_COLOR, "yaw", "top_x", "top_y", *(f"{a}_{b}" for a in ("box", "up") for b in "xyz")}
# Jupyter would take the text between two dollar signs for a formula.
_PLAIN = 'class="tex2jax_ignore mathjax_ignore"'


def result_html(result: Result) -> str:
    title = describe(result.recipe) if result.is_from_run else "Clusters"
    lines = _paragraph(title, [str(result), result.approximation])
    return _side_by_side(image_html(result.picture(), str(result)), lines + _table(result.table))


def step_html(step: RunStep) -> str:
    figures = (f"{name}: {value:,.6g}" for name, value in step.metrics.items())
    picture = image_html(step.picture(), step.caption)
    return _side_by_side(picture, _paragraph(step.caption, figures))


def image_html(image: Image.Image, description: str) -> str:
    image.save(file := BytesIO(), "PNG", compress_level=3)
    return (
        f'<img src="data:image/png;base64,{b64encode(file.getvalue()).decode()}" '
        f'alt="{escape(description)}" style="max-width:100%;border-radius:6px">'
    )


def _side_by_side(picture: str, text: str) -> str:
    return (
        f'<div {_PLAIN} style="display:flex;flex-wrap:wrap;gap:4px 16px;align-items:flex-start">'
        f'<div>{picture}</div><div style="flex:1 1 20em">{text}</div></div>'
    )


def _paragraph(title: str, lines: Iterable[str]) -> str:
    parts = f"<b>{escape(title)}</b>", *map(escape, filter(None, lines))
    return f'<p style="margin:0 0 6px">{"<br>".join(parts)}</p>'


def _table(table: ClusterTable) -> str:
    """The first rows, without the columns that are empty or zero in all of them."""
    if len(table) == 0:
        return ""
    first = {name: table[name][:_MOST_ROWS] for name in table}
    texts = {name: _texts(values) for name, values in first.items() if name not in _LEFT_OUT}
    texts = {n: each for n, each in texts.items() if n == "cluster" or set(each) - {"", "0.00"}}
    rows = ["<th></th>" + "".join(f"<th>{escape(name)}</th>" for name in texts)]
    colors = np.column_stack([first[name] for name in _COLOR])
    for color, *cells in zip(colors, *texts.values(), strict=True):
        swatch = f'<td style="color:#{color.tobytes().hex()}">■</td>'
        rows.append(swatch + "".join(f"<td>{escape(cell)}</td>" for cell in cells))
    rest = len(table) - _MOST_ROWS
    note = f"<p>… and {counted(rest, 'more cluster')} in <code>.table</code></p>" * (rest > 0)
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>{note}"


def _texts(values: AnyArray) -> list[str]:
    if values.dtype.kind == "f" and values.ndim == 1:
        is_small = 0 < np.abs(np.nan_to_num(values)).max() < 1
        style = ".3g" if is_small else ".2f"
        return ["" if np.isnan(each) else format(each, style) for each in values]
    texts = [f"{each:,}" if isinstance(each, int) else str(each) for each in values.tolist()]
    return [text[:_LONGEST_TEXT] + "…" * (len(text) > _LONGEST_TEXT) for text in texts]
