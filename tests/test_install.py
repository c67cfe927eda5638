"""A wheel that is built from the sdist works in an environment outside the checkout."""

import os
import site
import subprocess
import sys
import time
import venv
from configparser import ConfigParser
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from PIL import ImageGrab

import workbench as wb
from tests.clouds import same_partition
from workbench.core.resources import DOCS, RESOURCES, SAMPLE_CLOUDS
from workbench.segmentation.colors import CLUSTER_COLORS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it looks at an X11 screen")

ROOT = Path(__file__).parents[1]
PACKAGES = "lib/python{}.{}/site-packages".format(*sys.version_info)
LONG_ENOUGH_TO_COMPILE = 180
PIXELS_OF_A_MOON = 12_000
"""Half of what it covers, and more than the icons and the samples' pictures have of its colour."""


def output_of(*words, **options):
    ended = subprocess.run(words, capture_output=True, text=True, **options)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """It borrows the dependencies, but not the .pth file that leads to the checkout."""
    folder = tmp_path_factory.mktemp("install")
    prefix = folder / "environment"
    output_of(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", folder, cwd=ROOT)
    (sdist,) = folder.glob("*.tar.gz")
    pip = sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "--no-cache-dir"
    offline = "--no-deps", "--no-index"
    output_of(*pip, "wheel", *offline, "--no-build-isolation", sdist, cwd=folder)
    (wheel,) = folder.glob("*.whl")
    venv.create(prefix, symlinks=True)
    output_of(*pip, "--python", prefix, "install", *offline, "--no-compile", wheel, cwd=folder)
    (prefix / PACKAGES / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    return prefix


@pytest.fixture(scope="module")
def package(prefix):
    return prefix / PACKAGES / "workbench"


@pytest.fixture(scope="module")
def new_user(prefix):
    """Options for a process that has no settings and no compiled kernels yet."""
    folders = {f"XDG_{kind}_HOME": str(prefix.parent / kind) for kind in ("CACHE", "CONFIG")}
    return {"cwd": prefix.parent, "env": os.environ | folders | {"QT_QPA_PLATFORM": "xcb"}}


def files_in(folder):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder) for path in found if "__pycache__" not in path.parts}


def test_the_install_is_what_gets_imported(prefix, package, new_user):
    code = "import workbench.core.resources as r; print(r.__file__, r.RESOURCES, sep='\\n')"
    module, resources = output_of(prefix / "bin/python", "-c", code, **new_user).splitlines()
    assert Path(module).is_relative_to(package)
    assert Path(resources).is_relative_to(package)


def test_it_holds_the_source_the_manual_the_resources_and_the_samples_and_nothing_else(package):
    sources = {path for path in files_in(ROOT / "workbench") if path.suffix == ".py"}
    folders = DOCS, RESOURCES, SAMPLE_CLOUDS
    data = {each.name / path for each in folders for path in files_in(each)}
    assert files_in(package) == {*sources, *data, Path("py.typed")}


def test_the_desktop_entry_finds_its_program_and_icon(prefix):
    (path,) = (prefix / "share/applications").iterdir()
    entries = ConfigParser(interpolation=None)
    entries.read(path, "utf-8")
    entry = entries["Desktop Entry"]
    assert os.access(prefix / "bin" / entry["Exec"].split()[0], os.X_OK)
    assert (prefix / "share/icons/hicolor/scalable/apps" / f"{entry['Icon']}.svg").is_file()
    assert (prefix / "share/mime/packages" / f"{path.stem}.xml").is_file()


def test_the_command_line_clusters_a_sample(prefix, package, new_user, tmp_path):
    words = "cluster", "dbscan", package / "sample_clouds/moons.csv", "-o", tmp_path / "moons.ply"
    output_of(prefix / "bin/workbench", *words, **new_user)
    moons = wb.read(tmp_path / "moons.ply")
    clustered = moons.take(moons.field("cluster") >= 0)
    assert len(clustered) > 0.95 * len(moons)
    assert same_partition(clustered.field("cluster"), clustered.field("label"))


@contextmanager
def running(*words, **options):
    """It ends along with the compiler that it has started."""
    process = psutil.Popen(words, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            for each in (*process.children(recursive=True), process):
                with suppress(psutil.NoSuchProcess):
                    each.kill()
            process.wait()


def moons_on_the_screen():
    """In any colours, since those of a slow run depend on which of its steps were shown."""
    screen = ImageGrab.grab(xdisplay=os.environ["DISPLAY"])
    pixels = {color: count for count, color in screen.getcolors(screen.width * screen.height)}
    return sum(pixels.get(tuple(color), 0) > PIXELS_OF_A_MOON for color in CLUSTER_COLORS.tolist())


def test_the_window_draws_a_sample_s_clusters(prefix, package, new_user):
    assert moons_on_the_screen() == 0
    words = prefix / "bin/workbench", package / "sample_clouds/moons.csv"
    errors, deadline = prefix.parent / "errors", time.monotonic() + LONG_ENOUGH_TO_COMPILE
    with errors.open("w") as stderr, running(*words, stderr=stderr, **new_user) as window:
        while moons_on_the_screen() != 2:
            said = errors.read_text()
            assert "Traceback" not in said, said
            assert window.poll() is None, said
            assert time.monotonic() < deadline, said
            time.sleep(0.5)
