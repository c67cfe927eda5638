"""The `workbench` command."""

import sys
from pathlib import Path

from workbench import __version__
from workbench.cli.main import run


def main() -> int:
    return run(sys.argv[1:], __version__, _open_window)


def _open_window(paths: list[Path]) -> int:
    from workbench.gui.launch import launch  # Only now is Qt loaded.

    return launch(paths)


if __name__ == "__main__":
    sys.exit(main())
