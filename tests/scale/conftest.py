import os
import subprocess
import sys
from contextlib import contextmanager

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


class Remote:
    """A scheduler and its workers, each a process that Dask's own command starts."""

    def __init__(self, folder):
        self._folder, self.processes = folder, []
        self.file = str(folder / "scheduler.json")
        self.client = None

    @property
    def address(self):
        return self.client.scheduler.address

    def start(self, *words):
        command = [sys.executable, "-m", "dask", *words, "--scheduler-file", self.file]
        command += ["--host", LOOPBACK, "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
        environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self._folder)}
        if words[0] == "scheduler":  # Else it asks a dead worker for a result for 30 seconds.
            environment["DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"] = "2s"
        self.processes.append(
            subprocess.Popen(command, env=environment, cwd=self._folder, stderr=subprocess.DEVNULL)
        )

    def with_two_workers(self):
        while len(workers := [each for each in self.processes[1:] if each.poll() is None]) < 2:
            self.start("worker", "--no-nanny", "--nthreads", "1")
        self.client.wait_for_workers(2, timeout=60)
        return workers


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    from distributed import Client

    remote = Remote(tmp_path_factory.mktemp("cluster"))
    try:
        remote.start("scheduler", "--port", "0")
        with Client(scheduler_file=remote.file, timeout=60, set_as_default=False) as remote.client:
            yield remote
    finally:
        for process in remote.processes:
            process.kill()
            process.wait()
