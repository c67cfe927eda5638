"""Connects to a Dask cluster, or starts one on this machine. Dask is imported only when needed."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from subprocess import DEVNULL
from typing import Any

from workbench.core.errors import WorkbenchError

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
