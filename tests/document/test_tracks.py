import tracemalloc
import zipfile

import numpy as np
import pytest

import workbench as wb
from tests.drives import drive, save_drive
from workbench.core.errors import CancelledError
from workbench.core.work import Work
from workbench.document.display import DisplayOptions
from workbench.document.frames import FrameDocument, frame_to_show, trails
from workbench.document.project import SourceError
from workbench.document.track_project import TrackProject, load_tracks, save_tracks
from workbench.document.tracks import TrackEdits
from workbench.pipeline.recipe_file import load_recipe
from workbench.segmentation.corrections import Annotation, Reassignment
from workbench.segmentation.model import BOX
from workbench.sequences.corrections import (
    ClassRenaming,
    Cut,
    Flip,
    Join,
    TrackAnnotation,
    TrackNumbers,
    TrackRelease,
)
from workbench.sequences.tracking import frames as tracking

FRAMES = 8
AHEAD, VAN, PARKED, BEHIND = range(4)
DRIVING = load_recipe("driving")
WIDER = wb.Recipe(DRIVING.algorithm.replace(eps=0.25), DRIVING.stages[:-2], unit="m")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_drive(tmp_path_factory.mktemp("work") / "drive", *drive(FRAMES, firings=400))


@pytest.fixture(scope="module")
def plain(folder):
    return finished(TrackEdits.of(wb.read_sequence(folder), DRIVING))


def finished(edits):
    edits.run.finish(Work())
    return edits


def stopped_after(edits, count):
    class Impatient(Work):
        def check(self):
            if edits.run.done >= count:
                raise CancelledError

    with pytest.raises(CancelledError):
        edits.run.finish(Impatient())
    del edits.run.stored[count:]  # A tracker that looks ahead gives its last frames all at once.
    return edits


def result_of(edits, frame):
    return edits.result(frame, edits.run.sequence[frame])


def id_of(result, mover):
    ids = result.ids[result.cloud.attributes["label"] == mover]
    return int(np.bincount(ids[ids >= 0]).argmax())


def seen(edits, mover, column="track"):
    """The mover's value in each frame."""
    results = (result_of(edits, frame) for frame in range(FRAMES))
    return [each.segmentation.column(column)[id_of(each, mover)] for each in results]


def track_of(edits, mover):
    return int(seen(edits, mover)[0])


def moved(edits, frame, rows, target, *more):
    move = Reassignment(np.flatnonzero(rows).astype(np.int32), np.array([target], np.int32))
    return edits.adding_in_frame(frame, [move, *more])


@pytest.fixture(scope="module")
def corrected(plain):
    ahead, parked = track_of(plain, AHEAD), track_of(plain, PARKED)
    edits = plain.adding(
        TrackAnnotation((ahead,), "name", "Lead"),
        TrackAnnotation((ahead,), "class", "taxi"),
        Flip((ahead,)),
        Cut(parked, 4, plain.run.numbers.new()),
    )
    result = result_of(edits, 6)
    return moved(edits, 6, result.ids == id_of(result, BEHIND), wb.NOISE)


def assert_same_frames(edits, other):
    for mine, theirs in zip(edits.frames(Work()), other.frames(Work()), strict=True):
        np.testing.assert_array_equal(mine.result.labels, theirs.result.labels)
        np.testing.assert_equal(mine.result.table.columns(), theirs.result.table.columns())


def test_stored_frames_are_those_of_the_tracker(plain):
    expected = wb.track(plain.run.sequence, DRIVING)
    for frame, result in zip(plain.frames(Work()), expected, strict=True):
        np.testing.assert_array_equal(frame.result.labels, result.labels)
        np.testing.assert_equal(frame.result.table.columns(), result.table.columns())


def test_corrections_hold_in_all_frames(plain, corrected):
    assert seen(corrected, AHEAD, "name") == ["Lead"] * FRAMES
    assert seen(corrected, AHEAD, "class") == ["taxi"] * FRAMES
    turns = np.subtract(seen(corrected, AHEAD, "yaw"), seen(plain, AHEAD, "yaw"))
    np.testing.assert_allclose(turns % 360, 180)
    before, after = track_of(plain, PARKED), corrected.corrections[3].new
    assert seen(corrected, PARKED) == [before] * 4 + [after] * 4
    assert all(after not in result_of(plain, each).labels for each in range(FRAMES))
    renamed = corrected.adding(ClassRenaming({"taxi": "cab", "vehicle": "car"}))
    assert set(seen(renamed, AHEAD, "class")) == {"cab"}
    assert "vehicle" not in seen(renamed, PARKED, "class")


def test_a_join_undoes_a_cut_and_takes_the_later_part_s_name(plain, corrected):
    cut = corrected.corrections[3]
    named = corrected.adding(TrackAnnotation((cut.new,), "name", "Parked"))
    joined = named.adding(Join(cut.track, (cut.new,)))
    assert seen(joined, PARKED) == seen(plain, PARKED)
    assert seen(joined, PARKED, "name") == ["Parked"] * FRAMES


