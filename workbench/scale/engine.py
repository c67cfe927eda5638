"""Runs tasks on Dask, with progress, cancellation and a scratch folder that the workers share."""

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
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from subprocess import DEVNULL
from typing import Any, TypeVar
from uuid import uuid4

from workbench.core.errors import CancelledError, WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.failures import failures_of

T = TypeVar("T")
Task = Callable[[Work], T]
"""It may be run twice, if a worker is lost, and must then do the same."""

SCRATCH_PREFIX = ".workbench-scratch-"

_SECONDS_BETWEEN_CHECKS = 0.05
_SECONDS_BETWEEN_CENSUSES = 0.5
_SECONDS_WITHOUT_WORKERS = 60.0


class Engine:
    def __init__(self, client: Any, scratch: Path) -> None:
        self.scratch = scratch
        self._client = client
        # Dask cannot stop a task that has begun, so tasks go on only while this file exists.
        self._permit = scratch / "permit"
        self._permit.touch()
        self._pending: dict[Any, int] = {}
        self._ended: SimpleQueue[Any] = SimpleQueue()
        self._thread_count, self._next_census = 0, 0.0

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
        """Each task's index, and its result or failure, as soon as it has ended."""
        waiting = enumerate(tasks)
        while True:
            # Enough to keep the workers busy; more would only have to be called back.
            room = 2 * self._threads() + 1 - len(self._pending)
            for index, task in islice(waiting, max(room, 0)):
                self._submit(task, index)
            if not self._pending:
                return
            future = self._next_ended(work, _SECONDS_WITHOUT_WORKERS)
            yield self._pending.pop(future), self._outcome(future)

    def stop(self) -> None:
        """Returns when no task can write any more."""
        self._permit.unlink(missing_ok=True)
        with suppress(WorkbenchError):
            while self._pending:
                del self._pending[self._next_ended(Work(), patience=0)]

    def _submit(self, task: Task[T], index: int) -> None:
        with self._connection():
            call = partial(_run, task, self._permit)
            future = self._client.submit(call, key=f"workbench-{uuid4().hex}")
        self._pending[future] = index
        future.add_done_callback(self._ended.put)

    def _next_ended(self, work: Work, patience: float) -> Any:
        workers_seen = time.monotonic()
        while True:
            for _ in range(round(1 / _SECONDS_BETWEEN_CHECKS)):
                work.check()
                with suppress(Empty):
                    return self._ended.get(timeout=_SECONDS_BETWEEN_CHECKS)
            if self._threads():
                workers_seen = time.monotonic()
            elif time.monotonic() - workers_seen > patience:
                raise WorkbenchError("the Dask scheduler has no workers; start some: dask worker")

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
        """Of all workers, who may come and go."""
        if time.monotonic() > self._next_census:
            with self._connection():
                self._thread_count = sum(self._client.nthreads().values())
            self._next_census = time.monotonic() + _SECONDS_BETWEEN_CENSUSES
        return self._thread_count

    @contextmanager
    def _connection(self) -> Iterator[None]:
        try:
            if self._client.status != "running":
                raise ConnectionError
            yield
        except OSError as error:
            raise WorkbenchError("the connection to the Dask scheduler was lost") from error


@contextmanager
def started(folder: Path, purpose: str, scheduler: str | None, work: Work) -> Iterator[Engine]:
    """The scratch folder is a hidden one in `folder`, so that its files can be renamed to there.

    What a killed run with the same `purpose` left behind is removed.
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
    """With the usual rights, unlike a temporary one: workers may run under another account."""
    folder = parent / f"{prefix}{uuid4().hex[:12]}"
    folder.mkdir()
    return folder


class _PermittedWork(Work):
    def __init__(self, permit: Path) -> None:
        super().__init__()
        self._permit, self._next_look = permit, 0.0

    def check(self) -> None:
        if (now := time.monotonic()) > self._next_look:
            if not self._permit.exists():
                raise CancelledError
            self._next_look = now + _SECONDS_BETWEEN_CHECKS


def _run(task: Task[T], permit: Path) -> T:
    work = _PermittedWork(permit)
    work.check()
    return task(work)


_LOOPBACK = "127.0.0.1"
_SECONDS_TO_CONNECT = 5
_SECONDS_ALONE = 1.0
# Kernels release the GIL, but take only about half of a sweep's time.
_THREADS_PER_PROCESS = 2


def require_dask() -> None:
    if find_spec("distributed") is None:
        raise WorkbenchError(
            "batches and tiles need Dask; install it with: pip install 'dask[distributed]'"
        )


@contextmanager
def connected(scheduler: str | None, scratch: Path, threads: int) -> Iterator[Any]:
    """A client of the scheduler at this address, or of a local cluster with so many threads."""
    require_dask()
    from distributed import Client

    with ExitStack() as stack:
        # What goes wrong reaches the user as one line, not as Dask's log.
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
    """Its first worker is in this process, and so is at work at once."""
    import dask
    from distributed import LocalCluster

    settings = {
        "temporary-directory": str(scratch),
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
        "distributed.worker.profile.enabled": False,
        # The worker lives as long as this process, though a laptop may sleep.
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
    with cluster, _reinforcements(cluster.scheduler_address, scratch, threads):
        yield cluster.scheduler_address


@contextmanager
def _reinforcements(address: str, scratch: Path, threads: int) -> Iterator[None]:
    """Worker processes for the other cores, if the job lasts. They end with the scheduler.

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

    timer = threading.Timer(_SECONDS_ALONE, start)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        for process in processes:
            process.kill()
            process.wait()
