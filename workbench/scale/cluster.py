"""Connects to a Dask cluster, or starts one on this machine. Dask is imported only when needed."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from workbench.core.errors import WorkbenchError

_LOOPBACK = "127.0.0.1"
_SECONDS_TO_CONNECT = 5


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
    """Threads of this process: the kernels release the GIL, and are loaded only once.

    Nothing is forked or spawned, so it is safe under Qt and in a script without a main guard.
    """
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
            threads_per_worker=threads,
            memory_limit=None,
            # With its in-process protocol, Dask would look up the route to a public address.
            protocol="tcp://",
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
    with cluster:
        yield cluster.scheduler_address
