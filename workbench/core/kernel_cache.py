"""Keeps compiled kernels on disk. Importing this module loads numba.

numba's own cache loads the whole compiler, and scipy with it, before it will look at a file, which
is a third of a short command's time. It also goes by time stamps, and keeps an index that two
processes can garble. Here each signature has one file, named after all that its code depends on.
It ends in a checksum, since damaged machine code would crash the process or give wrong results.
"""

import hashlib
import os
import pickle
import re
import sys
import time
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from workbench.core import simd, simd_lowering

_CHECKSUM_BYTES = 4
_SECONDS_UNUSED = 30 * 24 * 3600
# The folder that NUMBA_CACHE_DIR names may hold other programs' files too.
_OUR_NAMES = re.compile(r"\w+-[0-9a-f]{20}|warm-[0-9a-f]{16}")

_TOOLS = (
    sys.version,
    numba.__version__,
    np.__version__,
    simd.WIDTH,
    simd.WIDE,
    hashlib.sha256(Path(simd_lowering.__file__).read_bytes()).digest(),
)


class KernelCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, folder: Path, name: str, code: object) -> None:
        """`code` stands for all that the kernel's source says."""
        self._folder, self._name, self._code = folder, name, code

    def load_overload(self, signature: Any, context: Any) -> Any:
        file = self._file(signature, context.codegen())
        try:
            stored = file.read_bytes()
            if stored != _sealed(file, stored[:-_CHECKSUM_BYTES]):
                return None
            parts = pickle.loads(stored)
        except Exception:  # Missing, or naming something that has gone since.
            return None
        with suppress(OSError):
            os.utime(file)  # It is in use, and so not to be pruned.
        rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            raise TypeError(f"{self._name} holds an address, which another process cannot use")
        file = self._file(signature, compiled.codegen)
        with suppress(OSError):  # Without a cache the program is only slower to start.
            self._folder.mkdir(parents=True, exist_ok=True)
            _prune(self._folder)
            draft = file.with_name(f"draft-{os.urandom(10).hex()}")
            try:
                draft.write_bytes(_sealed(file, serialize.dumps(compiled._reduce())))
                draft.replace(file)
            finally:
                draft.unlink(missing_ok=True)

    def _file(self, signature: Any, codegen: Any) -> Path:
        state = self._code, [*map(_layout, signature)], codegen.magic_tuple(), _TOOLS
        return (
            self._folder / f"{self._name}-{hashlib.sha256(repr(state).encode()).hexdigest()[:20]}"
        )


def _sealed(file: Path, content: bytes) -> bytes:
    """The name counts too, so that no kernel's code can pass for another's."""
    return content + zlib.crc32(content, zlib.crc32(file.name.encode())).to_bytes(_CHECKSUM_BYTES)


@cache
def _prune(folder: Path) -> None:
    """Once in a process that compiles. The cache grows only then, as after an upgrade."""
    ours = [file for file in folder.iterdir() if _OUR_NAMES.fullmatch(file.name)]
    has_removed = False
    for file in ours:
        with suppress(OSError):  # Another process may be pruning too.
            if time.time() - file.stat().st_mtime > _SECONDS_UNUSED:
                file.unlink()
                has_removed = True
    for file in ours:
        if has_removed and file.name.startswith("warm-"):  # It says that every kernel is here.
            file.unlink(missing_ok=True)


def _layout(kind: Any) -> object:
    """A record's own name for its type does not say in which order its fields come."""
    if isinstance(kind, numba.types.BaseNamedTuple):
        return kind.instance_class, kind.fields, [*map(_layout, kind)]
    return str(kind)
