"""The comparison grid, in Python and on the command line."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import adjusted_rand_score, silhouette_score

import workbench as wb
from workbench.cli.main import run
from workbench.comparison.cells import Shared
from workbench.comparison.columns import columns_of, variable_parameters, varied_columns
from workbench.comparison.live import LiveGrid, Plan, Source
from workbench.core.resources import SAMPLE_CLOUDS
from workbench.rendering.pictures import DARK

MOONS, BLOBS = (SAMPLE_CLOUDS / f"{name}.csv" for name in ("moons", "blobs"))


def test_a_cell_is_the_plain_run_and_its_score_is_scikit_learns():
    cloud = wb.read(MOONS)
    bare = cloud.xyz[:800, :2]
    grid = wb.compare([MOONS, bare], [wb.KMeans(k=4), "dbscan:eps=0.2, Min-Samples=4"])
    assert grid.rows == ["moons.csv", "Cloud 2"]
    assert grid.columns == ["k-means, k 4", "DBSCAN, eps 0.2, min_samples 4"]
    for column, algorithm in enumerate([wb.KMeans(k=4), wb.DBSCAN(eps=0.2, min_samples=4)]):
        labelled, unlabelled = grid.cells[0][column], grid.cells[1][column]
        assert np.array_equal(labelled.result.labels, wb.cluster(cloud, algorithm).labels)
        assert (labelled.measure, unlabelled.measure) == ("ARI", "Silhouette")
        rand = adjusted_rand_score(cloud.field("label"), labelled.result.labels)
        assert labelled.score == pytest.approx(rand)
        silhouette = silhouette_score(bare, unlabelled.result.labels)
        assert unlabelled.score == pytest.approx(silhouette, abs=1e-4)


def test_shared_values_fill_only_what_is_automatic():
    across = "kmeans", "kmeans:k=2", "dbscan", "euclidean", "dbscan:eps=1"
    used = [c.result.algorithm for c in wb.compare(BLOBS, across, k=5, eps=0.4).cells[0]]
    assert (used[0].k, used[1].k, used[2].eps, used[3].distance, used[4].eps) == (5, 2, 0.4, 0.4, 1)
    assert [row[0].recipe.algorithm.k for row in wb.compare([MOONS, BLOBS], "gmm").cells] == [2, 3]


def test_the_seven_starts_over_seeds():
    grid, cloud = wb.compare(BLOBS, "starts", seeds=3), wb.read(BLOBS)
    assert grid.rows == [f"blobs.csv, seed {seed}" for seed in range(3)]
    *chosen, given = (cell.recipe.algorithm for cell in grid.cells[2])
    assert len({each.init for each in chosen}) == 6
    assert [each.seed for each in chosen] == [2, 2, 2, 0, 0, 0]
    means = [cloud.xyz[cloud.field("label") == label].mean(axis=0) for label in range(3)]
    np.testing.assert_allclose(given.centers, means)
    mixed = wb.compare([BLOBS, cloud.xyz], "starts", k=3)
    assert mixed.failure_count == 0
    assert "skipped: there are no true labels" in str(mixed)


@pytest.mark.parametrize("kind", wb.ALGORITHMS, ids=lambda kind: kind.command)
def test_every_parameter_that_is_offered_can_be_varied(kind):
    for spec in variable_parameters(kind()):
        recipes = [each.recipe for each in varied_columns(wb.Recipe(kind()), kind(), spec)]
        assert len(set(recipes)) == len(recipes) > 1


def test_one_cloud_may_come_in_any_form():
    points = [[0, 0], [0, 1], [5, 5], [5, 6]]
    x, y = np.transpose(points)
    for given in points, np.array(points), {"x": x, "y": y}, [points], {"mine": points}:
        ((cell,),) = wb.compare(given, wb.KMeans(k=2)).cells
        assert cell.result.labels.tolist() == [0, 0, 1, 1]


def test_every_column_of_a_wide_array_counts():
    points = [[0, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 9], [0, 0, 1, 9]]
    assert wb.compare(points, wb.KMeans(k=2)).cells[0][0].result.labels.tolist() == [0, 0, 1, 1]


def test_bad_requests_are_refused_before_any_run():
    with pytest.raises(ValueError, match=r"across: should be a recipe file or one of .*dbscan"):
        wb.compare(MOONS, "dbscam")
    with pytest.raises(ValueError, match="across: kmeans: kk: no such parameter"):
        wb.compare(MOONS, "kmeans:kk=2")
    with pytest.raises(wb.WorkbenchError, match="over 1,000 cells"):
        wb.compare([MOONS.with_name("missing.csv")], ["all"] * 6, seeds=20)
    with pytest.raises(wb.WorkbenchError, match="nothing to compare"):
        wb.compare(MOONS, [])


def test_the_command_draws_the_rest_when_a_cell_fails(tmp_path, capsys):
    np.savetxt(bare := tmp_path / "bare.csv", wb.read(BLOBS).xyz, delimiter=",")
    words = ["compare", str(bare), "--across", "starts", "--k", "3", "--json"]
    assert run(words, "", pytest.fail) == 0, "Without true labels, there are six starts."
    assert len(json.loads(capsys.readouterr().out)["cells"]) == 6
    words += ["--across", "picture"]
    picture = tmp_path / "grid.png"
    assert run([*words, "-o", str(picture)], "", pytest.fail) == 1
    *done, failed = json.loads(capsys.readouterr().out)["cells"]
    assert [each["clusters"] for each in done] == [3] * 6
    assert "no feature 'lab'" in failed["problem"]
    pixels = np.asarray(Image.open(picture))
    has_blue = (pixels == [0x4C, 0x9B, 0xE8]).all(axis=2).any(axis=0)
    assert has_blue[120:1520].reshape(7, 200).any(axis=1).tolist() == [True] * 6 + [False]


def test_the_command_replaces_no_file_unasked_and_never_its_input(tmp_path, capsys):
    Image.new("RGB", (4, 4)).save(photo := tmp_path / "photo.png")
    before = shutil.copy(photo, tmp_path / "other.png").read_bytes()
    for output, more in (photo, ["--force"]), (tmp_path / "other.png", []):
        assert run(["compare", str(photo), "-o", str(output), *more], "", pytest.fail) == 1
        assert output.read_bytes() == before
    assert run(["compare", "-o", str(tmp_path / "grid.jpg")], "", pytest.fail) == 1
    assert "saved as .png" in capsys.readouterr().err


def test_a_live_grid_repeats_only_what_a_change_affects(tmp_path):
    sources = [Source.of_file(BLOBS), Source.of_file(tmp_path / "gone.ply")]
    grid, columns, seen = LiveGrid(), columns_of(["dbscan", "kmeans"]), []
    for k in 2, 4:
        grid.fill(plan := Plan(sources, columns, Shared(k=k)), (90, 90), DARK, wb.Work())
        seen.append([grid.tiles[place] for place in plan.places[0]])
    assert seen[0][0].picture is seen[1][0].picture
    assert [tiles[1].cell.result.cluster_count for tiles in seen] == [2, 4]
    assert all("gone.ply" in cell.problem for cell in grid.comparison(plan).cells[1])
