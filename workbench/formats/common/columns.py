"""Decides which columns of a text file or a plain array are the coordinates."""

import re
from collections.abc import Sequence

import numpy as np

from workbench.core.errors import WorkbenchError
from workbench.formats.common.fields import AXES, CHANNEL_SPELLINGS

MOST_COLUMNS = 2048
LEAVE_OUT = "-"

_GEOGRAPHIC = ("longitude|long?|lng", "latitude|lat")
# Patterns for plain names, the most telling first.
_HORIZONTAL = (
    ("x", "y"),
    ("eastings?|east|rechtswert", "northings?|north|hochwert"),
    _GEOGRAPHIC,
    ("e", "n"),
    ("points0", "points1"),
)
_VERTICAL = (
    "z|points2",
    "elevation|elev?|altitude|alt|h(ö|oe|xf6)he|height|hg?t",
    ".*(elevation|altitude|height|höhe).*",
    r"h|level|rl|el|up|depth|z(\d|val|value)",
)
_NEVER_AXES = {"id", "pointid", "index", "label", "class", "cluster", "target", "intensity"}
_UNIT = re.compile(r"\s*[(\[]([^)\]]*)[)\]]$|[_\s/](mm|cm|m|km|ft|deg)$", re.IGNORECASE)
_FILLER = r"(?:position|pos|point|coordinates?|coords?|utm|local|world|cartesian|field)?"
_PREVIEW_ROWS = 12
_LONGEST_NAME = 80
_SPOILT_NUMBER = re.compile(r"\W{0,3}\d{1,20}([.,]\d{1,20})?\W{0,3}")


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
    letters = re.sub(r"[\W_]", "", _UNIT.sub("", name.strip().lower()[:_LONGEST_NAME]))
    return re.sub(rf"^{_FILLER}([xyz]|easting|northing){_FILLER}$", r"\1", letters)


def is_known(name: str) -> bool:
    return any(name.lower() in names for names in (AXES, *CHANNEL_SPELLINGS))


def are_geographic(titles: Sequence[str]) -> bool:
    return all(map(re.fullmatch, _GEOGRAPHIC, map(plain_name, titles)))


def is_never_an_axis(name: str) -> bool:
    return plain_name(name) in _NEVER_AXES


def unit_in(name: str) -> str:
    match = _UNIT.search(name.strip()[:_LONGEST_NAME])
    return (match[1] or match[2] or "").strip().lower() if match else ""


def find_axes(header: Sequence[str]) -> list[int]:
    """The columns whose names say that they are x, y and perhaps z; none without x and y."""
    plain = [plain_name(name) for name in header]

    def first(pattern: str) -> list[int]:
        return [index for index, name in enumerate(plain) if re.fullmatch(pattern, name)][:1]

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
    header = ["" if name == LEAVE_OUT else name for name in header]
    if given is not None:
        return names_as_given(header, given)
    axes = find_axes(header)
    doubt = ""
    columns = list(zip(*numbers, strict=True))
    if not axes:
        axes, doubt = _guess_axes(header, rows[0], columns)
    elif 0 in axes and not header[-1] and None not in columns[-1] and _is_numbering(columns):
        # R leaves the first column, its names for the rows, without a name.
        header, axes = ["", *header[:-1]], [index + 1 for index in axes]
        doubt = "the header is one name short, and the first column may number the points"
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
    header: Sequence[str], first_row: Sequence[str], columns: Sequence[Sequence[float | None]]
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
    for index, cell in enumerate(first_row[:3]):
        if index not in numeric and columns[index][0] is None and _SPOILT_NUMBER.fullmatch(cell):
            raise WorkbenchError(f"its first row has {cell!r} where a number should be")
    is_misplaced = any(
        plain_name(header[index]) in set(AXES) - {axis}
        for index, axis in zip(numeric, AXES, strict=False)
    )
    if is_misplaced or (any(header) and len(numeric) > 3):
        return numeric[:3], "the header does not say which columns are x, y and z"
    return numeric[:3], ""


def _is_numbering(columns: Sequence[Sequence[float | None]]) -> bool:
    """Whether integers that differ stand before what look like measurements."""
    if len(columns) < 3:
        return False
    first, second, third = (np.array(values, np.float64) for values in columns[:3])
    first = first[~np.isnan(first)]  # Some points may have a name instead.
    with np.errstate(invalid="ignore"):
        if len(first) == 0 or (first % 1 != 0).any():
            return False
        fractions = all((each % 1 > 0).any() and np.ptp(each) != 0 for each in (second, third))
        is_counting = len(first) >= 10 and (np.diff(first) == 1).all() and np.ptp(second) > 0
    if len(columns) == 3:
        return bool(is_counting and fractions)
    return bool(is_counting or (np.ptp(first) > 0 and fractions))
