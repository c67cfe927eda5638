"""The one table of formats. A format's module, and its library, load when it is first used."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import BinaryIO

from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.options import ReadOptions, WriteOptions
from workbench.segmentation.model import Segmentation

Reader = Callable[[Path, ReadOptions, Work], PointCloud]
Writer = Callable[[BinaryIO, PointCloud, Segmentation | None, WriteOptions, Work], None]


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    """In lower case, the usual one first."""
    reader: Reader | None
    writer: Writer | None = None
    signature: bytes | None = None
    """A pattern for the first bytes that files of no other kind match."""


def _reader(module: str) -> Reader:
    """The module's `read`."""
    return lambda *arguments: _imported(module).read(*arguments)


def _writer(module: str, **settings: object) -> Writer:
    """The module's `write`, which also gets these settings."""
    return lambda *arguments: _imported(module).write(*arguments, **settings)


def _imported(module: str) -> ModuleType:
    return import_module(f"{__package__}.{module}")


_PLY_START = rb"(?i)ply\s+(format|comment)"
_PCD_START = rb"# \.PCD|VERSION \S+\s+FIELDS"
_IMAGE_START = rb"\x89PNG\r\n|\xff\xd8\xff[\xdb\xe0-\xef]"
_READ_LAS = _reader("las.reader")
_READ_TEXT = _reader("text.reader")

FORMATS = (
    Format("PLY", (".ply",), _reader("ply.reader"), _writer("ply.writer"), _PLY_START),
    Format("PCD", (".pcd",), _reader("pcd.reader"), _writer("pcd.writer"), _PCD_START),
    Format("LAS", (".las",), _READ_LAS, _writer("las.writer", compress=False), b"LASF"),
    Format("LAZ", (".laz",), _READ_LAS, _writer("las.writer", compress=True), b"LASF"),
    Format("E57", (".e57",), _reader("e57"), None, b"ASTM-E57"),
    Format("CSV", (".csv",), _READ_TEXT, _writer("text.writer", delimiter=",")),
    Format("Tab-separated text", (".tsv",), _READ_TEXT, _writer("text.writer", delimiter="\t")),
    Format("Text", (".txt", ".xyz", ".asc"), _READ_TEXT, _writer("text.writer", delimiter=" ")),
    Format("Other text", (".pts", ".xyzn", ".xyzrgb", ".xyzi", ".dat"), _READ_TEXT),
    Format("PTX", (".ptx",), _reader("ptx")),
    Format("Raw sweep", (".bin",), _reader("sweep")),
    Format("SemanticKITTI labels", (".label",), None, _writer("kitti_labels")),
    Format("NumPy array", (".npy",), _reader("npy"), _writer("npy"), rb"\x93NUMPY"),
    Format("NumPy archive", (".npz",), _reader("npz")),
    Format("OBJ", (".obj",), _reader("obj")),
    Format("OFF", (".off",), _reader("off")),
    Format("STL", (".stl",), _reader("stl")),
    Format("PNG image", (".png",), _reader("image"), _writer("image"), _IMAGE_START),
    Format("JPEG image", (".jpg", ".jpeg"), _reader("image"), None, _IMAGE_START),
)

READERS = {suffix: each.reader for each in FORMATS for suffix in each.suffixes if each.reader}
WRITERS = {suffix: each.writer for each in FORMATS for suffix in each.suffixes if each.writer}

_FOREIGN = {
    rb"PK\x03\x04": "a ZIP archive or a workbook; unpack it, or save it as CSV",
    rb"\x1f\x8b\x08": "compressed with gzip; unpack it first",
    rb"CCB\d": "a CloudCompare project; save the cloud from there as PLY, LAS or E57",
    rb"(?i)\s*ncols\s+\d": "an ESRI grid of heights; convert it to XYZ, for instance with GDAL",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the real file with git lfs pull",
    rb"(?i)\s*<(!doctype html|html)": "a web page; download the file itself",
}


def reader_for(path: Path, head: bytes) -> Reader:
    """The reader that the suffix names, unless the file's first bytes say otherwise."""
    suffix = path.suffix.lower()
    fitting = [each for each in FORMATS if each.signature and re.match(each.signature, head)]
    if fitting and not any(suffix in each.suffixes for each in fitting):
        name, right = fitting[0].name, fitting[0].suffixes[0]
        raise WorkbenchError(f"it holds {name} data under another suffix; rename it to {right}")
    for signature, kind in _FOREIGN.items():
        if re.match(signature, head) and not (suffix == ".npz" and head.startswith(b"PK")):
            raise WorkbenchError(f"it is {kind}")
    if suffix not in READERS:
        raise WorkbenchError(f"its suffix is none of those that can be read: {' '.join(READERS)}")
    return READERS[suffix]


def writer_for(path: Path) -> Writer:
    if path.suffix.lower() not in WRITERS:
        raise WorkbenchError(
            f"its suffix is none of those that can be written: {' '.join(WRITERS)}"
        )
    return WRITERS[path.suffix.lower()]
