import pickle
import shutil

import numpy as np
import open3d as o3d
import pytest
from PIL import Image

import workbench as wb
from workbench.cli.main import run
from workbench.core.setup.model import ScanKind
from workbench.core.work import Work
from workbench.document.document import Edits
from workbench.document.project import save_project
from workbench.document.reading import Request, load
from workbench.formats import MissingIntrinsicsError

CAMERA = 52.5, 50.0, 3.25, 2.5
DEPTHS = np.random.default_rng(0).integers(500, 9000, (6, 8)).astype(np.uint16)
DEPTHS[1, 2:4] = 0
COLORS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)


@pytest.fixture
def depth(tmp_path):
    Image.fromarray(DEPTHS).save(tmp_path / "depth.png")
    Image.fromarray(COLORS).save(tmp_path / "rgb.png")
    return tmp_path / "depth.png"


def in_metres_by_open3d(scale):
    camera = o3d.camera.PinholeCameraIntrinsic(8, 6, *CAMERA)
    cloud = o3d.geometry.PointCloud.create_from_depth_image(
        o3d.geometry.Image(DEPTHS), camera, depth_scale=scale, project_valid_depth_only=False
    )
    return np.array(cloud.points)


@pytest.mark.parametrize(
    ("options", "scale", "unit", "per_metre"),
    [
        ({"unit": "mm"}, 1000, "mm", 1000),
        ({}, 1000, "mm", 1000),
        ({"unit": "cm"}, 100, "cm", 100),
        ({"depth_scale": 5000}, 5000, "m", 1),
        ({"depth_scale": 5000, "unit": "mm"}, 5000, "mm", 1000),
        ({"depth_scale": 0.00025}, 4000, "m", 1),
    ],
)
def test_the_points_are_open3ds(depth, options, scale, unit, per_metre):
    cloud = wb.read(depth, intrinsics=CAMERA, **options)
    assert (cloud.setup.unit, cloud.source.grid) == (unit, (6, 8))
    np.testing.assert_allclose(cloud.xyz / per_metre, in_metres_by_open3d(scale), rtol=1e-6)
    labels = wb.cluster(cloud, wb.DBSCAN()).labels
    assert np.flatnonzero(labels == wb.LEFT_OUT).tolist() == [10, 11]


@pytest.mark.parametrize("dtype", ["<u2", ">u2", "<i4", "<f4"])
def test_a_tiff_holds_millimetres_or_metres(tmp_path, dtype):
    values = np.where(DEPTHS > 0, DEPTHS / 1000, np.inf) if dtype == "<f4" else DEPTHS
    Image.fromarray(values.astype(dtype)).save(tmp_path / "a.tif")
    cloud = wb.read(tmp_path / "a.tif", intrinsics=CAMERA)
    per_metre = {"m": 1, "mm": 1000}[cloud.setup.unit]
    np.testing.assert_allclose(cloud.xyz / per_metre, in_metres_by_open3d(1000), rtol=1e-6)


MATRIX = np.array([[52.5, 0, 3.25], [0, 50, 2.5], [0, 0, 1]])


@pytest.mark.parametrize(
    "given",
    ["52.5 50; 3.25, 2.5", np.array(CAMERA), MATRIX, str(MATRIX), MATRIX.T.ravel().tolist()],
)
def test_intrinsics_as_people_have_them(given):
    assert wb.ReadOptions(intrinsics=given).intrinsics == "52.5,50,3.25,2.5"


@pytest.mark.parametrize(
    "given", ["525", "a,b,c,d", (0, 5, 1, 1), (5, 5, np.nan, 1), np.ones((3, 3))]
)
def test_other_numbers_are_no_intrinsics(given):
    with pytest.raises(ValueError, match="intrinsics: should be fx,fy,cx,cy"):
        wb.ReadOptions(intrinsics=given)


def test_a_negative_focal_length_is_named():
    with pytest.raises(ValueError, match="positive focal lengths"):
        wb.ReadOptions(intrinsics="481.2,-480,319.5,239.5")


def test_what_is_missing_or_does_not_fit_is_named(depth, tmp_path):
    with pytest.raises(MissingIntrinsicsError, match=r"depth\.png: .* --intrinsics") as caught:
        wb.read(depth)
    assert pickle.loads(pickle.dumps(caught.value)).grid == (6, 8)
    with pytest.raises(wb.WorkbenchError, match="but this is a picture"):
        wb.read(tmp_path / "rgb.png", intrinsics=CAMERA)
    Image.fromarray(COLORS[1:]).save(tmp_path / "small.png")
    with pytest.raises(wb.WorkbenchError, match="is 8 × 5, but it must be aligned"):
        wb.read([depth, tmp_path / "small.png"], intrinsics=CAMERA)
    Image.fromarray(DEPTHS).save(tmp_path / "dem.tif", tiffinfo={34735: (1, 1, 0, 0)})
    with pytest.raises(wb.WorkbenchError, match="GeoTIFF"):
        wb.read(tmp_path / "dem.tif")


@pytest.mark.parametrize("order", [1, -1])
def test_the_command_line_colours_it(depth, tmp_path, order):
    files = [str(depth), str(tmp_path / "rgb.png")][::order]
    flags = ["--intrinsics", "52.5,50,3.25,2.5", "--depth-scale", "5000"]
    assert run(["cluster", "dbscan", *files, *flags, "-o", str(tmp_path / "a.pcd")], "", len) == 0
    cloud = wb.read(tmp_path / "a.pcd")
    np.testing.assert_allclose(cloud.xyz, in_metres_by_open3d(5000), rtol=1e-6)
    np.testing.assert_array_equal(cloud.colors, COLORS.reshape(-1, 3))


@pytest.mark.parametrize("is_released", [False, True])
def test_a_project_reopens_in_another_folder(depth, tmp_path, tmp_path_factory, is_released):
    """A released program read every image as a picture, so its projects have no option for it."""
    options = {"as_picture": True} if is_released else {"intrinsics": CAMERA, "depth_scale": 5000}
    paths = [depth] if is_released else [depth, tmp_path / "rgb.png"]
    document = load(Request(paths, wb.ReadOptions(**options)), Work()).document
    if is_released:
        document.options = wb.ReadOptions()
    result = wb.cluster(document.cloud, wb.KMeans(k=2))
    save_project(tmp_path / "a.pcw", document, Edits(result, result.recipe), {}, {}, Work())
    cloud = wb.read(shutil.move(tmp_path, tmp_path_factory.mktemp("moved")) + "/a.pcw")
    np.testing.assert_array_equal(cloud.xyz, document.cloud.xyz)
    np.testing.assert_array_equal(cloud.colors, document.cloud.colors)
    np.testing.assert_array_equal(cloud.field("cluster"), result.labels)


@pytest.mark.parametrize("focal_length", [25, 120])
def test_even_a_very_wide_view_of_a_long_floor_is_a_depth_view(tmp_path, focal_length):
    below = np.arange(120)[:, None].repeat(160, axis=1) - 39.5
    depths = np.where(below > 0, 1500 * focal_length / below, np.inf).clip(max=20_000)
    Image.fromarray(depths.astype(np.uint16)).save(tmp_path / "a.png")
    setup = wb.read(tmp_path / "a.png", intrinsics=(focal_length, focal_length, 79.5, 39.5)).setup
    assert (setup.kind, setup.unit, setup.sensor) == (ScanKind.DEPTH_VIEW, "mm", (0, 0, 0))
    assert setup.up[1] < -0.99
