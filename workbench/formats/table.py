"""The one table of formats. A format's module, and its library, load when it is first used."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO

from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.plugins import ContractError, Registry, check_unused, plugin_errors
from workbench.core.work import Work
from workbench.formats.options import ReadOptions, WriteOptions
from workbench.segmentation.model import Segmentation

Reader = Callable[[Path, ReadOptions, Work], PointCloud]
Writer = Callable[[BinaryIO, PointCloud, Segmentation | None, WriteOptions, Work], None]


@dataclass(frozen=True)
class Format:
    """A file format, with a reader, a writer or both."""

    name: str
    suffixes: tuple[str, ...]
    """In lower case, the usual one first."""
    reader: Reader | None = None
    writer: Writer | None = None
    signature: bytes | None = None
    """A pattern for the first bytes that files of no other kind match."""


def _reader(module: str, function: str = "read") -> Reader:
    return lambda *arguments: getattr(_imported(module), function)(*arguments)


def _writer(module: str, function: str = "write", **settings: object) -> Writer:
    """The module's function, which also gets these settings."""
    return lambda *arguments: getattr(_imported(module), function)(*arguments, **settings)


def _imported(module: str) -> ModuleType:
    return import_module(f"{__package__}.{module}")


_PLY_START = rb"(?i)ply\s+(format|comment)"
_PCD_START = rb"# \.PCD|VERSION \S+\s+FIELDS"
_IMAGE_START = rb"\x89PNG\r\n|\xff\xd8\xff[\xdb\xe0-\xef]"
_TIFF_START = rb"II[*+]\0|MM\0[*+]"
_BMP_START = rb"(?s)BM.{12}[\x0c(8@l|]\0\0\0"
_READ_LAS = _reader("las.reader")
_READ_BAG = _reader("ros.clouds")
_READ_TEXT = _reader("text.reader")

_BUILT_IN = (
    Format("PLY", (".ply",), _reader("ply"), _writer("ply"), _PLY_START),
    Format("PCD", (".pcd",), _reader("pcd"), _writer("pcd"), _PCD_START),
    Format("LAS", (".las",), _READ_LAS, _writer("las.writer", compress=False), b"LASF"),
    Format("LAZ", (".laz",), _READ_LAS, _writer("las.writer", compress=True), b"LASF"),
    Format("E57", (".e57",), _reader("e57"), None, b"ASTM-E57"),
    Format("CSV", (".csv",), _READ_TEXT, _writer("text.export", delimiter=",")),
    Format("Tab-separated text", (".tsv",), _READ_TEXT, _writer("text.export", delimiter="\t")),
    Format("Text", (".txt", ".xyz", ".asc"), _READ_TEXT, _writer("text.export", delimiter=" ")),
    Format("Other text", (".pts", ".xyzn", ".xyzrgb", ".xyzi", ".dat"), _READ_TEXT),
    Format("PTX", (".ptx",), _reader("ptx")),
    Format("Raw sweep", (".bin",), _reader("kitti"), _writer("kitti", "write_sweep")),
    Format("SemanticKITTI labels", (".label",), None, _writer("kitti")),
    Format("ROS 1 bag", (".bag",), _READ_BAG, None, rb"#ROSBAG V"),
    Format("ROS 2 bag", (".mcap", ".db3", ".zstd"), _READ_BAG, None, rb"\x89MCAP"),
    Format("NumPy array", (".npy",), _reader("npy"), _writer("npy"), rb"\x93NUMPY"),
    Format("NumPy archive", (".npz",), _reader("npy", "read_archive")),
    Format("OBJ", (".obj",), _reader("meshes", "read_obj")),
    Format("OFF", (".off",), _reader("meshes", "read_off")),
    Format("STL", (".stl",), _reader("meshes", "read_stl")),
    Format("PNG image", (".png",), _reader("image"), _writer("image"), _IMAGE_START),
    Format("JPEG image", (".jpg", ".jpeg"), _reader("image"), None, _IMAGE_START),
    Format("TIFF image", (".tif", ".tiff"), _reader("image"), None, _TIFF_START),
    Format("BMP image", (".bmp",), _reader("image"), None, _BMP_START),
)

