"""Decorators that turn plain functions into machine code, by way of numba.

numba is imported when the first kernel is called, so `--help` does not wait for it.
"""

import hashlib
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import cache, update_wrapper
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numpy as np
from platformdirs import user_cache_path

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

# Each is spelt out, since numba lets a function inherit unset options from its first caller.
_ALWAYS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_KERNEL = {"nogil": True, "_nrt": True, "forceinline": False}
_INLINE = {"no_cpython_wrapper": True, "_nrt": False, "forceinline": True}

_lock = threading.RLock()
_compilations: list[int] = []
"""For each one under way, the value of DISABLE_JIT to restore."""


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


def loaded_count() -> int:
    """How many kernels and helpers have been needed so far. The first call of each is slow."""
    return _Deferred.created


class _Deferred:
    """Stands in for a numba dispatcher until it is needed."""

    created = 0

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
                # Not by `njit`, which NUMBA_DISABLE_JIT turns off: SIMD has no Python form.
                make = _import_numba().core.registry.CPUDispatcher
                from workbench.core.kernel_cache import KernelCache
                from workbench.core.kernel_compiler import KernelCompiler

                options = {**_ALWAYS, **self.options}
                dispatcher = _with_wide_integers(make(self.function, {}, options, KernelCompiler))
                if self.options is _KERNEL:
                    name, code = self.function.__name__, _outline(self, {})
                    dispatcher._cache = KernelCache(cache_folder(), name, code)
                self._dispatcher = dispatcher
                _Deferred.created += 1
            return self._dispatcher


def _with_wide_integers(dispatcher: Any) -> Any:
    """Have kernels pass all integers as int64, or each width and literal would compile anew."""
    numba, resolve = _import_numba(), dispatcher.get_call_template

    def widened(kind: Any) -> Any:
        return numba.int64 if isinstance(kind, numba.types.Integer) else numba.types.unliteral(kind)

    dispatcher.get_call_template = lambda kinds, named: resolve(tuple(map(widened, kinds)), named)
    return dispatcher


@cache
def _fingerprint(function: Any) -> str:
    """A hash of a function's code, and of the helpers, constants and records that it names."""
    enclosed = tuple(cell.cell_contents for cell in function.__closure__ or ())
    parts = function.__code__, function.__defaults__, enclosed
    return hashlib.sha256(repr(_outline(parts, function.__globals__)).encode()).hexdigest()


def _outline(thing: object, scope: Mapping[str, object]) -> object:
    """From memory, since the source file may have changed after it was imported."""
    match thing:
        case CodeType():
            named = [*map(scope.get, thing.co_names)]
            parts = *thing.co_consts, *named, *_members(named, thing.co_names, {np})
            return thing.co_code, thing.co_names, _outline(parts, scope)
        case _Deferred():
            return thing.__module__, thing.options, _fingerprint(thing.function)
        case tuple():
            return type(thing), [_outline(each, scope) for each in thing]
        case np.ndarray():
            return thing.dtype, thing.shape, thing.tobytes()
        case type():
            return thing, getattr(thing, "_fields", None), getattr(thing, "__members__", None)
        case ModuleType() | FunctionType():
            return thing.__name__
    return thing


def _members(things: list[object], names: tuple[str, ...], seen: set[object]) -> Iterator[object]:
    """What code with these names can reach as `module.NAME`, in any modules among `things`.

    numpy can be passed over as `seen`, since the cache goes by its version.
    """
    for module in things:
        if isinstance(module, ModuleType) and module not in seen:
            seen.add(module)
            members = [*map(vars(module).get, names)]
            yield from (each for each in members if isinstance(each, _COMPILED_IN))
            yield from _members(members, names, seen)


_COMPILED_IN = _Deferred, int, float, complex, str, bytes, tuple, type, np.generic, np.ndarray


@cache
def _import_numba() -> Any:
    import numba
    from numba.core import event

    import workbench.core.simd_lowering  # noqa: F401

    class Watcher(event.Listener):  # type: ignore[misc]
        """While it compiles, numba needs its own decorators, whatever NUMBA_DISABLE_JIT says."""

        def on_start(self, _: object) -> None:
            _compilations.append(vars(numba.config)["DISABLE_JIT"])
            vars(numba.config)["DISABLE_JIT"] = 0

        def on_end(self, _: object) -> None:
            vars(numba.config)["DISABLE_JIT"] = _compilations.pop()

    event.register("numba:compile", Watcher())
    return numba
