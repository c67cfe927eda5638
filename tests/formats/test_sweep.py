import numpy as np
import pytest

from workbench import formats
from workbench.core.errors import WorkbenchError
from workbench.segmentation.model import Segmentation


def sweep(width, shuffled=False):
    """600 points, a count that lets the file's size pass for any width."""
    random = np.random.default_rng(width)
    angle = np.linspace(0, 6, 600)
    xyz = np.column_stack([20 * np.cos(angle), 20 * np.sin(angle), random.normal(-1, 0.3, 600)])
    extras = {
        3: [],
        4: [random.random(600)],
        5: [random.integers(0, 256, 600), np.arange(600) % 32],
        6: random.integers(0, 256, (3, 600)),
    }
    table = np.column_stack([xyz, *extras[width]]).astype("<f4")
    return random.permutation(table) if shuffled else table


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("width", [3, 4, 5, 6])
def test_the_content_tells_the_floats_per_point(opened, width, shuffled):
    table = sweep(width, shuffled)
    cloud = opened("a.bin", table.tobytes())
    assert cloud.source.floats_per_point == width
    np.testing.assert_array_equal(cloud.xyz, table[:, :3])
    assert (cloud.colors is not None) == (width == 6)


def test_the_suffix_decides_where_the_content_does_not_and_the_option_always(opened):
    noise = np.random.default_rng(0).random(600, np.float32).tobytes()
    assert len(opened("a.bin", noise)) == 150
    assert len(opened("a.pcd.bin", noise)) == 120
    assert len(opened("a.bin", sweep(4).tobytes(), floats_per_point=6)) == 400


def test_a_cut_sweep_is_not_read_with_another_width(opened):
    with pytest.raises(WorkbenchError, match="points of 4 floats: it is truncated"):
        opened("a.bin", sweep(4).tobytes()[:-20])


@pytest.mark.parametrize("content", [sweep(4).astype(float).tobytes(), b"1.5 2.5 3.5 4.5\n" * 9])
def test_other_data_is_refused(opened, content):
    with pytest.raises(WorkbenchError, match="not a raw sweep"):
        opened("a.bin", content)


@pytest.mark.parametrize("folder", ["velodyne", "labels"])
def test_labels_become_fields(tmp_path, opened, folder):
    for name in ("velodyne", "labels"):
        (tmp_path / name).mkdir()
    (np.arange(600, dtype="<u4") << 16 | 40).tofile(tmp_path / folder / "000007.label")
    cloud = opened("velodyne/000007.bin", sweep(4).tobytes())
    assert cloud.attributes["semantic"].tolist() == [40] * 600
    assert cloud.attributes["instance"].tolist() == list(range(600))
    with pytest.raises(WorkbenchError, match=r"599 points, but 000007.label has 600"):
        opened("velodyne/000007.bin", sweep(4)[1:].tobytes())


def test_clusters_are_written_as_instances(tmp_path, cloud, clusters):
    formats.write(tmp_path / "a.label", cloud, clusters)
    words = np.fromfile(tmp_path / "a.label", "<u4")[:7]
    assert (words >> 16).tolist() == [0, 0, 0, 1, 2, 3, 4]
    assert (words & 0xFFFF).tolist() == [0, 49, 1, 99, 99, 99, 99]
    clusters = Segmentation.of_labels(np.append(np.int32(65_535), clusters.labels[1:]))
    with pytest.raises(WorkbenchError, match="up to 65,535"):
        formats.write(tmp_path / "a.label", cloud, clusters)


def test_a_radar_sweep_of_seven_floats_is_not_taken_for_four(opened):
    values = np.random.default_rng(0).normal([10, -20, 0, 50, 3, -3, 0], 1, (600, 7)).astype("<f4")
    assert opened("a.bin", values.tobytes()).xyz.tolist() == values[:, :3].tolist()


@pytest.fixture
def labelled(tmp_path):
    """A sweep of forty points with true labels, as SemanticKITTI lays them out."""
    for name in ("velodyne", "labels", "predictions"):
        (tmp_path / name).mkdir()
    sweep(4)[:40].tofile(tmp_path / "velodyne/0.bin")
    (np.arange(40, dtype="<u4") << 16 | 10).tofile(tmp_path / "labels/0.label")
    (tmp_path / "link.label").symlink_to(tmp_path / "labels/0.label")
    return tmp_path / "velodyne/0.bin"


@pytest.mark.parametrize(
    "name", ["labels/0.label", "velodyne/0.label", "link.label", "predictions/../labels/0.label"]
)
def test_true_labels_are_neither_replaced_nor_hidden(tmp_path, labelled, clusters, name):
    with pytest.raises(WorkbenchError, match=r"ground truth labels of 0\.bin"):
        formats.write(tmp_path / name, formats.read(labelled), clusters)
    formats.write(tmp_path / "predictions/0.label", formats.read(labelled), clusters)
    assert formats.read(labelled).attributes["instance"].tolist() == list(range(40))


def test_clusters_with_true_classes_cannot_pass_for_true_labels(tmp_path, labelled, clusters):
    formats.write(tmp_path / "copy.ply", formats.read(labelled))
    with pytest.raises(WorkbenchError, match="would be mistaken for"):
        formats.write(tmp_path / "velodyne/0.label", formats.read(tmp_path / "copy.ply"), clusters)


@pytest.mark.parametrize("folder", ["velodyne", "labels"])
def test_an_export_is_read_back_as_clusters_and_not_as_the_truth(
    tmp_path, labelled, clusters, folder
):
    (tmp_path / "labels/0.label").unlink()
    for _ in range(2):
        formats.write(tmp_path / folder / "0.label", formats.read(labelled), clusters)
    fields = formats.read(labelled).attributes
    assert fields.keys() == {"intensity", "cluster"}
    np.testing.assert_array_equal(fields["cluster"], clusters.labels)
