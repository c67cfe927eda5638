"""The array types that cross module boundaries, and arrays that cannot change."""

from typing import Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int32]
Keys = NDArray[np.int64]
Labels = NDArray[np.int32]
Mask = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
AnyArray = NDArray[Any]

ArrayT = TypeVar("ArrayT", bound=AnyArray)

_FROZEN: WeakValueDictionary[int, AnyArray] = WeakValueDictionary()
"""By id. NumPy's flag cannot tell: pandas hands out read-only views of memory that it changes."""


def read_only(array: ArrayT) -> ArrayT:
    """A view that cannot be written to; the caller's own array stays as it was."""
    view = array.view()
    view.flags.writeable = False
    return view


def freeze(array: ArrayT) -> ArrayT:
    """As `read_only`, with the promise that nobody will write to the array's memory again."""
    owner = owner_of(array)
    _FROZEN[id(owner)] = owner
    return read_only(array)


def frozen_copy(values: Any, dtype: type | None = None, order: Any = "K") -> AnyArray:
    """An array that no later write can change. Only what is frozen already is not copied."""
    is_frozen = isinstance(values, np.ndarray) and id(owner_of(values)) in _FROZEN
    return freeze(np.array(values, dtype, order=order, copy=None if is_frozen else True))


def owner_of(array: AnyArray) -> AnyArray:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array