def test_joined_tracks_of_one_frame_are_one_cluster_in_one_box(plain):
    first, second = sorted([track_of(plain, AHEAD), track_of(plain, PARKED)])
    before, after = result_of(plain, 3), result_of(plain.adding(Join(first, (second,))), 3)
    rows = np.isin(before.labels, [first, second])
    np.testing.assert_array_equal(after.labels, np.where(rows, first, before.labels))
    rank = np.flatnonzero(after.table["track"] == first)
    corners = after.table.boxes.edges(rank).reshape(-1, 3)
    assert (corners.min(axis=0) - 1e-9 <= after.cloud.xyz[rows]).all()
    assert (corners.max(axis=0) + 1e-9 >= after.cloud.xyz[rows]).all()
    assert np.isfinite(after.table["speed"][rank])


@pytest.mark.parametrize("mover", [AHEAD, PARKED])
def test_a_part_that_is_joined_to_a_vehicle_gets_its_box(plain, mover):
    track, before = track_of(plain, mover), result_of(plain, 5)
    cluster, new = id_of(before, mover), before.segmentation.id_count
    edits = moved(plain, 5, before.ids == cluster, new)
    part = int(seen(edits, mover)[5])
    assert np.isnan(seen(edits, mover, "yaw")[5])
    edits = edits.adding(
        Join(track, (part,)), TrackAnnotation((track,), "class", "vehicle"), Flip((track,))
    )
    after = result_of(edits, 5).segmentation
    box, true = (
        [n.columns[c][i] for c in BOX] for n, i in [(after, new), (before.segmentation, cluster)]
    )
    np.testing.assert_allclose(box[:6], true[:6], atol=0.3)
    assert (box[6] - true[6]) % 360 == pytest.approx(180, abs=3)


def test_what_the_user_calls_no_vehicle_loses_a_vehicle_s_size(plain):
    track, frame = track_of(plain, AHEAD), result_of(plain, 4)
    points = frame.cloud.xyz[frame.labels == track]
    assert seen(plain, AHEAD, "length")[4] > np.ptp(points[:, 0]) + 1
    for name in "person", "vegetation":
        table = result_of(plain.adding(TrackAnnotation((track,), "class", name)), 4).table
        assert table["length"][table["track"] == track] < np.ptp(points, axis=0).max() + 0.2


def test_a_part_split_off_starts_a_track_and_renames_no_other(plain):
    before = result_of(plain, 2)
    cluster, new = id_of(before, VAN), before.segmentation.id_count
    rows = (before.ids == cluster) & (before.cloud.xyz[:, 2] > 0)
    classing = Annotation(np.array([cluster, new], np.int32), "class", "load")
    edits = moved(plain, 2, rows, new, classing)
    after = result_of(edits, 2)
    np.testing.assert_array_equal(after.labels[~rows], before.labels[~rows])
    (track,) = set(after.labels[rows])
    assert all(track not in result_of(plain, each).labels for each in range(FRAMES))
    assert list(after.table["track"][after.table["class"] == "load"]) == [track]
    np.testing.assert_array_equal(result_of(edits, 3).labels, result_of(plain, 3).labels)


def assert_work_is_kept(again, corrected):
    for mover in AHEAD, PARKED:
        assert seen(again, mover) == seen(corrected, mover)
    assert seen(again, AHEAD, "name") == ["Lead"] * FRAMES
    deleted = corrected.corrections[-1].rows
    assert (result_of(again, 6).labels[deleted] == wb.NOISE).all()
    for frame in again.frames(Work()):
        assert len(set(frame.result.table["track"])) == frame.result.cluster_count


def test_other_settings_keep_the_work(corrected):
    wider = wb.Recipe(WIDER.algorithm, DRIVING.stages, unit="m")
    again = finished(corrected.again(wider))
    assert_work_is_kept(again, corrected)
    turns = np.subtract(seen(again, AHEAD, "yaw"), seen(corrected, AHEAD, "yaw"))
    assert (np.cos(np.radians(turns)) > 0.9).all()
    released = finished(again.adding(TrackRelease(None)).again(DRIVING))
    assert (result_of(released, 6).labels[corrected.corrections[-1].rows] >= 0).all()
    assert seen(released, AHEAD, "name") == ["Lead"] * FRAMES


def test_work_lasts_through_unfinished_runs_and_their_project(corrected, folder):
    first = stopped_after(corrected.again(WIDER), 2)
    first = first.adding(TrackAnnotation((track_of(corrected, PARKED),), "class", "wreck"))
    second = stopped_after(first.again(DRIVING), 1)
    late = frame_to_show(
        FrameDocument(second.run.sequence, 7, second.run.sequence[7]), second, True, Work()
    )
    assert late.table["class"][late.table["name"] == "Lead"].tolist() == ["taxi"]
    assert "track" not in late.table

    save_tracks(path := folder.with_name("unfinished.pcw"), TrackProject(second, 0, {}, {}), Work())
    opened = finished(load_tracks(path, Work()).tracks)
    assert_work_is_kept(opened, corrected)
    assert seen(opened, PARKED, "class")[:4] == ["wreck"] * 4


