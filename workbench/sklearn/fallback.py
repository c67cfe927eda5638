"""Decides whether an estimator is fitted by our algorithm or by its scikit-learn base class."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.random import RandomState
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from workbench.core.arrays import AnyArray
from workbench.spatial.points import Points

MAX_COLUMNS = 6

EUCLIDEAN = "euclidean", "l2", "minkowski"
"""The last is Euclidean only if its order is 2, which is its default."""


class UnsupportedError(Exception):
    """Our algorithm might not give scikit-learn's answer. The message says why."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise UnsupportedError(reason)


def require_parameters(estimator: Any, supported: Mapping[str, tuple[object, ...]]) -> None:
    for name, values in supported.items():
        value = getattr(estimator, name)
        require(not isinstance(value, np.ndarray) and value in values, f"{name} is not supported")


def try_fit(
    estimator: Any,
    fit: Callable[[AnyArray, Points, RandomState], object],
    data: Any,
    sample_weight: Any = None,
) -> bool:
    """Call `fit` if it can give scikit-learn's answer, and otherwise set `fallback_reason_`.

    A fit that gives up leaves the random state as it was, so that the base class draws the same
    numbers. Bad input is left to the base class too, which has the familiar messages.
    """
    estimator._validate_params()
    random = check_random_state(getattr(estimator, "random_state", None))
    before = random.get_state()
    try:
        require(sample_weight is None, "sample weights are given")
        require(not getattr(estimator, "verbose", 0), "verbose is set")
        table = _dense_table(estimator, data)
        points = Points(table)
        require(points.are_finite, "some values are too large")
        fit(table, points, random)
    except UnsupportedError as error:
        random.set_state(before)
        estimator.fallback_reason_ = str(error)
        return False
    estimator.fallback_reason_ = ""
    return True


def _dense_table(estimator: Any, data: Any) -> AnyArray:
    require(not issparse(data), "the input is sparse")
    require(not get_config()["array_api_dispatch"], "array API dispatch is on")
    try:
        table: AnyArray = validate_data(
            estimator, data, dtype=[np.float64, np.float32], ensure_min_samples=2
        )
    except (TypeError, ValueError) as error:
        raise UnsupportedError("the input is not a finite table of two rows or more") from error
    require(table.shape[1] <= MAX_COLUMNS, f"there are more than {MAX_COLUMNS} columns")
    return table


def padded_like(points: Points, places: AnyArray) -> AnyArray:
    """Return these rows as float64, with the columns of zeros that `points` has added."""
    return np.pad(np.asarray(places, np.float64), ((0, 0), (0, len(points.axes) - places.shape[1])))
