"""Operations on named tuples whose arrays have a row for each cluster."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from workbench.core.arrays import AnyArray, Labels, Mask
from workbench.core.labels import NOISE
from workbench.core.work import Work
from workbench.segmentation.ranking import renumbered

TableT = TypeVar("TableT", bound=tuple[Any, ...])


def taken(table: TableT, rows: AnyArray) -> TableT:
    return type(table)(*(taken(e, rows) if isinstance(e, tuple) else e[rows] for e in table))


def stacked(tables: Sequence[TableT]) -> TableT:
    columns = zip(*tables, strict=True)
    return type(tables[0])(
        *(stacked(e) if isinstance(e[0], tuple) else np.concatenate(e) for e in columns)
    )


def only(ids: Labels, is_wanted: Mask, work: Work) -> Labels:
    """The points' ids with the wanted clusters counted from 0, and the others as noise."""
    places = np.where(is_wanted, is_wanted.cumsum() - 1, NOISE)
    return renumbered(ids, places.astype(np.int32), work)


def patched(table: TableT, is_changed: Mask, new: TableT) -> TableT:
    """With the rows of `new` in place of the changed ones."""
    rows = np.arange(len(is_changed))
    rows[is_changed] = len(rows) + np.arange(np.count_nonzero(is_changed))
    return taken(stacked([table, new]), rows)
