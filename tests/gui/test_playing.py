import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QPoint, QSettings, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

import workbench as wb
from tests.bags import Bag
from tests.drives import Mover, drive, save_drive
from workbench.core.work import Work
from workbench.document.frames import FrameDocument
from workbench.document.reading import Request, load
from workbench.document.tracks import TrackRun
from workbench.gui.window import MainWindow
from workbench.segmentation.colors import CLUSTER_COLORS

Key, CTRL = Qt.Key, Qt.KeyboardModifier.ControlModifier
FRAMES = 6
AHEAD, VAN, PARKED = range(3)


@pytest.fixture(scope="module")
def frames():
    return drive(FRAMES, firings=400)


@pytest.fixture
def folder(frames, tmp_path):
    return save_drive(tmp_path / "drive", *frames)


@pytest.fixture
def driver(user, folder):
    user.window.resize(1280, 720)
    user.drop(folder)
    return user


def go(user, number):
    user.space.player.seek(number)
    user.wait(lambda: user.controller.frame.number == number and user.controller.can_correct)


def id_of(user, mover):
    user.wait(lambda: user.controller.current_result is not None)
    result = user.controller.current_result
    ids = result.ids[result.cloud.attributes["label"] == mover]
    return int(np.bincount(ids[ids >= 0]).argmax())


def value(user, mover, column="track"):
    cluster = id_of(user, mover)
    return user.controller.result.segmentation.column(column)[cluster]


def select(user, mover):
    user.space.selection_actions.select([id_of(user, mover)])


def roof_of(user, mover):
    cloud = user.controller.document.cloud
    points = cloud.xyz[cloud.attributes["label"] == mover]
    return points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()]


