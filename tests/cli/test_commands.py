import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from plyfile import PlyData

import workbench as wb
from tests.clouds import UTM, blobs
from tests.sweeps import sweep, turn
from workbench.cli.main import run
from workbench.core.resources import SAMPLE_CLOUDS


@pytest.fixture
def workbench(capsys, tmp_path, monkeypatch):
    """Runs a command line in a folder that holds scan.ply; gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    xyz = np.insert(blobs()[0] + UTM, 5, np.nan, axis=0)
    wb.write("scan.ply", wb.PointCloud(xyz, attributes={"intensity": np.arange(601, dtype="u2")}))

    def call(line):
        try:
            status = run(line.split(), "1.2", lambda paths: print(*paths) or 0)
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return call


def test_cluster_writes_what_python_finds(workbench):
    status, output, errors = workbench(
        "cluster dbscan scan.ply --eps 0.4 --min-samples 5 -o out.ply"
    )
    cloud = wb.read("scan.ply")
    result, rows = (
        wb.cluster(cloud, wb.DBSCAN(eps=0.4, min_samples=5)),
        PlyData.read("out.ply")["vertex"],
    )
    assert (status, errors) == (0, "")
    assert output.startswith(f"601 points, 4 clusters, {result.noise_count} noise")
    assert output.endswith("DBSCAN with --eps 0.4 --min-samples 5\nWrote out.ply\n")
    assert np.array_equal(rows["scalar_cluster"], result.labels)
    assert np.array_equal(rows["y"], cloud.xyz[:, 1], equal_nan=True)
    assert np.array_equal(rows["green"], result.colors[:, 1])


@pytest.mark.parametrize("kind", wb.ALGORITHMS, ids=lambda kind: kind.command)
def test_every_algorithm_has_its_flags_and_reports_values_that_repeat_the_run(workbench, kind):
    _, usage, _ = workbench(f"cluster {kind.command} --help")
    assert all(f"--{name.replace('_', '-')}" in usage for name in kind.model_fields)
    expected = wb.cluster(wb.read("scan.ply"), kind())
    facts = json.loads(workbench(f"cluster {kind.command} scan.ply --json")[1])
    assert kind(**facts["parameters"]) == expected.algorithm
    assert (facts["clusters"], facts["left_out"]) == (expected.cluster_count, 1)
    flags = workbench(f"cluster {kind.command} scan.ply")[1].splitlines()[1].split(" with ", 1)[1]
    assert workbench(f"cluster {kind.command} scan.ply {flags} -o again.csv")[0] == 0
    assert np.array_equal(wb.read("again.csv").attributes["cluster"], expected.labels)


def test_centres_and_features_as_flags(workbench):
    flags = "--centers=-1,0,0;596648,5243620,310 --features XY,intensity=2"
    facts = json.loads(workbench(f"cluster kmeans scan.ply --json {flags}")[1])
    assert facts["parameters"]["centers"] == [[-1, 0, 0], UTM.tolist()]
    assert facts["features"] == {"xy": 1, "intensity": 2}


def test_info(workbench):
    facts, xyz = json.loads(workbench("info scan.ply --json")[1]), blobs()[0] + UTM
    assert (facts["points"], facts["finite_points"]) == (601, 600)
    assert [facts["min"], facts["max"]] == [xyz.min(0).tolist(), xyz.max(0).tolist()]
    assert "Points   601 (1 not finite)\n" in workbench("info scan.ply")[1]
    workbench("cluster kmeans scan.ply -o out.ply")
    assert "Stored   4 clusters, 0 noise, 1 left out" in workbench("info out.ply")[1]


def test_convert(workbench):
    assert workbench("convert scan.ply scan.pcd --ascii") == (
        0,
        "Wrote 601 points to scan.pcd\n",
        "",
    )
    assert np.array_equal(wb.read("scan.pcd").xyz, wb.read("scan.ply").xyz, equal_nan=True)


def test_an_existing_file_is_replaced_only_with_force_and_never_if_it_is_the_input(
    workbench, tmp_path
):
    scan, out = tmp_path / "scan.ply", tmp_path / "out.ply"
    before = scan.read_bytes()
    out.write_text("precious")
    (tmp_path / "link.ply").symlink_to(scan)
    assert workbench("cluster dbscan scan.ply -o out.ply") == (
        1,
        "",
        "workbench: out.ply exists; add --force to replace it\n",
    )
    assert out.read_text() == "precious"
    assert "is the input" in workbench("cluster dbscan scan.ply -o link.ply --force")[2]
    assert scan.read_bytes() == before
    assert workbench("cluster dbscan scan.ply -o out.ply --force")[0] == 0
    assert len(wb.read(out)) == 601


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("cluster dbscan scan.ply --eps -1", 2, "--eps: should be greater than 0"),
        (
            "cluster dbscan scan.ply --min-samples many",
            2,
            "--min-samples: should be a valid integer",
        ),
        ("cluster kmeans scan.ply --init best", 2, "--init: should be 'k-means++'"),
        ("cluster kmeans scan.ply --centers 1,2", 2, "--centers: each needs 3 coordinates"),
        ("cluster dbscan scan.ply --k 3", 2, "unrecognized arguments: --k"),
        ("cluster dbscan scan.ply --features xy=0", 2, "the weight of xy should be above 0"),
        ("cluster dbscan scan.ply --features lab", 1, "no colours, and so no feature 'lab'"),
        ("cluster optics scan.ply", 2, "invalid choice"),
        ("cluster dbscan scan.ply --ground-distance 1", 2, "needs --ground plane"),
        ("cluster dbscan scan.ply --ground class --ground-distance 1", 2, "does not apply"),
        ("cluster dbscan scan.ply --thin-size 0", 2, "--thin-size: should be greater than 0"),
        ("cluster dbscan scan.ply --table t.xlsx", 1, ".csv, .json, .gpkg or .geojson"),
        (
            "run drivng scan.ply",
            1,
            "neither a file nor a preset (auto, airborne, driving",
        ),
        ("cluster kmeans scan.ply --tiled", 1, "needs the whole cloud"),
        ("cluster dbscan scan.ply --tile-points 9", 2, "--tile-points: needs --tiled"),
        ("cluster dbscan scan.ply --tiled --tile-points 0", 2, "--tile-points: should be"),
        (
            "cluster dbscan scan.ply --tiled --score label",
            2,
            "--score: cannot be used with --tiled",
        ),
        ("run driving scan.ply --scheduler tcp://127.0.0.1:1", 2, "needs --tiled or a folder"),
        ("run driving scan.ply -o a.ply --format laz", 2, "--format: needs a folder"),
        ("run driving scan.ply -o out --format doc", 2, "--format: should be one of"),
        ("run driving scan.ply -o out --score label", 2, "cannot be used in a batch"),
        ("cluster", 2, "ALGORITHM"),
        ("clutser dbscan scan.ply", 2, "did you mean cluster?"),
        ("gone.ply", 1, "there is no file gone.ply"),
        ("info gone.ply", 1, "gone.ply"),
        ("cluster dbscan scan.ply -o nowhere/out.ply", 1, "there is no folder nowhere"),
        ("cluster dbscan scan.ply -o out.doc", 1, "suffix"),
    ],
)
def test_a_mistake_gets_one_line_and_its_status(workbench, line, status, cause):
    found, output, errors = workbench(line)
    assert (found, output, errors.count("\n")) == (status, "", 1)
    assert cause in errors


def test_files_alone_open_the_window(workbench):
    assert workbench("scan.ply .") == (0, "scan.ply .\n", "")


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        (["--help"], {"dask", "numba", "PySide6", "scipy"}),
        (["info", SAMPLE_CLOUDS / "moons.csv"], {"numba", "PySide6", "scipy"}),
        (
            ["cluster", "dbscan", SAMPLE_CLOUDS / "moons.csv"],
            {"dask", "PySide6", "open3d", "pyogrio", "rasterio", "shapely"},
        ),
    ],
)
def test_a_command_loads_only_what_it_needs(words, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "workbench", *words]
    ended = subprocess.run(
        command, capture_output=True, text=True, check=True, env=os.environ | {"DISPLAY": ""}
    )
    loaded = {line.rpartition("|")[2].strip() for line in ended.stderr.splitlines()}
    assert "numpy" in loaded
    assert not loaded & unwanted


def test_stages_as_flags_and_their_saved_recipe_give_python_s_labels(workbench):
    flags = "--thin-size 0.3 --outliers radius --outliers-radius 0.6 --sizes --crop-max-z 310.5"
    status, output, _ = workbench(f"cluster dbscan scan.ply {flags} -o a.ply --save-recipe r.toml")
    stages = [
        wb.VoxelThin(size=0.3),
        wb.RadiusOutliers(radius=0.6),
        wb.SizeLimits(),
        wb.Crop(max_z=310.5),
    ]
    expected = wb.run(wb.read("scan.ply"), wb.Recipe(stages=stages))
    assert (status, expected.cluster_count) == (0, 4)
    workbench("run r.toml scan.ply -o b.ply --table t.json")
    workbench(f"cluster dbscan scan.ply -o c.ply {output.splitlines()[1].split(' with ')[1]}")
    for name in "abc":
        assert np.array_equal(wb.read(f"{name}.ply").attributes["cluster"], expected.labels)
    assert [
        row["points"] for row in json.loads(Path("t.json").read_text())
    ] == expected.sizes.tolist()


def test_a_preset_with_a_score(workbench):
    street = SAMPLE_CLOUDS / "street.ply"
    shutil.copy(street, "street.ply")
    facts = json.loads(workbench("run driving street.ply --score label --json")[1])
    assert facts["score"] == wb.run(wb.read(street), "driving").score("label").means()


def test_a_batch_reports_a_bad_file_goes_on_and_resumes(workbench):
    Path("empty.las").touch()
    line = "cluster dbscan . --eps 0.4 -o out.v2/ --format LAZ --table out.v2/all.csv"
    status, output, errors = workbench(line)
    assert (status, errors) == (1, "workbench: Cannot read empty.las: the file is empty\n")
    assert output.startswith("1 of 2 files done in ")
    expected = wb.cluster(wb.read("scan.ply"), wb.DBSCAN(eps=0.4))
    assert np.array_equal(wb.read("out.v2/scan.laz").field("cluster"), expected.labels)
    assert Path("out.v2/all.csv").read_text().count("\nscan.ply,") == expected.cluster_count
    Path("empty.las").unlink()
    status, output, _ = workbench(f"{line} --json")
    (row,) = json.loads(output)["files"]
    assert (status, row["resumed"], row["noise"]) == (0, True, expected.noise_count)


def test_tiles_give_the_labels_and_the_summary_of_a_plain_run(workbench):
    line = "cluster euclidean scan.ply --sizes --crop-max-z 310.5"
    plain = workbench(f"{line} -o a.ply")[1].splitlines()
    status, output, errors = workbench(f"{line} -o b.ply --tiled --tile-points 200")
    assert (status, errors) == (0, "")
    assert output.splitlines()[0].startswith(plain[0].partition(" in ")[0])
    assert output.splitlines()[1:] == [plain[1], "Wrote b.ply"]
    assert np.array_equal(wb.read("a.ply").field("cluster"), wb.read("b.ply").field("cluster"))
    facts = json.loads(workbench(f"{line} --tiled --json")[1])
    expected = json.loads(workbench(f"{line} --json")[1])
    assert all(facts[key] == expected[key] for key in ("parameters", "clusters", "left_out"))


def test_auto_says_what_it_chose_assumed_and_left_out(workbench):
    xyz, truth = sweep()
    wb.write("sweep.ply", 1000 * xyz @ turn("x", 90))
    output = workbench("run auto sweep.ply --up -y --sensor -0,0,0")[1]
    assert f"{np.sum(truth == wb.LEFT_OUT):,} left out (missing returns)" in output
    assert "mm (inferred), -y up (stated), sensor at the origin (stated)" in output
    assert "Chose the driving preset" in output
    facts = json.loads(workbench("run auto scan.ply --json")[1])
    assert (facts["preset"], facts["setup"]["up_basis"]) == (None, "assumed")
