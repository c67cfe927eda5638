"""Decorators that turn plain functions into machine code, by way of numba.

numba is imported when the first kernel is called, so `--help` does not wait for it.
"""

import hashlib
import os
import threading
from collections.abc import Callable, Mapping
from functools import cache, update_wrapper
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numpy as np
from platformdirs import user_cache_path

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

# Each is spelt out, since numba lets a function inherit unset options from its first caller.
_KERNEL = {"nogil": True, "_nrt": True, "forceinline": False}
_INLINE = {"no_cpython_wrapper": True, "_nrt": False, "forceinline": True}

_lock = threading.RLock()
_compilations: list[None] = []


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


def cache_folder() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("pointcloud-workbench"))


def is_compiling() -> bool:
    """Whether some thread is waiting for a kernel that was not in the cache."""
    return bool(_compilations)


class _Deferred:
    """Stands in for a numba dispatcher until it is needed."""

    def __init__(self, function: Callable[..., Any], options: Mapping[str, object]) -> None:
        update_wrapper(self, function)
        self.function = function
        self.options = options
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
                decorate = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **self.options)
                dispatcher = _with_wide_integers(decorate(self.function))
                if self.options is _KERNEL:
                    from workbench.core.kernel_cache import KernelCache

                    name, code = self.function.__name__, _outline(self, {})
                    dispatcher._cache = KernelCache(cache_folder(), name, code)
                self._dispatcher = dispatcher
            return self._dispatcher


def _with_wide_integers(dispatcher: Any) -> Any:
    """Have kernels pass all integers as int64, or each width and literal would compile anew."""
    numba, resolve = _import_numba(), dispatcher.get_call_template

    def widened(kind: Any) -> Any:
        return numba.int64 if isinstance(kind, numba.types.Integer) else numba.types.unliteral(kind)

    dispatcher.get_call_template = lambda kinds, named: resolve(tuple(map(widened, kinds)), named)
    return dispatcher


@cache
def _fingerprint(function: Callable[..., Any]) -> str:
    """A hash of a function's code, and of the helpers, constants and records that it names."""
    return hashlib.sha256(
        repr(_outline(function.__code__, function.__globals__)).encode()
    ).hexdigest()


def _outline(thing: object, scope: Mapping[str, object]) -> object:
    """From memory, since the source file may have changed after it was imported."""
    match thing:
        case CodeType():
            parts = *thing.co_consts, *map(scope.get, thing.co_names)
            return thing.co_code, thing.co_names, [_outline(each, scope) for each in parts]
        case _Deferred():
            return thing.__module__, thing.options, _fingerprint(thing.function)
        case np.ndarray():
            return thing.dtype, thing.tolist()
        case type():
            return thing, getattr(thing, "_fields", None)
        case ModuleType() | FunctionType():
            return thing.__name__
    return thing


@cache
def _import_numba() -> Any:
    import numba
    from numba.core import event

    import workbench.core.lowering  # noqa: F401

    class Watcher(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            _compilations.append(None)

        def on_end(self, _: object) -> None:
            _compilations.pop()

    event.register("numba:compile", Watcher())
    return numba
