"""Asks which files to open, and where to export to."""

from collections.abc import Iterable
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget

from workbench.core.cloud import PointCloud
from workbench.formats import FORMATS, Format


def ask_files(parent: QWidget, folder: Path) -> list[Path]:
    readable = [each for each in FORMATS if each.reader]
    everything = _filter("Point clouds", (suffix for each in readable for suffix in each.suffixes))
    filters = [
        everything,
        *(_filter(each.name, each.suffixes) for each in readable),
        "All files (*)",
    ]
    dialog = _dialog(parent, "Open", folder, filters)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
    return _answer(dialog)


def ask_folder(parent: QWidget, folder: Path) -> list[Path]:
    dialog = _dialog(parent, "Open a folder of scans", folder, [])
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    return _answer(dialog)


def ask_export_path(parent: QWidget, folder: Path, cloud: PointCloud) -> Path | None:
    writable = {
        _filter(each.name, each.suffixes): each for each in FORMATS if _can_hold(each, cloud)
    }
    dialog = _dialog(parent, "Export", folder, list(writable))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.filterSelected.connect(lambda name: dialog.setDefaultSuffix(writable[name].suffixes[0]))
    suffix = ".png" if cloud.is_picture else ".ply"
    dialog.selectNameFilter(
        next(name for name, each in writable.items() if suffix in each.suffixes)
    )
    dialog.setDefaultSuffix(suffix)
    dialog.selectFile(
        f"{cloud.source.path.stem if cloud.source.path else 'cloud'}_clusters{suffix}"
    )
    return next(iter(_answer(dialog)), None)


def _can_hold(kind: Format, cloud: PointCloud) -> bool:
    return kind.writer is not None and (
        ".png" not in kind.suffixes or cloud.source.grid is not None
    )


def _filter(name: str, suffixes: Iterable[str]) -> str:
    return f"{name} ({' '.join('*' + suffix for suffix in suffixes)})"


def _dialog(parent: QWidget, title: str, folder: Path, filters: list[str]) -> QFileDialog:
    dialog = QFileDialog(parent, title, str(folder))
    dialog.setOption(QFileDialog.Option.HideNameFilterDetails, title == "Open")
    dialog.setNameFilters(filters)
    dialog.resize(820, 500)
    return dialog


def _answer(dialog: QFileDialog) -> list[Path]:
    paths = [Path(name) for name in dialog.selectedFiles()] if dialog.exec() else []
    dialog.deleteLater()
    return paths
