"""Whatever is written comes back unchanged."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from workbench import formats
from workbench.core.cloud import PointCloud
from workbench.formats.common import kernels
from workbench.formats.common.results import without_result
from workbench.segmentation.model import Segmentation

TYPED = [("a.ply", {}), ("a.pcd", {}), ("a.las", {}), ("a.laz", {}), ("a.npy", {})]
TYPED += [("a.ply", {"ascii": True}), ("a.pcd", {"ascii": True, "label_fields": True})]
TEXT = [("a.csv", {}), ("a.tsv", {}), ("a.xyz", {})]

ODD_NAMES = ["end_header", "a b", "a_b", "höhe\n", "=1+1", 'say "so"', "X", "n" * 70, "_", "rgb_"]
USUAL_NAMES = ["intensity", "Intensity", "classification", "label", "gps_time", "nx", "normal_x"]
NUMBERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]
WORDS = st.text("ab ,;\"'=é#", max_size=6).map(lambda text: f"={text}!")


@st.composite
def exports(draw, typed):
    count = draw(st.integers(1, 6))
    coordinate = st.floats(-1e7, 1e7) | st.floats(width=32) | st.integers(-999, 999)
    xyz = draw(arrays(float, (count, 3), elements=coordinate))
    fields = {}
    for name in draw(st.lists(st.sampled_from(ODD_NAMES + USUAL_NAMES), max_size=4, unique=True)):
        dtype = draw(st.sampled_from([*NUMBERS, "U", *(["?", "f2", "M8[ns]"] if typed else [])]))
        shape = (count, *draw(st.sampled_from([(), (), (3,), *([(1,), (2, 2)] if typed else [])])))
        values = draw(arrays("U8", shape, elements=WORDS) if dtype == "U" else arrays(dtype, shape))
        fields[name if typed else name.strip()] = values
    colors = draw(st.none() | arrays(np.uint8, (count, 3)))
    labels = draw(arrays(np.int32, count, elements=st.integers(-3, 5)))
    palette = draw(arrays(np.uint8, (9, 3)))
    clusters = draw(st.sampled_from([None, Segmentation.of_labels(labels, palette[labels])]))
    return PointCloud(xyz, colors, fields), clusters


def assert_same(found, cloud, clusters, typed=True):
    stored = formats.stored_result(found)
    assert (stored is None) == (clusters is None)
    if clusters:
        np.testing.assert_array_equal(stored.labels, clusters.labels, strict=True)
        np.testing.assert_array_equal(stored.colors, clusters.colors, strict=True)
        np.testing.assert_equal(dict(stored.fields), dict(clusters.fields))
        found = without_result(found)
    np.testing.assert_array_equal(found.xyz, cloud.xyz)
    np.testing.assert_array_equal(found.colors, cloud.colors, strict=True)
    assert found.attributes.keys() == cloud.attributes.keys()
    for name, values in cloud.attributes.items():
        strict = typed and values.dtype.kind != "U"
        np.testing.assert_array_equal(found.attributes[name], values, name, strict=strict)


@pytest.mark.parametrize(("name", "options"), TYPED + TEXT)
@settings(max_examples=40)
@given(data=st.data(), compiled=st.booleans())
def test_any_cloud_comes_back(tmp_path, monkeypatch, name, options, data, compiled):
    monkeypatch.setattr(kernels, "should_use_kernels", lambda size: compiled)
    typed = (name, options) in TYPED
    cloud, clusters = data.draw(exports(typed))
    (path := tmp_path / name).unlink(missing_ok=True)
    formats.write(path, cloud, clusters, **options)
    assert_same(formats.read(path), cloud, clusters, typed)


@pytest.mark.parametrize(("name", "options"), TYPED + TEXT)
def test_exporting_again_replaces_the_result(tmp_path, cloud, clusters, name, options):
    path, typed = tmp_path / name, (name, options) in TYPED
    formats.write(path, cloud, clusters, **options)
    formats.write(path, formats.read(path), **options)
    assert_same(formats.read(path), cloud, clusters, typed)
    other = Segmentation.of_labels(clusters.labels[::-1], clusters.colors[::-1])
    formats.write(path, formats.read(path), other, **options)
    assert_same(formats.read(path), cloud, other, typed)


@pytest.mark.parametrize(("name", "options"), TYPED)
@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_wide_colours_are_handed_on(tmp_path, cloud, clusters, name, options, dtype):
    wide = cloud.colors * np.uint16(256) + 7 if dtype == np.uint16 else cloud.colors / dtype(255)
    cloud = replace(cloud, attributes=dict(zip(("red", "green", "blue"), wide.T, strict=True)))
    for result in (None, clusters):
        formats.write(tmp_path / name, cloud, result, **options)
        assert_same(formats.read(tmp_path / name), cloud, result)


@pytest.mark.parametrize("name", ["a.ply", "a.las", "a.csv"])
def test_a_cluster_field_from_elsewhere_is_not_lost(tmp_path, cloud, clusters, name):
    cloud = replace(cloud, attributes={"cluster": np.arange(40)})
    formats.write(tmp_path / name, cloud)
    found = formats.read(tmp_path / name)
    assert formats.stored_result(found) is None
    formats.write(tmp_path / name, found, clusters)
    assert formats.read(tmp_path / name).attributes["source_cluster"].tolist() == list(range(40))


def test_a_spreadsheet_sees_no_formula(tmp_path):
    fields = {"=A1": np.array(["+cmd", "@x"]), "-b": np.array([-1, -2])}
    formats.write(tmp_path / "a.csv", PointCloud([[1, 2], [3, 4.5]], None, fields))
    assert list(csv.reader((tmp_path / "a.csv").read_text().splitlines())) == [
        ["x", "y", "z", "'=A1", "'-b"],
        ["1.0", "2.0", "0.0", "'+cmd", "-1"],
        ["3.0", "4.5", "0.0", "'@x", "-2"],
    ]


@pytest.mark.parametrize("name", ["a.ply", "a.pcd", "a.csv", "a.las"])
def test_a_cloud_of_many_chunks(tmp_path, name):
    random = np.random.default_rng(0)
    cloud = PointCloud(random.normal(size=(130_000, 3)), None, {"row": np.arange(130_000)})
    formats.write(tmp_path / name, cloud)
    assert_same(formats.read(tmp_path / name), cloud, None, typed=False)


@pytest.mark.parametrize(("name", "options"), TYPED)
def test_one_long_text_does_not_widen_every_row(tmp_path, name, options):
    words = np.array(["oak"] * 999 + ["é" * 400], np.dtypes.StringDType())
    formats.write(tmp_path / name, PointCloud(np.ones((1000, 3)), None, {"note": words}), **options)
    assert formats.read(tmp_path / name).attributes["note"].tolist() == words.tolist()
    assert name == "a.npy" or (tmp_path / name).stat().st_size < 50_000


@pytest.mark.parametrize("name", ["a.ply", "a.pcd"])
@pytest.mark.parametrize("ending", [b"\r", b"\r\n", b"\r\r\n"])
def test_ascii_files_may_have_any_line_ending(tmp_path, opened, cloud, name, ending):
    formats.write(tmp_path / name, cloud, ascii=True)
    found = opened(name, (tmp_path / name).read_bytes().replace(b"\n", ending))
    np.testing.assert_array_equal(found.xyz, cloud.xyz)
