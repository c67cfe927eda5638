"""The cloud that is open in the window."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from workbench.analysis.coloring import Colored
from workbench.core.cloud import PointCloud
from workbench.core.wording import counted
from workbench.formats import ReadOptions
from workbench.pipeline.pipeline import Pipeline


class SourceFile(NamedTuple):
    path: Path
    sha256: str


def fingerprinted(path: Path) -> SourceFile:
    with path.open("rb") as file:
        return SourceFile(path.absolute(), hashlib.file_digest(file, "sha256").hexdigest())


class Document:
    def __init__(
        self,
        cloud: PointCloud,
        files: Sequence[SourceFile] = (),
        options: ReadOptions | None = None,
    ) -> None:
        """The files are as they were when the cloud was read from them, with those options."""
        self.cloud, self.files, self.options = cloud, files, options or ReadOptions()
        self.pipeline = Pipeline(cloud)
        self.last_colored: Colored | None = None
        """The latest result, whose colours the next one inherits."""

    @property
    def name(self) -> str:
        return self.files[0].path.name if len(self.files) == 1 else counted(len(self.files), "file")
