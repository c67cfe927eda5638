import os
import subprocess
import sys
import time
from enum import Enum
from types import ModuleType

import numpy as np
import pytest

from workbench.core import kernel_cache
from workbench.core.jit import inline, kernel

HELPER = """
import numpy
from workbench.core.jit import inline
OFFSET = numpy.int16({offset})
@inline
def helper():
    return {value}
"""
CALLER = """
from helper import OFFSET, helper
from workbench.core.jit import kernel
@kernel
def caller():
    return helper() + OFFSET
"""
PROBE = """
from {module} import caller
print(caller(), sum(caller._dispatcher.stats.cache_hits.values()))
"""


@pytest.fixture
def value_and_cache_hits(tmp_path):
    def run(value=7, offset=0, module="caller"):
        (tmp_path / "helper.py").write_text(HELPER.format(value=value, offset=offset))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        said = subprocess.check_output(
            [sys.executable, "-Bc", PROBE.format(module=module)], cwd=tmp_path, env=environment
        )
        return tuple(map(int, said.split()))

    (tmp_path / "caller.py").write_text(CALLER)
    return run


def test_the_cache_is_used_until_something_in_another_file_changes(value_and_cache_hits):
    assert value_and_cache_hits() == (7, 0)
    assert value_and_cache_hits() == (7, 1)
    assert value_and_cache_hits(value=8) == (8, 0)
    assert value_and_cache_hits(offset=2) == (9, 0)


def test_a_kernel_can_move_to_another_module(value_and_cache_hits, tmp_path):
    value_and_cache_hits()
    (tmp_path / "caller.py").rename(tmp_path / "moved.py")
    assert value_and_cache_hits(module="moved") == (7, 0)


def test_an_unwritable_cache_only_costs_time(value_and_cache_hits, tmp_path):
    (tmp_path / "cache").touch()
    assert value_and_cache_hits() == (7, 0)


def test_kernels_are_compiled_though_numba_is_told_not_to(value_and_cache_hits, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    assert value_and_cache_hits() == (7, 0)
    assert value_and_cache_hits() == (7, 1)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return tmp_path


def run_anew(expression, **scope):
    """As a new process would: the value, and whether its code came from the cache."""
    scope["__name__"] = __name__
    exec(f"def probe(): return {expression}", scope)
    probe = kernel(scope["probe"])
    return probe(), bool(probe._dispatcher.stats.cache_hits)


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


DAMAGES = {
    "emptied": lambda data: b"",
    "cut off": lambda data: data[:-5],
    "zeroed": lambda data: data[:200] + bytes(512) + data[712:],
    "another constant": lambda data: flipped(data, data.index((0x12345678).to_bytes(4, "little"))),
    "another checksum": lambda data: flipped(data, len(data) - 1),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_kernel_is_compiled_again(cache, damage):
    run_anew("0x12345678")
    (file,) = cache.iterdir()
    file.write_bytes(DAMAGES[damage](file.read_bytes()))
    assert run_anew("0x12345678") == (0x12345678, False)
    assert run_anew("0x12345678") == (0x12345678, True)


def test_one_kernel_does_not_pass_for_another(cache):
    run_anew("1")
    (first,) = cache.iterdir()
    run_anew("2")
    (second,) = set(cache.iterdir()) - {first}
    second.replace(first)
    assert run_anew("1") == (1, False)


def module(**members):
    made = ModuleType("settings")
    vars(made).update(members)
    return made


def returning(value):
    return inline(lambda: value)


@pytest.mark.parametrize(
    ("expression", "holding"),
    [
        ("it.VALUE", lambda value: module(VALUE=value)),
        ("it.inner.VALUE", lambda value: module(inner=module(VALUE=value))),
        ("it.helper()", lambda value: module(helper=returning(value))),
        ("it[0][1000]", lambda value: (np.insert(np.zeros(2000), 1000, value),)),
        ("it.A.value", lambda value: Enum("Kind", {"A": value})),
    ],
)
def test_a_constant_counts_however_it_is_reached(cache, expression, holding):
    assert run_anew(expression, it=holding(1)) == (1, False)
    assert run_anew(expression, it=holding(2)) == (2, False)


def test_compiling_removes_our_files_that_have_long_been_unused(cache):
    run_anew("1")
    (used,) = cache.iterdir()
    unused, marker = cache / f"_old-{'0' * 20}", cache / f"warm-{'0' * 16}"
    recent, foreign = cache / f"_recent-{'0' * 20}", cache / "theirs.f-1.py311.nbi"
    for file in unused, marker, recent, foreign:
        file.touch()
    for file in used, unused, foreign:
        os.utime(file, (time.time() - 31 * 24 * 3600,) * 2)
    kernel_cache._prune.cache_clear()
    run_anew("1")
    run_anew("2")
    assert [file.exists() for file in (used, recent, foreign)] == [True] * 3
    assert [file.exists() for file in (unused, marker)] == [False] * 2
