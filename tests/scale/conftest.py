import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from workbench.core.work import Work
from workbench.scale import engine

LOOPBACK = "127.0.0.1"


class InlineEngine(engine.Engine):
    """Runs the tasks last to first in this thread, for tests that need hundreds of runs."""

    def __init__(self, scratch):
        self.scratch = scratch

    def outcomes(self, tasks, work):
        for index in reversed(range(len(tasks))):
            try:
                outcome = tasks[index](Work())
            except Exception as error:
                outcome = error
            yield index, outcome

    def stop(self):
        pass


@contextmanager
def _no_cluster(*_):
    yield None


@pytest.fixture
def inline(monkeypatch):
    monkeypatch.setattr(engine, "connected", _no_cluster)
    monkeypatch.setattr(engine, "Engine", lambda client, scratch: InlineEngine(scratch))


@pytest.fixture
def remote(tmp_path_factory):
    """The address of a scheduler, and its two worker processes."""
    from distributed import Client

    folder = tmp_path_factory.mktemp("cluster")
    common = ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
    common += ["--scheduler-file", folder / "scheduler.json"]
    environment = os.environ | {
        "DASK_TEMPORARY_DIRECTORY": str(folder),
        "PYTHONPATH": str(Path(__file__).parents[2]),
    }

    def start(*words):
        command = [sys.executable, "-m", "dask", *words, *common]
        return subprocess.Popen(command, env=environment, cwd=folder, stderr=subprocess.DEVNULL)

    processes = [start("scheduler", "--port", "0")]
    try:
        processes += [start("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)]
        file = str(folder / "scheduler.json")
        with Client(scheduler_file=file, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()
