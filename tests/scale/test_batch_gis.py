import csv
from pathlib import Path

import laspy
import pyogrio
import pytest
import rasterio

import workbench as wb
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
        ("-o out/ --terrain in/a.tif", "--terrain: in a batch, give only a name"),
    ],
)
def test_a_mistake_gets_one_line_and_nothing_is_written(flags, problem, capsys):
    assert workbench(f"cluster kmeans in/a.laz --k 2 {flags}") > 0
    assert problem in capsys.readouterr().err
    assert [*Path().iterdir()] == [Path("in")]
