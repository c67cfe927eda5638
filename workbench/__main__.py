"""The `workbench` command."""

import gc
import io
import sys
from pathlib import Path

from workbench import __version__
from workbench.cli.main import run


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows cannot take every file name.
        sys.stdout.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:], __version__, _open_window)
    gc.freeze()  # Or Python would spend a tenth of a second collecting on its way out.
    return status


def _open_window(paths: list[Path]) -> int:
    from workbench.gui.launch import launch  # Only now is Qt loaded.

    return launch(paths)


if __name__ == "__main__":
    sys.exit(main())
