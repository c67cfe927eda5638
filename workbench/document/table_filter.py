"""The cluster table's filter: words, and comparisons such as `height > 2`."""

import operator
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Mask
from workbench.core.errors import WorkbenchError
from workbench.core.units import METRES_IN
from workbench.segmentation.model import CLASS, NAME

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SIGNS = str.maketrans({"≤": "<=", "≥": ">=", "≠": "!=", "−": "-", "_": " "})
_OPERATOR = r"[<>!=]=|[<>=]"
_TOKEN = r"[^ <>!=]"
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?")


class Matches(NamedTuple):
    rows: Mask
    compared: list[str]
    """The columns that the filter compares."""


def matching(text: str, columns: Mapping[str, AnyArray], unit: str = "") -> Matches:
    """Find the rows that meet every term. Letter case does not count, and a space may stand for _.

    A word is looked for in the name and the class, and a whole number also matches a label.
    """
    names = {_plain(name): name for name in columns}
    known = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    own_unit = rf"(?: {re.escape(_plain(unit))}\b)?" if unit else ""
    term = rf'({known}|{_TOKEN}+) ?({_OPERATOR}) ?("[^"]*"|{_TOKEN}*){own_unit}|(\S+)'
    rows = np.ones(len(columns["cluster"]), np.bool_)
    compared: list[str] = []
    for found in re.finditer(term, _plain(text)):
        name, sign, value, word = found.groups()
        if word is not None:
            if word in METRES_IN and compared:
                raise WorkbenchError(f"Give lengths in {unit or 'the unit of the file'}")
            if word == "or" or re.search(_OPERATOR, word):
                raise WorkbenchError("Write conditions that must all hold: height > 2 height < 5")
            if word != "and":
                rows &= _mentioning(word.strip(',;"'), columns)
        elif name not in names:
            raise WorkbenchError(f"There is no column called {name}")
        else:
            compared.append(names[name])
            if value:  # Otherwise the user is still typing.
                value = value.strip(',;"')
                rows &= _comparing(name, columns[names[name]], sign, value, _plain(unit))
    return Matches(rows, compared)


def _plain(text: str) -> str:
    return " ".join(text.translate(_SIGNS).casefold().split())


def _mentioning(word: str, columns: Mapping[str, AnyArray]) -> Mask:
    rows = columns["cluster"] == (int(word) if re.fullmatch(r"[0-9]{1,9}", word) else -1)
    for texts in columns[NAME], columns[CLASS]:
        rows |= _among(texts, {each for each in set(texts) if word in _plain(each)})
    return np.asarray(rows)


def _among(texts: AnyArray, wanted: set[object]) -> Mask:
    return np.fromiter((each in wanted for each in texts), np.bool_, len(texts))


def _comparing(name: str, values: AnyArray, sign: str, value: str, unit: str) -> Mask:
    if values.dtype.kind not in "fiub":
        if sign in _ORDERS:
            raise WorkbenchError(f"Compare {name} with = or !=, since it is text")
        are_equal = _among(values, {each for each in set(values) if _plain(str(each)) == value})
        return ~are_equal if sign == "!=" else are_equal
    digits = value.removesuffix(unit)
    digits = digits.replace(",", "" if _THOUSANDS.fullmatch(digits) else ".")
    if not _NUMBER.fullmatch(digits):
        raise WorkbenchError(f"Compare {name} with a number, not with {value}")
    if sign in _ORDERS:
        return np.asarray(_ORDERS[sign](values, float(digits)))
    # The table rounds what it shows, so a measurement is equal if it rounds to what was typed.
    last_place = 10.0 ** int(Decimal(digits).as_tuple().exponent)
    gaps, tolerance = np.abs(values - float(digits)), (values.dtype.kind == "f") * last_place / 2
    return np.asarray(gaps > tolerance if sign == "!=" else gaps <= tolerance)
