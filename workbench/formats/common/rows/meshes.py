"""Checks that a mesh of text has its faces begin where its header says."""

import re
from collections.abc import Sequence

from workbench.core.arrays import AnyArray
from workbench.core.work import Work
from workbench.formats.common.limits import miscounted
from workbench.formats.common.rows.lines import Lines

_ROW = re.compile(r"^[ \t]*[^\s#]", re.MULTILINE)


def check_vertex_count(lines: Lines, vertices: Sequence[AnyArray], later: int, work: Work) -> None:
    """`vertices` are the columns that were just read, and the header promises `later` more rows.

    A face may be as wide as a vertex, so a wrong count need not give a wrong row. The faces take
    long to count, and are only if a row on either side of the border looks out of place.
    """
    count, ahead = len(vertices[0]), lines.peek_words()
    may_be_too_many = count > 0 and all(_is_index(column[-1]) for column in vertices[:3])
    may_be_too_few = len(ahead) == len(vertices)
    if not (may_be_too_many or (may_be_too_few and not "".join(ahead[:3]).isdigit())):
        return
    found = 0
    while block := lines.take_block():
        work.check()
        found += len(_ROW.findall(block.text))
    if (may_be_too_many and found < later) or (may_be_too_few and found > later):
        raise miscounted(count, count + found - later)


def _is_index(value: float) -> bool:
    return bool(value >= 0 and float(value).is_integer())
