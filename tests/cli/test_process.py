"""The real process, in the conditions that a shell can put it in."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import workbench as wb

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs sh and /dev/full")

PYTHON = shlex.quote(sys.executable)
FULL = "workbench: cannot write to standard output: no space left on device\n"
LONG = "n" * 300


@pytest.fixture
def shell(tmp_path):
    """Runs a line in a folder that holds scan.ply; gives its status and errors."""
    wb.write(tmp_path / "scan.ply", np.eye(3))

    def call(line, **options):
        environment = os.environ | {"PYTHONPATH": str(Path(wb.__file__).parents[1]), "DISPLAY": ""}
        ended = subprocess.run(
            ["sh", "-c", line.replace("workbench ", f"{PYTHON} -m workbench ")],
            cwd=tmp_path,
            env=environment,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )
        return ended.returncode, ended.stderr

    return call


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("workbench convert scan.ply out.csv >/dev/full", (1, FULL)),
        ("PYTHONUNBUFFERED=1 workbench convert scan.ply out.csv >/dev/full", (1, FULL)),
        ("workbench convert scan.ply out.csv >/dev/full 2>&1", (1, "")),
        ("workbench convert scan.ply out.csv <&- >&- 2>&-", (0, "")),
    ],
)
def test_a_full_or_closed_stream_costs_no_work(shell, tmp_path, line, expected):
    assert shell(line) == expected
    assert np.array_equal(wb.read(tmp_path / "out.csv").xyz, np.eye(3))


def test_help_that_cannot_be_written_is_a_failure(shell):
    assert shell("workbench --help >/dev/full") == (1, FULL)


def test_a_reader_that_has_gone_is_no_news(shell):
    reading, writing = os.pipe()
    os.close(reading)
    assert shell("workbench info scan.ply", stdout=writing) == (141, "")
    os.close(writing)


INTERRUPTED_IMPORT = """
import signal, sys, time

def plainly():
    signal.raise_signal(signal.SIGINT)

def by_a_scheduler():
    signal.raise_signal(signal.SIGTERM)

def as_another_error():
    try:
        plainly()
    except KeyboardInterrupt:
        print("Traceback", file=sys.stderr)
        raise ImportError

def in_a_destructor():
    type("Doomed", (), {"__del__": lambda _: plainly()})()
    for _ in range(1000):
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
interrupt = globals()[sys.argv.pop(1)]
sys.addaudithook(lambda event, about: event == "import" and about[0] == "numpy" and interrupt())
from workbench.__main__ import main
sys.exit(main())
"""


@pytest.mark.parametrize(
    "how", ["plainly", "by_a_scheduler", "as_another_error", "in_a_destructor"]
)
def test_an_interrupt_during_the_first_large_import(shell, how):
    ended = shell(f"{PYTHON} - {how} info scan.ply", input=INTERRUPTED_IMPORT)
    assert ended == (130, "workbench: interrupted\n")


@pytest.mark.parametrize(
    "words",
    [
        f"{LONG}.ply",
        f"info {LONG}.ply",
        f"convert scan.ply {LONG}.ply",
        f"run driving {LONG}.ply -o out/",
        f"run driving scan.ply -o {LONG}/",
        f"run driving scan.ply --table {LONG}.csv",
        f"run driving scan.ply --save-recipe {LONG}.toml",
        f"cluster dbscan scan.ply --tiled -o {LONG}.ply",
    ],
    ids=lambda words: words.replace(LONG, "long"),
)
def test_a_name_that_is_too_long(shell, words):
    status, errors = shell(f"workbench {words}")
    assert status == 1
    assert errors.endswith("file name too long\n")
    assert errors.count("\n") == 1


def test_the_longest_name_is_written(tmp_path):
    wb.write(path := tmp_path / ("点" * 83 + "nn.ply"), np.eye(3))
    assert len(wb.read(path)) == 3


def test_a_deleted_working_folder_matters_only_to_relative_paths(shell, tmp_path):
    gone = "top=$PWD; mkdir gone; cd gone; rmdir ../gone; workbench "
    assert shell(gone + "convert $top/scan.ply $top/out.csv") == (0, "")
    assert (tmp_path / "out.csv").exists()
    status, errors = shell(gone + "convert $top/scan.ply out.csv")
    assert status == 1
    assert errors.startswith("workbench: the working folder has been deleted")
