import csv
import shutil
from pathlib import Path

import laspy
import pyogrio
import pytest
import rasterio

import workbench as wb
from tests.document.test_project import VERSION_1
from tests.sites import site
from workbench.cli.main import run

pytestmark = pytest.mark.usefixtures("inline")

FLAGS = "--ground terrain --eps 1.5 --classify --terrain dtm.tif --canopy chm.tif --raster-cell 2"


@pytest.fixture(autouse=True)
def scans(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for name, crs in ("a", 32610), ("b", 6339):
        cloud = site(crs).cloud
        wb.write(f"in/{name}.laz", wb.PointCloud(cloud.xyz, source=cloud.source))


def workbench(line):
    return run(line.split(), "1", print)


def test_a_batch_writes_what_single_runs_write_and_resumes_with_all_of_it():
    assert workbench(f"cluster dbscan in/b.laz -o b.laz --table b.gpkg {FLAGS}") == 0
    assert set(laspy.read("b.laz").classification) == {1, 2}
    with rasterio.open("chm.tif") as file:
        assert (file.res, file.read().max()) == ((2, 2), pytest.approx(20, abs=0.5))
    batch = f"cluster dbscan in -o out/ --format laz {FLAGS} --table"
    assert workbench(f"{batch} all.csv") == 0
    assert workbench(f"{batch} all.gpkg") == 0
    for name in "dtm.tif", "chm.tif":
        assert Path(f"out/b_{name}").read_bytes() == Path(name).read_bytes()
    assert Path("out/b.laz").read_bytes() == Path("b.laz").read_bytes()
    files = pyogrio.raw.read("all.gpkg", layer="outlines", columns=["file"])[3][0].tolist()
    assert files.count("in/b.laz") == pyogrio.read_info("b.gpkg", layer="tops")["features"] > 2
    assert files == [
        row["file"] for row in csv.DictReader(Path("all.csv").read_text().splitlines())
    ]

    kept = Path("out/a_dtm.tif").stat().st_mtime_ns
    Path("out/b_dtm.tif").unlink()
    assert workbench(f"{batch} all.gpkg") == 0
    assert Path("out/b_dtm.tif").exists()
    assert Path("out/a_dtm.tif").stat().st_mtime_ns == kept
    Path("out/a_chm.tif").write_text("mine")
    assert workbench(f"{batch} all.gpkg") == 1
    assert Path("out/a_chm.tif").read_text() == "mine"


def test_a_column_that_only_some_files_have_is_blank_for_the_others():
    wb.write("in/0.laz", site().cloud)
    wb.run_batch(wb.KMeans(k=2), "in", "out", table="all.csv")
    rows = csv.DictReader(Path("all.csv").read_text().splitlines())
    assert [float(row["top_height"] or "nan") > 0 for row in rows] == [True] * 2 + [False] * 4


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ("--terrain a.tif --canopy a.tif", "two outputs have the same name"),
        ("--canopy a.png", "a raster needs the suffix .tif"),
        ("--raster-cell 1", "--raster-cell: needs --terrain or --canopy"),
        ("--canopy a.tif --raster-cell 0", "--raster-cell: should be greater than 0"),
        ("-o a.laz --terrain a.tif", "a terrain model needs the ground"),
        ("--classify", "--classify: needs -o"),
        ("--height-above-ground --table a.csv --tiled", "--height-above-ground: needs -o"),
        ("-o out/ --terrain in/a.tif", "--terrain: in a batch, give only a name"),
    ],
)
def test_a_mistake_gets_one_line_and_nothing_is_written(flags, problem, capsys):
    assert workbench(f"cluster kmeans in/a.laz --k 2 {flags}") > 0
    assert problem in capsys.readouterr().err
    assert [*Path().iterdir()] == [Path("in")]


@pytest.mark.parametrize("mode", ["", "--tiled"])
@pytest.mark.parametrize("flag", ["--table x.gpkg", "--canopy x.tif"])
def test_an_output_that_is_a_folder_is_refused_before_any_other_is_written(mode, flag, capsys):
    Path(name := flag.split()[1]).mkdir()
    assert workbench(f"run forest in/a.laz -o a.laz --terrain t.tif {flag} {mode} --force") == 1
    assert capsys.readouterr().err == f"workbench: Cannot write {name}: it is a folder\n"
    assert sorted(Path().iterdir()) == [Path("in"), Path(name)]


def test_shapes_of_files_with_and_without_a_crs_get_one_line_and_the_batch_can_resume():
    wb.write("in/c.laz", site(None).cloud)
    with pytest.raises(wb.WorkbenchError, match=r"^Cannot write all\.gpkg: only some of the scans"):
        wb.run_batch(wb.KMeans(k=2), "in", "out", table="all.gpkg")
    report = wb.run_batch(wb.KMeans(k=2), "in", "out", table="all.csv")
    assert [row.resumed for row in report.rows] == [True] * 3
    assert sorted(path.name for path in Path().iterdir()) == ["all.csv", "in", "out"]


def test_a_table_beside_the_scans_is_not_read_as_points_by_the_next_run():
    Path("in/b.laz").unlink()
    assert workbench("cluster kmeans in --k 2 --table in/one.csv") == 0
    assert workbench("cluster kmeans in --k 2 -o out/ --table in/all.csv") == 0
    assert workbench("cluster kmeans in --k 2 -o again.laz") == 0
    assert len(wb.read("again.laz")) == len(wb.read("in/a.laz"))
    assert len(wb.read("in/one.csv")) == 2


@pytest.mark.parametrize("flag", ["-o", "--table", "--save-recipe"])
def test_no_output_replaces_the_scan_of_a_project(flag, capsys):
    shutil.copytree(VERSION_1, "old")
    assert workbench(f"cluster kmeans old/project.pcw --k 2 {flag} old/scan.csv --force") == 1
    assert "old/scan.csv is the input" in capsys.readouterr().err
    assert Path("old/scan.csv").read_bytes() == (VERSION_1 / "scan.csv").read_bytes()