def test_a_stopped_run_goes_on_with_the_same_tracks_and_world(plain):
    edits = stopped_after(plain.again(DRIVING), 7)
    reserved = edits.run.numbers.new()
    finished(edits)
    for mover in AHEAD, PARKED, BEHIND:
        assert seen(edits, mover) == seen(plain, mover)
    assert reserved not in result_of(edits, 7).labels
    np.testing.assert_allclose(edits.run.places(7).pose, plain.run.places(7).pose, atol=1e-6)


def test_reserved_numbers_are_skipped():
    numbers = TrackNumbers(dict.fromkeys([0, 2, 3, 7]))
    assert numbers.new() == 8
    assert numbers._unreserved(np.arange(6)).tolist() == [1, 4, 5, 6, 9, 10]
    assert numbers.new() == 11


def test_a_project_opens_whole_without_the_tracker(corrected, folder, monkeypatch):
    path = folder.with_name("drive.pcw")
    save_tracks(path, TrackProject(corrected, 5, {"a": 1}, {"taxi": "#ffff00"}), Work())
    monkeypatch.setattr(tracking, "track_frames", None)
    opened = load_tracks(path, Work())
    assert opened[1:] == (5, {"a": 1}, {"taxi": "#ffff00"})
    assert_same_frames(opened.tracks, corrected)
    assert ["Lead" in each.table["name"] for each in wb.track(path)] == [True] * FRAMES
    wb.write_tracks(None, path, table=path.with_suffix(".csv"))
    assert path.with_suffix(".csv").read_text().count(",Lead,") == FRAMES
    with pytest.raises(wb.WorkbenchError, match=r"holds a recording, which wb\.track"):
        wb.read(path)


def test_a_project_notices_another_recording_and_damage(corrected, folder, tmp_path):
    path = folder.with_name("other.pcw")
    save_tracks(path, TrackProject(corrected, 0, {}, {}), Work())
    other = save_drive(tmp_path / "other", drive(2, firings=100)[0])
    with pytest.raises(SourceError, match="other is not the same"):
        load_tracks(path, Work(), other)
    with pytest.raises(wb.WorkbenchError, match="Frame 1 has changed"):
        next(load_tracks(path, Work(), other, accept_changed=True).tracks.frames(Work()))
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(cut := tmp_path / "cut.pcw", "w") as new:
        new.writestr("project.json", old.read("project.json"))
    with pytest.raises(SourceError, match="no longer at"):
        load_tracks(cut, Work())
    with pytest.raises(wb.WorkbenchError, match="damaged"):
        load_tracks(cut, Work(), folder)


def test_a_tracked_frame_leaves_next_to_nothing_in_memory(plain):
    tracemalloc.start()
    edits = finished(plain.again(DRIVING))
    held = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/workbench/*")])
    tracemalloc.stop()
    assert edits.run.done == FRAMES
    assert sum(each.size for each in held.traces if each.size > 1000) < 20_000
    assert max(map(len, edits.run.stored)) < len(plain.run.sequence[0])


def test_trails_are_paths_over_the_ground(plain):
    segments, colors = trails(plain, 7, [track_of(plain, AHEAD), track_of(plain, BEHIND)])
    moves = segments[:, 1] - segments[:, 0]
    ahead, sensor = moves[:3].sum(axis=0), moves[-3:].sum(axis=0)
    travelled = np.linalg.norm([ahead, moves[3:-3].sum(axis=0), sensor], axis=1)
    np.testing.assert_allclose(travelled, [6 * 0.7, 0, 5 * 0.7], atol=0.5)
    np.testing.assert_allclose(segments[-1, 1], 0, atol=1e-9)
    assert (np.diff(colors[:3, 3].astype(int)) > 0).all()


def test_selection_and_hiding_follow_tracks_through_frames_without_them():
    def frame(*tracks):
        return wb.Segmentation(
            np.arange(len(tracks), dtype=np.int32), {}, {"track": np.array(tracks)}
        )

    frames = frame(5, 6, 7), frame(8, 7), frame(6, 9, 5)

    def followed(**options):
        gap = DisplayOptions(**options).following(*frames[:2])
        return gap, gap.following(*frames[1:])

    gap, back = followed(selected=frozenset({0}), hidden=frozenset({1, wb.GROUND}))
    assert (gap.selected, gap.hidden, gap.selected_elsewhere) == (set(), {wb.GROUND}, {5})
    assert (back.selected, back.hidden, back.selected_elsewhere) == ({2}, {0, wb.GROUND}, set())
    gap, back = followed(hidden=frozenset({1, 2}), is_isolated=True)
    assert (gap.hidden, back.hidden) == ({0, 1}, {0, 1})
