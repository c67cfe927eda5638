"""How a text file separates its cells and spells its numbers."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from workbench.core.errors import WorkbenchError

_ENGLISH_ERROR = r"#(N/A|DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?)"
SPREADSHEET_ERROR = r"#([^\W\d][^\s,;|]{0,12}[!?]|[¡¿]\w{1,12}[!?]|N/[ABD]|NV)"
"""In any of a spreadsheet's languages, such as #WERT!."""
_COMMENT = re.compile(rf"\s*(?!{_ENGLISH_ERROR})(#|//|%)")
_MISSING = re.compile(
    rf"|-|n/?a|null|none|{SPREADSHEET_ERROR}|[+-]?(nan\(\w*\)|1[.,]#(qnan|ind)0*)", re.IGNORECASE
)
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(#(?:\s.*)?$)|(\S+)')
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{other}'\u2019\s])\d{{3}}(\1\d{{3}})*([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_PLAIN_SIGNS = str.maketrans("−\uff0d\uff0e", "--.")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


@dataclass(frozen=True)
class Dialect:
    delimiter: str = " "
    """A space stands for any run of blanks."""
    mark: str = "."
    """The decimal mark."""
    grouped: bool = False
    """Whether thousands may be set apart, as in 1,234.5."""

    def split(self, line: str) -> list[str]:
        """The cells of one line, without the empty ones at its end."""
        if self.delimiter != " ":
            return _trimmed(next(self._reader([line[: csv.field_size_limit()]]), []))
        if '"' not in line and "#" not in line:
            return line.split()
        words = _WORD.findall(line.rstrip())
        return _trimmed([q.replace('""', '"') or bare for q, remark, bare in words if not remark])

    def rows(self, text: str, first_line: int) -> Iterator[tuple[int, list[str]]]:
        """The line number and cells of each row that is neither empty nor a comment."""
        lines = ["\n" if is_comment(line) else line + "\n" for line in text.split("\n")]
        if self.delimiter == " ":
            yield from (row for row in enumerate(map(self.split, lines), first_line) if row[1])
            return
        reader, number = self._reader(lines), first_line
        try:
            for cells in reader:
                if cells and cells[-1].endswith("\n\n"):
                    raise WorkbenchError(f"line {number:,} opens a quotation that never ends")
                if cells := _trimmed(cells):
                    yield number, cells
                number = first_line + reader.line_num
        except csv.Error as error:
            raise WorkbenchError(f"line {number:,} opens a quotation that never ends") from error

    def number(self, cell: str) -> int | float | None:
        """The value of a cell: NaN if it says that there is none, None if it is no number."""
        if _MISSING.fullmatch(cell):
            return math.nan
        cell = cell if cell.isascii() else cell.translate(_PLAIN_SIGNS)
        if self.grouped and (match := _GROUPED[self.mark].fullmatch(cell)):
            cell = cell.replace(match[1], "")
        if "_" in cell or (self.mark == "," and ("." in cell or cell.endswith(","))):
            return None
        try:
            is_integer = cell.lstrip("+-").isdigit() and len(cell) <= 20
            return int(cell) if is_integer else float(cell.replace(self.mark, "."))
        except ValueError:
            return None

    def _reader(self, lines: Sequence[str]) -> Any:
        return csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)


def is_comment(line: str) -> bool:
    return _COMMENT.match(line) is not None


def quote(text: str, delimiter: str) -> str:
    """A cell that a spreadsheet takes for neither a formula nor several cells."""
    text = "'" + text if _FORMULA.match(text) else text
    if delimiter == " ":
        text = " ".join(text.splitlines())
    if not text or re.search(r'[\s",;|#]', text):
        return '"' + text.replace('"', '""') + '"'
    return text


def unquote(cell: str) -> str:
    """Take off the apostrophe that `quote` puts before a formula."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells
