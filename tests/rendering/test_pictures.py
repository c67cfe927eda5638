"""Pictures that need no display, and what a notebook makes of them."""

import base64
import io
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import workbench as wb
from scripts import make_lessons
from workbench.core.resources import DOCS, SAMPLE_CLOUDS
from workbench.core.step import Lines
from workbench.rendering.camera import Camera
from workbench.rendering.pictures import Viewer
from workbench.rendering.projection import OVERSAMPLING, Projection
from workbench.rendering.scene import Scene

SIZE = 320, 240
BACKGROUND = [0x14, 0x17, 0x1C]


def colors_at(picture, cloud, positions):
    x, y = Viewer(cloud).camera(picture.size).project(positions).astype(int).T
    return np.asarray(picture)[y, x]


@pytest.mark.parametrize("offset", [0, 5e6])
def test_each_point_is_drawn_at_its_place_in_its_colour(offset):
    lattice = np.mgrid[:6, :5].reshape(2, -1).T * 1.0
    points = np.vstack([lattice, lattice + np.array([9, 1]), [[7, 9], [np.nan, 0]]]) + offset
    result = wb.cluster(points, wb.DBSCAN(eps=1.1, min_samples=3))
    picture = result.picture((640, 480))
    assert picture.size == (640, 480)
    seen = colors_at(picture, result.cloud, result.cloud.positions[:-1])
    assert np.array_equal(seen, result.colors[:-1])
    assert picture.getpixel((0, 0)) == tuple(BACKGROUND)
    assert min(result.picture(SIZE, light=True).getpixel((0, 0))) > 240


@pytest.mark.parametrize("seed", range(3))
def test_no_pixel_shows_a_point_that_is_behind_one_of_its_own(seed):
    random = np.random.default_rng(seed)
    cloud, hidden = wb.PointCloud(random.normal(size=(70_000, 3))), random.random(70_000) < 0.3
    camera = Camera(distance=3.0, azimuth=40.0 * seed, elevation=30.0, width=60, height=40)
    rows = Projection.of(Scene.of(cloud), camera, hidden, wb.Work()).rows
    depths = camera.distance - cloud.xyz @ camera.axes[2]
    pixels = camera.project(cloud.xyz) * OVERSAMPLING
    seen = np.flatnonzero(~hidden & ((pixels >= 0) & (pixels < rows.shape[::-1])).all(axis=1))
    x, y = pixels[seen].astype(int).T
    assert (rows[y, x] >= 0).all()
    assert (depths[rows[y, x]] <= depths[seen] + 1e-6).all()
    assert set(rows[rows >= 0]) <= set(seen)


def test_a_surface_is_darker_where_another_stands_before_it():
    floor = np.column_stack([np.mgrid[:200, :200].reshape(2, -1).T, np.zeros(40_000)])
    lid = floor[(abs(floor[:, :2] - 100) < 30).all(axis=1)] + [0, 0, 60]
    cloud = wb.PointCloud(np.vstack([floor, lid]))
    camera = Camera((100.0, 100.0, 0.0), 500.0, width=200, height=200)
    light = Projection.of(Scene.of(cloud), camera, None, wb.Work()).light
    beside, far = (camera.project(np.array([x, 100.0, 0])) * OVERSAMPLING for x in (136, 170))
    assert light[int(beside[1]), int(beside[0])] < 0.95 < light[int(far[1]), int(far[0])]


def test_a_picture_is_drawn_upright_and_without_gaps(tmp_path):
    pixels = np.zeros((4, 6, 3), np.uint8)
    pixels[:1, :2], pixels[2:, 3:] = (255, 0, 0), (0, 0, 255)
    Image.fromarray(pixels).save(tmp_path / "flag.png")
    result = wb.cluster(wb.read(tmp_path / "flag.png"), wb.KMeans(k=3))
    picture, cloud = result.picture(SIZE), result.cloud
    places = cloud.positions * 0.9 + cloud.positions.mean(axis=0) * 0.1
    assert np.array_equal(colors_at(picture, cloud, places), result.colors)
    assert not (np.asarray(picture)[30:-30, 40:-40] == BACKGROUND).all(axis=2).any()


def test_centres_and_lines_are_drawn():
    cloud = wb.read(SAMPLE_CLOUDS / "circles.csv")
    (step,) = [*wb.steps(cloud, wb.KMeans(k=1))][-1:]
    for shown in step, step.result:
        assert colors_at(shown.picture(), cloud, step.centers).tolist() != [BACKGROUND]
    assert colors_at(wb.cluster(cloud, wb.DBSCAN()).picture(), cloud, step.centers).tolist() == [
        BACKGROUND
    ]
    across = Lines(np.array([[[-0.2, 0, 0], [0.2, 0, 0]]]), np.array([-1], np.int32))
    step.step = wb.Step("", step.step.labelling, lines=lambda: across)
    assert np.asarray(step.picture())[200:240, 320].max() > 100


