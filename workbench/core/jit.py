"""Decorators that turn plain functions into machine code, by way of numba.

numba is imported when the first kernel is called, so `--help` does not wait for it.
"""

import hashlib
import sys
import threading
from collections.abc import Callable, Mapping
from functools import cache, update_wrapper
from pathlib import Path
from typing import Any, TypeVar, cast

from platformdirs import user_cache_path

from workbench.core.arrays import Indices

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

# Each is spelt out, since numba lets a function inherit unset options from its first caller.
_KERNEL = {"cache": True, "nogil": True, "_nrt": True, "forceinline": False, "fastmath": False}
_INLINE = {"no_cpython_wrapper": True, "_nrt": False, "forceinline": True, "fastmath": False}

_lock = threading.RLock()


def kernel(function: FunctionT) -> FunctionT:
    """A serial function that Python calls. It releases the GIL, and is cached on disk.

    Spread it over the cores with `Work.spread`: numba's own `parallel=True` can abort the process
    when two threads use it at once. Each dtype, layout and read-only flag compiles anew.
    """
    return cast(FunctionT, _Deferred(function, _KERNEL))


def inline(function: FunctionT) -> FunctionT:
    """A helper that only kernels call. It cannot allocate or return arrays.

    In exchange it counts no references, which would cost more than a short helper's own work.
    """
    return cast(FunctionT, _Deferred(function, _INLINE))


def inline_reduction(function: FunctionT) -> FunctionT:
    """An `inline` helper whose own sums may be regrouped, so that they vectorise.

    It must see no NaN. Its results repeat on one machine but may differ in the last bit on another,
    so distances that are compared come from plain `inline` helpers.
    """
    return cast(FunctionT, _Deferred(function, _INLINE | {"fastmath": {"reassoc", "nsz", "nnan"}}))


def compare_and_swap(array: Indices, index: int, expected: int, value: int) -> bool:
    """In a kernel: store `value` if `array[index]` is `expected`, as one indivisible step."""
    raise TypeError("compare_and_swap exists only inside kernels")


class _Deferred:
    """Stands in for a numba dispatcher until it is needed."""

    def __init__(self, function: Callable[..., Any], options: Mapping[str, object]) -> None:
        update_wrapper(self, function)
        self._function = function
        self._options = options
        self._dispatcher: Any = None

    def __call__(self, *arguments: Any) -> Any:
        return (self._dispatcher or self._create())(*arguments)

    @property
    def _numba_type_(self) -> Any:
        """How numba learns what this object is when another kernel calls it."""
        return self._create()._numba_type_

    def _create(self) -> Any:
        with _lock:
            if self._dispatcher is None:
                numba = _import_numba()
                decorate = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **self._options)
                # numba reads the setting only here, so other users of numba keep their own.
                theirs = numba.config.CACHE_DIR
                folder = Path(theirs or user_cache_path("pointcloud-workbench"))
                numba.config.CACHE_DIR = str(folder / _fingerprint(self.__module__))
                try:
                    self._dispatcher = _with_wide_integers(decorate(self._function))
                finally:
                    numba.config.CACHE_DIR = theirs
            return self._dispatcher


def _with_wide_integers(dispatcher: Any) -> Any:
    """Have kernels pass all integers as int64, or each width and literal would compile anew."""
    numba, resolve = _import_numba(), dispatcher.get_call_template

    def widened(kind: Any) -> Any:
        return numba.int64 if isinstance(kind, numba.types.Integer) else numba.types.unliteral(kind)

    dispatcher.get_call_template = lambda kinds, named: resolve(tuple(map(widened, kinds)), named)
    return dispatcher


@cache
def _fingerprint(module_name: str) -> str:
    """A hash of a module's source and of the kernels that it imports.

    numba's cache notices a change to a kernel's own file, but not to a helper in another.
    """
    module = sys.modules[module_name]
    digest = hashlib.sha256(Path(__file__).read_bytes() + Path(str(module.__file__)).read_bytes())
    homes = {each.__module__ for each in vars(module).values() if isinstance(each, _Deferred)}
    for home in sorted(homes - {module_name}):
        digest.update(_fingerprint(home).encode())
    return digest.hexdigest()[:16]


@cache
def _import_numba() -> Any:
    import numba
    from numba.extending import lower_builtin, type_callable

    def signature(context: Any) -> Any:
        return lambda array, index, expected, value: numba.boolean

    def emit(context: Any, builder: Any, types: Any, values: Any) -> Any:
        array = context.make_array(types.args[0])(context, builder, values[0])
        old, new = (context.cast(builder, values[i], types.args[i], numba.int32) for i in (2, 3))
        outcome = builder.cmpxchg(builder.gep(array.data, [values[1]]), old, new, "seq_cst")
        return builder.extract_value(outcome, 1)

    type_callable(compare_and_swap)(signature)
    lower_builtin(compare_and_swap, numba.int32[::1], *[numba.types.Integer] * 3)(emit)
    return numba
