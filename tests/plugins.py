"""Fixtures that install plug-ins for one test."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import workbench as wb
from workbench.core import plugins

PAGE = Path(__file__).parents[1] / "docs" / "plugins.md"


def first_block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1]


@pytest.fixture(scope="session")
def manual_site(tmp_path_factory):
    """A folder into which pip has installed the plug-in of the manual."""
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    (source / "grid_plugin.py").write_text(first_block("python"))
    (source / "pyproject.toml").write_text(first_block("toml"))
    pip = sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "--no-cache-dir"
    offline = "--no-deps", "--no-index", "--no-build-isolation"
    subprocess.run([*pip, "install", "-q", *offline, "--target", site, source], check=True)
    return site


@pytest.fixture
def use_site(monkeypatch):
    """Makes this process look for plug-ins again, with one more folder on its path."""

    def use(site):
        monkeypatch.syspath_prepend(site)
        monkeypatch.setattr(plugins, "problems", [])
        for registry in wb.ALGORITHMS, wb.STAGES, wb.FORMATS:
            monkeypatch.setattr(registry, "_entries", None)
        plugins._installed.cache_clear()

    yield use
    plugins._installed.cache_clear()
    sys.modules.pop("other_plugin", None)


@pytest.fixture
def grid_plugin(manual_site, use_site):
    use_site(manual_site)
    import grid_plugin

    return grid_plugin


@pytest.fixture
def install(tmp_path, use_site):
    """Installs a module whose `PLUGIN` is an entry point of the given group."""

    def write(group, source):
        info = tmp_path / "site" / "other_plugin-1.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: other-plugin\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[workbench.{group}]\nit = other_plugin:PLUGIN\n")
        (info.parent / "other_plugin.py").write_text(f"import workbench as wb\n{source}\n")
        use_site(info.parent)
        return info.parent

    return write
