"""Runs tasks on a Dask cluster, with progress, cancellation and a shared scratch folder.

Dask is imported only when a job starts.
"""

import ctypes
import logging
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from subprocess import DEVNULL
from typing import Any, TypeVar
from uuid import uuid4

from workbench.core.errors import CancelledError, WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.files import failures_of

T = TypeVar("T")
Task = Callable[[Work], T]
"""A task runs again if its worker is lost, so it must be idempotent."""

SCRATCH_PREFIX = ".workbench-scratch-"

_SECONDS_BETWEEN_CHECKS = 0.05
_SECONDS_BETWEEN_THREAD_COUNTS = 0.5
_SECONDS_WITHOUT_WORKERS = 60.0


class Engine:
    def __init__(self, client: Any, scratch: Path) -> None:
        self.scratch = scratch
        self._client = client
        # Dask cannot stop a running task, so each task continues only while this file exists.
        self._run_flag = scratch / "run_flag"
        self._run_flag.touch()
        self._pending: dict[Any, int] = {}
        self._ended: SimpleQueue[Any] = SimpleQueue()
        self._thread_count, self._next_count = 0, 0.0

    def results(self, tasks: Sequence[Task[T]], work: Work) -> list[T]:
        return list(self.in_order(tasks, work))

    def in_order(self, tasks: Sequence[Task[T]], work: Work) -> Iterator[T]:
        """The results, in the tasks' order. The first failure is raised."""
        early: dict[int, T] = {}
        given = 0
        for index, outcome in self.outcomes(tasks, work):
            if isinstance(outcome, BaseException):
                raise outcome
            early[index] = outcome
            while given in early:
                work.report((given + 1) / len(tasks))
                yield early.pop(given)
                given += 1

    def outcomes(
        self, tasks: Sequence[Task[T]], work: Work
    ) -> Iterator[tuple[int, T | BaseException]]:
        """Yields the index of each task with its result or exception, as soon as it ends."""
        _release_freed_memory()
        waiting = enumerate(tasks)
        while True:
            # This keeps the workers busy, and leaves few tasks to cancel.
            room = 2 * self._threads() + 1 - len(self._pending)
            for index, task in islice(waiting, max(room, 0)):
                self._submit(task, index)
            if not self._pending:
                return
            future = self._next_ended(work, _SECONDS_WITHOUT_WORKERS)
            yield self._pending.pop(future), self._outcome(future)

    def stop(self) -> None:
        """Returns when no task can write any more."""
        self._run_flag.unlink(missing_ok=True)
        with suppress(WorkbenchError):
            while self._pending:
                del self._pending[self._next_ended(Work(), timeout=0)]

    def _submit(self, task: Task[T], index: int) -> None:
        with self._connection():
            call = partial(_run, task, self._run_flag)
            future = self._client.submit(call, key=f"workbench-{uuid4().hex}")
        self._pending[future] = index
        future.add_done_callback(self._ended.put)

    def _next_ended(self, work: Work, timeout: float) -> Any:
        workers_seen = time.monotonic()
        while True:
            for _ in range(round(1 / _SECONDS_BETWEEN_CHECKS)):
                work.check()
                with suppress(Empty):
                    return self._ended.get(timeout=_SECONDS_BETWEEN_CHECKS)
            if self._threads():
                workers_seen = time.monotonic()
            elif time.monotonic() - workers_seen > timeout:
                raise WorkbenchError(
                    "the Dask scheduler has no workers; start one with: dask worker"
                )

    def _outcome(self, future: Any) -> Any:
        from distributed import KilledWorker

        with self._connection():
            failure = future.exception()
            if future.cancelled():
                raise ConnectionError
            if isinstance(failure, KilledWorker):
                return WorkbenchError("every worker that tried it died, perhaps for lack of memory")
            if failure and isinstance(failure.__cause__ or failure, ImportError):
                raise WorkbenchError(
                    "install this release of the workbench for the scheduler and every worker: "
                    f"{failure.__cause__ or failure}"
                )
            if isinstance(failure, CancelledError):
                raise WorkbenchError(
                    f"a worker cannot see {self.scratch.parent}; the files must be in a folder "
                    "that all machines share, under the same path"
                )
            return failure or future.result()

    def _threads(self) -> int:
        """The total number of threads of the workers, which can join and leave at any time."""
        if time.monotonic() > self._next_count:
            with self._connection():
                self._thread_count = sum(self._client.nthreads().values())
            self._next_count = time.monotonic() + _SECONDS_BETWEEN_THREAD_COUNTS
        return self._thread_count

    @contextmanager
    def _connection(self) -> Iterator[None]:
        try:
            if self._client.status != "running":
                raise ConnectionError
            yield
        except OSError as error:
            raise WorkbenchError("the connection to the Dask scheduler was lost") from error


