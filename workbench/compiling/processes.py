"""Runs the exercises in other processes, since numba's compiler holds the GIL.

The window runs this module, so that one process compiles on a spare core and can be killed.
"""

import gc
import multiprocessing
import os
import signal
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import suppress

from workbench.compiling.exercises import Exercise, exercises
from workbench.core.errors import WorkbenchError
from workbench.core.jit import cache_folder
from workbench.core.work import Work
from workbench.document.warm_up import marker

# Each process takes about 0.7 GB, and more of them would mostly compile the same kernels.
_MOST_PROCESSES = 8


def compile_all(work: Work) -> None:
    _check_folder()
    jobs, spawn = exercises(), multiprocessing.get_context("spawn")
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(min(work.threads, _MOST_PROCESSES), spawn, _leave_ctrl_c_to_parent)
    try:
        for count, job in enumerate(as_completed([pool.submit(_run, job) for job in jobs]), 1):
            job.result()
            work.report(count / len(jobs))
    finally:
        for child in set(multiprocessing.active_children()) - others:
            child.kill()
        pool.shutdown(cancel_futures=True)
    marker().touch()


def _check_folder() -> None:
    with suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
    if not os.access(cache_folder(), os.W_OK):
        raise WorkbenchError(f"cannot write to {cache_folder()}; set NUMBA_CACHE_DIR to a folder")


def _leave_ctrl_c_to_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _run(exercise: Exercise) -> None:
    gc.set_threshold(1_000_000)  # Looking for garbage among its many objects slows the compiler.
    exercise()


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(10)
    with suppress(WorkbenchError):  # With nowhere to keep kernels, compiling here is of no use.
        _check_folder()
        for each in exercises():
            _run(each)
        marker().touch()
