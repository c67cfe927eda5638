"""Chooses between a command and the window, and turns failures into one line and a status."""

import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

from workbench.cli.parser import COMMANDS, parse
from workbench.core.errors import WorkbenchError
from workbench.core.parameters import ParameterError
from workbench.pipeline.reproducing import flag

_FAILED, _WRONG_USAGE, _INTERRUPTED = 1, 2, 130


def run(words: Sequence[str], version: str, open_window: Callable[[list[Path]], int]) -> int:
    try:
        if not words or not (words[0] in COMMANDS or words[0].startswith("-")):
            return _open(words, open_window)
        arguments = parse(words, version)
        with _tidy_termination():
            return _FAILED if arguments.run(arguments) else 0
    except ParameterError as error:
        return _fail(f"{flag(error.name)}: {error.problem}", _WRONG_USAGE)
    except WorkbenchError as error:
        return _fail(str(error), _FAILED)
    except MemoryError:
        return _fail("there is not enough memory for this cloud; see --tiled", _FAILED)
    except KeyboardInterrupt:
        return _fail("interrupted", _INTERRUPTED)


@contextmanager
def _tidy_termination() -> Iterator[None]:
    """A job scheduler's SIGTERM ends a command as Ctrl+C does: with its scratch files removed."""
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual)


def _open(words: Sequence[str], open_window: Callable[[list[Path]], int]) -> int:
    for word in words:
        if Path(word).exists():
            continue
        if Path(word).suffix and not word.startswith("-"):
            return _fail(f"there is no file {word}", _FAILED)
        likely = get_close_matches(word, COMMANDS, n=1)
        cure = f"did you mean {likely[0]}?" if likely else "see workbench --help"
        return _fail(f"{word} is neither a command nor a file; {cure}", _WRONG_USAGE)
    return open_window([Path(word) for word in words])


def _fail(message: str, status: int) -> int:
    print(f"workbench: {message}", file=sys.stderr)
    return status
