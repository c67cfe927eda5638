import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

import workbench as wb
from tests.clouds import UTM, blobs, scan
from workbench.analysis.crowns import hull_areas
from workbench.core.work import Work
from workbench.segmentation.corrections import Reassignment, corrected


def table_of_one(xyz):
    return wb.cluster(xyz, wb.KMeans(k=1)).table


@given(st.floats(-89, 89), st.sampled_from([200, 9000]))
def test_a_car_seen_from_one_corner_gets_its_own_box(yaw, count):
    along = np.linspace(0, 1, count // 2)[:, None]
    sides = np.vstack([along * [4.2, 0, 0], along * [0, 1.8, 1.5]]) - [2.1, 0.9, 0.75]
    columns = table_of_one(Rotation.from_euler("z", yaw, degrees=True).apply(sides) + UTM).columns()
    found = [columns[name][0] for name in ("length", "width", "height", "box_x", "box_y", "box_z")]
    assert found == pytest.approx([4.2, 1.8, 1.5, *UTM], abs=0.01)
    assert columns["yaw"][0] == pytest.approx(yaw, abs=0.15)


def test_every_box_holds_its_points_and_touches_them():
    result = wb.cluster(scan(4000) + UTM, wb.DBSCAN(eps=0.4, min_samples=1))
    table = result.table
    assert len(table) > 500
    for label, (center, size, yaw) in enumerate(zip(*table.boxes[:3], strict=True)):
        members = result.cloud.xyz[result.labels == label]
        inside = Rotation.from_euler("z", -yaw, degrees=True).apply(members - center)
        assert np.allclose(
            [inside.min(axis=0), inside.max(axis=0)], [-size / 2, size / 2], atol=1e-7
        )
        assert np.allclose(
            [table[axis][label] for axis in "xyz"], members.mean(axis=0), rtol=0, atol=1e-7
        )
        assert size[0] >= size[1]


def test_boxes_stand_on_a_tilted_table():
    random, tilt = np.random.default_rng(0), Rotation.from_euler("x", 130, degrees=True)
    top, box = (
        random.uniform(-0.5, 0.5, (9000, 3)) * [1, 1, 0],
        random.random((3000, 3)) * [0.2, 0.1, 0.3],
    )
    xyz = tilt.apply(np.vstack([top, np.add(box, [0, 0, 0.05])])) + np.array([0, 0, 1.5])
    result = wb.run(xyz, wb.Recipe(wb.KMeans(k=1), [wb.PlaneGround(distance=0.005)]))
    assert result.table.boxes.sizes[0] == pytest.approx([0.2, 0.1, 0.3], abs=0.005)


def test_csv_and_json_hold_the_same_rows(tmp_path):
    result = wb.cluster(blobs()[0] + UTM, wb.KMeans())
    for name in "t.csv", "t.json":
        result.table.save(tmp_path / name)
    rows = json.loads((tmp_path / "t.json").read_text())
    with (tmp_path / "t.csv").open() as file:
        assert list(csv.DictReader(file)) == [
            {key: str(value) for key, value in row.items()} for row in rows
        ]
    assert [row["points"] for row in rows] == np.bincount(result.labels).tolist()
    assert [rows[2][name] for name in ("red", "green", "blue")] == result.colors[
        result.labels == 2
    ][0].tolist()


def test_with_no_clusters_the_table_is_empty(tmp_path):
    table = wb.cluster(blobs()[0], wb.DBSCAN(eps=1e-6)).table
    for name in "t.csv", "t.json":
        table.save(tmp_path / name)
    assert json.loads((tmp_path / "t.json").read_text()) == []
    assert len((tmp_path / "t.csv").read_text().splitlines()) == 1


@given(st.floats(-89, 89), st.sampled_from(["corner", "side", "all round"]))
def test_a_mirror_does_not_turn_a_box(yaw, seen):
    random, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 900)
    # A superellipse has straight sides and round corners.
    rays = np.column_stack([np.cos(angles), np.sin(angles)])
    outline = rays / (rays**8).sum(axis=1, keepdims=True) ** (1 / 8) * [2.2, 0.9]
    x, y = outline.T / [[2.2], [0.9]]
    shown = {"corner": x + y < 0, "side": y < -0.5, "all round": y < 2}[seen]
    plan = np.vstack([random.normal(outline[shown], 0.01), [[0.9, -1.1], [0.9, -1.15]]])
    car = np.column_stack([plan, random.uniform(0, 1.4, len(plan))])
    found = table_of_one(Rotation.from_euler("z", yaw, degrees=True).apply(car)).columns()["yaw"][0]
    assert abs((found - yaw + 90) % 180 - 90) < 3


