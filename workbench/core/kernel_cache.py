"""Keeps compiled kernels on disk. Importing this module loads numba.

numba's own cache loads the whole compiler, and scipy with it, before it will look at a file, which
is a third of a short command's time. It also goes by time stamps, and keeps an index that two
processes can garble. Here each signature has one file, named after all that its code depends on.
"""

import hashlib
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from workbench.core import lanes, lowering

_TOOLS = (
    sys.version,
    numba.__version__,
    np.__version__,
    lanes.WIDTH,
    hashlib.sha256(Path(lowering.__file__).read_bytes()).digest(),
)


class KernelCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, folder: Path, name: str, code: object) -> None:
        """`code` stands for all that the kernel's source says."""
        self._folder, self._name, self._code = folder, name, code

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            parts = pickle.loads(self._file(signature, context.codegen()).read_bytes())
        except Exception:  # Missing, cut off, or naming something that has gone since.
            return None
        rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            raise TypeError(f"{self._name} holds an address, which another process cannot use")
        with suppress(OSError):  # Without a cache the program is only slower to start.
            self._folder.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=self._folder) as scratch:
                (draft := Path(scratch, "draft")).write_bytes(serialize.dumps(compiled._reduce()))
                draft.replace(self._file(signature, compiled.codegen))

    def _file(self, signature: Any, codegen: Any) -> Path:
        state = self._code, [*map(_layout, signature)], codegen.magic_tuple(), _TOOLS
        return (
            self._folder / f"{self._name}-{hashlib.sha256(repr(state).encode()).hexdigest()[:20]}"
        )


def _layout(kind: Any) -> object:
    """A record's own name for its type does not say in which order its fields come."""
    if isinstance(kind, numba.types.BaseNamedTuple):
        return kind.instance_class, kind.fields, [*map(_layout, kind)]
    return str(kind)
