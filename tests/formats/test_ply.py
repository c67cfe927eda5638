import struct

import numpy as np
import plyfile
import pytest

from workbench import formats
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError

XYZ = "property float x\nproperty float y\nproperty float z\n"
ENCODINGS = [{"text": True}, {"byte_order": "<"}, {"byte_order": ">"}]


def save(path, encoding, **elements):
    described = [plyfile.PlyElement.describe(data, name) for name, data in elements.items()]
    plyfile.PlyData(described, **encoding).write(path)
    return path


def lists(name, entries):
    column = np.empty(len(entries), [(name, object)])
    column[name] = [np.array(entry, np.int32) for entry in entries]
    return column


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("faces", [[[0, 1, 2]] * 3, [[0, 1, 2], [0, 1, 2, 0], [1]]])
def test_vertices_are_found_behind_other_elements(tmp_path, either_way, encoding, faces):
    fields = [("Z", "f8"), ("X", "f4"), ("Y", "i2"), ("quality", "f4"), ("label", "u4")]
    vertices = np.array([(0.1, 1.5, 2, 0.3, 4_000_000_000), (7.0, -8, 9, 1, 0)], fields)
    camera = np.zeros(1, [("focal", "f4")])
    elements = {"camera": camera, "face": lists("vertex_indices", faces), "vertex": vertices}
    cloud = formats.read(save(tmp_path / "a.ply", encoding, **elements))
    assert cloud.xyz.tolist() == [[1.5, 2, 0.1], [-8, 9, 7]]
    for name in ("quality", "label"):
        np.testing.assert_array_equal(cloud.attributes[name], vertices[name], strict=True)


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("ascii", b"2 7 8 1 2 3\n1 9 4 5 6\n"),
        ("binary_big_endian", struct.pack(">B2i3fBi3f", 2, 7, 8, 1, 2, 3, 1, 9, 4, 5, 6)),
    ],
)
def test_lists_among_the_vertices_become_fields(opened, encoding, body):
    header = f"ply\nformat {encoding} 1.0\nelement vertex 2\nproperty list uchar int views\n{XYZ}"
    cloud = opened("a.ply", f"{header}end_header\n".encode() + body)
    assert cloud.xyz.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert cloud.attributes["views"].tolist() == [[7, 8], [9, 0]]
    assert cloud.attributes["views_count"].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("kind", "names", "values"),
    [
        ("uchar", "red green blue", "255 51 0"),
        ("uchar", "diffuse_red diffuse_green diffuse_blue", "255 51 0"),
        ("float", "R G B", "1 0.2 0"),
        ("float", "red green blue", "255 51 0"),
        ("ushort", "red green blue", "65535 13107 0"),
        ("ushort", "red green blue", "255 51 0"),
        ("float", "f_dc_0 f_dc_1 f_dc_2", "5 -1.0635 -1.7725"),
    ],
)
def test_colours_of_every_kind(opened, kind, names, values):
    channels = "".join(f"property {kind} {name}\n" for name in names.split())
    text = f"ply\nformat ascii 1.0\nelement vertex 1\n{XYZ}{channels}end_header\n0 0 0 {values}\n"
    assert opened("a.ply", text).colors.tolist() == [[255, 51, 0]]


def test_untidy_headers(opened):
    header = f"ply\nformat binary_little_endian 1.0\nMade by Blender\n\nelement vertex 1\n{XYZ}"
    header = f"{header}property bool seen\nend_header\n".replace("\n", "\r\n")
    body = b"\n\0\x80?" + struct.pack("<2f?", 2, 3, True)  # The data begins with a newline.
    cloud = opened("a.ply", header.encode() + body)
    assert cloud.xyz.tolist() == [list(struct.unpack_from("<3f", body))]
    assert cloud.attributes["seen"].tolist() == [1]


@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian"])
def test_a_huge_claim_is_refused_without_allocating(opened, encoding):
    header = f"ply\nformat {encoding} 1.0\nelement vertex {10**15}\n{XYZ}end_header\n"
    with pytest.raises(WorkbenchError, match=r"declares 1,000,000,000,000,000 points but holds 1$"):
        opened("a.ply", header + "1.0 2.0 3.0\n")


def test_the_export_has_the_documented_layout(tmp_path, cloud, clusters):
    formats.write(tmp_path / "a.ply", cloud, clusters)
    file = plyfile.PlyData.read(tmp_path / "a.ply")
    data = file["vertex"].data
    assert not file.text
    assert data.dtype.descr == [
        *[(axis, "<f8") for axis in "xyz"],
        *[(channel, "|u1") for channel in ("red", "green", "blue")],
        ("scalar_cluster", "<i4"),
        ("cluster_probability", "<f8"),
        *[(f"source_{channel}", "|u1") for channel in ("red", "green", "blue")],
        ("intensity", "<f8"),
        ("label", "<i4"),
    ]
    assert data[["x", "y", "z"]].tolist() == list(map(tuple, cloud.xyz))
    assert data["scalar_cluster"].tolist() == clusters.labels.tolist()
    assert data["green"].tolist() == clusters.colors[:, 1].tolist()
    assert data["source_green"].tolist() == cloud.colors[:, 1].tolist()


def test_coordinates_are_floats_where_that_loses_nothing(tmp_path):
    formats.write(tmp_path / "a.ply", PointCloud([[0.5, np.nan, np.float32(0.1)]]))
    assert plyfile.PlyData.read(tmp_path / "a.ply")["vertex"]["x"].dtype == np.float32


def test_label_fields_for_pcl_and_meshlab(tmp_path, cloud, clusters):
    formats.write(tmp_path / "a.ply", cloud, clusters, label_fields=True)
    data = plyfile.PlyData.read(tmp_path / "a.ply")["vertex"].data
    assert (data["label"].dtype, data["quality"].dtype) == (np.uint32, np.float32)
    assert data["label"][:7].tolist() == [0, 0, 0, 1, 2, 3, 4]
    assert data["quality"].tolist() == clusters.labels.tolist()
    again = formats.read(tmp_path / "a.ply")
    assert again.attributes["label"].tolist() == cloud.attributes["label"].tolist()
    assert "quality" not in again.attributes


def test_no_property_has_a_type_that_other_programs_reject(tmp_path):
    fields = {"time": np.array([2**62 + 1]), "count": np.array([5]), "ring": np.int16([-1])}
    formats.write(tmp_path / "a.ply", PointCloud([[0, 0, 0]], None, fields))
    data = plyfile.PlyData.read(tmp_path / "a.ply")["vertex"].data
    assert data[["time_0", "time_1", "count", "ring"]].tolist() == [(1, 2**30, 5, -1)]
    assert {data.dtype[name].str for name in data.dtype.names[3:]} == {"<i4"}
