import numpy as np
from PIL import Image

import workbench as wb
from tests.formats.test_depth import CAMERA, COLORS, DEPTHS
from tests.pipeline.test_picture import PAINTS, TRUTH, noisy_flag
from workbench.document.display import By, ColorBy
from workbench.gui.dialogs.reading import DepthDialog


def asked(user, tmp_path):
    Image.fromarray(DEPTHS).save(tmp_path / "depth.png")
    user.drop(tmp_path / "depth.png")
    return user.window.findChild(DepthDialog)


def test_a_depth_image_asks_for_its_camera(user, tmp_path):
    dialog = asked(user, tmp_path)
    dialog.intrinsics.setText("52.5")
    dialog.accept()
    assert dialog.isVisible()
    assert dialog.problem.text().startswith("Intrinsics: should be fx,fy,cx,cy")
    dialog.intrinsics.setText(str(CAMERA))
    dialog.scale.setCurrentIndex(1)
    Image.fromarray(COLORS).save(tmp_path / "rgb.png")
    dialog.add_color_image(tmp_path / "rgb.png")
    dialog.accept()
    expected = wb.read(tmp_path / "depth.png", intrinsics=CAMERA, depth_scale=5000)
    np.testing.assert_array_equal(user.result.cloud.xyz, expected.xyz)
    np.testing.assert_array_equal(user.result.cloud.colors, COLORS.reshape(-1, 3))


def test_it_may_be_a_grey_picture_instead(user, tmp_path):
    asked(user, tmp_path).as_picture.click()
    assert user.result.cloud.is_picture
    assert user.space.status.setup.text() == "pixels"


def test_a_picture_is_shown_and_exported_in_mean_colours(user, tmp_path):
    user.drop(noisy_flag(tmp_path / "a.png", 3))
    user.controller.change_display(color_by=ColorBy(By.MEAN))
    user.space.export_actions.export(tmp_path / "b.png")
    user.wait()
    with Image.open(tmp_path / "b.png") as image:
        np.testing.assert_array_equal(image, PAINTS[TRUTH])
    shown = user.view.snapshot()[..., :3].astype(int)
    for paint in PAINTS:
        assert (abs(shown - paint).max(axis=2) <= 2).mean() > 0.01


def test_a_folder_of_depth_and_colour_images_asks_once_and_opens_them_all(user, tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for name, pixels in ("1_depth", DEPTHS), ("1_rgb", COLORS), ("2_depth", DEPTHS):
        Image.fromarray(pixels).save(folder / f"{name}.png")
    user.drop(folder)
    user.window.findChild(DepthDialog).accept()
    first = user.result.cloud
    user.space.open_actions.next.trigger()
    assert user.result.cloud.is_picture
    user.space.project_actions.save_to(tmp_path / "rgb.pcw")
    user.wait()
    assert wb.read(tmp_path / "rgb.pcw").is_picture
    user.space.open_actions.next.trigger()
    np.testing.assert_array_equal(user.result.cloud.xyz, first.xyz)


def test_the_project_of_a_depth_image_keeps_its_camera_and_colours(user, tmp_path):
    dialog = asked(user, tmp_path)
    Image.fromarray(COLORS).save(tmp_path / "rgb.png")
    dialog.add_color_image(tmp_path / "rgb.png")
    dialog.scale.setCurrentIndex(1)
    dialog.accept()
    saved = user.result
    user.space.project_actions.save_to(tmp_path / "work.pcw")
    user.wait()
    user.drop(tmp_path / "work.pcw")
    np.testing.assert_array_equal(user.current.cloud.xyz, saved.cloud.xyz)
    np.testing.assert_array_equal(user.current.cloud.colors, saved.cloud.colors)
    np.testing.assert_array_equal(user.current.labels, saved.labels)
