"""The names and classes of clusters reach every export that can hold them, and come back."""

import csv
import json
import tracemalloc
from dataclasses import replace
from urllib.parse import unquote

import laspy
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import workbench as wb
from workbench import formats
from workbench.core.cloud import PointCloud
from workbench.formats.common import kernels
from workbench.segmentation.model import Segmentation

NAMES = ["a.ply", "a.pcd", "a.las", "a.laz", "a.npy", "a.csv", "a.tsv", "a.xyz"]
EXPORTS = [(name, {}) for name in NAMES] + [(name, {"ascii": True}) for name in NAMES[:2]]
AWKWARD = ["", "007", "1", "nan", "-", "=1+1", "'=x", " a ", "a\r\n#b\n\n", "\0", "50%41", "行道树"]
AWKWARD += ['say "so", then', "a;1;2;3;4;5", "POINT (1 2)", "Total", "\u3000", "end_header", "#"]
TEXTS = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=8), min_size=3, max_size=3)


def annotated(labels, names=(), classes=()):
    """The texts are in the order of the labels, which may have gaps."""
    labels = np.asarray(labels, np.int32)
    clusters = Segmentation.of_labels(labels, np.full((len(labels), 3), 7, np.uint8))
    ids = np.unique(clusters.ids[labels >= 0])
    for column, texts in ("name", names), ("class", classes):
        if len(texts):
            values = np.full(clusters.id_count, "", object)
            values[ids] = texts
            clusters = clusters.with_column(column, values)
    return clusters


def points(count):
    return PointCloud(np.random.default_rng(0).normal(size=(count, 3)).round(3))


def texts_of(cloud, field):
    return cloud.attributes[field].tolist() if field in cloud.attributes else [""] * len(cloud)


def assert_has(cloud, clusters):
    """Both as fields of the points and as columns of the clusters."""
    stored = formats.stored_result(cloud)
    assert stored.labels.tolist() == clusters.labels.tolist()
    assert not stored.fields
    for column in ("name", "class"):
        expected = [clusters.text_of(column, each) for each in clusters.ids]
        assert texts_of(cloud, f"cluster_{column}") == expected
        assert [stored.text_of(column, each) for each in stored.ids] == expected


@pytest.mark.parametrize(("name", "options"), EXPORTS)
@settings(max_examples=25)
@given(names=TEXTS, classes=TEXTS, top=st.sampled_from([4, 2**31 - 1]), compiled=st.booleans())
@example(names=["a;1;2;3;4;5"] * 3, classes=["1", "2", "3"], top=4, compiled=True)
def test_any_text_comes_back(tmp_path, monkeypatch, name, options, names, classes, top, compiled):
    monkeypatch.setattr(kernels, "should_use_kernels", lambda size: compiled)
    clusters, cloud = annotated([2, -1, top, 0, 2, -2, -3, top], names, classes), points(8)
    formats.write(tmp_path / name, cloud, clusters, **options)
    found, direct = formats.read(tmp_path / name), formats.with_result(cloud, clusters)
    assert_has(found, clusters)
    assert_has(direct, clusters)
    assert found.attributes.keys() == direct.attributes.keys()


@pytest.mark.parametrize("name", NAMES)
def test_converting_keeps_them_and_a_new_result_replaces_them(tmp_path, name):
    clusters = annotated(np.arange(len(AWKWARD)), AWKWARD, AWKWARD[::-1])
    formats.write(first := tmp_path / name, points(len(AWKWARD)), clusters)
    for other in NAMES:
        formats.write(tmp_path / f"b{other}", formats.read(first))
        assert_has(formats.read(tmp_path / f"b{other}"), clusters)
    formats.write(first, formats.read(first), plain := annotated(clusters.labels))
    assert_has(formats.read(first), plain)


@pytest.mark.parametrize("name", NAMES)
def test_a_selection_holds_only_its_own(tmp_path, name):
    clusters, cloud = annotated([0, 1, 2, 1], ["secret", "b", ""], ["car", "tree", ""]), points(4)
    rows = np.array([1, 3])
    formats.write(path := tmp_path / name, cloud.take(rows), clusters.take(rows))
    assert_has(formats.read(path), clusters.take(rows))
    assert b"secret" not in path.read_bytes()
    rows = np.array([2])
    formats.write(path, cloud.take(rows), clusters.take(rows))
    formats.write(plain := tmp_path / f"b{name}", cloud.take(rows), annotated([2]))
    assert path.read_bytes() == plain.read_bytes()


@pytest.mark.parametrize("name", NAMES)
def test_files_per_cluster_each_have_their_own_and_merge(tmp_path, name):
    clusters = annotated([0, 1, 5, -1], ["a;1;2;3;4;5", "", "c"], ["tree", "car", ""])
    formats.write(tmp_path / name, points(4), clusters, per_cluster=True)
    paths = formats.list_folder(tmp_path / "a_clusters")
    for row, path in enumerate(paths):
        assert_has(formats.read(path), clusters.take(np.array([row])))
    assert texts_of(formats.read(paths), "source_cluster_class") == ["tree", "car", "", ""]
    if name == "a.las":
        assert [laspy.read(path).cluster_class[0] for path in paths] == [2, 1, 0, 0]


