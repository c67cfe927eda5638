"""Chooses between a command and the window, and turns failures into one line and a status."""

import os
from collections.abc import Callable, Sequence
from difflib import get_close_matches
from pathlib import Path

from workbench.cli.parser import COMMANDS, parse, paths_in
from workbench.cli.process import FAILED, WRONG_USAGE, fail
from workbench.core.errors import WorkbenchError
from workbench.core.parameters import ParameterError
from workbench.formats.common.failures import cause_of
from workbench.pipeline.reproducing import flag


def run(words: Sequence[str], version: str, open_window: Callable[[list[Path]], int]) -> int:
    try:
        if not words or not (words[0] in COMMANDS or words[0].startswith("-")):
            return _open(words, open_window)
        arguments = parse(words, version)
        _leave_deleted_folder(paths_in(arguments))
        return FAILED if arguments.run(arguments) else 0
    except ParameterError as error:
        return fail(f"{flag(error.name)}: {error.problem}", WRONG_USAGE)
    except WorkbenchError as error:
        return fail(str(error))
    except MemoryError:
        return fail("there is not enough memory for this cloud; see --tiled")
    except OSError as error:
        return fail(f"{error.filename}: {cause_of(error)}" if error.filename else cause_of(error))


def _open(words: Sequence[str], open_window: Callable[[list[Path]], int]) -> int:
    _leave_deleted_folder(words)
    for word in words:
        if Path(word).exists():
            continue
        if Path(word).suffix and not word.startswith("-"):
            return fail(f"there is no file {word}")
        likely = get_close_matches(word, COMMANDS, n=1)
        cure = f"did you mean {likely[0]}?" if likely else "see workbench --help"
        return fail(f"{word} is neither a command nor a file; {cure}", WRONG_USAGE)
    return open_window([Path(word) for word in words])


def _leave_deleted_folder(paths: Sequence[str | Path]) -> None:
    """Qt and Dask ask for the working folder, though the paths given may not need one."""
    try:
        Path.cwd()
    except FileNotFoundError:
        if relative := next((path for path in paths if not Path(path).is_absolute()), None):
            raise WorkbenchError(
                f"the working folder has been deleted; change to another, or give the whole path "
                f"of {relative}"
            ) from None
        os.chdir(os.sep)
