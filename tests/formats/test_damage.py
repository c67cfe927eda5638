"""A damaged file gives the right points or one line of error: nothing else, and no hang."""

import io
import os
import random
import re
import struct

import numpy as np
import pytest
from PIL import Image

from workbench import formats
from workbench.core.errors import WorkbenchError
from workbench.formats.common import kernels

ROUNDS = int(os.environ.get("WORKBENCH_MUTATIONS", "120"))
POSE = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n5 5 5 1\n"
ROWS = "".join(f"{n}.5 {n * n}.25 -{n}.75 0.5 9 80 200\n" for n in range(6))
PLY = "element face 2\nproperty list uchar int v\nelement vertex 1\nproperty float x\n"
PLY += "property list char short seen\nproperty float y\nend_header\n"
LZF = b"\x03\0\0\xc0?\xe0\xff\x03\x40\x03"
TRIANGLE = struct.pack("<12fH", *range(12), 0)


def saved(save):
    save(stream := io.BytesIO())
    return stream.getvalue()


MADE_ELSEWHERE = {
    "lists.ply": f"ply\nformat ascii 1.0\n{PLY}1 0\n2 0 0\n1.5 2 7 8 2.5\n",
    "binary lists.ply": f"ply\nformat binary_big_endian 1.0\n{PLY}".encode()
    + struct.pack(">BiB2ifb2hf", 1, 0, 2, 0, 0, 1.5, 2, 7, 8, 2.5),
    "lzf.pcd": b"FIELDS x y\nPOINTS 34\nDATA binary_compressed\n\n\0\0\0\x10\x01\0\0" + LZF,
    "survey.csv": 'Site 7\nNo;East;North;Code\n1;1.000,5;2,5;"a;b"\n2;3,5;4,5;\n3;5,5;6,5;oak\n',
    "a.pts": f"6\n{ROWS}6\n{ROWS}",
    "a.ptx": f"2\n3\n{POSE}{ROWS}" * 2,
    "a.off": f"COFF\n6 1 0\n{ROWS}3 0 1 2\n",
    "a.obj": "".join(f"v {row}\n" for row in ROWS.splitlines()),
    "text.stl": "solid\nvertex 1 2 3\nvertex 4 5 6\nvertex 7 8 9\nendsolid\n",
    "binary.stl": bytes(80) + b"\2\0\0\0" + TRIANGLE * 2,
    "a.bin": np.float32([[n, 50 + n, -2, 0.5] for n in range(90)]).tobytes(),
    "a.npz": saved(lambda file: np.savez(file, xyz=np.eye(3), label=[1, 2, 3])),
    "a.png": saved(lambda file: Image.new("RGB", (9, 7), "red").save(file, "PNG")),
}
EXPORTS = ["a.ply", "ascii.ply", "a.pcd", "ascii.pcd", "a.las", "a.laz", "a.csv", "a.xyz", "a.npy"]


@pytest.fixture(params=[*MADE_ELSEWHERE, *EXPORTS])
def sample(request, tmp_path, cloud, clusters):
    path = tmp_path / request.param
    if (content := MADE_ELSEWHERE.get(request.param)) is None:
        formats.write(path, cloud, clusters, ascii="ascii" in request.param)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def outcome(path, content):
    path.unlink()
    path.write_bytes(content)
    try:
        return formats.read(path)
    except WorkbenchError as error:
        message = str(error)
    assert message.startswith(f"Cannot read {path.name}: ")
    assert message.isprintable()
    return None


def mutated(content, chance):
    """Most changes go to the header, and many to its numbers."""
    at = chance.randrange(min(len(content), chance.choice([120, 500, len(content)])))
    numbers = list(re.finditer(rb"\d+", content[:800]))
    if numbers and chance.random() < 0.3:
        start, end = chance.choice(numbers).span()
        number = chance.choice([b"0", b"-1", b"1", b"3", b"1e999", b"nan", b"9" * 10, b"9" * 400])
        return content[:start] + number + content[end:]
    filler = chance.choice([chance.randbytes(1), b"\xff" * 4, b"\0", b"\n", b" ", b'"', b",", b""])
    return content[:at] + filler + content[at + chance.choice([0, 1, *[len(filler)] * 3]) :]


