"""The `workbench` command."""

import gc
import os
import sys

from workbench import __version__

TYPE_CHECKING = False  # Importing `typing` takes milliseconds, in which Ctrl+C would be unguarded.
if TYPE_CHECKING:
    from pathlib import Path


def main() -> int:
    try:
        from workbench.cli.process import guarded
    except KeyboardInterrupt:
        return 130
    status = guarded(_run)
    gc.freeze()  # Or Python would spend a tenth of a second collecting on its way out.
    return status


def _run() -> int:
    from workbench.core.machine import usable_cores

    # numpy's BLAS and Open3D know nothing of a CPU quota, and read this when they load.
    os.environ.setdefault("OMP_NUM_THREADS", str(usable_cores()))
    from workbench.cli.main import run

    return run(sys.argv[1:], __version__, _open_window)


def _open_window(paths: "list[Path]") -> int:
    from workbench.gui.launch import launch  # Only now is Qt loaded.

    return launch(paths)


if __name__ == "__main__":
    sys.exit(main())
