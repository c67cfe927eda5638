"""Builds a cloud from a file's columns, in chunks.

What a header declares is checked against the file's size and the free memory before it is
allocated.
"""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from workbench.core.arrays import AnyArray, Bytes
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.machine import free_memory
from workbench.core.work import Work
from workbench.formats.common.fields import (
    CHANNEL_ALIASES,
    CHANNELS,
    PACKED_COLORS,
    DType,
    Fields,
    axis_names,
    find_all,
    find_first,
    is_number,
    join_components,
    named,
    to_8_bit,
    to_bytes,
    types_of,
    unused,
)

_TOO_SMALL_TO_ASK = 1 << 26

Chunk = Mapping[str, AnyArray] | AnyArray
"""Some consecutive points: columns by name, or a record array."""

CHUNK_BYTES = 1 << 20
"""A chunk of this size stays in the CPU cache while it is packed or unpacked."""

_POSITION_AND_COLOR_BYTES = 3 * 8 + 3
_SPLAT_CHANNELS = ("f_dc_0", "f_dc_1", "f_dc_2")
_CONSTANT_HARMONIC = 0.5 / np.sqrt(np.pi)


def truncated_error(declared: int, found: int, what: str = "points") -> WorkbenchError:
    return WorkbenchError(
        f"the file is truncated: it declares {declared:,} {what} but holds {found:,}"
    )


def vertex_count_error(declared: int, room: int) -> WorkbenchError:
    """`room` is the number of vertices that fit before the mesh's faces."""
    return WorkbenchError(
        f"it is truncated or its header is wrong: it declares {declared:,} vertices, "
        f"but its faces leave room for {max(room, 0):,}"
    )


