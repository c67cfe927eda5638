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
    user.space.correcting.rename(user.outcome.ranking.ids[0].item(), name)
    user.wait()


def save(user):
    user.space.keeping.save.trigger()
    user.wait()


def step(user, command):
    command.trigger()
    user.wait()
    return list(user.bench.state.names.values())


def names_in(project):
    return list(load_project(project, (), False, Work()).states[-1].names.values())


def test_a_name_with_a_dot_gets_its_suffix(user, folder, tmp_path):
    user.drop(folder / "1.ply")
    space = user.space
    for command in space.keeping.save, space.exporting.cloud, space.exporting.recipe:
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
    user.export(tmp_path / "work", user.space.keeping.save)
    user.drop(shutil.copy(tmp_path / "work.pcw", tmp_path / "site.v2"))
    assert (user.bench.loaded.project.name, user.bench.state.names) == ("site.v2", {0: "Mine"})


def test_one_window_does_not_save_over_another(new_user, folder, tmp_path):
    first, second, project = new_user(), new_user(), tmp_path / "work.pcw"
    first.drop(folder / "1.ply")
    first.export(project, first.space.keeping.save)
    second.drop(project)
    for user, name in (first, "First"), (second, "Second"):
        rename(user, name)
        user.space.keeping.save.trigger()
        save(user)
    assert second.banner.startswith("work.pcw was not saved: another window has changed it")
    assert (first.window.isWindowModified(), second.window.isWindowModified()) == (False, True)
    second.export(tmp_path / "mine", second.space.keeping.save_as)
    assert (names_in(project), names_in(tmp_path / "mine.pcw")) == (["First"], ["Second"])

    shutil.copy(tmp_path / "mine.pcw", project)
    asked = first.answer("Cancel")
    assert not first.window.close()
    assert asked[0].startswith("Another window has saved over this project")


@pytest.mark.parametrize("place", ["scans", "."])
def test_stepping_back_to_a_scan_opens_its_project(user, folder, tmp_path, place):
    opening, project = user.space.opening, tmp_path / place / "work.pcw"
    user.drop(folder)
    rename(user, "Mine")
    user.export(project, user.space.keeping.save)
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
    first.export(folder / "work", first.space.keeping.save)
    (folder / "broken.pcw").write_text("no zip")
    later = new_user()
    later.drop(folder)
    assert np.array_equal(later.outcome.labels, first.outcome.labels)
