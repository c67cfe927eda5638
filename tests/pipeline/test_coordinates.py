import colorsys

import numpy as np
import pytest

import workbench as wb
from workbench.core.color_spaces import HSV_CHANNELS, hsv_channel, hue_colors, lab
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.pipeline.coordinates import space_of
from workbench.rendering.spaces import SpaceScene

RANDOM = np.random.default_rng(0)
COLORS = np.vstack([RANDOM.integers(256, size=(298, 3)), [[0] * 3, [255] * 3]]).astype(np.uint8)
CLOUD = wb.PointCloud(RANDOM.random((300, 3)), COLORS, {"intensity": RANDOM.random(300)})


def means(values, labels):
    return [values[labels == label].mean(axis=0) for label in range(labels.max() + 1)]


def test_the_channels_are_those_of_the_standard_library():
    expected = np.array([colorsys.rgb_to_hsv(*each) for each in COLORS / 255]) * (360, 100, 100)
    found = np.column_stack([hsv_channel(COLORS, name) for name in HSV_CHANNELS])
    np.testing.assert_allclose(found, expected, atol=1e-9)
    pure = [colorsys.hsv_to_rgb(hue / 360, 1, 1) for hue in expected[:, 0]]
    np.testing.assert_allclose(hue_colors(expected[:, 0]), np.array(pure) * 255, atol=0.51)


def test_the_clustered_space_has_the_weighted_features_and_the_algorithms_centres():
    result = wb.cluster(CLOUD, wb.KMedoids(k=3), "xy,lab=0.5")
    title, axes, values, centers = wb.coordinates(result)
    assert (title, axes[0]) == ("CIE L*a*b* (3 of 5 dimensions)", "L* × 0.5")
    np.testing.assert_allclose(values, lab(COLORS) / 2)
    np.testing.assert_allclose(centers, values[result.fitted["medoid_rows"]])
    *_, last = wb.steps(CLOUD, wb.KMedoids(k=3), "xy,lab=0.5")
    np.testing.assert_allclose(wb.coordinates(last).centers, centers)


def test_any_features_can_be_chosen_and_their_centres_are_centroids():
    result = wb.cluster(CLOUD, wb.KMeans(k=3))
    _, axes, values, centers = wb.coordinates(result, "intensity=2,hue=1")
    assert axes == ("intensity × 2", "hue")
    assert np.array_equal(values.T, [2 * CLOUD.field("intensity"), hsv_channel(COLORS, "hue")])
    np.testing.assert_allclose(centers, means(values, result.labels))
    with pytest.raises(wb.WorkbenchError, match="no feature 'range'"):
        wb.coordinates(result, "x,range")


def test_a_tick_gives_a_features_own_value_however_the_axis_is_stretched():
    space = space_of(wb.cluster(CLOUD, wb.KMeans(k=3)), "intensity=400,hue=1", wb.Work())
    ticks = [(*place[:2], float(text)) for place, text in SpaceScene.of(space).ticks]
    low = space.values().min(axis=0)
    along_x = [(x / 400, value) for x, y, value in ticks if x > low[0] + 10]
    along_y = [(y, value) for x, y, value in ticks if y > low[1] + 10]
    assert min(len(along_x), len(along_y)) > 0
    np.testing.assert_allclose(*np.transpose(along_x + along_y))


@pytest.mark.parametrize(("name", "k"), [("moons", 2), ("varied", 2), ("varied", 5), ("blobs", 4)])
def test_a_spectral_result_has_the_embedding_of_its_steps(name, k):
    xyz = wb.read(SAMPLE_CLOUDS / f"{name}.csv").xyz.copy()
    xyz[7] = np.nan
    *_, in_embedding, last = wb.steps(xyz, wb.Spectral(k=k))
    of_step, of_result = wb.coordinates(in_embedding), wb.coordinates(last.result)
    assert of_step[:2] == of_result[:2]
    assert np.flatnonzero(np.isnan(of_step.values[:, 0])).tolist() == [7]
    np.testing.assert_allclose(of_step.values, of_result.values)
    np.testing.assert_allclose(of_step.centers, of_result.centers, atol=1e-3)
