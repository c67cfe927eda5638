"""A progress bar on standard error, for a terminal only."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from workbench.cli.process import CLEAR_LINE
from workbench.core import jit
from workbench.core.work import Work

_WIDTH = 30
_INTERVAL = 0.2


@contextmanager
def shown_work(activity: str) -> Iterator[Work]:
    """A job that ends within the first interval shows nothing."""
    work, ended = Work(), threading.Event()

    def show() -> None:
        while not ended.wait(_INTERVAL):
            bar = ("#" * round(work.progress * _WIDTH)).ljust(_WIDTH, ".")
            note = " (compiling, only this once)" if jit.is_compiling() else ""
            sys.stderr.write(f"{CLEAR_LINE}{activity} [{bar}] {work.progress:4.0%}{note}")
            sys.stderr.flush()
        sys.stderr.write(CLEAR_LINE)
        sys.stderr.flush()

    watcher = threading.Thread(target=show)
    if sys.stderr.isatty():
        watcher.start()
    try:
        yield work
    finally:
        ended.set()
        if watcher.is_alive():
            watcher.join()
