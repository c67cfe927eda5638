"""Finds the folders that ship with the program."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries them inside the package; a checkout keeps them beside it.
_HOME = _PACKAGE if (_PACKAGE / "resources").is_dir() else _PACKAGE.parent

DOCS = _HOME / "docs"
RESOURCES = _HOME / "resources"
SAMPLE_CLOUDS = _HOME / "sample_clouds"
