import csv
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.clouds import blobs
from workbench.core.errors import CancelledError
from workbench.core.work import Work
from workbench.scale import manifest
from workbench.scale.batch import run_batch
from workbench.scale.naming import output_stems

pytestmark = pytest.mark.usefixtures("inline")

RECIPE = wb.Recipe(wb.DBSCAN(eps=0.4, min_samples=5), [wb.SizeLimits(min_points=8)])


@pytest.fixture(autouse=True)
def scans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for number in (1, 2, 10):
        wb.write(f"in/scan{number}.pcd", blobs(groups=2 + number % 7, seed=number)[0])


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir() if path.name != manifest.NAME)


def redone(report):
    return [row.file.stem for row in report.rows if not row.resumed]


def test_each_output_is_that_of_a_single_run_and_a_bad_file_stops_no_other():
    Path("in/=scan3.ply").write_text("ply\nformat nonsense")
    report = wb.run_batch(RECIPE, "in", "out/deep", table="all.json")
    assert names("out/deep") == ["scan1.ply", "scan10.ply", "scan2.ply", "summary.csv"]
    assert [failure.file.name for failure in report.failures] == ["=scan3.ply"]
    assert str(report).startswith("3 of 4 files done in ")
    assert str(report).endswith("1,800 points, 12 clusters; 1 failed")
    bad, *rows = csv.DictReader(report.summary_path.read_text().splitlines())
    assert (bad["points"], bad["error"][:23]) == ("", "Cannot read =scan3.ply:")
    clusters = []
    for row, number in zip(rows, (1, 2, 10), strict=True):
        cloud = wb.read(file := f"in/scan{number}.pcd")
        wb.write("single.ply", cloud, result := wb.run(cloud, RECIPE))
        assert Path("out/deep", row["output"]).read_bytes() == Path("single.ply").read_bytes()
        assert (row["file"], int(row["noise"])) == (file, result.noise_count)
        result.table.save("single.json")
        clusters += [{"file": file} | each for each in json.loads(Path("single.json").read_text())]
    assert json.loads(Path("all.json").read_text()) == clusters


def test_resuming_does_only_what_is_missing_or_has_changed():
    class Interrupted(Work):
        def report(self, progress):
            raise CancelledError

    with pytest.raises(CancelledError):
        run_batch(RECIPE, "in", "out", Interrupted())
    assert names("out") == ["scan10.ply"]
    assert redone(first := wb.run_batch(RECIPE, "in", "out")) == ["scan1", "scan2"]
    assert redone(again := wb.run_batch(RECIPE, "in", "out")) == []
    assert [row.facts() for row in again.rows] == [row.facts() for row in first.rows]
    wb.write("in/scan2.pcd", blobs(500)[0])
    Path("out/scan10.ply").unlink()
    assert redone(wb.run_batch(RECIPE, "in", "out")) == ["scan2", "scan10"]
    assert len(wb.read("out/scan2.ply")) == 500


@pytest.mark.parametrize(
    "change",
    [
        {"recipe": wb.DBSCAN(eps=0.4, min_samples=5)},
        {"recipe": wb.Recipe(RECIPE.algorithm, RECIPE.stages, unit="ft")},
        {"ascii": True},
        {"table": "all.csv"},
        {"force": True},
    ],
    ids=str,
)
def test_other_settings_redo_every_file(change):
    settings = {"recipe": RECIPE, "inputs": "in", "folder": "out"}
    wb.run_batch(**settings)
    report = wb.run_batch(**settings | change)
    assert (len(redone(report)), report.failures) == (3, ())


def test_a_sweep_is_redone_when_its_labels_change():
    np.column_stack([blobs()[0], np.zeros(600)]).astype("<f4").tofile("sweep.bin")
    wb.run_batch(RECIPE, "sweep.bin", "out", floats_per_point=4)
    np.full(600, 7, "<u4").tofile("sweep.label")
    wb.run_batch(RECIPE, "sweep.bin", "out", floats_per_point=4)
    assert set(wb.read("out/sweep.ply").field("semantic")) == {7}


def test_only_force_replaces_what_no_batch_wrote():
    wb.run_batch(RECIPE, "in/scan1.pcd", "out")
    for name in ("scan1.ply", "scan2.ply"):
        Path("out", name).write_text("precious")
    report = wb.run_batch(RECIPE, "in", "out")
    assert ["--force" in row.error for row in report.rows] == [True, True, False]
    assert {Path("out", name).read_text() for name in ("scan1.ply", "scan2.ply")} == {"precious"}
    Path("out/summary.csv").write_text("precious")
    with pytest.raises(wb.WorkbenchError, match=r"summary\.csv exists"):
        wb.run_batch(RECIPE, "in", "out")
    assert not wb.run_batch(RECIPE, "in", "out", force=True).failures
    assert len(wb.read("out/scan2.ply")) == 600


