import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree

import workbench as wb
from tests.clouds import same_partition
from workbench.cli.main import run
from workbench.core.arrays import read_only
from workbench.core.color_spaces import lab
from workbench.core.work import Work
from workbench.document.drawing import draw_step
from workbench.segmentation.colors import Coloring
from workbench.stages.refine import sieve
from workbench.stages.selection import select_valid

PAINTS = np.array([[200, 40, 40], [40, 150, 60], [50, 70, 200], [220, 220, 200]])
TRUTH = (np.arange(300) // 100)[None].repeat(200, axis=0)
TRUTH[60:140, 50:250] = 3


def noisy_flag(path, noise):
    pixels = np.random.default_rng(0).normal(PAINTS[TRUTH], noise).round().clip(0, 255)
    Image.fromarray(pixels.astype(np.uint8)).save(path)
    return path


@pytest.mark.parametrize("noise", [0, 3, 10])
def test_noise_does_not_divide_a_plain_area(tmp_path, noise):
    result = wb.run(wb.read(noisy_flag(tmp_path / "a.png", noise)), "auto")
    assert same_partition(result.labels, TRUTH.ravel())
    assert abs(result.mean_colors[result.labels] - PAINTS[TRUTH.ravel()]).max() <= 1


def test_an_export_is_painted_in_mean_colours(tmp_path):
    path, painted = noisy_flag(tmp_path / "a.bmp", 3), tmp_path / "b.png"
    assert run(["run", "picture", str(path), "--mean-colors", "-o", str(painted)], "", len) == 0
    with Image.open(painted) as image:
        np.testing.assert_array_equal(image, PAINTS[TRUTH])
    with pytest.raises(wb.WorkbenchError, match="a cloud with colours"):
        wb.write(tmp_path / "c.ply", np.eye(3), [0, 0, 1], mean_colors=True)


def test_a_step_can_be_drawn_before_the_view_shows_any_pixel(tmp_path):
    cloud = wb.read(noisy_flag(tmp_path / "a.png", 3))
    step = next(wb.steps(cloud, "picture"))
    drawing = draw_step(step, Coloring(cloud.positions), np.empty(0, np.int32), Work())
    assert drawing.colors.shape == (0, 4)


def test_each_point_follows_the_sample_nearest_to_its_rounded_colour():
    colors = np.random.default_rng(0).integers(0, 256, (5000, 3), np.uint8)
    selection = select_valid(wb.PointCloud(colors, colors), Work())
    result = wb.ColorSampling(points=300).apply(selection, Work())
    kept, leaders = result.kept, result.representatives
    assert kept.sum() == 300
    np.testing.assert_array_equal(leaders[kept], np.flatnonzero(kept))
    rounded = lab(colors // 4 * 4 + 2)
    distances = np.linalg.norm(rounded - lab(colors[leaders]), axis=1)
    np.testing.assert_allclose(distances[~kept], KDTree(lab(colors[kept])).query(rounded[~kept])[0])


def patch_areas(ids):
    """The area of each pixel's patch."""
    areas = np.zeros(ids.shape, int)
    for each in np.unique(ids[ids >= 0]):
        patches = ndimage.label(ids == each)[0]
        areas += np.bincount(patches.ravel())[patches] * (patches > 0)
    return areas


def sieved(ids, least, palette):
    flat = read_only(np.array(ids, np.int32).ravel())
    return sieve.sieved(flat, len(ids[0]), least, palette, Work()).reshape(len(ids), -1)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 60), st.integers(-1, 0))
def test_the_sieve_leaves_only_large_or_isolated_patches(height, width, least, lowest):
    random = np.random.default_rng([height, width, least])
    ids, palette = random.integers(lowest, 3, (height, width)), random.random((3, 3))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sieve, "_ITEMS_PER_CHUNK", 128)
        in_chunks = sieved(ids, least, palette)
    for found in (in_chunks, sieved(ids, least, palette)):
        stays = (ids < 0) | (patch_areas(ids) >= least)
        np.testing.assert_array_equal(found[stays], ids[stays])
        assert (patch_areas(found) >= patch_areas(np.minimum(ids, 0)).clip(max=least)).all()


@pytest.mark.parametrize(("lightness", "host"), [(30, 0), (70, 2)])
def test_a_speck_joins_the_neighbour_nearest_in_colour(lightness, host):
    palette = np.array([[0.0, 0, 0], [lightness, 0, 0], [100, 0, 0]])
    assert sieved([[0, 0, 0, 1, 2, 2, 2, 2, 2]], 3, palette)[0, 3] == host