def require_records(count: int, record_size: int, available: int, what: str = "points") -> None:
    """Refuse a header that declares more records than the `available` bytes can hold."""
    if count * record_size > max(available, 0):
        raise truncated_error(count, max(available, 0) // record_size, what)


def require_memory(points: int, size: int) -> None:
    """Refuse a cloud of `size` bytes that the free memory cannot hold."""
    if size > _TOO_SMALL_TO_ASK and size > (free := free_memory()):
        raise WorkbenchError(
            f"its {points:,} points need {size / 1e9:,.1f} GB of memory, "
            f"but only {free / 1e9:,.1f} GB is free; "
            "--tiled clusters LAS, LAZ and binary PLY files of any size"
        )


def parse_count(word: str, what: str) -> int:
    """Parses a header's count of `what`, such as vertices."""
    if not (word.isascii() and word.isdigit() and len(word) < 20):
        raise WorkbenchError(f"the header gives {word[:30]!r} as the number of {what}")
    return int(word)


class CloudBuilder:
    """Allocates a cloud's final arrays once, so that each value is copied only once."""

    def __init__(self, count: int, types: Mapping[str, DType], ready: Fields | None = None) -> None:
        """Columns that are `ready` become attributes as they are, with no copy at all."""
        ready = ready or {}
        numbers = [name for name, dtype in types.items() if is_number(dtype)]
        axes = axis_names(numbers)
        if not axes:
            listed = ", ".join(map(repr, list(types)[:12])) or "none"
            raise WorkbenchError(f"there are no numeric x and y among its fields ({listed})")
        spelled = (find_all(each, numbers) for each in CHANNEL_ALIASES)
        self._channels = next(filter(None, spelled), [])
        words = [name for name in numbers if types[name].itemsize == 4]
        self._packed = None if self._channels else find_first(PACKED_COLORS, words)
        others = {name: dtype for name, dtype in types.items() if name not in axes}
        sizes = (dtype.itemsize for name, dtype in others.items() if name not in ready)
        require_memory(count, count * (_POSITION_AND_COLOR_BYTES + sum(sizes)))

        self._xyz = np.empty((count, 3)) if len(axes) == 3 else np.zeros((count, 3))
        self._targets = named(axes, self._xyz[:, : len(axes)])
        self._colors: Bytes | None = None
        if self._packed or {types[name] for name in self._channels} == {np.dtype(np.uint8)}:
            self._colors = np.empty((count, 3), np.uint8)
            self._targets |= dict(zip(self._channels, self._colors.T, strict=False))
        self._attributes = {
            name: ready[name] if name in ready else _allocate(count, dtype)
            for name, dtype in others.items()
            if name not in self._targets and name != self._packed
        }
        self._targets |= {n: each for n, each in self._attributes.items() if n not in ready}
        self._alpha = np.empty(count if self._packed else 0, np.uint8)

    def fill(self, chunk: Chunk, start: int, stop: int) -> None:
        """Store the rows from `start` to `stop`. Threads may fill different rows at once."""
        with np.errstate(invalid="ignore"):  # Widening a signalling NaN raises the flag.
            for name, target in self._targets.items():
                target[start:stop] = chunk[name]
        if self._packed and self._colors is not None:
            words = chunk[self._packed]
            parts = words.astype(words.dtype.newbyteorder("<")).view(np.uint8).reshape(-1, 4)
            for index, target in enumerate((*self._colors.T[::-1], self._alpha)):
                target[start:stop] = parts[:, index]

    def finish(self, source: Source, count: int | None = None) -> PointCloud:
        """The cloud, or its first `count` rows if no more were filled."""
        attributes = {name: values[:count] for name, values in self._attributes.items()}
        colors = None if self._colors is None else self._colors[:count]
        if colors is None and self._channels:
            # Channels of more than 8 bits also stay as attributes, so that exports keep them.
            spelling = dict(zip(self._channels, CHANNELS, strict=True))
            colors = to_8_bit([attributes[name] for name in self._channels])
            if not (set(attributes) - set(spelling)) & set(CHANNELS):
                attributes = {spelling.get(name, name): each for name, each in attributes.items()}
        elif colors is None:
            colors = _splat_colors(attributes)
        alpha = self._alpha[:count]
        if self._packed and self._packed.lower() == "rgba" and _varies(alpha):
            attributes[unused("alpha", attributes)] = alpha
        return PointCloud.adopt(self._xyz[:count], colors, join_components(attributes), source)


def build_in_chunks(
    count: int,
    types: Mapping[str, DType],
    chunk_at: Callable[[int, int], Chunk],
    source: Source,
    work: Work,
    ready: Fields | None = None,
) -> PointCloud:
    """Builds a cloud from the rows that `chunk_at(start, stop)` returns, on all threads."""
    builder = CloudBuilder(count, types, ready)
    already = work.progress

    def fill(start: int, stop: int) -> None:
        builder.fill(chunk_at(start, stop), start, stop)
        work.report(already + (1 - already) * start / count)

    work.spread(fill, count, rows_per_chunk(types))
    return builder.finish(source)


def build(columns: Mapping[str, AnyArray], source: Source, work: Work) -> PointCloud:
    """Builds a cloud from complete columns of equal length."""
    count = len(next(iter(columns.values()), ()))
    ready = {n: each for n, each in columns.items() if each.flags.owndata and each.dtype.isnative}
    return build_in_chunks(count, types_of(columns), partial(rows_of, columns), source, work, ready)


def rows_of(columns: Mapping[str, AnyArray], start: int, stop: int) -> Fields:
    return {name: values[start:stop] for name, values in columns.items()}


def rows_per_chunk(types: Mapping[str, DType]) -> int:
    return CHUNK_BYTES // max(sum(dtype.itemsize for dtype in types.values()), 1) + 1


def _allocate(count: int, entry: DType) -> AnyArray:
    base = entry.base
    return np.empty((count, *entry.shape), base if base.isnative else base.newbyteorder("="))


def _varies(values: AnyArray) -> bool:
    return len(values) > 0 and bool(values.min() != values.max())


def _splat_colors(attributes: Fields) -> Bytes | None:
    """A Gaussian splat's base colour is the constant term of its spherical harmonics."""
    names = find_all(_SPLAT_CHANNELS, [n for n, each in attributes.items() if each.ndim == 1])
    if not names or any(attributes[name].dtype.kind != "f" for name in names):
        return None
    with np.errstate(invalid="ignore", over="ignore"):
        channels = [to_bytes(255 * (0.5 + _CONSTANT_HARMONIC * attributes[n])) for n in names]
    return np.column_stack(channels)