def test_beside_its_inputs_a_batch_neither_replaces_them_nor_reads_its_outputs():
    before = Path("in/scan1.pcd").read_bytes()
    report = wb.run_batch(RECIPE, "in", "in", suffix="pcd", force=True)
    assert ["is an input" in row.error for row in report.rows] == [True] * 3
    assert Path("in/scan1.pcd").read_bytes() == before
    wb.run_batch(RECIPE, "in", "in")
    assert [row.resumed for row in wb.run_batch(RECIPE, "in", "in").rows] == [True] * 3


def test_namesakes_keep_apart_within_a_batch_and_between_batches():
    shutil.copytree("in", "other")
    wb.write("other/scan1.pcd", blobs(100)[0])
    wb.run_batch(RECIPE, "in/scan1.pcd", "out")
    report = wb.run_batch(RECIPE, ["other", "in", "in/../in/scan2.pcd"], "out")
    assert len({row.output for row in report.rows}) == len(report.rows) == 6
    assert [len(wb.read(row.output)) for row in report.rows] == [100, *[600] * 5]
    assert report.rows[3].resumed


@pytest.mark.parametrize(
    ("files", "stems"),
    [
        ("a/x.bin a/y.bin", "x y"),
        ("s/00/v/x.bin s/01/v/x.bin", "00_v_x 01_v_x"),
        ("x.las x.laz X.ply", "x_las x_laz X_ply"),
        ("a/x.bin b/x.bin a_x.bin", "a_x_2 b_x a_x"),
        ("summary.bin", "summary_2"),
    ],
)
def test_names_of_outputs(files, stems):
    assert output_stems([*map(Path, files.split())], ["Summary"]) == stems.split()


def test_a_folder_per_file_is_resumed_and_replaced_whole():
    wb.run_batch(RECIPE, "in/scan1.pcd", "out", per_cluster=True)
    assert redone(wb.run_batch(RECIPE, "in/scan1.pcd", "out", per_cluster=True)) == []
    wb.run_batch(wb.Euclidean(distance=99), "in/scan1.pcd", "out", per_cluster=True)
    assert names("out") == ["scan1_clusters", "summary.csv"]
    assert names("out/scan1_clusters") == ["cluster_0.ply"]


def test_a_name_that_is_not_utf_8_resumes_too():
    wb.write(os.fsdecode(b"in/stra\xdfe.pcd"), blobs()[0])
    assert not wb.run_batch(RECIPE, "in", "out").failures
    assert redone(wb.run_batch(RECIPE, "in", "out")) == []


def test_what_a_killed_batch_left_is_removed_and_a_running_one_keeps_others_out():
    Path("out/.workbench-scratch-batch-0/half").mkdir(parents=True)
    with manifest.opened(Path("out")), pytest.raises(wb.WorkbenchError, match="another batch"):
        wb.run_batch(RECIPE, "in", "out")
    wb.run_batch(RECIPE, "in/scan1.pcd", "out")
    assert names("out") == ["scan1.ply", "summary.csv"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"suffix": ".e57"}, "should be one of .ply"),
        ({"colour": 1}, "no such option"),
        ({"folder": "in/scan1.pcd"}, "it is a file"),
        ({"table": "out/summary.csv"}, "another name"),
        ({"table": "all.xlsx"}, ".csv, .json, .gpkg or .geojson"),
        ({"inputs": []}, "no file to read"),
    ],
)
def test_a_mistake_is_refused_before_any_work(options, cause):
    with pytest.raises((wb.WorkbenchError, ValueError), match=cause):
        wb.run_batch(**{"recipe": RECIPE, "inputs": "in", "folder": "out"} | options)
    assert not [*Path().rglob("*.ply")]


def test_small_files_that_share_a_task_fail_one_by_one():
    for number in range(20, 90):
        shutil.copy("in/scan1.pcd", f"in/scan{number}.pcd")
    Path("in/scan40.pcd").write_text("nonsense")
    report = wb.run_batch(RECIPE, ["in", "gone.ply"], "out")
    assert [row.file.name for row in report.failures] == ["scan40.pcd", "gone.ply"]
    assert all(row.output.stem == row.file.stem for row in report.rows if not row.error)
    assert len(names("out")) == 73


@pytest.mark.parametrize("output", ["labels", "velodyne"])
def test_true_labels_are_inputs_of_a_batch(output):
    for name in ("velodyne", "labels"):
        Path(name).mkdir()
    for number in (0, 1):
        np.pad(blobs()[0], ((0, 0), (0, 1))).astype("<f4").tofile(f"velodyne/{number}.bin")
    Path("labels/0.label").write_bytes(truth := np.full(len(blobs()[0]), 40, "<u4").tobytes())
    for resumed in (False, True):
        report = wb.run_batch(RECIPE, "velodyne", output, suffix=".label", force=not resumed)
        assert ["truth labels of 0.bin" in str(each.error) for each in report.failures] == [True]
        assert report.rows[1].resumed == resumed
    assert Path("labels/0.label").read_bytes() == truth
    assert not Path("velodyne/0.label").exists()
