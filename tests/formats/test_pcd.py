import struct

import numpy as np
import pytest

from workbench import formats
from workbench.core.errors import WorkbenchError

pytestmark = pytest.mark.usefixtures("either_way")

HEADER = """# .PCD v0.7
VERSION .7
FIELDS  X Y Z _ rgba _ histogram time
SIZE 8 8 8 1 4 1 2 8
TYPE F F F U U U I U \r
COUNT 1 1 1 3 1 0 2 1
WIDTH 1
HEIGHT 2
VIEWPOINT 1 2 3 0 1 0 0
POINTS 2
DATA {}
"""
ROWS = [
    (596648.123, 5243620.456, 7.0, 0x80FF3300, -1, 2, 2**64 - 1),
    (np.nan, np.nan, np.nan, 0xFF010203, 3, 4, 5),
]


def compressed(data):
    """LZF that only quotes."""
    runs = (data[start : start + 32] for start in range(0, len(data), 32))
    packed = b"".join(bytes([len(run) - 1]) + run for run in runs)
    return struct.pack("<II", len(packed), len(data)) + packed


def body(encoding):
    if encoding == "ascii":
        return "".join(" ".join(map(str, row)) + "\n" for row in ROWS).encode()
    if encoding == "binary":
        return b"".join(struct.pack("<3d3xI2hQ", *row) for row in ROWS)
    x, y, z, rgba, first, second, time = zip(*ROWS, strict=True)
    histograms = (first[0], second[0], first[1], second[1])
    return compressed(struct.pack("<6d2I4h2Q", *x, *y, *z, *rgba, *histograms, *time))


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_every_encoding_gives_the_same_cloud(opened, encoding):
    cloud = opened("a.pcd", HEADER.format(encoding).encode() + body(encoding))
    np.testing.assert_array_equal(cloud.xyz, [row[:3] for row in ROWS])
    assert cloud.colors.tolist() == [[255, 51, 0], [1, 2, 3]]
    assert {name: (each.dtype, each.tolist()) for name, each in cloud.attributes.items()} == {
        "histogram": (np.int16, [[-1, 2], [3, 4]]),
        "time": (np.uint64, [2**64 - 1, 5]),
        "alpha": (np.uint8, [128, 255]),
    }
    assert cloud.source.grid == (2, 1)


def test_an_export_stays_organised_and_keeps_the_viewpoint(opened, tmp_path):
    formats.write(
        tmp_path / "b.pcd", opened("a.pcd", HEADER.format("ascii") + body("ascii").decode())
    )
    assert b"WIDTH 1\nHEIGHT 2\nVIEWPOINT 1 2 3 0 1 0 0\n" in (tmp_path / "b.pcd").read_bytes()


@pytest.mark.parametrize(
    "header",
    ["COLUMNS x y z\nPOINTS 1", "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 0 0 0\nWIDTH 1"],
)
def test_old_headers(opened, header):
    assert opened("a.pcd", f"{header}\nDATA ascii\n1 2 3\n").xyz.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("spelled", ["2.3438e-38", "16725760"])
def test_packed_colour_in_text_as_a_float_or_as_its_bits(opened, spelled):
    colors = opened("a.pcd", f"FIELDS x y rgb\nPOINTS 1\nDATA ascii\n1 2 {spelled}\n").colors
    assert colors[0, :2].tolist() == [255, 55]


def test_repeats_in_compressed_data_may_overlap(opened):
    header = b"FIELDS x y\nPOINTS 34\nDATA binary_compressed\n"
    # One float, 264 bytes repeated from 4 back, and then 4 more.
    packed = b"\x03" + struct.pack("<f", 1.5) + b"\xe0\xff\x03" + b"\x40\x03"
    sizes = struct.pack("<II", len(packed), 272)
    assert opened("a.pcd", header + sizes + packed).xyz.tolist() == [[1.5, 1.5, 0]] * 34
    with pytest.raises(WorkbenchError, match="compressed data is damaged"):
        opened("a.pcd", header + sizes + packed.replace(b"\xff\x03", b"\xff\x09"))


def test_compressed_data_cannot_claim_more_than_it_could_hold(opened):
    header = b"FIELDS x y\nPOINTS 500000000\nDATA binary_compressed\n"
    with pytest.raises(WorkbenchError, match="not the 500,000,000 points"):
        opened("a.pcd", header + struct.pack("<II", 2, 4_000_000_000) + b"\0\0")


@pytest.mark.parametrize(
    ("size", "kind", "red", "none"),
    [(4, "F", "16711680", "nan"), (4, "U", "16711680", "nan"), (8, "F", "2.341805152e-38", "0")],
)
def test_packed_colours_as_text(opened, size, kind, red, none):
    header = f"FIELDS x y z rgb\nSIZE 4 4 4 {size}\nTYPE F F F {kind}\nPOINTS 2\nDATA ascii\n"
    cloud = opened("a.pcd", f"{header}1 2 3 {red}\nnan nan nan {none}\n")
    assert cloud.colors.tolist() == [[255, 0, 0], [0, 0, 0]]
