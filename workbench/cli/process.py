"""Ends the process with one line and an exit status, even after a signal or a broken stream.

This is set up before the rest of the program loads, so it imports nothing from the package.
"""

import _thread
import errno
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TextIO

FAILED, WRONG_USAGE = 1, 2
# A shell gives these to a program that was ended by SIGINT or SIGPIPE.
_INTERRUPTED, _PIPE_CLOSED = 130, 141

CLEAR_LINE = "\r\033[K"


def fail(message: str, status: int = FAILED) -> int:
    print(f"workbench: {message}", file=sys.stderr)
    return status


def guarded(command: Callable[[], int]) -> int:
    """Run a command and return its status. This takes over the streams and signals permanently."""
    output, errors = _take_streams()
    try:
        _catch_signals(errors)
        status = command()
    except SystemExit as stop:  # argparse exits before its help is flushed.
        status = int(stop.code or 0)
    except BaseException:
        if not errors.is_muted:
            raise
    finally:
        _handle_signals(signal.SIG_DFL)
    if errors.is_muted:
        errors.is_muted = False
        errors.write(CLEAR_LINE * errors.isatty())
        return fail("interrupted", _INTERRUPTED)
    output.flush()
    if output.failure is None:
        return status
    if output.failure.errno == errno.EPIPE:  # The reader, such as `head`, has all that it wants.
        return status or _PIPE_CLOSED
    return fail(f"cannot write to standard output: {str(output.failure.strerror).lower()}")


class _Stream:
    """A standard stream that records a write error and continues, so that no work is lost."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.failure: OSError | None = None
        self.is_muted = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        if not self.is_muted:
            self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[..., object], *arguments: str) -> None:
        try:
            action(*arguments)
        except OSError as error:
            self.failure = error
            # Otherwise Python would try to write the rest of the buffer again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())


def _take_streams() -> tuple[_Stream, _Stream]:
    # The next file would reuse a closed stream's descriptor, and receive a library's messages.
    while (nowhere := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(nowhere, True)
    streams = []
    for usual in sys.stdout, sys.stderr:
        stream: Any = usual or os.fdopen(nowhere, "w", closefd=False)
        stream.reconfigure(errors="backslashreplace")  # The encoding may not hold every file name.
        streams.append(_Stream(stream))
    sys.stdout, sys.stderr = streams
    return streams[0], streams[1]


def _catch_signals(errors: _Stream) -> None:
    """A job scheduler's SIGTERM ends a command as Ctrl+C does: with its scratch files removed."""

    def interrupt(*_: object) -> None:
        # A library that is interrupted may print a traceback, or raise an error of its own.
        errors.is_muted = True
        raise KeyboardInterrupt

    def repeat_interrupt(lost: Any) -> None:
        """Raise it again, since Python ignores exceptions in destructors and callbacks from C."""
        if not isinstance(lost.exc_value, KeyboardInterrupt):
            sys.__unraisablehook__(lost)
            return
        timer = threading.Timer(0.01, _thread.interrupt_main, [signal.SIGTERM])
        with suppress(RuntimeError):  # The process is ending already.
            timer.start()

    sys.unraisablehook = repeat_interrupt
    _handle_signals(interrupt)


def _handle_signals(handler: Any) -> None:
    for number in signal.SIGINT, signal.SIGTERM:
        if signal.getsignal(number) is not signal.SIG_IGN:  # A script's background job ignores it.
            signal.signal(number, handler)
