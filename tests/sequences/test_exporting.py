"""Each form is read back by a plain reader that follows the source of its own tools."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import Delaunay

import workbench as wb
from workbench.cli.main import run
from workbench.core.work import Work
from workbench.document.track_project import TrackProject, save_tracks
from workbench.document.tracks import TrackEdits, TrackRun
from workbench.formats.poses import Calibration
from workbench.segmentation.model import BOX
from workbench.sequences.corrections import TrackAnnotation
from workbench.sequences.exporting import TrackExport, export_tracks
from workbench.sequences.storage import FrameFile
from workbench.sequences.tracking.model import TrackedFrame, Tracking

P2 = np.array([[720.0, 0, 610, 45], [0, 720, 173, 0.2], [0, 0, 1, 0.003]])
TR = np.array([[0.0, -1, 0, 0.02], [0, 0, -1, -0.08], [1, 0, 0, -0.27], [0, 0, 0, 1]])
# Class, track, speed, and then the centre, size and yaw.
OBJECTS = [
    ("vehicle", 7, 5.0, 15, 2, -1, 4.4, 1.8, 1.5, 30),
    ("person", 0, 0.0, 9, -3, -0.8, 0.8, 0.6, 1.8, -100),
    ("vehicle", 3, 0.0, -12, 0, -1, 4, 1.8, 1.5, 170),
    ("traffic sign", 4, 0.0, 20, -6, 1, 1, 0.4, 1, 0),
    ("building", 5, 0.0, 30, 10, 2, 8, 2, 6, 0),
    ("", 9, 0.0, 25, -1, 0, 1, 1, 1, 0),
]


def result_of(objects=OBJECTS, shift=0.0):
    """Each box is filled with 100 points. Ground, noise and a missing return follow."""
    random, parts = np.random.default_rng(0), []
    values = np.array([each[1:] for each in objects], float).reshape(-1, 9)
    values[:, 2] += shift
    for x, y, z, *size, yaw in values[:, 2:]:
        local = random.uniform(-0.49, 0.49, (100, 3)) * size
        plan = (local[:, 0] + 1j * local[:, 1]) * np.exp(1j * np.radians(yaw))
        parts.append(np.column_stack([plan.real + x, plan.imag + y, local[:, 2] + z]))
    xyz = np.vstack([*parts, [[5, 5, -1.8], [5, 9, 4], [np.nan] * 3]])
    ids = np.append(np.arange(len(objects)).repeat(100), [-2, -1, -3]).astype(np.int32)
    columns = dict(zip(("track", "speed", *BOX), values.T, strict=True))
    names = np.array([each[0] for each in objects], object)
    columns |= {"track": values[:, 0].astype(int), "class": names, "reason": names}
    cloud = wb.PointCloud(xyz, attributes={"intensity": np.full(len(xyz), 51, np.uint8)})
    return wb.Result(cloud.with_setup(unit="m", up="+z"), wb.Segmentation(ids, {}, columns))


def frames_of(results):
    for index, result in enumerate(results):
        pose = np.eye(4)
        pose[0, 3] = 100 + index
        yield TrackedFrame(index, index / 10, pose, result)


@pytest.fixture
def results():
    return [result_of(shift=each) for each in range(3)]


@pytest.fixture
def calibration(tmp_path):
    rows = (" ".join(map(str, each[:3].flat)) for each in (P2, TR))
    (tmp_path / "camera.txt").write_text("P2: {}\nTr_velo_to_cam: {}\n".format(*rows))
    return tmp_path / "camera.txt"


def export(folder, results, sequence=None, frames=None, force=False, table=None, **options):
    if sequence is None:
        sequence = wb.CloudsInMemory([each.cloud for each in results])
        sequence.calibration = Calibration(TR, P2)
    frames, options = frames or frames_of(results), TrackExport(**options)
    return export_tracks(sequence, frames, folder, options, Work(), force=force, table=table)


def contents(folder):
    return {each: each.is_file() and each.read_bytes() for each in folder.rglob("*")}


def test_labels_have_classes_and_tracks_for_the_rows_of_their_sweeps(tmp_path, results):
    assert str(export(tmp_path, results)) == "3 frames, 6 tracks"
    words = np.fromfile(tmp_path / "labels/000002.label", np.uint32)
    points = np.fromfile(tmp_path / "velodyne/000002.bin", np.float32).reshape(-1, 4)
    rows = [0, 100, 200, 300, 400, 500, 600, 601, 602]
    assert (words[rows] & 0xFFFF).tolist() == [252, 30, 10, 81, 50, 99, 49, 1, 0]
    assert (words[rows] >> 16).tolist() == [8, 1, 4, 5, 6, 10, 0, 0, 0]
    np.testing.assert_allclose(points[:, :3], np.nan_to_num(results[2].cloud.xyz), atol=1e-5)
    np.testing.assert_allclose(points[:-1, 3], 0.2)
    # The camera looks along its z.
    np.testing.assert_allclose(np.loadtxt(tmp_path / "poses.txt")[2, 3::4], [0, 0, 2], atol=1e-9)
    again = wb.read_sequence(tmp_path)
    np.testing.assert_allclose([again.times[2], *again.pose(2)[:3, 3]], [0.2, 2, 0, 0], atol=1e-9)
    assert again[2].attributes["cluster"][rows].tolist() == [7, 0, 3, 4, 5, 9, -2, -1, -3]


def test_all_sweeps_have_one_scale_of_intensity(tmp_path, results):
    bright = results[0].cloud.with_attributes({"intensity": np.full(603, 13_107)})
    export(tmp_path, [replace(results[0], cloud=bright), results[1]])
    values = [np.fromfile(each, "<f4")[3] for each in sorted(tmp_path.glob("velodyne/*"))]
    np.testing.assert_allclose(values, [0.2, 51 / 65_535])


def test_tracks_beyond_16_bits_keep_one_number_that_no_other_has(tmp_path):
    tracks = [[65_534, 70_000, 1], [70_000, 65_533, 65_534], [65_533, 65_535, 70_000]]
    boxes = [[("vehicle", track, *OBJECTS[0][2:]) for track in row] for row in tracks]
    assert "65,535" in export(tmp_path, [*map(result_of, boxes)]).notice
    files = sorted(tmp_path.glob("labels/*"))
    instances = [(np.fromfile(each, np.uint32)[:300:100] >> 16).tolist() for each in files]
    pairs = set(zip(np.ravel(tracks), np.ravel(instances), strict=True))
    assert len(pairs) == len(set(np.ravel(instances)) - {0}) == 5
    rows = csv.DictReader((tmp_path / "tracks.csv").read_text("utf-8").splitlines())
    assert {(int(row["track"]), int(row["instance"])) for row in rows} == pairs


def test_openpcdet_reads_the_objects(tmp_path, results):
    export(tmp_path, [*results, result_of([])], format="none", boxes="OpenPCDet")
    root = tmp_path / "openpcdet"
    lines = [
        each.strip().split(" ") for each in (root / "labels/000000.txt").read_text().splitlines()
    ]
    assert [each[-1] for each in lines] == ["Vehicle", "Pedestrian", "Vehicle", "traffic_sign"]
    wanted = [[*each[3:9], np.radians(each[9])] for each in OBJECTS[:4]]
    np.testing.assert_allclose(np.array([each[:-1] for each in lines], "f4"), wanted, atol=1e-4)
    assert np.load(root / "points/000000.npy").shape == (603, 4)
    splits = [(root / f"ImageSets/{each}.txt").read_text().split() for each in ("train", "val")]
    assert splits == [["000000", "000001"], ["000002"]]


def test_boxes_hold_their_points_whatever_the_unit_and_the_up_axis(tmp_path):
    local = np.random.default_rng(0).uniform(-1, 1, (200, 3)) * [400, 50, 100] + [0, 0, 2000]
    cloud = wb.PointCloud(local).with_setup(unit="mm", up="-y")
    result = wb.Result(
        cloud, wb.Segmentation(np.zeros(200, np.int32), {}, {"track": np.zeros(1, int)})
    )
    export(tmp_path, [result], boxes="openpcdet")
    box = np.loadtxt(tmp_path / "openpcdet/labels/000000.txt", usecols=range(7))
    points = np.load(tmp_path / "openpcdet/points/000000.npy")[:, :3] - box[:3]
    plan = (points[:, 0] + 1j * points[:, 1]) * np.exp(-1j * box[6])
    extents = abs(np.column_stack([plan.real, plan.imag, points[:, 2]])).max(axis=0)
    np.testing.assert_allclose([extents * 2, box[3:6]], [[0.8, 0.2, 0.1]] * 2, atol=0.02)
    sequence = wb.CloudsInMemory([cloud])
    assert wb.score_tracks(sequence, [result], tmp_path).detection == (1, 1, 1)


def test_kitti_labels_are_in_the_cameras_frame(tmp_path, results):
    export(tmp_path, results, format="none", boxes="kitti")
    lines = [each.split(" ") for each in (tmp_path / "label_02/0000.txt").read_text().splitlines()]
    assert [each[:3] for each in lines[3:6]] == [
        ["1", "7", "Car"],
        ["1", "0", "Pedestrian"],
        ["1", "4", "traffic_sign"],
    ]
    for line, row in zip(lines[3:6], (0, 100, 300), strict=True):
        alpha, *rectangle, height, width, length, x, y, z, angle = map(float, line[5:])
        # The development kit's computeBox3D.
        cos, sin = np.cos(angle), np.sin(angle)
        own = np.array([[1, 1, -1, -1] * 2, [0] * 4 + [-2] * 4, [1, -1, -1, 1] * 2]).T / 2
        turned = own * [length, height, width] @ [[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]]
        corners = turned + np.array([x, y, z])
        points = results[1].cloud.xyz[row : row + 100] @ TR[:3, :3].T + TR[:3, 3]
        assert (Delaunay(corners).find_simplex(points) >= 0).all()
        pixels = corners @ P2[:, :3].T + P2[:, 3]
        pixels = pixels[:, :2] / pixels[:, 2:]
        np.testing.assert_allclose(rectangle, [*pixels.min(0), *pixels.max(0)], atol=0.02)
        yaw = np.radians(OBJECTS[row // 100][9])
        assert np.exp(1j * angle) == pytest.approx(np.exp(1j * (-yaw - np.pi / 2)), abs=1e-3)
        assert np.exp(1j * alpha) == pytest.approx(
            np.exp(1j * (angle - np.arctan2(x, z))), abs=1e-3
        )


def test_a_box_that_passes_the_camera_stays_on_its_side(tmp_path, calibration):
    wb.write_boxes(
        tmp_path / "a.txt", result_of([("bus", 0, 0, 1, 3, 0, 12, 2, 3, 0)]), calibration
    )
    cells = (tmp_path / "a.txt").read_text().split()
    assert len(cells) == 15
    right = (720 * -1.98 + 610 * 6.73 + 45) / 6.733
    np.testing.assert_allclose(np.array(cells[4:8], float), [0, 0, right, 374], atol=0.01)


@pytest.mark.parametrize("suffix", ["ply", "laz", "csv"])
def test_clouds_have_each_points_track(tmp_path, results, suffix):
    export(tmp_path, results[:1], format=suffix)
    tracks = wb.read(tmp_path / f"000000.{suffix}").attributes["cluster_track"]
    assert tracks[::100].tolist() == [7, 0, 3, 4, 5, 9, -1]


def test_the_table_has_all_frames_and_all_columns(tmp_path, results):
    later = results[1].with_clusters(results[1].segmentation.with_column("mass", np.arange(6.0)))
    export(None, [result_of([]), results[0], later], table=tmp_path / "all.json")
    rows = json.loads((tmp_path / "all.json").read_text())
    assert [(row["frame"], row["time"], row["track"], row["mass"]) for row in rows[5:8]] == [
        (1, 0.1, 9, None),
        (2, 0.2, 7, 0),
        (2, 0.2, 0, 1),
    ]


def test_an_interrupted_export_changes_nothing(tmp_path, results):
    def interrupted():
        yield from frames_of(results[:0:-1])
        raise KeyboardInterrupt

    export(tmp_path / "old", results)
    before = contents(tmp_path)
    for name in "old", "new":
        with pytest.raises(KeyboardInterrupt):
            export(tmp_path / name, results, frames=interrupted(), force=True, boxes="kitti")
    with pytest.raises(wb.WorkbenchError, match="add --force"):
        export(tmp_path / "old", results)
    with pytest.raises(wb.WorkbenchError, match=r"000002\.label is no frame of this recording"):
        export(tmp_path / "old", results[:2], force=True)
    assert contents(tmp_path) == before
    export(tmp_path / "old", results[::-1], force=True)
    after = contents(tmp_path)
    assert after.keys() == before.keys()
    assert (
        after[tmp_path / "old/velodyne/000000.bin"] == before[tmp_path / "old/velodyne/000002.bin"]
    )


def test_scans_and_ground_truth_are_never_replaced(tmp_path, results):
    export(tmp_path, results)
    sequence = wb.read_sequence(tmp_path)
    sweeps = contents(tmp_path / "velodyne")
    export(tmp_path, results[::-1], sequence, force=True)
    assert contents(tmp_path / "velodyne") == sweeps
    np.full(603, 1 << 16 | 10, "<u4").tofile(tmp_path / "labels/000001.label")
    before = contents(tmp_path)
    with pytest.raises(wb.WorkbenchError, match="holds the ground truth"):
        export(tmp_path, results, sequence, force=True)
    with pytest.raises(wb.WorkbenchError, match="holds the frames"):
        export(tmp_path / "velodyne", results, sequence, force=True, format="ply")
    assert contents(tmp_path) == before


def test_a_results_classes_replace_the_sources_in_a_label_file(tmp_path, results):
    cloud = results[0].cloud.with_attributes({"semantic": np.full(603, 40)})
    wb.write(tmp_path / "a.label", cloud, results[0])
    assert np.fromfile(tmp_path / "a.label", "<u4")[100] == 1 << 16 | 30


def test_a_sweep_refuses_coordinates_that_it_would_round(tmp_path):
    with pytest.raises(wb.WorkbenchError, match="would round"):
        wb.write(tmp_path / "a.bin", np.array([[500_000.01, 5_000_000.01, 0]]))


@pytest.mark.parametrize(("boxes", "count"), [("openpcdet", 12), ("kitti", 9)])
def test_false_objects_and_switched_tracks_lower_the_score(
    tmp_path, results, calibration, boxes, count
):
    export(tmp_path, results, boxes=boxes)
    sequence = wb.CloudsInMemory([each.cloud for each in results])
    truth = tmp_path / "label_02/0000.txt" if boxes == "kitti" else tmp_path
    perfect = wb.score_tracks(sequence, results, truth)
    assert (perfect.detection, perfect.iou) == ((count, count, count), 1)
    clusters = results[2].segmentation.with_column("track", [20, 21, 22, 23, 24, 25])
    clusters = clusters.with_column("class", ["vehicle", "", *["vehicle"] * 4])
    worse = wb.score_tracks(sequence, [*results[:2], results[2].with_clusters(clusters)], truth)
    assert worse.detection == (count, count + 1, count - 1)
    assert worse.detection.f1 == pytest.approx(2 * (count - 1) / (2 * count + 1))
    tracked = [1, (2 / 3) ** 2 + (1 / 3) ** 2] if boxes == "kitti" else [None, None]
    assert [perfect.association, worse.association] == pytest.approx(tracked)


def test_what_kitti_does_not_label_is_not_false(tmp_path, results, calibration):
    wb.write_boxes(path := tmp_path / "a.txt", results[0], calibration)
    car, person, _ = path.read_text().splitlines()
    region = " ".join(
        ["DontCare -1 -1 -10", *person.split()[4:8], "-1 -1 -1 -1000 -1000 -1000 -10"]
    )
    path.write_text(f"{car}\n{region}\n")
    assert wb.score_boxes(results[0], path, calibration).detection == (1, 2, 1)
    with pytest.raises(wb.WorkbenchError, match="give --calibration"):
        wb.score_boxes(results[0], path)


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "Boxes of 1 May\nx y z dx dy dz heading class\n\n" + text,
        lambda text: text.replace(" ", ";").replace(".", ","),
        lambda text: text.replace(" ", ",").replace("\n", ",\r\n"),
        lambda text: text.replace("_", " ").replace("Vehicle", "1"),
    ],
)
def test_boxes_are_read_as_people_save_them(tmp_path, results, change):
    wb.write_boxes(path := tmp_path / "a.txt", results[0])
    path.write_text(change(path.read_text()), "utf-16")
    assert wb.score_boxes(results[0], path).detection == (4, 4, 4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2 3 4 2 2 0 Car\n1 2 3 4 2 Car", "line 2 should have x y z dx"),
        ("1 2 nan 4 2 2 0 Car", "line 1 should have"),
        ("1 2 3 4 2 2 90 Car", "in radians"),
        ("1 2 3 -4 2 2 0 Car", "negative size"),
        ("1 2 3\n4 5 6", "holds no boxes"),
    ],
)
def test_bad_boxes_name_their_cause(tmp_path, results, text, cause):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(wb.WorkbenchError, match=cause):
        wb.score_boxes(results[0], tmp_path / "a.txt")


def test_the_labels_of_other_frames_are_refused(tmp_path, results, calibration):
    (tmp_path / "a.txt").write_text("84 1 Car 0 0 0 0 0 9 9 1 1 1 0 0 9 0")
    sequence = wb.CloudsInMemory([each.cloud for each in results])
    with pytest.raises(wb.WorkbenchError, match="frames 84 to 84, and the recording has 0 to 2"):
        wb.score_tracks(sequence, results, tmp_path / "a.txt", calibration)


def test_semantic_kitti_counts_instances_for_each_class(results):
    def labelled(result, car):
        fields = {
            "semantic": np.where(result.ids == 0, car, 30),
            "instance": np.isin(result.ids, [0, 1]),
        }
        return replace(result, cloud=result.cloud.with_attributes(fields))

    results = [labelled(results[0], 10), labelled(results[1], 252)]
    score = wb.score_tracks(
        wb.CloudsInMemory([each.cloud for each in results]), results, "instance"
    )
    assert (score.detection, score.association) == ((4, 8, 4), 1)


def test_the_commands_write_and_score(tmp_path, results, calibration, monkeypatch, capsys):
    def facts(line):
        assert run([*line.split(), "--json"], "", None) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    export(tmp_path / "drive", results)
    wb.save_recipe("near.toml", wb.Recipe(wb.DBSCAN(eps=2, min_samples=3)))
    made = facts("track near.toml drive -o out --boxes kitti --max-gap 1")
    assert (made["frames"], made["written"][-2]) == (3, "out/label_02/0000.txt")
    assert facts("track near.toml drive --score out/label_02/0000.txt")["score"]["f1"] == 1
    again = "track near.toml drive -o out --boxes kitti --score out/label_02/0000.txt --force"
    assert run(again.split(), "", None) == 1
    assert "is the input" in capsys.readouterr().err
    sweep = "run near.toml drive/velodyne/000001.bin"
    assert facts(f"{sweep} --boxes one.txt --score out/label_02/0000.txt")["score"]["found"] == 5
    assert facts(f"{sweep} --score one.txt")["score"]["found"] == 6
    report = wb.write_tracks("clouds", "drive", "near.toml", format="ply", ascii=True, max_gap=1)
    assert report.frames == 3
    assert b"format ascii" in (tmp_path / "clouds/000002.ply").read_bytes()


def test_the_command_writes_a_projects_corrections(tmp_path, results):
    export(tmp_path / "drive", results)
    sequence, recipe = wb.read_sequence(tmp_path / "drive"), wb.Recipe(wb.DBSCAN(eps=2))
    tracks = TrackEdits(TrackRun(sequence, FrameFile(), recipe, Tracking()))
    track = int(next(tracks.frames(Work())).result.table["track"][0])
    tracks = tracks.adding(TrackAnnotation((track,), "class", "Truck"))
    save_tracks(tmp_path / "a.pcw", TrackProject(tracks, 0, {}, {}), Work())
    assert run(["track", str(tmp_path / "a.pcw"), "-o", str(tmp_path / "out")], "", None) == 0
    words = np.fromfile(tmp_path / "out/labels/000000.label", "<u4")
    assert set(words[words >> 16 == track + 1] & 0xFFFF) <= {18, 258}
    assert (words >> 16 == track + 1).sum() == 100


@pytest.mark.parametrize("course", [10, 100, -170, -80])
def test_a_fitted_box_that_moves_heads_along_its_course(course, tmp_path):
    result = result_of([("cyclist", 1, 4.0, 9, 0, 0, 2, 0.6, 1.7, 10)])
    columns = {n: v for n, v in result.segmentation.columns.items() if n not in BOX}
    velocity = 4 * np.cos(np.radians(course)), 4 * np.sin(np.radians(course)), 0
    columns |= {f"velocity_{axis}": np.array([v]) for axis, v in zip("xyz", velocity, strict=True)}
    moving = result.with_clusters(replace(result.segmentation, columns=columns))
    wb.write_boxes(tmp_path / "boxes.txt", moving)
    *_, length, width, _, heading = np.loadtxt(tmp_path / "boxes.txt", usecols=range(7))
    assert np.degrees(heading) == pytest.approx(course, abs=5)
    assert (length > width) == (course in (10, -170))
