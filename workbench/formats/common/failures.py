"""Gives every failure of a file the same form: one line, with the file's name and the cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from workbench.core.errors import CancelledError, WorkbenchError


@contextmanager
def failures_of(action: str, path: Path) -> Iterator[None]:
    def line(cause: object) -> str:
        text = f"Cannot {action} {path.name or path}: {cause}"
        return "".join(letter if letter.isprintable() else " " for letter in text)

    try:
        yield
    except WorkbenchError as error:
        error.args = (line(error),)
        raise
    except OSError as error:
        raise WorkbenchError(line(cause_of(error))) from error
    except MemoryError as error:
        raise WorkbenchError(line("there is not enough memory")) from error


def cause_of(error: OSError) -> str:
    cause = error.strerror or str(error) or "the system refused"
    return cause[0].lower() + cause[1:]


@contextmanager
def library_errors(problem: str) -> Iterator[None]:
    """Libraries let through whatever a bad value causes, and a panic in Rust is no Exception."""
    try:
        yield
    except (WorkbenchError, CancelledError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        if isinstance(error, OSError) and error.errno:
            raise
        detail = str(error).strip().partition("\n")[0][:100] or type(error).__name__
        raise WorkbenchError(f"{problem} ({detail})") from error
