"""The tabletop preset, on scenes from a simulated depth camera."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import workbench as wb
from tests import views
from tests.views import overlaps
from workbench.core.resources import SAMPLE_CLOUDS


@pytest.fixture(scope="module")
def sim():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(SAMPLE_CLOUDS.parent / "scripts")
        import tabletop
    return tabletop


def photographed(sim, objects, camera):
    cloud = sim.photograph(objects, camera, np.random.default_rng(0))
    return cloud.xyz, cloud.field("label")


TURNS = [*Rotation.random(4, random_state=0), *Rotation.from_euler("x", [[48], [-42]], True)]
"""The last two turn the table upside down and on its side."""


@pytest.mark.parametrize("number", range(len(TURNS)))
def test_any_frame_order_and_unit_gives_the_same_objects(number):
    xyz, random = wb.read(SAMPLE_CLOUDS / "tabletop.ply").xyz, np.random.default_rng(number)
    rows, camera, scale = random.permutation(len(xyz)), random.normal(0, 3, 3), 1000 ** (number % 2)
    moved = (TURNS[number].apply(xyz[rows]) + camera) * scale
    result = wb.run(moved.astype(np.float32), "auto")
    assert np.divide(result.cloud.setup.sensor, scale) == pytest.approx(camera, abs=1e-3)
    assert result.cluster_count == 9
    assert overlaps(wb.run(xyz, "tabletop").labels[rows], result.labels).min() > 0.98


def test_points_off_any_pixel_grid_still_give_the_cameras_direction():
    xyz, random = wb.read(SAMPLE_CLOUDS / "tabletop.ply").xyz, np.random.default_rng(0)
    result = wb.run(TURNS[0].apply(random.normal(xyz, 0.001)) + 5, "auto")
    middle = TURNS[0].apply(np.median(xyz, axis=0))
    ray = middle + 5 - result.cloud.setup.sensor
    assert ray @ middle / np.linalg.norm(ray) / np.linalg.norm(middle) > np.cos(np.radians(15))


@pytest.mark.parametrize(("heading", "pitch"), [(0, 30), (-90, 46), (40, 54), (180, 62)])
def test_a_mug_keeps_its_handle_but_not_the_bottle_beside_it(sim, heading, pitch):
    mug = sim.place(sim.mug(0.04, 0.1), 0, 0, 0, heading)
    bottle = sim.place(sim.can(0.012, 0.07), 0.06 if heading == 180 else -0.06, 0, 0)
    xyz, truth = photographed(sim, [mug, bottle], sim.Camera(focal_length=600, pitch=pitch))
    result = wb.run(xyz, "tabletop")
    assert result.cluster_count == 2
    assert set(result.labels[(truth == 0) & (result.labels != wb.GROUND)][::50]) == {0}
    assert overlaps(truth, result.labels).min() > 0.85


def test_a_scene_fused_from_three_sides(sim):
    models = sim.carton(0.1, 0.07, 0.12), sim.mug(0.04, 0.1), sim.carton(0.1, 0.1, 0.05)
    objects = [sim.place(each, 0.17 * n - 0.17, 0, 0, 50 * n) for n, each in enumerate(models)]
    objects.append(sim.place(sim.can(0.025, 0.07), 0.17, 0, 0.05))
    cameras = [sim.Camera(heading=heading) for heading in (10, 130, 250)]
    shots = [photographed(sim, objects, camera) for camera in cameras]
    xyz = np.vstack([camera.to_scene(shot[0]) for camera, shot in zip(cameras, shots, strict=True)])
    result = wb.run(xyz, "auto")
    assert (result.cloud.setup.sensor, result.algorithm.facing) == (None, "outside")
    assert result.cluster_count == 4
    assert overlaps(np.concatenate([shot[1] for shot in shots]), result.labels).min() > 0.9


def test_a_noisy_wall_is_one_cluster_and_is_not_taken_for_the_table():
    boxes = [views.box((x, x + 0.08), (0.6, 0.68), (0, 0.08)) for x in (-0.15, 0.05)]
    xyz, truth = views.view(*boxes, views.box((-1, 1), (0.75, 0.8), (0, 1)))
    xyz[truth == 2, 1] += np.random.default_rng(0).normal(0, 0.004, np.sum(truth == 2))
    result = wb.run(TURNS[1].apply(xyz), "tabletop")
    assert result.table["class"].tolist() == ["wall", "", ""]
    assert overlaps(truth, result.labels).min() > 0.9


def test_a_warped_corner_is_table_but_a_thin_book_is_not():
    book = views.box((-0.1, 0.05), (0.55, 0.7), (0, 0.012))
    xyz, truth = views.view(book, noise=0.002)
    xyz[:, 2] += 0.006 * np.exp(-(np.hypot(xyz[:, 0] - 0.15, xyz[:, 1] - 0.5) ** 2) / 0.08**2)
    kept = [
        wb.run(
            xyz, wb.Recipe(wb.Euclidean(), [wb.PlaneGround(distance=0.006, adaptive=each)])
        ).labels
        >= 0
        for each in (False, True)
    ]
    assert kept[1][truth < 0].sum() < kept[0][truth < 0].sum() / 5
    assert kept[1][truth == 0].mean() > 0.9
