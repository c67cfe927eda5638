"""Recognises coordinates and units by column names, and colours and normals by their values."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import NORMAL_AXES
from workbench.core.errors import WorkbenchError
from workbench.formats.common.fields import (
    AXES,
    CHANNEL_ALIASES,
    CHANNELS,
    Fields,
    can_hold,
    distinct,
    find_all,
    is_number,
)

MAX_COLUMNS = 2048
LEAVE_OUT = "-"
PACKED = "xyz"
"""In `columns`, the name of a column whose cells hold whole points."""

_GEOGRAPHIC = (
    "longitud[eo]?|longitudine|long?|lng|längengrad|经度|経度|經度|경도|долгота",
    "latitud[eo]?|latitudine|lat|breitengrad|纬度|緯度|위도|широта",
)
# Patterns for normalised names, the most reliable first.
_HORIZONTAL = (
    ("x", "y"),
    ("eastings?|east|rechtswert", "northings?|north|hochwert"),
    _GEOGRAPHIC,
    ("e", "n"),
    ("points(m?xyz)?0", "points(m?xyz)?1"),  # ParaView and VeloView.
)
_VERTICAL = (
    "z|points(m?xyz)?2",
    "elevation|elev?|altitude|alt|h(ö|oe|xf6)he|height|hg?t",
    "(elev|alt(?=[aem]..$)).*|.*(elevation|altitude|height|höhe).*",
    r"h|level|rl|el|up|depth|z(\d|val|value)",
)
# Names with these words give the order of x and y. The next column of numbers is z.
_COMPASS = (
    "e|east(ings?)?|l?est|l?este|o?ost(wert)?|[øö]st|rechts(wert)?|восток|[东東](坐标|[坐座]標)?",
    "n|north(ings?)?|norte|noo?rd(wert)?|norr|hoch(wert)?|север|北(坐标|[坐座]標)?",
)
_NEVER_AXES = {"id", "pointid", "index", "label", "class", "cluster", "target", "intensity"}
_UNITS = {
    "US ft": r"(u ?s|survey) (survey )?(ft|feet|foot)|us(ft|feet)|ft ?us|f(oo|ee)t us|s(urvey)?ft",
    "ft": "i?ft|feet|foot",
    "mm": "mm|millimet(er|re)s?|毫米",
    "cm": "cm|centimet(er|re)s?|厘米",
    "km": "km|kilomet(er|re)s?",
    "m": "m|met(er|re)s?|米",
    "in": "inch(es)?",
    "deg": "deg|degrees?|dd|°",
}
_ANY_UNIT = "|".join(_UNITS.values())
_BRACKETS = re.compile(r"\s*[(\[{]([^)\]}]*)[)\]}]$")
_UNIT_SUFFIX = re.compile(rf"([_\s]in)?[_\s/.,-]+({_ANY_UNIT.replace(' ', '[ _]')})$")
_WORD = re.compile(r"°|[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+")
_FILLER = r"(?:position|pos|point|coordinates?|coords?|utm|local|world|cartesian|field)?"
_LONGEST_NAME = 80


class AmbiguousColumnsError(WorkbenchError):
    """The file does not say which columns are the coordinates. Read it again with `columns`."""

    reason: str = ""
    """What is ambiguous."""
    header: Sequence[str] = ()
    """The file's own name for each column, or an empty one."""
    rows: Sequence[Sequence[str]] = ()
    """The first rows, for a preview."""
    suggestion: Sequence[str] = ()
    """The most likely name for each column. Joined by commas, they are a value for `columns`."""
    by_titles: str = ""
    """The value for `columns` that follows only the names and the order, not the values."""


@lru_cache(maxsize=2 * MAX_COLUMNS)
def normalized_name(name: str) -> str:
    """A name in lower case, without its unit or filler words: "Pos_X [m]" is "x"."""
    bare = _UNIT_SUFFIX.sub("", _BRACKETS.sub("", _normalized_width(name).lower()))
    letters = re.sub(r"[\W_]", "", bare)
    return re.sub(rf"^{_FILLER}([xyz]|easting|northing){_FILLER}$", r"\1", letters)


def _normalized_width(name: str) -> str:
    """East Asian keyboards type brackets and letters in full-width forms."""
    return unicodedata.normalize("NFKC", name.strip()[:_LONGEST_NAME].replace("º", "°"))


def _words(name: str) -> list[str]:
    """ "GPSLongitude_2" is "gps" and "longitude"."""
    return [word.lower() for word in _WORD.findall(_normalized_width(name))]


def is_known(name: str) -> bool:
    return any(name.lower() in names for names in (AXES, *CHANNEL_ALIASES))


def is_never_an_axis(name: str) -> bool:
    return normalized_name(name) in _NEVER_AXES


def are_geographic(titles: Sequence[str]) -> bool:
    """Whether the first two name longitude and latitude."""
    return all(map(has_word, _GEOGRAPHIC, titles))


def is_angle(name: str) -> bool:
    """Whether it names a longitude or a latitude."""
    return has_word("|".join(_GEOGRAPHIC), name)


def has_word(pattern: str, name: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in (normalized_name(name), *_words(name)))


