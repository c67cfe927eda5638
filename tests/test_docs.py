"""The manual's examples run, its links lead somewhere, and its lists are up to date.

Each fenced block runs by itself in a new folder, unless `<!-- Not run: WHY -->` stands above it.
"""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pye57
import pytest
from PIL import Image

import workbench as wb
from scripts import make_reference
from workbench.cli.main import run
from workbench.core.resources import SAMPLE_CLOUDS

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", SAMPLE_CLOUDS / "README.md", *sorted(DOCS.glob("*.md"))]
BLOCK = re.compile(r"(<!-- Not run: [^\n]+ -->\n *)?```(\w*)\n(.*?)```", re.DOTALL)


def examples_of(page):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    return [(language, text) for excuse, language, text in blocks if not excuse]


EXAMPLES = [
    pytest.param(language, text, id=f"{page.name}-{language}")
    for page in PAGES
    for language, text in examples_of(page)
]


@pytest.fixture(scope="module")
def own_files(tmp_path_factory):
    """Small stand-ins for the reader's files that the examples name."""
    folder = tmp_path_factory.mktemp("own")
    street, terrain = (wb.read(SAMPLE_CLOUDS / name) for name in ("street.ply", "terrain.laz"))
    for name, cloud in ("sweeps/{}.ply", street), ("strips/{}.laz", terrain):
        (folder / name).parent.mkdir()
        for first in range(2):
            wb.write(folder / name.format(first), cloud.take(np.arange(first, len(cloud), 8)))
    for name in "scan.laz", "survey.laz":
        shutil.copy(folder / "strips/0.laz", folder / name)
    with pye57.E57(str(folder / "scan.e57"), "w") as file:
        file.write_scan_raw({f"cartesian{axis}": np.arange(9.0) for axis in "XYZ"})
    (folder / "survey.csv").write_text("1,20.5,10.5,3.1,kerb\n2,21.5,11.5,3.2,tree\n")
    for name in "photo.jpg", "rgb.png":
        Image.radial_gradient("L").save(folder / name)
    Image.fromarray(np.arange(500, 756, dtype=np.uint16)[None].repeat(256, 0)).save(
        folder / "depth.png"
    )
    wb.save_recipe(folder / "trees.toml", wb.Recipe(wb.DBSCAN(eps=3), [wb.ClassGround()]))
    return folder


@pytest.fixture
def folder(own_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(own_files, tmp_path, dirs_exist_ok=True))
    shutil.copytree(SAMPLE_CLOUDS, "sample_clouds")


def run_commands(text):
    for line in text.splitlines():
        program, *typed = shlex.split(line, comments=True)
        assert program == "workbench", f"only the command can be run; mark the block: {line}"
        words = []
        for word in typed:
            words += sorted(map(str, Path().glob(word))) if "*" in word else [word]
        assert run(words, "", pytest.fail) == 0, line


def run_python(text):
    exec(text, {})


def run_recipe(text):
    Path("recipe.toml").write_text(text, "utf-8")
    assert wb.run(wb.read(SAMPLE_CLOUDS / "street.ply"), "recipe.toml").cluster_count > 10


RUNNERS = {"sh": run_commands, "python": run_python, "toml": run_recipe}


@pytest.mark.parametrize(("language", "text"), EXAMPLES)
def test_the_example_runs(language, text, folder):
    assert language in RUNNERS, "name the block's language, or mark it as not run"
    RUNNERS[language](text)


def test_the_tour_finds_the_clusters_that_it_promises_both_ways(folder):
    page, found = DOCS / "walkthrough.md", []
    for language, text in examples_of(page):
        RUNNERS[language](text)
        found.append(wb.read("objects.ply").field("cluster"))
        Path("objects.ply").unlink()
    by_command, in_python = found
    assert np.array_equal(by_command, in_python)
    assert f"gives {by_command.max() + 1} clusters" in page.read_text("utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", (ROOT / "README.md").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted(page.name for page in DOCS.glob("*.md"))


def test_the_licences_are_those_of_the_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    needs = project["dependencies"]
    listed = re.findall(r"^\| `(.*?)`", (DOCS / "licences.md").read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted(re.match(r"[\w-]+", each)[0] for each in needs)


def test_the_reference_is_what_its_script_writes():
    assert make_reference.PAGE.read_text("utf-8") == make_reference.reference()
