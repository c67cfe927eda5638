"""Names for the array types that cross module boundaries."""

from typing import Any, TypeVar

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


def read_only(array: ArrayT) -> ArrayT:
    """A view that cannot be written to; the caller's own array stays as it was."""
    view = array.view()
    view.flags.writeable = False
    return view