def unit_named(text: str) -> str:
    """The symbol of the unit that `text` names, such as "ft" for "[Feet]". Empty if none."""
    words = " ".join(re.findall(r"°|[^\W_]+", _normalized_width(text).lower()))
    words = re.sub("^(in|decimal|international) ", "", words)
    symbols = (symbol for symbol, pattern in _UNITS.items() if re.fullmatch(pattern, words))
    return next(symbols, "in" if words == "in" else "")


def unit_in(name: str) -> str:
    """The unit in a column's name. "in" counts only in brackets, because x_in may pair x_out."""
    brackets = _BRACKETS.search(_normalized_width(name))
    if brackets and (symbol := unit_named(brackets[1])):
        return symbol
    later = " ".join(_words(name)[1:])
    symbols = (s for s, pattern in _UNITS.items() if re.search(rf"(^| )({pattern})( |$)", later))
    return next(symbols, "")


def find_axes(header: Sequence[str]) -> list[int]:
    """The columns whose names say that they are x, y and perhaps z; none without x and y."""
    if not (axes := _horizontal_axes(header)):
        return []
    heights = [index for each in named_heights(header) for index in each if index not in axes]
    # VeloView writes both X, Y, Z and Points:0 to Points:2, and they need not be the same.
    partners = [index for index in heights if normalized_name(header[index]) == "z"]
    return (
        axes + (partners if partners and normalized_name(header[axes[0]]) == "x" else heights)[:1]
    )


def east_and_north(header: Sequence[str]) -> list[int]:
    """The two columns with these words in another language or form, such as Este and Coord_N."""
    return _one_of_each(_COMPASS, header)


def _one_of_each(patterns: Sequence[str], header: Sequence[str]) -> list[int]:
    east, north = ([i for i, name in enumerate(header) if has_word(p, name)] for p in patterns)
    return east + north if len(east) == len(north) == 1 and east != north else []


def _horizontal_axes(header: Sequence[str]) -> list[int]:
    plain = [normalized_name(name) for name in header]
    for patterns in _HORIZONTAL:
        if len(axes := [index for each in patterns for index in _matching(each, plain)[:1]]) == 2:
            # Surveyors write X (lat), Y (lon).
            return axes[::-1] if are_geographic([header[i] for i in axes[::-1]]) else axes
    return _one_of_each(("easting", "northing"), header) or _one_of_each(_GEOGRAPHIC, header)


def named_heights(header: Sequence[str]) -> list[list[int]]:
    """Four lists of columns: those named z, those named with a word for height, those whose name
    contains such a word, and those with an abbreviation that may mean height."""
    plain = [normalized_name(name) for name in header]
    return [_matching(pattern, plain) for pattern in _VERTICAL]


def _matching(pattern: str, names: Sequence[str]) -> list[int]:
    return [index for index, name in enumerate(names) if re.fullmatch(pattern, name)]


def with_axes(header: Sequence[str], axes: list[int]) -> list[str]:
    names = [f"{name}_2" if name in AXES else name for name in header]
    for index, axis in zip(axes, AXES, strict=False):
        names[index] = axis
    return names


def split_names(given: str) -> list[str]:
    return [name.strip() for name in given.split("," if "," in given else None)]


def names_as_given(header: Sequence[str], given: str) -> tuple[list[str], list[int]]:
    names = split_names(given)
    if len(names) > len(header):
        raise WorkbenchError(f"--columns names {len(names)} columns, but there are {len(header)}")
    axes = find_axes(names)
    if not axes or any([name.lower() for name in names].count(axis) > 1 for axis in AXES):
        raise WorkbenchError("--columns must name x and y, and may name z, once each")
    own = [f"{name}_2" if name.lower() in AXES else name for name in header]
    names = [name or own[index] for index, name in enumerate(names)] + own[len(names) :]
    return with_axes(names, axes), axes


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
            names[start : start + 3] = NORMAL_AXES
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
    return colors_as_uint8(fields)


def colors_as_uint8(fields: Fields) -> Fields:
    """Text has no types, so colours that fit into bytes are bytes."""
    for spelling in CHANNEL_ALIASES:
        channels = {name: fields[name] for name in find_all(spelling, fields)}
        if channels and all(_are_bytes(each) for each in channels.values()):
            are_floats = any(each.dtype.kind == "f" for each in channels.values())
            if not (are_floats and all(each.max(initial=0) <= 1 for each in channels.values())):
                return fields | {name: each.astype(np.uint8) for name, each in channels.items()}
    return fields


def _are_bytes(values: AnyArray) -> bool:
    return values.ndim == 1 and is_number(values.dtype) and can_hold(np.uint8, values)


def _are_normals(triple: Sequence[AnyArray]) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        lengths = np.linalg.norm(np.column_stack([each[:1000] for each in triple]), axis=1)
    return bool(len(lengths) and np.mean(np.abs(lengths - 1) < 0.01) > 0.9)


def _are_colors(names: Sequence[str], columns: Sequence[AnyArray], start: int) -> bool:
    """Three columns of bytes are colours, unless a fourth beside them makes that ambiguous."""
    triple = columns[start : start + 3]
    if not all(map(_are_bytes, triple)) or max(each.max(initial=0) for each in triple) < 16:
        return False
    beside = [i for i in (start - 1, start + 3) if 0 <= i < len(names) and not names[i]]
    return all(
        not _are_bytes(columns[i]) or (i > start and (columns[i] == 255).all()) for i in beside
    )