def _release_freed_memory() -> None:
    """glibc keeps what the threads have freed, so the peaks of the passes would add up."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


@contextmanager
def started(folder: Path, purpose: str, scheduler: str | None, work: Work) -> Iterator[Engine]:
    """Starts an engine. Its scratch folder is hidden in `folder`, so moving an output is atomic.

    The scratch folder of a killed run with the same `purpose` is removed.
    """
    prefix = f"{SCRATCH_PREFIX}{purpose}-"
    with failures_of("write in", folder):
        for left_behind in folder.glob(f"{prefix}*"):
            shutil.rmtree(left_behind, ignore_errors=True)
        scratch = new_folder(folder.resolve(), prefix)
    try:
        with connected(scheduler, scratch, work.threads) as client:
            engine = Engine(client, scratch)
            try:
                yield engine
            finally:
                engine.stop()
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def new_folder(parent: Path, prefix: str = "") -> Path:
    """Unlike a temporary folder it has normal permissions, since workers may be other users."""
    folder = parent / f"{prefix}{uuid4().hex[:12]}"
    folder.mkdir()
    return folder


class _CancellableWork(Work):
    def __init__(self, run_flag: Path) -> None:
        super().__init__()
        self._run_flag, self._next_check = run_flag, 0.0

    def check(self) -> None:
        if (now := time.monotonic()) > self._next_check:
            if not self._run_flag.exists():
                raise CancelledError
            self._next_check = now + _SECONDS_BETWEEN_CHECKS


def _run(task: Task[T], run_flag: Path) -> T:
    work = _CancellableWork(run_flag)
    work.check()
    return task(work)


_LOOPBACK = "127.0.0.1"
_SECONDS_TO_CONNECT = 5
_SECONDS_BEFORE_EXTRA_WORKERS = 1.0
# Kernels release the GIL, but take only about half of a sweep's time.
_THREADS_PER_PROCESS = 2


@contextmanager
def connected(scheduler: str | None, scratch: Path, threads: int) -> Iterator[Any]:
    """A client of the scheduler at this address, or of a new local cluster with these threads."""
    from distributed import Client

    with ExitStack() as stack:
        # Failures reach the user as one line, so Dask's own log is turned off.
        logger = logging.getLogger("distributed")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        address = scheduler or stack.enter_context(_local_cluster(scratch, threads))
        try:
            client = Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise WorkbenchError(
                f"there is no Dask scheduler at {address}; give the address that it printed, "
                "such as tcp://127.0.0.1:8786"
            ) from error
        stack.callback(client.close)
        yield client


@contextmanager
def _local_cluster(scratch: Path, threads: int) -> Iterator[str]:
    """The first worker runs in this process, so that it can start at once."""
    import dask
    from distributed import LocalCluster

    settings = {
        "temporary-directory": str(scratch),
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
        "distributed.worker.profile.enabled": False,
        # The worker must not time out while a laptop sleeps.
        "distributed.scheduler.worker-ttl": None,
    }
    with dask.config.set(settings):
        cluster = LocalCluster(
            processes=False,
            n_workers=1,
            threads_per_worker=min(threads, _THREADS_PER_PROCESS),
            memory_limit=None,
            # With its in-process protocol, Dask would look up the route to a public address.
            protocol="tcp://",
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
    with cluster, _extra_workers(cluster.scheduler_address, scratch, threads):
        yield cluster.scheduler_address


@contextmanager
def _extra_workers(address: str, scratch: Path, threads: int) -> Iterator[None]:
    """Starts worker processes for the other cores if the job takes more than a second.

    Unlike those of multiprocessing, they are safe under Qt and need no main guard in a script.
    """
    command = [sys.executable, "-P", "-m", "dask", "worker", address, "--host", _LOOPBACK]
    command += ["--no-nanny", "--memory-limit", "0", "--death-timeout", "30"]
    command += ["--no-dashboard", "--dashboard-address", f"{_LOOPBACK}:0"]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "DASK_TEMPORARY_DIRECTORY": str(scratch),
    }
    processes: list[subprocess.Popen[bytes]] = []

    def start() -> None:
        for first in range(_THREADS_PER_PROCESS, threads, _THREADS_PER_PROCESS):
            words = [*command, "--nthreads", str(min(threads - first, _THREADS_PER_PROCESS))]
            processes.append(
                subprocess.Popen(words, stdin=DEVNULL, stderr=DEVNULL, env=environment)
            )

    timer = threading.Timer(_SECONDS_BEFORE_EXTRA_WORKERS, start)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        for process in processes:
            process.kill()
            process.wait()