_OWN_SUFFIXES = ".pcw", ".toml"
"""Those of projects and recipes."""


def _checked(plugin: object, others: Sequence[Format]) -> Format:
    if not isinstance(plugin, Format) or not (plugin.reader or plugin.writer):
        raise WorkbenchError("it should be a wb.Format with a reader or a writer")
    if not re.fullmatch(r"\.[a-z0-9_]+( \.[a-z0-9_]+)*", " ".join(plugin.suffixes)):
        raise WorkbenchError('its suffixes should be a tuple in lower case, such as (".abc",)')
    used = [*_OWN_SUFFIXES, *(suffix for each in others for suffix in each.suffixes)]
    for suffix in plugin.suffixes:
        check_unused("suffix", suffix, used)
    check_unused("name", plugin.name, (each.name for each in others))
    name, reader, writer = plugin.name, plugin.reader, plugin.writer

    def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
        assert reader is not None
        with plugin_errors(name):
            if not isinstance(cloud := reader(path, options, work), PointCloud):
                raise ContractError("its reader should return a wb.PointCloud")
        source = replace(cloud.source, path=path, format=cloud.source.format or name)
        return replace(cloud, source=source)

    def write(*arguments: Any) -> None:
        assert writer is not None
        with plugin_errors(name):
            writer(*arguments)

    return Format(name, tuple(plugin.suffixes), reader and read, writer and write)


FORMATS = Registry("workbench.formats", _checked, _BUILT_IN)


def readable_suffixes() -> list[str]:
    return [suffix for each in FORMATS if each.reader for suffix in each.suffixes]


def writable_suffixes() -> list[str]:
    return [suffix for each in FORMATS if each.writer for suffix in each.suffixes]


def _format_of(path: Path) -> Format | None:
    return next((each for each in FORMATS if path.suffix.lower() in each.suffixes), None)


_FOREIGN = {
    rb"PK\x03\x04": "a ZIP archive or a workbook; unpack it, or save it as CSV",
    rb"\x1f\x8b\x08": "compressed with gzip; unpack it first",
    rb"(?s)(\xd4\xc3|M<)\xb2\xa1|\xa1\xb2(\xc3\xd4|<M)|\n\r\r\n.{4}(M<\+\x1a|\x1a\+<M)": (
        "a pcap of raw network packets; convert it to PCD or LAS frames with the sensor maker's "
        "tool, such as VeloView or ouster-cli, and open their folder"
    ),
    rb"CCB\d": "a CloudCompare project; save the cloud from there as PLY, LAS or E57",
    rb"(?i)\s*ncols\s+\d": "an ESRI grid of heights; convert it to XYZ, for instance with GDAL",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the real file with git lfs pull",
    rb"(?i)\s*<(!doctype html|html)": "a web page; download the file itself",
}


def reader_for(path: Path, head: bytes) -> Reader:
    """The reader that the suffix names, unless the file's first bytes say otherwise."""
    suffix, named = path.suffix.lower(), _format_of(path)
    if named and named.reader and named not in _BUILT_IN:
        return named.reader  # A plug-in's format may well be a ZIP archive or a kind of PLY.
    fitting = [each for each in _BUILT_IN if each.signature and re.match(each.signature, head)]
    if fitting and not any(suffix in each.suffixes for each in fitting):
        name, right = fitting[0].name, fitting[0].suffixes[0]
        raise WorkbenchError(f"it holds {name} data under another suffix; rename it to {right}")
    for signature, kind in _FOREIGN.items():
        if re.match(signature, head) and not (suffix == ".npz" and head.startswith(b"PK")):
            raise WorkbenchError(f"it is {kind}")
    if not (named and named.reader):
        known = " ".join(readable_suffixes())
        raise WorkbenchError(f"its suffix is none of those that can be read: {known}")
    return named.reader


def writer_for(path: Path) -> Writer:
    if not ((named := _format_of(path)) and named.writer):
        known = " ".join(writable_suffixes())
        raise WorkbenchError(f"its suffix is none of those that can be written: {known}")
    return named.writer