def test_a_small_cluster_is_drawn_in_close_up():
    blob = np.random.default_rng(0).random((40, 2))
    steps = wb.steps(np.vstack([blob, blob[:9] + 300]), wb.DBSCAN(eps=0.5, min_samples=3))
    picture = next(each for each in steps if each.step.line == "until").picture(SIZE)
    y, x = np.nonzero(np.ptp(np.asarray(picture), axis=2) > 60)
    assert np.ptp(x) > 15
    assert (x.mean(), y.mean()) == pytest.approx(np.divide(SIZE, 2), abs=8)


def test_a_cluster_keeps_its_colour_from_the_picture_of_one_step_to_the_next():
    cloud = wb.PointCloud(np.mgrid[:20, :3].reshape(2, -1).T)
    steps = [*wb.steps(cloud, wb.KMeans(centers=[(0, 1, 0), (3, 1, 0)]))]
    ends = [
        colors_at(s.picture(), cloud, cloud.xyz[[0, -1]]) for s in steps if s.step.line == "update"
    ]
    assert len(ends) > 2
    assert all(np.array_equal(each, ends[0]) for each in ends)


@pytest.mark.parametrize(
    ("algorithm", "line"),
    [(wb.Spectral(k=3), "update"), (wb.Spectral(k=3), "label"), (wb.HDBSCAN(), "label")],
    ids=["embedding", "matrix", "tree"],
)
def test_what_stands_beside_the_scan_has_the_colours_of_its_clusters(algorithm, line):
    steps = wb.steps(cloud := wb.read(SAMPLE_CLOUDS / "varied.csv"), algorithm)
    step = [each for each in steps if each.step.line == line][-1]
    scan, side = np.hsplit(np.asarray(step.picture((900, 400))), 2)
    assert not np.array_equal(scan, side)
    central = [abs(cloud.xyz - center - 0.4).sum(axis=1).argmin() for center in step.centers]
    colors = colors_at(Image.fromarray(scan), cloud, cloud.xyz[central])
    assert len(np.unique(colors, axis=0)) == 3
    assert all((abs(side.astype(int) - color).max(axis=2) < 30).any() for color in colors)


def test_the_lessons_script_draws_the_pictures_of_its_page():
    named = re.findall(r"learn/(\w+)\.png", (DOCS / "learn.md").read_text("utf-8"))
    drawn = dict(make_lessons.lessons())
    assert named == list(drawn)
    assert len(make_lessons.draw(drawn["hdbscan"]).getcolors(100_000)) > 100


@pytest.mark.parametrize(
    "points", [[[1, 1]], [[2, 2, 2]] * 9, [[0, 0], [1, 0]], [[0, 0, 0], [1, 1, 1], [1e90, 0, 0]]]
)
def test_degenerate_clouds_show_something(points):
    assert len(wb.cluster(points, wb.KMeans(k=1)).picture(SIZE).getcolors(10_000)) > 1


@pytest.mark.parametrize("size", [(0, 100), (100, 5000), (100.5, 100)])
def test_a_bad_size_is_refused(size):
    with pytest.raises(ValueError, match="size: should be from 16 to 4096"):
        wb.cluster([[1, 1]], wb.DBSCAN()).picture(size)


def test_a_notebook_gets_the_picture_and_a_short_table_in_which_names_stay_text():
    result = wb.cluster(np.mgrid[:30, :1].reshape(2, -1).T, wb.Euclidean(distance=0.5))
    names = np.array(["<b>oak</b> & co"] * result.segmentation.id_count, object)
    clusters = result.segmentation.with_column("name", names).with_column("<i>", names)
    html = replace(result, _clusters=clusters)._repr_html_()
    embedded = base64.b64decode(re.search(r"base64,([^\"]+)", html)[1])
    assert Image.open(io.BytesIO(embedded)).tobytes() == result.picture().tobytes()
    assert html.count("<tr>") == 13
    assert "18 more clusters" in html
    assert "&lt;b&gt;oak&lt;/b&gt; &amp; co" in html
    assert "<b>oak" not in html
    assert "<i>" not in html


def test_a_notebook_needs_no_qt():
    code = (
        "import sys, workbench as wb; *_, step = wb.steps([[0, 0], [1, 1]], wb.KMeans(k=2));"
        "assert 'PIL.ImageDraw' not in sys.modules;"
        "assert '<img' in step._repr_html_() and '<table' in step.result._repr_html_();"
        "assert 'PySide6' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
