import struct

import pytest

from workbench.core.errors import WorkbenchError

pytestmark = pytest.mark.usefixtures("either_way")

CORNERS = [[1, 0, 0], [0, 2, 0], [0, 0, 3.5]]
FACET = "facet normal 0 0 1\n outer loop\n" + "  VERTEX {} {} {}\n" * 3 + " endloop\nendfacet\n"
FLAT = [value for corner in CORNERS for value in corner]
MESHES = {
    "a.obj": "# v 9 9 9\nvn 0 0 1\nv 1 0 0\n v\t0 2 0 1.0\nvt 0 1\nv 0 \\\n0 3.5 # top\nf 1 2 3\n",
    "a.off": "OFF\n# a triangle\n\n3 1 0\n1 0 0\n\n0 2 0 # second\n0 0 3.5\n3 0 1 2\n",
    "lower.off": "off\n3 1 0\n1 0 0\n0 2 0\n0 0 3.5\n3 0 1 2\n",
    "modelnet.off": "OFF3 1 0\n1 0 0\n0 2 0\n0 0 3.5\n3 0 1 2\n",
    "text.stl": "solid a\n" + FACET.format(*FLAT) * 2 + "endsolid a\n",
    "binary.stl": b"solid".ljust(80) + b"\2\0\0\0" + struct.pack("<12fH", 0, 0, 1, *FLAT, 0) * 2,
}


@pytest.mark.parametrize("name", MESHES)
def test_each_vertex_is_one_point(opened, name):
    assert opened(name, MESHES[name]).xyz.tolist() == CORNERS


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.obj", "v 0 0 0 1 0 0\nv 1 1 1\n"),
        ("a.obj", "v 0 0 0 255 0 0\n"),
        ("a.off", "COFF\n1 0 0\n0 0 0 255 0 0 255\n"),
        ("a.off", "CNOFF\n1 0 0\n0 0 0 0 0 1 1.0 0.0 0.0 1.0\n"),
    ],
)
def test_vertex_colours(opened, name, text):
    assert opened(name, text).colors[0].tolist() == [255, 0, 0]


@pytest.mark.parametrize("name", ["a.off", "text.stl", "binary.stl"])
def test_a_cut_off_mesh_is_refused(opened, name):
    with pytest.raises(WorkbenchError, match="truncated"):
        opened(name, MESHES[name][:-16])


def test_a_bad_vertex_is_reported_with_its_line(opened):
    with pytest.raises(WorkbenchError, match="line 3 has 'two'"):
        opened("a.obj", "o thing\nv 1 2 3\nv 1 two 3\n")
