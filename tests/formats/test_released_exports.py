"""Exports as the first release wrote them, with comments of version 1, open whole."""

import json
import struct
from urllib.parse import quote

import laspy
import numpy as np
import pyproj
import pytest

from tests.formats.las_files import wkt
from workbench import formats

LABELS, SHOWN = [0, -1], [[76, 155, 232], [9, 9, 9]]
FIELDS = {
    "a_b": {"name": "a b", "dtype": "<i8", "stored_as": "words"},
    "code": {"name": "code", "dtype": "<U2", "stored_as": "utf-8"},
    "2x": {"name": "2x", "dtype": "|b1"},
}
EXPECTED = {"a b": [2**32 + 1, 5], "code": ["ab", "é"], "2x": [True, False]}
COLUMNS = {"a_b[0]": [1, 5], "a_b[1]": [1, 0], "code[0]": [97, 195], "code[1]": [98, 169]}
COLUMNS |= {"2x": [1, 0]}
OWN_COLORS = [[1, 2, 3], [4, 5, 6]]


def comments(notes):
    text = quote(json.dumps(notes, separators=(",", ":")), safe='{}[]":,/()<>')
    return [f"workbench {text[start : start + 200]}" for start in range(0, len(text), 200)]


def ply(path, xyz, notes):
    notes = notes | {"painted": True, "source_colors": True}
    notes["fields"] = FIELDS | {"scalar_cluster": {"name": "cluster", "dtype": "<i4"}}
    properties = ["double x", "double y", "double z", "uchar red", "uchar green", "uchar blue"]
    properties += ["int scalar_cluster", *(f"uchar source_{c}" for c in ("red", "green", "blue"))]
    properties += [f"{'int' if name[0] == 'a' else 'uchar'} {name}" for name in COLUMNS]
    lines = ["ply", "format binary_little_endian 1.0", *(f"comment {c}" for c in comments(notes))]
    lines += ["element vertex 2", *(f"property {each}" for each in properties), "end_header\n"]
    rows = (
        struct.pack("<3d3Bi3B2i3B", *xyz[n], *SHOWN[n], LABELS[n], *OWN_COLORS[n], *rest)
        for n, rest in enumerate(zip(*COLUMNS.values(), strict=True))
    )
    path.write_bytes("\n".join(lines).encode() + b"".join(rows))


def pcd(path, xyz, notes):
    notes = notes | {"fields": FIELDS, "painted": True, "source_colors": True}
    lines = [*(f"# {each}" for each in comments(notes)), "VERSION 0.7"]
    lines += ["FIELDS x y z rgb cluster source_red source_green source_blue a_b code 2x"]
    lines += ["SIZE 8 8 8 4 4 1 1 1 4 1 1", "TYPE F F F F I U U U I U U"]
    lines += ["COUNT 1 1 1 1 1 1 1 1 2 2 1", "WIDTH 2", "HEIGHT 1", "VIEWPOINT 0 0 0 1 0 0 0"]
    rows = (
        struct.pack("<3d3Bxi3B2i3B", *xyz[n], *SHOWN[n][::-1], LABELS[n], *OWN_COLORS[n], *rest)
        for n, rest in enumerate(zip(*COLUMNS.values(), strict=True))
    )
    path.write_bytes("\n".join([*lines, "POINTS 2", "DATA binary\n"]).encode() + b"".join(rows))


def las(path, xyz, notes):
    header = laspy.LasHeader(version="1.4", point_format=7)
    header.global_encoding.wkt = True
    header.scales, header.offsets = np.full(3, 0.001), np.round(xyz[0])
    fillers = list(header.point_format.dimension_names)[3:]
    notes = notes | {"fields": FIELDS, "fillers": fillers, "decimals": 3}
    notes["palette"] = bytes([0] * 6 + SHOWN[1] + SHOWN[0]).hex()
    text = "".join(f"{each}\n" for each in comments(notes))
    header.vlrs.extend(wkt(pyproj.CRS(notes["crs"]).to_wkt("WKT1_GDAL")) if "crs" in notes else [])
    header.vlrs.append(laspy.VLR("workbench", 1, "How to restore the fields", text.encode()))
    extras = {"cluster": LABELS} | COLUMNS
    types = ("i4" if name[0] == "a" or name == "cluster" else "u1" for name in extras)
    header.add_extra_dims(list(map(laspy.ExtraBytesParams, extras, types)))
    data = laspy.LasData(header)
    data.x, data.y, data.z = np.transpose(xyz)
    data.red, data.green, data.blue = np.transpose(OWN_COLORS) * 257
    data.return_number[:] = data.number_of_returns[:] = 1
    for name, values in extras.items():
        data[name] = values
    data.write(path)


@pytest.mark.parametrize(
    ("write", "name"), [(ply, "a.ply"), (pcd, "a.pcd"), (las, "a.las"), (las, "a.laz")]
)
@pytest.mark.parametrize(
    ("xyz", "code", "notes", "distance"),
    [
        ([[0.637, 0, 0], [3.637, 4, 0]], None, {}, 5),
        ([[5e5, 4e6, 0], [5e5 + 3, 4e6, 4]], 26915, {"unit": "ft"}, 5),
        (
            [[5e5, 4e6, 0], [5e5, 4e6, 10]],
            26915,
            {"unit": "m", "frame": {"vertical": 0.3048}},
            3.048,
        ),
        ([[1e6, 8_399_738, 0], [1_000_600, 8_399_738, 0]], 3857, {"unit": "m"}, 300.75),
        ([[8.5, 0, 0], [8.501, 0, 0]], 4326, {"unit": "m", "frame": {"origin": [8.5, 0]}}, 111.32),
    ],
)
def test_a_released_export_opens_whole(tmp_path, write, name, xyz, code, notes, distance):
    write(tmp_path / name, xyz, notes | ({"crs": pyproj.CRS(code).to_wkt()} if code else {}))
    cloud = formats.read(tmp_path / name)
    stored = formats.stored_result(cloud)
    assert (stored.labels.tolist(), stored.colors.tolist()) == (LABELS, SHOWN)
    assert (cloud.xyz.tolist(), cloud.colors.tolist()) == (xyz, OWN_COLORS)
    assert {n: v.tolist() for n, v in cloud.attributes.items() if "cluster" not in n} == EXPECTED
    assert cloud.source.unit == notes.get("unit", "")
    assert cloud.source.crs_name == (pyproj.CRS(code).name if code else "")
    assert np.linalg.norm(np.subtract(*cloud.positions)) == pytest.approx(distance, rel=1e-4)