def test_a_cut_off_file_gives_no_wrong_point(sample):
    content, whole = sample.read_bytes(), formats.read(sample).xyz
    is_text = b"\0" not in content
    counts_its_points = sample.suffix not in (".csv", ".xyz", ".obj", ".bin", ".pts", ".ptx")
    for size in random.Random(0).sample(range(len(content)), min(ROUNDS // 2, len(content))):
        if (cloud := outcome(sample, content[:size])) is not None:
            assert len(cloud) == len(whole) or not counts_its_points
            # A last number that has lost some digits is still a number.
            sure = len(cloud) - is_text
            if len(cloud) > 8 or sample.suffix != ".bin":  # Too few floats do not show their width.
                np.testing.assert_array_equal(cloud.xyz[:sure], whole[:sure])


def test_a_changed_file_is_read_or_refused(sample):
    content, chance = sample.read_bytes(), random.Random(1)
    refusals = sum(outcome(sample, mutated(content, chance)) is None for _ in range(ROUNDS))
    assert refusals > 0


@pytest.mark.parametrize("sample", ["survey.csv", "a.xyz", "a.obj", "lzf.pcd"], indirect=True)
def test_the_kernels_agree_with_the_definition_on_damaged_files(sample, monkeypatch):
    content, chance = sample.read_bytes(), random.Random(2)
    for _ in range(ROUNDS // 2):
        changed, results = mutated(content, chance), []
        for compiled in (False, True):
            monkeypatch.setattr(kernels, "should_use_kernels", lambda size, answer=compiled: answer)
            cloud = outcome(sample, changed)
            results.append(cloud and (cloud.xyz, cloud.colors, dict(cloud.attributes)))
        np.testing.assert_equal(*results)


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("name", ["a.ply", "a.pcd"])
def test_a_header_that_counts_too_few_points_is_refused(opened, tmp_path, cloud, name, as_text):
    formats.write(tmp_path / name, cloud, ascii=as_text)
    content = (tmp_path / name).read_bytes()
    assert len(opened(name, content + b"\r\n")) == 40
    for keyword in (b"vertex", b"WIDTH", b"POINTS"):
        content = content.replace(keyword + b" 40", keyword + b" 39")
    with pytest.raises(WorkbenchError, match="more data than the 39 points"):
        opened(name, content)


def mesh(kind, vertices, claimed):
    """Three triangles after vertices of four values, which is as wide as a triangle's row."""
    faces = [[3, 0, 1, 2], [3, 1, 2, 3], [3, 2, 3, 4]]
    rows = "".join(" ".join(map(str, row)) + "\n" for row in vertices + faces) + "\n# the end\n"
    if kind == "off":
        return "a.off", f"OFF\n{claimed} 3 0\n{rows}"
    properties = "".join(f"property float {name}\n" for name in "xyzi")
    header = f"ply\nformat {kind} 1.0\nelement vertex {claimed}\n{properties}"
    header += "element face 3\nproperty list uchar int vertex_indices\nend_header\n"
    if kind == "ascii":
        return "a.ply", header + rows
    triangles = b"".join(struct.pack("<B3i", *face) for face in faces)
    return "a.ply", header.encode() + np.array(vertices, "<f4").tobytes() + triangles


@pytest.mark.parametrize("step", [1, 0.75], ids=["whole", "fractions"])
@pytest.mark.parametrize("kind", ["ascii", "binary_little_endian", "off"])
def test_a_mesh_that_miscounts_its_vertices_is_refused(opened, kind, step):
    vertices = [[n * step, n + step, 2 * n, 9] for n in range(5)]
    assert opened(*mesh(kind, vertices, 5)).xyz.tolist() == [row[:3] for row in vertices]
    for claimed in (3, 4, 6, 7):
        with pytest.raises(WorkbenchError, match=f"declares {claimed} vertices.* room for 5$"):
            opened(*mesh(kind, vertices, claimed))