def test_it_is_a_table_whose_boxes_can_be_rebuilt_from_its_columns_alone():
    xyz = Rotation.from_euler("xy", [70, 20], degrees=True).apply(blobs()[0] * [3, 1, 1])
    result = wb.cluster(wb.PointCloud(xyz).with_setup(up=(1, 2, 2)), wb.KMeans(k=4))
    table = result.table
    assert (len(table), list(table), table["class"].tolist()) == (4, [*table.columns()], [""] * 4)
    for label in table["cluster"]:
        row = {name: table[name][label] for name in table}
        up = np.array([row["up_x"], row["up_y"], row["up_z"]])
        east = np.eye(3)[0] - up[0] * up
        along = Rotation.from_rotvec(up * row["yaw"], degrees=True).apply(
            east / np.linalg.norm(east)
        )
        offsets = xyz[result.labels == label] - [row["box_x"], row["box_y"], row["box_z"]]
        reach = abs(offsets @ np.transpose([along, np.cross(up, along), up])).max(axis=0)
        assert 2 * reach == pytest.approx([row["length"], row["width"], row["height"]])
    with pytest.raises(KeyError, match="there are cluster, name"):
        table["size"]


def over_a_slope():
    random = np.random.default_rng(0)
    ground = random.uniform(0, 40, (4000, 3)) * [1, 1, 0]
    crowns = random.normal(0, 1, (4, 200, 3)) + [[[8 * n + 8, 20, 9]] for n in range(4)]
    xyz = np.vstack([ground, *crowns])
    return xyz + xyz[:, :1] * [0, 0, 0.1]


def test_tops_are_in_the_source_coordinates_and_follow_corrections():
    local = over_a_slope()
    cloud = wb.PointCloud(local / [71_700, 111_200, 1] + [10, 50, 0]).with_setup(unit="deg")
    result = wb.run(cloud, wb.Recipe(wb.KMeans(k=4), [wb.TerrainGround()]))
    move = Reassignment(np.arange(4100, 4400, dtype=np.int32), np.array([7], np.int32))
    for each in result, result.with_clusters(corrected(result.segmentation, [move], Work())):
        table, heights = each.table, local[:, 2] - local[:, 0] / 10
        for row, label in enumerate(table["cluster"]):
            top = np.where(each.labels == label, heights, 0).argmax()
            found = [table["top_x"][row], table["top_y"][row]]
            assert found == pytest.approx(cloud.xyz[top, :2], abs=1e-9)
            assert table["top_height"][row] == pytest.approx(heights[top], abs=0.02)
    assert "top_x" not in list(table_of_one(local))


@given(st.integers(0, 999), st.sampled_from([1, 3, 40]))
def test_hull_areas_are_those_of_qhull(seed, steps):
    random = np.random.default_rng(seed)
    xyz = random.integers(0, steps, (300, 3)) / 4
    labels = random.geometric(0.3, 300).astype(np.int32) - 2
    for label, area in enumerate(hull_areas(xyz + UTM, labels, labels.max() + 1, Work())):
        plan = xyz[labels == label, :2]
        is_flat = len(plan) < 3 or np.linalg.matrix_rank(plan - plan[0]) < 2
        assert area == pytest.approx(0 if is_flat else ConvexHull(plan).volume, abs=1e-6)
