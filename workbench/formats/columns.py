"""Decides what the columns of a text file or a plain array hold."""

import re
from collections.abc import Sequence

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.errors import WorkbenchError
from workbench.formats.fields import (
    AXES,
    CHANNEL_SPELLINGS,
    CHANNELS,
    Fields,
    distinct,
    find_all,
    holds,
    is_number,
)

LEAVE_OUT = "-"
GEOGRAPHIC = ({"longitude", "lon", "long", "lng"}, {"latitude", "lat"})

_HORIZONTAL = (
    ({"x"}, {"y"}),
    ({"easting", "eastings", "east", "rechtswert"}, {"northing", "northings", "north", "hochwert"}),
    GEOGRAPHIC,
    ({"e"}, {"n"}),
    ({"points0"}, {"points1"}),
)
_VERTICAL = (
    {"z", "points2"},
    {"elevation", "elev", "altitude", "alt", "höhe", "hoehe"},
    {"height", "h", "level", "rl", "el", "up", "depth"},
)
_NEVER_AXES = {"id", "pointid", "index", "label", "class", "cluster", "target", "intensity"}
_UNIT = re.compile(r"\s*[(\[]([^)\]]*)[)\]]$|[_\s/](mm|cm|m|km|ft|deg)$", re.IGNORECASE)
_FILLER = r"(?:position|pos|point|coordinates?|coords?|utm|local|world|cartesian)?"
_NORMALS = ("nx", "ny", "nz")
_PREVIEW_ROWS = 12


class AmbiguousColumnsError(WorkbenchError):
    """The file does not say which columns are the coordinates. Read it again with `columns`."""

    header: Sequence[str] = ()
    """The file's own name for each column, or an empty one."""
    rows: Sequence[Sequence[str]] = ()
    """The first rows, for a preview."""
    suggestion: Sequence[str] = ()
    """The likeliest name for each column. Joined by commas, they are a value for `columns`."""


def plain_name(name: str) -> str:
    """A name without its unit, letter case and trimmings: "Pos_X [m]" is "x"."""
    letters = re.sub(r"[\W_]", "", _UNIT.sub("", name.strip().lower()))
    return re.sub(rf"^{_FILLER}([xyz]|easting|northing){_FILLER}$", r"\1", letters)


def is_never_an_axis(name: str) -> bool:
    return plain_name(name) in _NEVER_AXES


def unit_in(name: str) -> str:
    match = _UNIT.search(name.strip())
    return (match[1] or match[2] or "").strip().lower() if match else ""


def find_axes(header: Sequence[str]) -> list[int]:
    """The columns whose names say that they are x, y and perhaps z; none without x and y."""
    plain = [plain_name(name) for name in header]

    def first(spellings: set[str]) -> list[int]:
        return [index for index, name in enumerate(plain) if name in spellings][:1]

    for x_names, y_names in _HORIZONTAL:
        if len(axes := first(x_names) + first(y_names)) == 2:
            return axes + next(filter(None, map(first, _VERTICAL)), [])
    return []


def name_columns(
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    numbers: Sequence[Sequence[float | None]],
    given: str | None,
) -> tuple[list[str], list[int]]:
    """A name for each column, empty where none is known, and the columns of x, y and perhaps z.

    `rows` are the first rows, and `numbers` their values, with None for text.
    """
    if given is not None:
        return names_as_given(header, given)
    axes, doubt = find_axes(header), ""
    if not axes:
        axes, doubt = _guess_axes(header, list(zip(*numbers, strict=True)))
    elif len(axes) == 2 and sum(plain_name(name) in AXES for name in header) > 2:
        doubt = "the header names a coordinate twice"
    names = _with_axes(header, axes)
    if doubt:
        suggestion = [
            re.sub(r"[^\w.]+", "_", name) or f"column_{number}"
            for number, name in enumerate(names, 1)
        ]
        error = AmbiguousColumnsError(
            f"{doubt}; say what each column holds, such as --columns {','.join(suggestion[:12])}"
        )
        error.header, error.rows, error.suggestion = header, rows[:_PREVIEW_ROWS], suggestion
        raise error
    return names, axes


def _with_axes(header: Sequence[str], axes: list[int]) -> list[str]:
    names = [f"{name}_2" if name in AXES else name for name in header]
    for index, axis in zip(axes, AXES, strict=False):
        names[index] = axis
    return names


