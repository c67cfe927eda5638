import os
import subprocess
import sys

HELPER = "from workbench.core.jit import inline\n@inline\ndef helper():\n    return {}\n"
CALLER = """
from helper import helper
from workbench.core.jit import kernel
@kernel
def caller():
    return helper()
"""
PROBE = (
    "from caller import caller; print(caller(), sum(caller._dispatcher.stats.cache_hits.values()))"
)


def test_the_cache_is_used_until_a_helper_in_another_file_changes(tmp_path):
    def value_and_cache_hits():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(
            [sys.executable, "-Bc", PROBE], cwd=tmp_path, env=environment
        ).split()

    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "helper.py").write_text(HELPER.format(7))
    assert value_and_cache_hits() == [b"7", b"0"]
    assert value_and_cache_hits() == [b"7", b"1"]
    (tmp_path / "helper.py").write_text(HELPER.format(8))
    assert value_and_cache_hits() == [b"8", b"0"]
