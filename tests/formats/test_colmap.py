import struct

import pytest

from workbench.core.errors import WorkbenchError

pytestmark = pytest.mark.usefixtures("either_way")

POINTS = [
    (7, 0.25, -1.5, 3.0, 200, 100, 0, 0.5, [1, 2, 3, 4]),
    (2, 1.0, 2.0, -0.125, 1, 2, 3, -1.0, []),
    (90, 4.5, 5.5, 6.5, 9, 9, 9, 1.25, [5, 6] * 3000),
]
HEADER = """# 3D point list with one line of data per point:
#   POINT3D_ID, X, Y, Z, R, G, B, ERROR, TRACK[] as (IMAGE_ID, POINT2D_IDX)
# Number of points: 3, mean track length: 1000.67
"""
ROWS = "".join(" ".join(map(str, [*fixed, *track])) + "\n" for *fixed, track in POINTS)
BINARY = struct.pack("<Q", 3) + b"".join(
    struct.pack(f"<Q3d3BdQ{len(track)}I", *fixed, len(track) // 2, *track)
    for *fixed, track in POINTS
)


@pytest.mark.parametrize(
    ("name", "content"),
    [("model.txt", HEADER + ROWS), ("points3D.txt", ROWS), ("model.bin", BINARY)],
    ids=["text", "no header", "binary"],
)
def test_each_point_keeps_its_colour_error_and_track_length(opened, name, content):
    cloud = opened(name, content)
    assert cloud.xyz.tolist() == [list(point[1:4]) for point in POINTS]
    assert cloud.colors.tolist() == [list(point[4:7]) for point in POINTS]
    assert {name: values.tolist() for name, values in cloud.attributes.items()} == {
        "point3d_id": [7, 2, 90],
        "error": [0.5, -1, 1.25],
        "track_length": [2, 0, 3000],
    }


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("points3D.bin", BINARY[:-8], "truncated"),
        ("points3D.bin", BINARY[:70], "truncated"),
        ("points3D.txt", HEADER + ROWS.split("\n")[0], "declares 3 points but holds 1"),
        ("images.txt", "#   IMAGE_ID, QW, QX, QY, QZ, TX\n1 0.5 0.5 0.5 0.5 2\n", "points3D.txt"),
    ],
    ids=range(4),
)
def test_other_and_broken_files_are_refused(opened, name, content, cause):
    with pytest.raises(WorkbenchError, match=cause):
        opened(name, content)