def names_as_given(header: Sequence[str], given: str) -> tuple[list[str], list[int]]:
    names = [name.strip() for name in given.split("," if "," in given else None)]
    if len(names) > len(header):
        raise WorkbenchError(f"--columns names {len(names)} columns, but there are {len(header)}")
    axes = find_axes(names)
    if not axes or any([name.lower() for name in names].count(axis) > 1 for axis in AXES):
        raise WorkbenchError("--columns must name x and y, and may name z, once each")
    own = [f"{name}_2" if name.lower() in AXES else name for name in header]
    names = [name or own[index] for index, name in enumerate(names)] + own[len(names) :]
    return _with_axes(names, axes), axes


def _guess_axes(
    header: Sequence[str], columns: Sequence[Sequence[float | None]]
) -> tuple[list[int], str]:
    """The first columns of numbers, and the reason to doubt that, if there is one."""
    numeric = [
        index
        for index, values in enumerate(columns)
        if sum(each is not None and each == each for each in values) >= max(values.count(None), 1)
        and not is_never_an_axis(header[index])
    ]
    if len(numeric) < 2:
        numeric = [index for index, values in enumerate(columns) if None not in values]
    if len(numeric) < 2:
        raise WorkbenchError("it has fewer than two columns of numbers")
    if len(numeric) > 2 and _is_numbering([columns[index] for index in numeric]):
        return numeric[1:4], "the first column may number the points"
    if any(header) and len(numeric) > 3:
        return numeric[:3], "the header does not say which columns are x, y and z"
    return numeric[:3], ""


def _is_numbering(columns: Sequence[Sequence[float | None]]) -> bool:
    """Whether rising integers stand before what look like measurements."""
    first, second, third = (np.array(values, np.float64) for values in columns[:3])
    with np.errstate(invalid="ignore"):
        rising = bool((first % 1 == 0).all() and (np.diff(first) > 0).all())
        fractions = all((each % 1 > 0).any() and np.ptp(each) != 0 for each in (second, third))
    is_counting = len(first) >= 10 and rising and (np.diff(first) == 1).all() and np.ptp(second) > 0
    if len(columns) == 3:
        return bool(is_counting and fractions)
    return bool(is_counting or (rising and fractions))


def label_columns(names: Sequence[str], columns: Sequence[AnyArray], suffix: str) -> Fields:
    """The columns by name. Those without one are named after what their values look like."""
    names = list(names)
    if suffix == ".pts" and len(names) in (4, 7, 10) and not names[3]:
        names[3] = "intensity"

    def unnamed_triples() -> list[int]:
        is_open = [not n and is_number(each.dtype) for n, each in zip(names, columns, strict=True)]
        return [start for start in range(len(names) - 2) if all(is_open[start : start + 3])]

    for start in reversed(unnamed_triples()):
        if suffix != ".xyzrgb" and _are_normals(columns[start : start + 3]):
            names[start : start + 3] = _NORMALS
            break
    for start in unnamed_triples():
        if suffix == ".xyzrgb" or _are_colors(names, columns, start):
            names[start : start + 3] = CHANNELS
            break
    kept = [
        (name or f"column_{number}", values)
        for number, (name, values) in enumerate(zip(names, columns, strict=True), 1)
        if name != LEAVE_OUT and (name or values.dtype.kind != "f" or not np.isnan(values).all())
    ]
    fields = dict(zip(distinct(name for name, _ in kept), (each for _, each in kept), strict=True))
    return narrow_colors(fields)


def narrow_colors(fields: Fields) -> Fields:
    """Text has no types, so colours that fit into bytes are bytes."""
    for spelling in CHANNEL_SPELLINGS:
        channels = {name: fields[name] for name in find_all(spelling, fields)}
        if channels and all(_are_bytes(each) for each in channels.values()):
            are_floats = any(each.dtype.kind == "f" for each in channels.values())
            if not (are_floats and all(each.max(initial=0) <= 1 for each in channels.values())):
                return fields | {name: each.astype(np.uint8) for name, each in channels.items()}
    return fields


def _are_bytes(values: AnyArray) -> bool:
    return values.ndim == 1 and is_number(values.dtype) and holds(np.uint8, values)


def _are_normals(triple: Sequence[AnyArray]) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        lengths = np.linalg.norm(np.column_stack([each[:1000] for each in triple]), axis=1)
    return bool(len(lengths) and np.mean(np.abs(lengths - 1) < 0.01) > 0.9)


def _are_colors(names: Sequence[str], columns: Sequence[AnyArray], start: int) -> bool:
    """Three columns of bytes, unless a fourth beside them leaves open which three are meant."""
    triple = columns[start : start + 3]
    if not all(map(_are_bytes, triple)) or max(each.max(initial=0) for each in triple) < 16:
        return False
    beside = [i for i in (start - 1, start + 3) if 0 <= i < len(names) and not names[i]]
    return all(
        not _are_bytes(columns[i]) or (i > start and (columns[i] == 255).all()) for i in beside
    )
