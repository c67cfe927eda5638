"""The committed samples are what their script makes, and teach what their listing says."""

import subprocess
import sys
import tomllib

import numpy as np
import pytest
from scipy.spatial import KDTree
from sklearn.cluster import DBSCAN, KMeans
from sklearn.metrics import adjusted_rand_score

import workbench as wb
from tests.views import overlaps
from workbench import formats
from workbench.core.labels import GROUND, NOISE
from workbench.core.resources import SAMPLE_CLOUDS

LISTING = tomllib.loads((SAMPLE_CLOUDS / "samples.toml").read_text(encoding="utf-8"))["sample"]
FILES = [sample["file"] for sample in LISTING]
RAY_CAST = ["street.ply", "tabletop.ply", "room.laz"]


@pytest.fixture(scope="module")
def remade(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    script = SAMPLE_CLOUDS.parent / "scripts" / "make_samples.py"
    command = [sys.executable, "-W", "error::RuntimeWarning", script, folder, "--every", "25"]
    subprocess.run(command, check=True)
    return folder


def rows(path):
    cloud = formats.read(path)
    colors = [cloud.colors] if cloud.is_picture else []
    return np.column_stack([cloud.xyz, *colors, *cloud.attributes.values()])


def points_and_labels(name):
    cloud = formats.read(SAMPLE_CLOUDS / name)
    return cloud.xyz, cloud.attributes["label"]


def test_the_listing_the_folder_and_the_script_name_the_same_files(remade):
    committed = {path.name for path in SAMPLE_CLOUDS.glob("[!.]*")} - {"README.md", "samples.toml"}
    assert sorted(FILES) == sorted(committed) == sorted(path.name for path in remade.iterdir())


def test_the_listing_fits_the_window_and_opens_with_the_simulated_street():
    for sample in LISTING:
        assert sample.keys() == {"file", "title", "about"}
        assert len(sample["title"].split()) in (1, 2)
        assert len(sample["about"]) < 45
    assert FILES[0] == "street.ply"
    assert "simulated" in LISTING[0]["about"]


@pytest.mark.parametrize("name", [name for name in FILES if name not in (*RAY_CAST, "drive")])
def test_a_drawn_sample_is_what_the_script_makes(name, remade):
    np.testing.assert_allclose(rows(SAMPLE_CLOUDS / name), rows(remade / name), atol=1.1e-4)


@pytest.mark.parametrize("name", [*RAY_CAST, "drive/000025.laz"])
def test_a_scanned_sample_is_what_the_script_makes_but_for_grazing_rays(name, remade):
    committed, fresh = rows(SAMPLE_CLOUDS / name), rows(remade / name)
    for one, other in [(committed, fresh), (fresh, committed)]:
        gaps, _ = KDTree(one).query(other)
        assert np.mean(gaps < 1e-3) > 0.998


def test_the_street_has_ground_below_the_sensor_and_objects_above_it():
    points, labels = points_and_labels("street.ply")
    ground = points[labels == GROUND, 2]
    assert ground.min() > -2.0
    assert ground.max() < -1.4
    assert np.unique(labels).tolist() == [GROUND, NOISE, *range(labels.max() + 1)]
    assert all(points[labels == label, 2].max() > -1.2 for label in range(labels.max() + 1))


def test_the_drive_has_poses_under_which_only_the_traffic_moves(remade):
    drive = wb.read_sequence(SAMPLE_CLOUDS / "drive")
    assert (len(drive), drive.times[-1], drive.notice) == (40, 3.9, "")
    np.testing.assert_allclose(wb.read_sequence(remade / "drive").pose(1), drive.pose(25))

    def in_the_street(frame, label):
        cloud, pose = drive[frame], drive.pose(frame)
        return cloud.xyz[cloud.field("label") == label] @ pose[:3, :3].T + pose[:3, 3]

    for label, moves in [(0, True), (1, True), (8, False), (11, False)]:
        gaps, _ = KDTree(in_the_street(20, label)).query(in_the_street(10, label))
        assert (np.median(gaps) > 1) if moves else (np.median(gaps) < 0.2)


def test_the_tabletop_preset_finds_the_table_and_each_object_though_they_touch():
    points, labels = points_and_labels("tabletop.ply")
    found = wb.run(points, "tabletop")
    assert np.mean(found.labels[labels == GROUND] == GROUND) > 0.99
    assert found.cluster_count == labels.max() + 1
    assert overlaps(labels, found.labels).min() > 0.85
    assert DBSCAN(eps=0.01).fit_predict(points[labels >= 0]).max() < labels.max()


def test_the_room_opens_as_its_floor_walls_ceiling_and_furniture():
    cloud = wb.read(SAMPLE_CLOUDS / "room.laz")
    labels, found = cloud.field("label"), wb.run(cloud, "auto")
    classes = list(found.table["class"])
    assert np.mean(found.labels[labels == GROUND] == GROUND) > 0.98
    assert (classes.count("ceiling"), classes.count("wall")) == (1, 5)
    assert overlaps(labels, found.labels).mean() > 0.85


def test_the_terrain_is_georeferenced_and_its_ground_is_class_2():
    cloud = formats.read(SAMPLE_CLOUDS / "terrain.laz")
    assert "UTM" in cloud.source.crs_name
    assert cloud.source.unit == "m"
    assert np.array_equal(cloud.field("classification") == 2, cloud.field("label") == GROUND)


@pytest.mark.parametrize("name", [name for name in FILES if name.endswith(".csv")])
def test_a_flat_sample_is_plain_text_in_no_telling_order(name):
    header, *lines = (SAMPLE_CLOUDS / name).read_text(encoding="utf-8").splitlines()
    assert header == "x,y,label"
    labels = np.loadtxt(lines, delimiter=",")[:, 2]
    assert set(labels[:30]) == set(labels)


@pytest.mark.parametrize("name", ["shapes.ply", "rings.ply", "moons.csv", "circles.csv"])
def test_density_recovers_the_true_objects(name):
    points, labels = points_and_labels(name)
    found = DBSCAN(eps=0.15, min_samples=5).fit_predict(points)
    assert adjusted_rand_score(labels, found) > 0.99


def test_k_means_separates_the_blobs_but_not_the_rings():
    def agreement(name, k):
        points, labels = points_and_labels(name)
        return adjusted_rand_score(labels, KMeans(k, n_init=5, random_state=0).fit_predict(points))

    assert agreement("blobs.csv", 3) > 0.99
    assert agreement("rings.ply", 2) < 0.5
