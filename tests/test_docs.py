"""The manual's examples run, its links lead somewhere, and its reference is up to date."""

import re
import shlex
from pathlib import Path

import pytest

import workbench as wb
from scripts import make_reference
from workbench.cli.main import run
from workbench.core.resources import SAMPLE_CLOUDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(language, text, id=f"{page.name}-{language}")
    for page in PAGES
    for language, text in re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    if "sample_clouds/" in text or language == "toml"
]


@pytest.mark.parametrize(("language", "text"), EXAMPLES)
def test_the_example_runs(language, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sample_clouds").symlink_to(SAMPLE_CLOUDS)
    if language == "python":
        exec(text, {})
    elif language == "toml":
        Path("recipe.toml").write_text(text)
        assert wb.run(wb.read(SAMPLE_CLOUDS / "street.ply"), "recipe.toml").cluster_count > 10
    else:
        for line in text.splitlines():
            assert run(shlex.split(line, comments=True)[1:], "", pytest.fail) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [each.lower().replace(" ", "-") for each in headings]


def test_the_reference_is_what_its_script_writes():
    assert make_reference.PAGE.read_text("utf-8") == make_reference.reference()
