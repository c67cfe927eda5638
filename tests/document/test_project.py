import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench.core.work import Work
from workbench.document.document import Document
from workbench.document.project import load_project, save_project

VERSION_1 = Path(__file__).parent / "version_1"


def load(path):
    return load_project(path, [VERSION_1 / "scan.csv"], False, Work())


def altered(tmp_path, change):
    """A copy of the project, after `change` has had its members."""
    with zipfile.ZipFile(VERSION_1 / "project.pcw") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(tmp_path / "altered.pcw", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return tmp_path / "altered.pcw"


def test_a_version_1_project_opens_whole():
    project = load_project(VERSION_1 / "project.pcw", (), False, Work())
    results = [project.document.corrected(state.edits, Work()) for state in project.states]
    assert results[0].labels.tolist() == [0, 0, 0, 1, 1, 2, 2, -1, -3]
    assert results[-1].labels.tolist() == [1, 1, 2, 0, 0, 0, 0, 2, -3]
    assert results[-1].table["name"].tolist() == ["Pair", "", ""]
    assert (
        wb.read(VERSION_1 / "project.pcw").field("cluster").tolist() == results[-1].labels.tolist()
    )
    assert project.states[-1].recipe == wb.load_recipe(VERSION_1 / "recipe.toml")
    assert project.camera["pivot"] == [1, 2, 0]


def test_a_version_1_recipe_gives_the_labels_that_it_gave():
    labels = wb.run(wb.read(VERSION_1 / "scan.csv"), VERSION_1 / "recipe.toml").labels
    assert labels.tolist() == [0, 0, 0, 1, 1, 2, 2, -1, -3]


def test_a_newer_version_is_refused(tmp_path):
    path = altered(
        tmp_path, lambda members: members.update({"project.json": json.dumps({"version": 3})})
    )
    with pytest.raises(wb.WorkbenchError, match="format version 3, which needs a newer release"):
        load(path)


@pytest.mark.parametrize(
    "ids", [np.zeros(8, np.int32), np.full(9, 99, np.int32), np.zeros(9), np.full(9, None)]
)
def test_labels_that_do_not_fit_are_refused_and_nothing_is_unpickled(tmp_path, ids):
    np.save(tmp_path / "ids.npy", ids)
    path = altered(
        tmp_path, lambda members: members.update({"ids.npy": (tmp_path / "ids.npy").read_bytes()})
    )
    with pytest.raises(wb.WorkbenchError, match="it is damaged"):
        load(path)


def test_a_cut_off_project_is_refused(tmp_path):
    whole = (VERSION_1 / "project.pcw").read_bytes()
    for length in range(0, len(whole), 97):
        (tmp_path / "cut.pcw").write_bytes(whole[:length])
        with pytest.raises(wb.WorkbenchError, match=r"^Cannot open cut\.pcw: it is damaged[^\n]*$"):
            load(tmp_path / "cut.pcw")


@pytest.mark.parametrize(
    ("header", "row", "last"),
    [
        ("x,y,Cota", "{n}.5,2.5,1{n}.25", "9,9,9.5"),
        ("name,x,y", "p{n},{n}.5,2.5", "Summe,32,20"),
        ("name,x,y", "p{n},{n}.5,2.5", "p8,1,1\n#10,2,2"),
        ("name,x,y", "p{n},{n}.5,2.5", "p8,1,1\n#p9,2,2"),
        ("x,y,z,dbh", "{n},2,3,0.{n}", "1,1,1,thin"),
    ],
)
def test_a_version_1_project_opens_where_its_text_now_raises_a_question(
    tmp_path, header, row, last
):
    rows = [row.format(n=n) for n in range(8)]
    (tmp_path / "scan.csv").write_text("\n".join([header, *rows, last]))
    project = load_project(VERSION_1 / "project.pcw", [tmp_path / "scan.csv"], True, Work())
    assert len(project.document.cloud) == 9
    assert project.document.cloud.xyz[:, 2].any() == ("z" in header)


def as_npy(values):
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def annotation(*clusters):
    return {"kind": "Annotation", "clusters": clusters, "text": "a"}


@pytest.mark.parametrize(
    ("entries", "column"),
    [
        ({"corrections": [annotation(99)]}, []),
        ({"corrections": [annotation(2**40)]}, []),
        ({"corrections": [{"kind": "Release", "clusters": [99]}]}, []),
        ({"texts": {"label": {"0": "a"}}}, []),
        ({"texts": {"swatch": {}}}, []),
        ({"up": [0, 0, 0]}, []),
        ({"columns": ["label"]}, [0, 0, 1]),
        ({"columns": ["label"]}, [0]),
        ({"columns": ["lock"]}, [0.5]),
        ({"columns": ["swatch"]}, [99, 99, 99]),
        ({"columns": ["name"]}, [1, 2, 3]),
        ({"columns": ["top"]}, np.zeros(99)),
    ],
)
def test_a_version_2_project_that_contradicts_itself_is_refused(tmp_path, entries, column):
    project, path = load(VERSION_1 / "project.pcw"), tmp_path / "saved.pcw"
    save_project(path, project.document, project.states[0].edits, {}, {}, Work())
    assert len(load(path).states) == 1

    def change(members):
        with zipfile.ZipFile(path) as archive:
            members.update({name: archive.read(name) for name in archive.namelist()})
        members["project.json"] = json.dumps(json.loads(members["project.json"]) | entries)
        members["column_0.npy"] = as_npy(column)

    with pytest.raises(wb.WorkbenchError, match=r"^Cannot open altered\.pcw: it is damaged"):
        load(altered(tmp_path, change))


def test_the_latest_corrections_are_built_on_only_by_those_that_extend_them():
    project = load(VERSION_1 / "project.pcw")

    def labels(document, step):
        return document.corrected(project.states[step].edits, Work()).labels.tolist()

    for step in 0, 1, 3, 1, 2, -1, 0, -1:
        assert labels(project.document, step) == labels(Document(project.document.cloud), step)
