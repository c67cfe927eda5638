"""Lists the input files of a job, and chooses a unique output name for each."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, count, takewhile
from pathlib import Path

from workbench import formats
from workbench.core.errors import WorkbenchError
from workbench.core.parameters import ParameterError
from workbench.formats import kitti
from workbench.formats.common.files import (
    AnyPath,
    Paths,
    failures_of,
    is_same_file,
    located,
    path_list,
)
from workbench.formats.table import writable_suffixes

_LONGEST_STEM = 200


class OutputExistsError(WorkbenchError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} exists; add --force to replace it")
        self.path = path

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.path,)


def listed(inputs: Paths) -> list[Path]:
    """Expands folders into their readable files. A file that is named twice counts once."""
    files: dict[Path, Path] = {}
    for path in path_list(inputs):
        for file in formats.list_folder(path) if os.path.isdir(path) else [path]:
            files.setdefault(located(file), file)
    return list(files.values())


def is_folder(output: AnyPath) -> bool:
    """Whether the user means a folder. A file suffix starts with a letter, unlike eps_0.5."""
    path, has_slash = Path(output), os.fspath(output).endswith(("/", os.sep))
    return has_slash or os.path.isdir(path) or not path.suffix[1:2].isalpha()


def make_folder(folder: Path) -> None:
    with failures_of("write in", folder):
        if folder.is_file():
            raise WorkbenchError("it is a file, not a folder")
        folder.mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise WorkbenchError("there is no permission")


def check_free(output: Path, inputs: Sequence[Path], force: bool) -> None:
    kitti.protect_truth(output, inputs)
    with failures_of("write", output):
        exists = output.exists()
    if exists:
        if any(is_same_file(output, file) for file in inputs):
            raise WorkbenchError(f"{output} is the input; choose another name for the output")
        if not force:
            raise OutputExistsError(output)


def checked_suffix(suffix: str) -> str:
    """Normalises a format such as "ply" or ".PLY" to ".ply"."""
    if (plain := "." + suffix.lower().removeprefix(".")) not in (known := writable_suffixes()):
        raise ParameterError("format", f"should be one of {' '.join(known)}, not {suffix!r}")
    return plain


def output_stems(files: Sequence[Path], taken: Collection[str] = ()) -> list[str]:
    """The stem of each file. If it is not unique, the folders or suffix that differ are added.

    Names that differ only in letter case count as equal, since many file systems ignore case.
    """
    same_stem: dict[str, list[Path]] = defaultdict(list)
    for file in (files := [*map(located, files)]):
        same_stem[file.stem.casefold()].append(file)
    used, stems = {stem.casefold() for stem in taken}, {}
    for group in sorted(same_stem.values(), key=len):
        for file, stem in zip(group, _distinguished(group), strict=True):
            stems[file] = next(each for each in _variants(stem) if each.casefold() not in used)
            used.add(stems[file].casefold())
    return [stems[file] for file in files]


def _distinguished(same_stem: list[Path]) -> list[str]:
    if len(same_stem) == 1:
        return [same_stem[0].stem]
    levels = zip(*(file.parent.parts for file in same_stem), strict=False)
    common = len([*takewhile(lambda folders: len(set(folders)) == 1, levels)])
    suffixes_differ = len({file.suffix.lower() for file in same_stem}) > 1
    words = (
        [*file.parent.parts[max(common, 1) :], file.stem, *[file.suffix[1:]] * suffixes_differ]
        for file in same_stem
    )
    return ["_".join(each)[-_LONGEST_STEM:] for each in words]


def _variants(stem: str) -> Iterator[str]:
    return chain([stem], (f"{stem}_{number}" for number in count(2)))
