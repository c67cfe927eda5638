import numpy as np

import workbench as wb
from workbench.gui.dialogs import files


def test_exported_boxes_serve_as_truth(user, tmp_path, monkeypatch):
    blobs = np.random.default_rng(0).uniform(0, 1, (2, 400, 3)) + np.array(
        [[[9, 0, 0]], [[9, 4, 0]]]
    )
    wb.write(tmp_path / "sweep.bin", blobs.reshape(-1, 3))
    user.drop(tmp_path / "sweep.bin")
    commands = user.space.box_actions
    user.export(tmp_path / "boxes.txt", commands.openpcdet)
    lines = (tmp_path / "boxes.txt").read_text().splitlines()
    assert len(lines) == user.current.cluster_count == 2

    (tmp_path / "boxes.txt").write_text(lines[0])
    commands.score_against(tmp_path / "boxes.txt")
    user.wait(lambda: "1 of 1 object found, 1 false: precision 0.500" in user.banner)
    panel = user.space.clusters
    panel.find_rows.trigger()
    user.wait(lambda: "1 of 1 object found, 1 false" in panel.quality.text())
    assert panel.truth.currentText() == "boxes.txt"
    user.space.selection_actions.select([int(user.current.ranking.ids[1])])
    user.space.correction_actions.to_noise.trigger()
    user.wait(lambda: "1 of 1 object found, 0 false" in panel.quality.text())

    (tmp_path / "kitti.txt").write_text("Car 0 0 0 0 0 9 9 1 1 1 0 0 9 0")
    commands.score_against(tmp_path / "kitti.txt")
    user.wait(lambda: "need the camera's calibration" in user.banner)
    assert user.space.banner.buttons[0].text() == "Choose Calibration…"

    calibration = tmp_path / "calib.txt"
    calibration.write_text("P2: 700 0 600 0 0 700 180 0 0 0 1 0\nTr: 0 -1 0 0 0 0 -1 0 1 0 0 0\n")
    monkeypatch.setattr(files, "files", lambda *_: [calibration])
    user.export(labels := tmp_path / "labels.txt", commands.kitti)
    commands.score_against(labels, calibration)
    user.wait(lambda: "1 of 1 object found, 0 false" in user.banner)
    assert len(labels.read_text().split()) == 15
