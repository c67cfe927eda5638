import laspy
import numpy as np
import pytest

import workbench as wb
from tests.formats.las_files import saved
from tests.sites import ORIGIN, local_site, site


def expected_classes(medium=0.5, high=2):
    _, heights, labels = local_site()
    trees = 3 + (heights >= medium) + (heights >= high)
    return np.select([labels == wb.GROUND, labels == 0, labels == 3], [2, 6, 1], trees)


@pytest.mark.parametrize("crs", ["EPSG:32610", "EPSG:2992", "EPSG:6339+8228", "EPSG:4326", None])
def test_vegetation_is_divided_by_heights_in_metres(crs, tmp_path):
    result = site(crs)
    wb.write(tmp_path / "a.laz", result.cloud, result, classify=True)
    assert (laspy.read(tmp_path / "a.laz").classification == expected_classes()).all()
    options = {"classify": True, "medium_vegetation": 1, "high_vegetation": 5}
    wb.write(tmp_path / "a.laz", result.cloud, result, **options)
    assert (laspy.read(tmp_path / "a.laz").classification == expected_classes(1, 5)).all()
    with pytest.raises(ValueError, match="should not be above high_vegetation"):
        wb.write(tmp_path / "a.laz", result.cloud, result, medium_vegetation=3)


@pytest.mark.parametrize("point_format", [1, 6])
def test_special_classes_and_flags_stay_and_the_others_are_replaced(point_format, tmp_path):
    xyz, _, labels = local_site()
    random = np.random.default_rng(0)
    own = random.integers(0, 32 if point_format < 6 else 256, len(xyz))
    flags = {name: random.random(len(xyz)) < 0.1 for name in ("withheld", "synthetic", "key_point")}
    cloud = wb.read(
        saved(tmp_path / "in.las", point_format, xyz=xyz + ORIGIN, classification=own, **flags)
    )
    labels = np.where(cloud.invalid.rows, wb.LEFT_OUT, labels)
    clusters = wb.Segmentation.of_labels(labels).with_column("class", ["building", "", "", ""])
    wb.write(tmp_path / "out.laz", cloud, clusters, classify=True)
    written = laspy.read(tmp_path / "out.laz")
    found = np.where(np.isin(labels, (1, 2)), 1, expected_classes())
    assert (written.classification == np.where((own > 6) | flags["withheld"], own, found)).all()
    assert written.point_format.id == point_format
    assert all((written[name] == values).all() for name, values in flags.items())


def test_a_users_class_is_an_asprs_name_or_a_number(tmp_path):
    xyz, _, labels = local_site()
    cloud = wb.read(
        saved(tmp_path / "in.las", 1, xyz=xyz + ORIGIN, classification=np.where(labels == 0, 9, 5))
    )
    clusters = site(classes=["Bridge_Deck", "low vegetation", "64", "car"]).segmentation
    wb.write(tmp_path / "out.las", cloud, clusters, classify=True)
    written = laspy.read(tmp_path / "out.las")
    assert [set(written.classification[labels == n]) for n in range(4)] == [{17}, {3}, {64}, {1}]
    assert written.point_format.id == 6
    assert set(wb.read(tmp_path / "out.las").field("cluster_class")[labels == 3]) == {"car"}


@pytest.mark.parametrize("suffix", [".laz", ".ply", ".pcd", ".csv", ".txt", ".npy"])
def test_classes_and_heights_go_into_every_format_with_fields(suffix, tmp_path):
    xyz, heights, _ = local_site()
    cloud = wb.PointCloud(xyz, attributes={"Classification": np.full(len(xyz), 0.5)})
    path, options = tmp_path / f"a{suffix}", {"classify": True, "height_above_ground": True}
    wb.write(path, cloud, site(), **options)
    read = wb.read(path)
    assert (read.field("classification") == expected_classes()).all()
    assert (read.field("source_classification") == 0.5).all()
    assert read.field("height_above_ground") == pytest.approx(heights, abs=1e-5)


def test_an_export_can_be_classified_later_from_its_ground_points(tmp_path):
    xyz, heights, labels = local_site()
    wb.write(tmp_path / "a.ply", xyz, site())
    wb.write(
        tmp_path / "b.las", wb.read(tmp_path / "a.ply"), classify=True, height_above_ground=True
    )
    written = laspy.read(tmp_path / "b.las")
    assert (written.classification == expected_classes()).mean() > 0.99
    assert np.asarray(written.height_above_ground)[labels > 0] == pytest.approx(
        heights[labels > 0], abs=1
    )


@pytest.mark.parametrize("option", ["classify", "height_above_ground"])
@pytest.mark.parametrize("labels", [None, [0, 0, 1]])
def test_without_ground_the_files_classes_are_not_wiped(option, labels, tmp_path):
    with pytest.raises(wb.WorkbenchError, match=r"^Cannot write a\.las: .* needs the ground; use"):
        wb.write(tmp_path / "a.las", np.eye(3), labels, **{option: True})
    assert not [*tmp_path.iterdir()]


def test_heights_from_an_earlier_export_do_not_stand_for_the_ground(tmp_path):
    cloud = site(classification=expected_classes()).cloud
    result = wb.cluster(cloud, wb.KMeans(k=2))
    with pytest.raises(wb.WorkbenchError, match="classifying needs the ground; use"):
        wb.write(tmp_path / "a.las", cloud, result, classify=True)
    wb.write(tmp_path / "a.las", cloud, result, height_above_ground=True)
    assert (laspy.read(tmp_path / "a.las").classification == expected_classes()).all()


def test_a_ground_stage_that_found_nothing_is_not_asked_for_again(tmp_path):
    recipe = wb.Recipe(stages=[wb.Crop(max_z=-1), wb.TerrainGround()])
    result = wb.run(local_site()[0], recipe)
    with pytest.raises(wb.WorkbenchError, match="the ground stage found none"):
        wb.write(tmp_path / "a.las", result.cloud, result, classify=True)