def test_a_dropped_drive_plays_with_lasting_colours_and_a_still_camera(driver):
    space, seen = driver.space, []
    assert space.frames.progress.text() == "All frames are tracked"
    assert "10 frames a second are assumed" in space.frames.notice.text()
    assert not space.timeline.isVisible()
    assert driver.view.width() * driver.view.height() >= 1280 * 720 / 2
    driver.press(Key.Key_T)
    camera, track = driver.view.camera, value(driver, PARKED)
    driver.controller.frame_changed.connect(lambda: seen.append(driver.controller.frame.number))
    driver.press(Key.Key_Space)
    driver.wait()
    assert seen == list(range(1, FRAMES))
    assert (space.frames.counter.text(), space.frames.time.text()) == ("Frame 6 of 6", "0.50 s")
    assert driver.view.camera == camera
    assert not driver.view._renderer._old_blocks  # The graphics card keeps no earlier frame.
    shade = driver.colors_at(roof_of(driver, PARKED)[None])[0].astype(float)
    expected = CLUSTER_COLORS[track % len(CLUSTER_COLORS)]
    np.testing.assert_allclose(shade / shade.max(), expected / expected.max(), atol=0.1)

    table, model = space.clusters.table, space.clusters.model
    shown = [n for n in range(model.columnCount()) if not table.isColumnHidden(n)]
    assert {"Track", "Class", "Speed"} <= {
        model.headerData(n, Qt.Orientation.Horizontal) for n in shown
    }
    assert table.horizontalScrollBar().maximum() == 0

    with_trails = driver.look()
    space.track_actions.trails.trigger()
    assert (driver.look() != with_trails).any(axis=2).sum() > 20
    driver.click(space.frames.strip, QPoint(space.frames.strip.width() * 5 // 12, 20))
    driver.wait()
    assert driver.controller.frame.number == 2
    timers = driver.window.findChildren(QTimer)
    driver.qtbot.waitUntil(lambda: not any(each.isActive() for each in timers), timeout=20_000)

    space.frames.steps.trigger()
    driver.press(Key.Key_Home)
    driver.wait()
    assert space.timeline.isVisible()
    assert (driver.controller.position, driver.controller.frame.number) == (0, 2)
    driver.press(Key.Key_PageDown)
    driver.wait()
    assert (driver.controller.intermediate_step, driver.controller.frame.number) == (None, 3)


def test_work_on_tracks_undoes_and_lasts_through_a_slider_and_a_project(driver, new_user, folder):
    track = value(driver, AHEAD)
    select(driver, AHEAD)
    driver.press(Key.Key_3)
    driver.wait(lambda: driver.controller.can_correct)
    yaw = value(driver, AHEAD, "yaw")
    arrow = driver.view.overlay.segments.copy()
    driver.press(Key.Key_U)
    assert (value(driver, AHEAD, "yaw") - yaw) % 360 == pytest.approx(180)
    assert not np.array_equal(arrow, driver.view.overlay.segments)
    go(driver, 3)
    assert driver.controller.display.selected == {id_of(driver, AHEAD)}
    assert value(driver, AHEAD, "class") == "cyclist"
    driver.press(Key.Key_K)
    later = value(driver, AHEAD)
    assert later != track

    go(driver, 1)
    assert driver.space.frames.progress.text() == f"Selected in other frames: track {later}"
    driver.wait()
    place = driver.view.mapTo(driver.window, driver.place_of(roof_of(driver, AHEAD)))
    QTest.mouseClick(driver.window.windowHandle(), Qt.MouseButton.LeftButton, CTRL, place)
    driver.press(Key.Key_J)
    driver.wait(lambda: driver.controller.can_correct)
    go(driver, 4)
    assert value(driver, AHEAD) == track
    driver.press(Key.Key_Z, CTRL)
    assert value(driver, AHEAD) == later

    driver.type("eps", "0.3")
    assert value(driver, AHEAD, "class") == "cyclist"
    driver.wait()
    assert (value(driver, AHEAD), value(driver, AHEAD, "class")) == (later, "cyclist")
    driver.wait(lambda: not driver.space.project_actions.copier.is_busy)
    (copy,) = (folder.parent / "recovery").glob("*.pcw")
    assert all("cyclist" in each.table["class"] for each in wb.track(copy))

    driver.export(project := folder.with_suffix(".pcw"), driver.space.project_actions.save)
    other = new_user()
    other.drop(project)
    assert other.controller.frame.number == 4
    np.testing.assert_equal(other.current.table.columns(), driver.current.table.columns())


def test_two_selected_objects_are_offered_the_join_of_their_tracks(driver):
    go(driver, 3)
    both = frozenset({id_of(driver, AHEAD), id_of(driver, PARKED)})
    driver.controller.change_display(selected=both)
    assert driver.space.status.selection.text() == "2 selected: J joins their tracks"


def test_joined_tracks_share_the_class_of_the_road_user(driver):
    go(driver, 3)
    select(driver, PARKED)
    driver.press(Key.Key_K)
    driver.wait(lambda: driver.controller.can_correct)
    driver.press(Key.Key_0)
    assert value(driver, PARKED, "class") == ""
    later = frozenset({int(value(driver, PARKED))})
    go(driver, 2)
    driver.controller.display = replace(driver.controller.display, selected_elsewhere=later)
    driver.controller.display = replace(driver.controller.display, selected={id_of(driver, PARKED)})
    driver.controller.change_display()
    driver.space.track_actions.join.trigger()
    go(driver, 4)
    assert value(driver, PARKED, "class") == "vehicle"


def test_a_split_and_a_lasso_start_tracks_that_last_through_another_set_up(driver):
    controller, fixes = driver.controller, driver.space.correction_actions
    go(driver, 2)
    before, van = driver.current.labels, value(driver, VAN)
    select(driver, VAN)
    fixes.split.trigger()
    driver.wait(lambda: len(controller.display.selected) > 1 and controller.can_correct)
    QApplication.activeModalWidget().accept()
    parts = set(driver.current.labels[before == van])
    assert van in parts
    assert len(parts - set(before)) == len(parts) - 1 > 0
    region = (before == wb.GROUND) & (controller.document.cloud.xyz[:, 0] > 15)
    controller.change_display(region=region)
    fixes.new.trigger()
    after = driver.current.labels
    assert len(set(after[region]) - parts - set(before)) == 1
    assert fixes.undo.text() == "&Undo New Cluster in Frame 3"

    driver.space.open_actions.reopen(controller.document.options.replace(up="+z", rate=5))
    driver.wait()
    go(driver, 2)
    assert driver.space.frames.time.text() == "0.40 s"
    changed = region | (before == van)
    np.testing.assert_array_equal(driver.current.labels[changed], after[changed])
    assert controller.history.unsaved


def test_show_returns_the_corrected_frames(application, frames, tmp_path, monkeypatch):
    def name_a_track():
        for window in application.topLevelWidgets():
            if isinstance(window, MainWindow) and window.space.controller.can_correct:
                timer.stop()
                result = window.space.controller.result
                window.space.correction_actions.rename(int(result.ids[result.labels == 0][0]), "A")
                window.close()

    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(tmp_path))
    monkeypatch.setattr(MainWindow, "warm_up", lambda _: None)
    timer = QTimer(interval=10, timeout=name_a_track)
    timer.start()
    results = wb.show(wb.CloudsInMemory(frames[0][:3]))
    assert [list(each.table["track"][each.table["name"] == "A"]) for each in results] == [[0]] * 3


def test_export_writes_the_corrected_boxes_of_all_frames_and_asks_before_replacing(driver, folder):
    def export():
        driver.space.export_actions.cloud.trigger()
        dialog = QApplication.activeModalWidget()
        assert dialog.folder.path == folder.with_name("drive_tracks")
        dialog.ahead.click()
        driver.wait()
        files = sorted(folder.parent.glob("drive_tracks/openpcdet/labels/*.txt"))
        return [each.read_text().count("Cyclist") for each in files]

    assert export() == [0] * FRAMES
    assert driver.banner.startswith("Wrote 6 frames, ")
    select(driver, AHEAD)
    driver.space.class_actions.set_class("cyclist")
    assert export() == [0] * FRAMES
    assert driver.banner.endswith("has an earlier export.")
    driver.space.banner.buttons[0].click()
    driver.wait()
    files = folder.parent.glob("drive_tracks/openpcdet/labels/*.txt")
    assert [each.read_text().count("Cyclist") for each in files] == [1] * FRAMES


def test_random_use_keeps_names_and_unique_tracks(driver, caplog):
    space, controller, random = driver.space, driver.controller, np.random.default_rng(0)
    driver.press(Key.Key_T)
    space.correction_actions.rename(id_of(driver, AHEAD), "Lead")
    named = controller.state

    def select_others():
        if (result := controller.result) and controller.can_correct:
            ids = result.ranking.ids[result.segmentation.column("name")[result.ranking.ids] == ""]
            space.selection_actions.select(
                random.permutation(ids)[: random.integers(1, 3)].tolist()
            )

    def undo():
        if controller.state is not named:
            space.correction_actions.undo.trigger()

    def correct():
        fixes, tracks = space.correction_actions, space.track_actions
        select_others()
        random.choice([*tracks.corrections, fixes.merge, fixes.to_noise, fixes.release]).trigger()

    acts = [
        lambda: space.player.seek(int(random.integers(FRAMES))),
        lambda: driver.panel.form.change(eps=float(random.choice([0.1, 0.2, 0.4]))),
        lambda: controller.seek(0),
        *[correct] * 4,
        undo,
        space.frames.play.trigger,
        space.status.cancel.trigger,
        space.selection_actions.isolate.trigger,
        space.correction_actions.redo.trigger,
    ]
    for act in random.choice(acts, 40):
        act()
        driver.qtbot.wait(int(random.choice([0, 5, 20, 60])))
        assert not space.banner.shows_failure, driver.banner
    for frame in controller.state.tracks.frames(Work()):
        table = frame.result.table
        assert len(set(table["track"])) == len(table)
        assert min(table["track"]) >= 0
        (rank,) = np.flatnonzero(table["name"] == "Lead")
        truth = frame.result.cloud.attributes["label"][frame.result.labels == rank]
        assert np.mean(truth == AHEAD) > 0.9
    assert not caplog.records


def test_a_frame_that_tracking_has_not_reached_shows_and_says_so(user, folder, monkeypatch):
    may_start, track = threading.Event(), TrackRun._track
    monkeypatch.setattr(TrackRun, "_track", lambda *given: may_start.wait(60) and track(*given))
    user.drop(folder, wait=False)
    user.wait(lambda: user.controller.current_result is not None)
    user.press(Key.Key_End)
    user.wait(lambda: user.controller.frame.number == FRAMES - 1)
    select(user, VAN)
    text, can_correct = (
        user.space.frames.progress.text(),
        user.space.correction_actions.to_noise.isEnabled(),
    )
    may_start.set()
    assert (text, can_correct) == ("This frame has no tracks yet: 0 of 6 tracked", False)
    assert "track" in user.current.table


def test_a_bag_with_two_topics_asks_which(user, frames, tmp_path):
    bag = Bag("mcap")
    for number, cloud in enumerate(frames[0][:2]):
        bag.cloud(number / 10, cloud.xyz[:3000], "/front")
        bag.cloud(number / 10, cloud.xyz[:2000], "/rear")
    user.drop(bag.write(tmp_path / "two"))
    dialog = QApplication.activeModalWidget()
    assert dialog.list.item(1).text() == "/rear   (2 frames)"
    dialog.list.setCurrentRow(1)
    dialog.accept()
    assert len(user.current.cloud) == 2000
    assert user.controller.document.options.topic == "/rear"


def test_sweeps_without_poses_are_a_drive_only_if_they_show_one_place(frames, tmp_path):
    def opens_as_recording(name, clouds):
        folder = save_drive(tmp_path / name, clouds)
        return isinstance(load(Request([folder]), Work()).document, FrameDocument)

    elsewhere = drive(1, [Mover(x, 3 * x % 17 - 25, (1, 1, 0, 2)) for x in range(-20, 20, 4)])[0]
    assert opens_as_recording("drive", frames[0][:2])
    assert not opens_as_recording("places", [frames[0][0], *elsewhere])


def test_empty_frames_are_played_and_the_first_with_points_opens(user, frames, tmp_path):
    bag = Bag("mcap")
    for number, cloud in enumerate(frames[0][:4]):
        bag.cloud(number / 10, cloud.xyz[: len(cloud) * (number % 2)], "/points")
    user.drop(bag.write(tmp_path / "gaps"))
    assert user.controller.frame.number == 1
    user.press(Key.Key_B)
    for key, is_empty in (Key.Key_Period, True), (Key.Key_Home, True), (Key.Key_Space, False):
        user.press(key)
        assert (user.current.cluster_count == 0) == is_empty
        assert not user.space.banner.shows_failure


def test_the_copied_python_tracks_the_recording(driver, capsys):
    driver.space.batch_actions.copy_python.trigger()
    exec(QApplication.clipboard().text(), {})
    assert capsys.readouterr().out.splitlines()[0] == str(driver.current)
    driver.space.batch_actions.copy_command.trigger()
    assert QApplication.clipboard().text().startswith("workbench track driving ")


def test_numbered_scans_that_are_no_sweeps_stay_separate_unless_asked(user, tmp_path):
    (folder := tmp_path / "tiles").mkdir()
    wb.write(folder / "tile_1.ply", np.random.default_rng(0).random((300, 3)))
    shutil.copy(folder / "tile_1.ply", folder / "tile_2.ply")
    user.drop(folder)
    assert user.controller.frame is None
    assert not user.space.frames.isVisible()
    for is_recording in True, False:
        user.space.open_actions.as_recording.trigger()
        user.wait()
        assert user.space.frames.isVisible() == is_recording
        assert user.space.open_actions.next.isEnabled() != is_recording
