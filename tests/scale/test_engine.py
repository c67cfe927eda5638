"""On real Dask clusters, all on loopback."""

import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import psutil
import pytest

import workbench as wb
from tests.clouds import scan
from workbench.core.errors import CancelledError
from workbench.core.work import Work
from workbench.scale import engine
from workbench.scale.batch import run_batch
from workbench.scale.tiled import run_tiled

RECIPE = wb.Recipe(wb.DBSCAN(eps=0.4, min_samples=5))


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Killing(Work):
    """Once so much is done, kills a worker that has tasks."""

    def __init__(self, worker, share):
        super().__init__()
        self._worker, self._share = worker, share

    def report(self, progress):
        if progress >= self._share:
            # Stopped, it cannot finish the tasks that it is given meanwhile.
            psutil.Process(self._worker.pid).suspend()
            self._share = np.inf
            threading.Timer(0.5, self._worker.kill).start()


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize(
    ("run", "share"),
    [(partial(run_tiled, tile_points=3000), 0.52), (run_batch, 0.1)],
    ids=["tiles", "batch"],
)
def test_killing_a_worker_in_the_middle_changes_nothing(remote, run, share):
    workers = remote.with_two_workers()
    Path("in").mkdir()
    for number in range(8):
        wb.write(f"in/{number}.laz", scan(2000, number) + np.array([30 * number, 0, 0]))
    run(RECIPE, "in", "local", Work())
    run(RECIPE, "in", "remote", Killing(workers[0], share), scheduler=remote.address)
    assert workers[0].poll() is not None
    expected, found = files_in("local"), files_in("remote")
    assert found.keys() == expected.keys()
    outputs = {f"{number}.ply" for number in range(8)}
    assert found.keys() - outputs <= {"summary.csv", ".workbench-batch"}
    assert all(found[name] == expected[name] for name in outputs)


def test_a_cluster_that_lacks_the_code(remote, tmp_path, monkeypatch):
    remote.with_two_workers()
    Path("only_here.py").write_text("def task(work): pass")
    monkeypatch.syspath_prepend(tmp_path)
    with (
        pytest.raises(wb.WorkbenchError, match="install this release"),
        engine.started(tmp_path, "test", remote.address, Work()) as workers,
    ):
        workers.results([import_module("only_here").task], Work())


def _wait_for_ever(sign, work):
    Path(sign).touch()
    while True:
        work.check()
        time.sleep(0.01)


def test_cancelling_from_another_thread_stops_the_tasks_and_leaves_nothing(tmp_path):
    def run():
        with engine.started(tmp_path, "test", None, work) as workers:
            workers.results([partial(_wait_for_ever, tmp_path / "begun")] * 50, work)

    work = Work()
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(run)
        while not (tmp_path / "begun").exists() and not running.done():
            time.sleep(0.01)
        work.cancel()
        with pytest.raises(CancelledError):
            running.result(30)
    assert [*tmp_path.iterdir()] == [tmp_path / "begun"]


def test_the_local_cluster_listens_on_loopback_alone_and_only_while_it_runs(tmp_path):
    def listening():
        sockets = psutil.Process().net_connections()
        return [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN]

    before = listening()
    with engine.started(tmp_path, "test", None, Work()):
        assert set(listening()) == {"127.0.0.1"}
    assert listening() == before


def test_a_script_needs_no_main_guard_says_nothing_and_contacts_only_loopback(tmp_path):
    wb.write("in.ply", scan(500))
    (tmp_path / "temp").mkdir()
    Path("script.py").write_text(
        "import sys\n"
        "def refuse_others(event, arguments):\n"
        "    if event in ('socket.connect', 'socket.bind', 'socket.sendto'):\n"
        "        assert arguments[1][0] in ('127.0.0.1', '::1'), arguments\n"
        "sys.addaudithook(refuse_others)\n"
        "import workbench as wb\n"
        "print(len(wb.run_batch(wb.DBSCAN(), 'in.ply', 'out').failures))\n"
        "print(wb.run_tiled(wb.DBSCAN(), 'in.ply').points)\n"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path / "temp")}
    ended = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, env=environment, timeout=300
    )
    assert (ended.stdout, ended.stderr) == ("0\n500\n", "")
    assert not [*(tmp_path / "temp").iterdir()]


def test_a_scheduler_that_is_not_there(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "_SECONDS_TO_CONNECT", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
    wb.write("in.ply", scan(500))
    with pytest.raises(wb.WorkbenchError, match=f"no Dask scheduler at {address}"):
        wb.run_tiled(RECIPE, "in.ply", "out.ply", scheduler=address)
    assert [*tmp_path.iterdir()] == [tmp_path / "in.ply"]


def test_a_scheduler_with_no_workers_and_one_that_goes_away(
    tmp_path, tmp_path_factory, monkeypatch
):
    import dask
    from distributed import LocalCluster

    monkeypatch.setattr(engine, "_SECONDS_WITHOUT_WORKERS", 0)
    wb.write("in.ply", scan(500))
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with dask.config.set(temporary_directory=str(tmp_path_factory.mktemp("dask"))):
        empty = LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **settings)
    with empty:
        run = partial(wb.run_tiled, RECIPE, "in.ply", "out.ply", scheduler=empty.scheduler_address)
        with pytest.raises(wb.WorkbenchError, match="has no workers"):
            run()
        closing = threading.Timer(0.5, empty.close)
        closing.start()
        with pytest.raises(wb.WorkbenchError, match="was lost"):
            run()
        closing.join()
    assert [*tmp_path.iterdir()] == [tmp_path / "in.ply"]


def _process_id(_):
    time.sleep(0.05)
    return os.getpid()


def test_further_cores_get_worker_processes_on_loopback_that_end_with_the_job(tmp_path):
    with engine.started(tmp_path, "test", None, Work(threads=3)) as workers:
        ids = (each for _, each in workers.outcomes([_process_id] * 2000, Work()))
        helper = psutil.Process(next(each for each in ids if each != os.getpid()))
        assert {each.laddr.ip for each in helper.net_connections()} == {"127.0.0.1"}
    assert not helper.is_running()
    assert not [*tmp_path.iterdir()]
