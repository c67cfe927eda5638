"""Elements with lists, whose rows may differ in length and must then be walked one by one."""

import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.builder import CHUNK_BYTES
from workbench.formats.common.fields import DType, Fields, unused
from workbench.formats.common.limits import cut_off, require_memory, require_records
from workbench.formats.common.records import load_records
from workbench.formats.common.rows.dialect import Dialect
from workbench.formats.common.rows.lines import Lines
from workbench.formats.common.rows.reader import as_declared
from workbench.formats.ply.header import Element

_Take = Callable[[DType, int], Sequence[float]]
"""Gives the next so many values of a type."""


class EvenRows:
    """An element's binary rows, if each list is as long in all of them, as in triangles."""

    def __init__(self, element: Element, lengths: Sequence[int]) -> None:
        """There is a length for each property, which counts only for the lists."""
        layout: list[tuple[str, DType, tuple[int, ...]]] = []
        self._lengths: dict[str, int] = {}
        for index, each in enumerate(element.properties.values()):
            if each.length_type is None:
                layout.append((f"value {index}", each.dtype, ()))
            else:
                self._lengths[f"length {index}"] = lengths[index]
                layout.append((f"length {index}", each.length_type, ()))
                layout.append((f"values {index}", each.dtype, (lengths[index],)))
        self._record, self._count = np.dtype(layout), element.count
        self.size = self._count * self._record.itemsize

    def are_at(self, path: Path, offset: int, work: Work) -> bool:
        def is_even(start: int, stop: int) -> bool:
            records = load_records(path, offset, self._record, start, stop)
            return all((records[name] == length).all() for name, length in self._lengths.items())

        fits = offset + self.size <= path.stat().st_size
        step = CHUNK_BYTES // self._record.itemsize + 1
        return fits and all(work.spread(is_even, self._count, step))


def skip_binary(path: Path, file: BinaryIO, element: Element, work: Work) -> None:
    """Move past an element that has data; at once if all its rows are like the first."""
    start = file.tell()
    if not element.has_lists:
        size, available = element.record.itemsize, path.stat().st_size - start
        require_records(element.count, size, available, f"{element.name!r} elements")
        file.seek(start + element.count * size)
        return
    rows = walk_binary(file, element, work)
    even = EvenRows(element, [len(values) for values in next(rows)])
    if even.are_at(path, start, work):
        file.seek(start + even.size)
    else:
        for _ in rows:
            pass


def walk_binary(file: BinaryIO, element: Element, work: Work) -> Iterator[list[Sequence[float]]]:
    def take(dtype: DType, count: int) -> Sequence[float]:
        data = file.read(min(count * dtype.itemsize, CHUNK_BYTES))
        code = {"i8": "q", "u8": "Q"}.get(dtype.str[1:], dtype.char)
        order = ">" if dtype.str[0] == ">" else "<"
        return struct.unpack_from(f"{order}{len(data) // dtype.itemsize}{code}", data)

    return _walk(element, take, work)


def _walk(element: Element, take: _Take, work: Work) -> Iterator[list[Sequence[float]]]:
    """The values of each property, row by row: the slow way that lists of any length need."""
    for index in range(element.count):
        work.check()
        row = []
        for each in element.properties.values():
            length = (1,) if each.length_type is None else take(each.length_type, 1)
            if length and not (length[0] >= 0 and float(length[0]).is_integer()):
                raise WorkbenchError(f"it is damaged: a list has the length {length[0]}")
            if not length or len(values := take(each.dtype, int(length[0]))) < length[0]:
                raise cut_off(element.count, index, f"{element.name!r} elements")
            row.append(values)
        yield row


def walk_ascii(lines: Lines, element: Element, work: Work) -> Iterator[list[Sequence[float]]]:
    words: Iterator[str] = iter(())

    def take(_: DType, count: int) -> Sequence[float]:
        values = [Dialect().number(word) for word in islice(words, min(count, CHUNK_BYTES))]
        if None in values:
            raise WorkbenchError(f"line {lines.number - 1:,} has something that is no number")
        return [value for value in values if value is not None]

    rows = _walk(element, take, work)
    for _ in range(element.count):
        line = lines.take_words()
        words = chain(line, ["0"] if line and _ends_in_list(element) else [])
        yield next(rows)


def _ends_in_list(element: Element) -> bool:
    """Writers leave out a list at the end of the line if it is empty."""
    return next(reversed(element.properties.values())).length_type is not None


def gather(rows: Iterator[list[Sequence[float]]], element: Element) -> Fields:
    """Columns from rows. Lists of several lengths are padded with zeros, and get a count."""
    values: list[list[float]] = [[] for _ in element.properties]
    lengths: list[list[int]] = [[] for _ in element.properties]
    for row in rows:
        for index, entry in enumerate(row):
            values[index] += entry
            lengths[index].append(len(entry))
    columns: Fields = {}
    for index, (name, each) in enumerate(element.properties.items()):
        flat, counts = np.array(values[index], np.float64), np.array(lengths[index], np.int32)
        flat = as_declared(name, flat, each.dtype.newbyteorder("="))
        if each.length_type is None:
            columns[name] = flat
        elif longest := int(counts.max(initial=0)):
            require_memory(len(counts), len(counts) * longest * flat.itemsize)
            columns[name] = np.zeros((len(counts), longest), flat.dtype)
            columns[name][np.arange(longest) < counts[:, None]] = flat
            if counts.min() < longest:
                columns[unused(f"{name}_count", element.properties)] = counts
    return columns
