"""Asks which files to open, and where to write."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QMessageBox, QWidget

from workbench.core.cloud import PointCloud
from workbench.document import project
from workbench.formats import FORMATS
from workbench.formats.geotiff import RASTER_SUFFIXES

Kinds = Mapping[str, Sequence[str]]
"""Suffixes by the name of their format. The first of the first is the default."""

PROJECTS = {"Project": [project.SUFFIX]}
RECIPES = {"Recipe": [".toml"]}
TABLES = {"CSV": [".csv"], "JSON": [".json"], "GeoPackage": [".gpkg"], "GeoJSON": [".geojson"]}
RASTERS = {"GeoTIFF": RASTER_SUFFIXES}
PICTURES = {"PNG": [".png"]}
ANIMATIONS = {"GIF": [".gif"], "WebP": [".webp"]}


def cloud_kinds(cloud: PointCloud) -> Kinds:
    kinds = {each.name: each.suffixes for each in FORMATS if each.writer}
    picture = {name: kinds.pop(name) for name in list(kinds) if ".png" in kinds[name]}
    if cloud.is_picture:
        return picture | kinds
    return kinds | picture if cloud.source.grid else kinds


def files(
    parent: QWidget, start: Path, kinds: Kinds | None = None, title: str = "Open"
) -> list[Path]:
    if kinds is None:
        kinds = {**{each.name: each.suffixes for each in FORMATS if each.reader}, **PROJECTS}
        kinds = {"Scans and projects": [each for row in kinds.values() for each in row], **kinds}
    dialog = _dialog(parent, title, start, [*_filters(kinds), "All files (*)"])
    dialog.setOption(QFileDialog.Option.HideNameFilterDetails)
    dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
    return _answer(dialog)


def folder(parent: QWidget, start: Path, title: str = "Open a folder") -> list[Path]:
    dialog = _dialog(parent, title, start, [])
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    return _answer(dialog)


def target(parent: QWidget, suggestion: Path, kinds: Kinds, usual: str = "") -> Path | None:
    """The suggestion has no suffix yet. The kind that has the `usual` one comes first."""
    kinds = dict(sorted(kinds.items(), key=lambda kind: usual not in kind[1]))
    suffixes = dict(zip(_filters(kinds), (row[0] for row in kinds.values()), strict=True))
    dialog = _dialog(parent, "Save", suggestion.parent, list(suffixes))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.filterSelected.connect(lambda chosen: dialog.setDefaultSuffix(suffixes[chosen]))
    dialog.setDefaultSuffix(suffix := next(iter(suffixes.values())))
    dialog.selectFile(suggestion.name + suffix)
    path = next(iter(_answer(dialog)), None)
    if path is None or any(path.suffix.lower() in row for row in kinds.values()):
        return path
    # Qt takes whatever follows a dot for a suffix, as in "site.v2", and then adds none.
    path = path.with_name(f"{path.name}.{dialog.defaultSuffix()}")
    return path if not os.path.lexists(path) or _may_replace(parent, path) else None


def _may_replace(parent: QWidget, path: Path) -> bool:
    button = QMessageBox.StandardButton
    text = f"{path.name} already exists. Do you want to replace it?"
    box = QMessageBox(QMessageBox.Icon.Warning, "Save", text, button.Yes | button.No, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(button.No)
    answer = box.exec()
    box.deleteLater()
    return answer == button.Yes


def _filters(kinds: Kinds) -> list[str]:
    return [f"{name} ({' '.join('*' + each for each in row)})" for name, row in kinds.items()]


def _dialog(parent: QWidget, title: str, start: Path, filters: list[str]) -> QFileDialog:
    dialog = QFileDialog(parent, title, str(start))
    dialog.setNameFilters(filters)
    dialog.resize(820, 500)
    return dialog


def _answer(dialog: QFileDialog) -> list[Path]:
    paths = [Path(name) for name in dialog.selectedFiles()] if dialog.exec() else []
    dialog.deleteLater()
    return paths
