import os
import subprocess
import sys

# In a process of its own, since other tests have loaded kernels in this one.
_UNUSED_KERNELS = """
import importlib, pathlib, workbench
from workbench.compiling.exercises import exercises
from workbench.core import jit
for exercise in exercises():
    exercise()
root, found = pathlib.Path(workbench.__file__).parent, set()
for file in root.rglob("*.py"):
    if "\\n@kernel" in file.read_text():
        module = importlib.import_module(".".join(file.relative_to(root.parent).parts)[:-3])
        found |= {each for each in vars(module).values() if isinstance(each, jit._Deferred)}
called_by_kernels = {name for each in found for name in each.function.__code__.co_names}
for each in found:
    if each.options is jit._KERNEL and each.__name__ not in called_by_kernels:
        print("used" if each._dispatcher else f"{each.__module__}.{each.__name__}")
"""


def test_the_exercises_call_every_kernel():
    found = subprocess.run(
        [sys.executable, "-c", _UNUSED_KERNELS], capture_output=True, text=True, check=True
    ).stdout.split()
    assert set(found) == {"used"}


def test_a_cache_that_cannot_be_written_is_refused_in_one_line(tmp_path):
    (file := tmp_path / "file").touch()
    ended = subprocess.run(
        [sys.executable, "-m", "workbench", "prepare"],
        capture_output=True,
        text=True,
        env=os.environ | {"NUMBA_CACHE_DIR": str(file / "kernels")},
    )
    assert (ended.returncode, ended.stderr.count("\n")) == (1, 1)
    assert "NUMBA_CACHE_DIR" in ended.stderr
