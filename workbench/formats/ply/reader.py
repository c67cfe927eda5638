"""Reads the vertices of a PLY file, whole or a part at a time."""

from pathlib import Path

from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.builder import build
from workbench.formats.common.fields import Fields
from workbench.formats.common.limits import cut_off, require_records
from workbench.formats.common.notes import Notes, restore
from workbench.formats.common.records import load_records, read_records, require_end, surplus
from workbench.formats.common.rows.lines import Lines
from workbench.formats.common.rows.reader import Table, as_declared, read_rows
from workbench.formats.common.stream import Stream
from workbench.formats.options import ReadOptions
from workbench.formats.ply.header import Element, read_header
from workbench.formats.ply.lists import gather, skip_binary, walk_ascii, walk_binary


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    with path.open("rb") as file:
        header = read_header(file)
        (*earlier, vertices), source = header.up_to_vertices(), Source(path, header.format)
        if header.encoding == "ascii":
            with Lines(file, header.line_count + 1) as lines:
                cloud = build(_read_ascii(lines, earlier, vertices, work), source, work)
                if header.ends_with_vertices and lines.peek_words():
                    raise surplus(vertices.count)
        else:
            for element in earlier:
                skip_binary(path, file, element, work)
            if vertices.has_lists:
                columns = gather(walk_binary(file, vertices, work), vertices)
                cloud = build(columns, source, work)
            else:
                start, record = file.tell(), vertices.record
                cloud = read_records(path, start, record, vertices.count, source, work)
                file.seek(start + vertices.count * record.itemsize)
            if header.ends_with_vertices:
                require_end(file, vertices.count)
    return restore(cloud, Notes.from_comments(header.comments))


def stream(path: Path) -> Stream:
    with path.open("rb") as file:
        header = read_header(file)
        *earlier, vertices = header.up_to_vertices()
        if header.encoding == "ascii" or vertices.has_lists:
            raise WorkbenchError("only binary PLY without lists can be tiled; convert it first")
        for element in earlier:
            skip_binary(path, file, element, Work())
        offset, record = file.tell(), vertices.record
        require_records(vertices.count, record.itemsize, path.stat().st_size - offset)
        if header.ends_with_vertices:
            file.seek(offset + vertices.count * record.itemsize)
            require_end(file, vertices.count)

    def columns(rows: range) -> Fields:
        records = load_records(path, offset, record, rows.start, rows.stop)
        return {name: records[name] for name in vertices.properties}

    def cloud(stored: Fields, work: Work) -> PointCloud:
        plain = build(stored, Source(path, header.format), work)
        return restore(plain, Notes.from_comments(header.comments))

    return Stream(vertices.count, columns, cloud)


def _read_ascii(lines: Lines, earlier: list[Element], vertices: Element, work: Work) -> Fields:
    for element in earlier:
        for index in range(element.count if element.properties else 0):
            work.check()
            if not lines.take_words():
                raise cut_off(element.count, index, f"{element.name!r} elements")
    if vertices.has_lists:
        return gather(walk_ascii(lines, vertices, work), vertices)
    columns = read_rows(lines, Table(max(len(vertices.properties), 1)), work, vertices.count)
    return {
        name: as_declared(name, values, each.dtype)
        for (name, each), values in zip(vertices.properties.items(), columns, strict=False)
    }
