import shutil

import numpy as np
import pytest

import workbench as wb
from tests.clouds import blobs
from workbench.core.work import Work
from workbench.document.project import load_project


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "scans").mkdir()
    for number, groups in (1, 2), (2, 3):
        wb.write(folder / f"{number}.ply", blobs(groups=groups)[0])
    return folder


def rename(user, name):
    user.space.correction_actions.rename(user.current.ranking.ids[0].item(), name)
    user.wait()


def save(user):
    user.space.project_actions.save.trigger()
    user.wait()


def step(user, command):
    command.trigger()
    user.wait()
    return names_of(user.current)


def names_in(project):
    document, states, *_ = load_project(project, (), False, Work())
    return names_of(document.corrected(states[-1].edits, Work()))


def names_of(result):
    return list(filter(None, result.table["name"]))


def test_a_name_with_a_dot_gets_its_suffix(user, folder, tmp_path):
    user.drop(folder / "1.ply")
    space = user.space
    for command in (
        space.project_actions.save,
        space.export_actions.cloud,
        space.export_actions.recipe,
    ):
        user.export(tmp_path / "site.v2", command)
    user.export(tmp_path / "site.v3.LAS")
    saved = {path.name for path in tmp_path.glob("site*")}
    assert saved == {"site.v2.pcw", "site.v2.ply", "site.v2.toml", "site.v3.LAS"}

    (tmp_path / "site.v2.ply").write_text("precious")
    user.export(tmp_path / "other.ply")
    asked = user.answer("No")
    user.export(tmp_path / "site.v2")
    assert asked[0].startswith("site.v2.ply already exists")
    assert (tmp_path / "site.v2.ply").read_text() == "precious"


def test_a_project_without_its_suffix_opens(user, folder, tmp_path):
    user.drop(folder / "1.ply")
    rename(user, "Mine")
    user.export(tmp_path / "work", user.space.project_actions.save)
    user.drop(shutil.copy(tmp_path / "work.pcw", tmp_path / "site.v2"))
    assert (user.controller.loaded.project.name, names_of(user.current)) == (
        "site.v2",
        ["Mine"],
    )


def test_one_window_does_not_save_over_another(new_user, folder, tmp_path):
    first, second, project = new_user(), new_user(), tmp_path / "work.pcw"
    first.drop(folder / "1.ply")
    first.export(project, first.space.project_actions.save)
    second.drop(project)
    for user, name in (first, "First"), (second, "Second"):
        rename(user, name)
        user.space.project_actions.save.trigger()
        save(user)
    assert second.banner.startswith("work.pcw was not saved: another window has changed it")
    assert (first.window.isWindowModified(), second.window.isWindowModified()) == (False, True)
    second.export(tmp_path / "mine", second.space.project_actions.save_as)
    assert (names_in(project), names_in(tmp_path / "mine.pcw")) == (["First"], ["Second"])

    shutil.copy(tmp_path / "mine.pcw", project)
    asked = first.answer("Cancel")
    assert not first.window.close()
    assert asked[0].startswith("Another window has saved over this project")


@pytest.mark.parametrize("place", ["scans", "."])
def test_stepping_back_to_a_scan_opens_its_project(user, folder, tmp_path, place):
    opening, project = user.space.open_actions, tmp_path / place / "work.pcw"
    user.drop(folder)
    rename(user, "Mine")
    user.export(project, user.space.project_actions.save)
    assert step(user, opening.next) == []
    assert step(user, opening.previous) == ["Mine"]
    assert user.banner == "This is the scan as saved in work.pcw."
    rename(user, "Again")
    save(user)
    assert names_in(project) == ["Again"]
    assert step(user, opening.next) == []

    wb.write(folder / "1.ply", blobs(groups=4)[0])
    assert step(user, opening.previous) == []
    assert user.banner.startswith("Cannot open work.pcw: 1.ply is not the same")
    assert user.result.cluster_count == 4


def test_a_later_window_finds_the_projects_beside_the_scans(new_user, folder):
    first = new_user()
    first.drop(folder / "1.ply")
    first.type("eps", "0.1")
    first.export(folder / "work", first.space.project_actions.save)
    (folder / "broken.pcw").write_text("no zip")
    later = new_user()
    later.drop(folder)
    assert np.array_equal(later.current.labels, first.current.labels)