@pytest.mark.parametrize("name", NAMES)
def test_merged_exports_keep_each_point_its_own(tmp_path, name):
    paths = [tmp_path / each for each in ("1.ply", "2.csv", "3.las")]
    formats.write(paths[0], points(2), annotated([0, 1], ["A", "B"], ["car", "tree"]))
    formats.write(paths[1], points(2), annotated([0, 1], ["C", ""], ["tree", "wall"]))
    formats.write(paths[2], points(2), annotated([0, 1]))
    merged = formats.read(paths)
    formats.write(tmp_path / name, merged, annotated([0] * 6, ["all"], ["street"]))
    for cloud in merged, formats.read(tmp_path / name):
        assert texts_of(cloud, "source_cluster_class") == ["car", "tree", "tree", "wall", "", ""]
        assert texts_of(cloud, "source_cluster_name") == ["A", "B", "C", "", "", ""]


@pytest.mark.parametrize("name", NAMES)
def test_a_long_name_is_stored_once(tmp_path, name):
    cloud, path = points(20_000), tmp_path / name
    formats.write(path, cloud, annotated(np.zeros(len(cloud)), ["n"]))
    formats.read(path)
    size = path.stat().st_size
    tracemalloc.start()
    formats.write(path, cloud, annotated(np.zeros(len(cloud)), ["n" * 10_000]))
    assert formats.stored_result(formats.read(path)).text_of("name", 0) == "n" * 10_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert path.stat().st_size < size + 11_000
    assert peak < 40e6  # A name for each point would take 200 MB.


@pytest.mark.parametrize("name", ["a.ply", "a.las", "a.csv", "a.xyz"])
def test_a_hundred_thousand_clusters(tmp_path, name):
    texts = [f"树 {number}" for number in range(100_000)]
    formats.write(tmp_path / name, points(len(texts)), annotated(range(len(texts)), texts, texts))
    stored = formats.stored_result(formats.read(tmp_path / name))
    assert stored.columns["name"].tolist() == stored.columns["class"].tolist() == texts


def test_other_programs_see_text_in_csv_and_numbers_elsewhere(tmp_path):
    clusters = annotated([0, 1, 0, -1], ["=A1", ""], ['tree, "old"', "car"])
    for name in ("a.csv", "a.npy", "a.xyz"):
        formats.write(tmp_path / name, points(4), clusters)
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [row["cluster_class"] for row in rows] == ['tree, "old"', "car", 'tree, "old"', ""]
    assert [row["cluster_name"] for row in rows] == ["'=A1", "", "", ""]
    assert np.load(tmp_path / "a.npy")["cluster_class"].tolist() == [2, 1, 2, 0]
    assert np.loadtxt(tmp_path / "a.xyz")[:, 4].tolist() == [2, 1, 2, 0]
    comment = (tmp_path / "a.xyz").read_text().splitlines()[0].removeprefix("# workbench ")
    legend = json.loads(unquote(comment))["legends"]["cluster_class"]
    assert legend == {"1": "car", "2": 'tree, "old"'}


def test_classes_that_another_program_has_edited_are_not_lost(tmp_path):
    formats.write(path := tmp_path / "a.las", points(4), annotated([0, 0, 0, 1], (), ["a", "b"]))
    edited = laspy.read(path)
    edited.cluster_class[:] = [1, 1, 2, 9]
    edited.write(path)
    found = formats.read(path)
    assert texts_of(found, "cluster_class") == ["a", "a", "a", "9"]
    assert texts_of(found, "source_cluster_class") == ["a", "a", "b", "9"]


@pytest.mark.parametrize("name", ["a.ply", "a.csv"])
def test_a_field_of_the_same_name_from_elsewhere_stays_apart(tmp_path, name):
    cloud = replace(points(2), attributes={"cluster_class": np.array([5, 6])})
    clusters = annotated([0, 1], (), ["a", "b"])
    formats.write(tmp_path / name, cloud, clusters)
    for found in formats.read(tmp_path / name), formats.with_result(cloud, clusters):
        assert_has(found, clusters)
        assert found.attributes["source_cluster_class"].tolist() == [5, 6]


@pytest.mark.parametrize("is_merged", [False, True])
def test_tiles_replace_the_classes_of_an_export_but_keep_merged_ones(tmp_path, is_merged):
    labels = np.arange(3000) // 100
    clusters = annotated(labels, [f"n{n}" for n in range(30)], ["car", "tree", ""] * 10)
    formats.write(path := tmp_path / "a.ply", points(len(labels)), clusters)
    if is_merged:
        formats.write(path, formats.read([path, path]))
    wb.run_tiled(wb.DBSCAN(eps=0.05), path, tmp_path / "out.laz", tile_points=1000)
    before, after = formats.read(path), formats.read(tmp_path / "out.laz")
    assert not {"cluster_class", "cluster_name"} & after.attributes.keys()
    for field in "source_cluster_class", "source_cluster_name":
        assert texts_of(after, field) == texts_of(before, field)
