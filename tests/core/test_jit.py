import os
import subprocess
import sys

import pytest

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


def test_a_damaged_or_unwritable_cache_only_costs_time(value_and_cache_hits, tmp_path):
    (cache := tmp_path / "cache").touch()
    assert value_and_cache_hits() == (7, 0)
    cache.unlink()
    value_and_cache_hits()
    (stored,) = cache.iterdir()
    stored.write_bytes(stored.read_bytes()[:100])
    assert value_and_cache_hits() == (7, 0)
    assert value_and_cache_hits() == (7, 1)
