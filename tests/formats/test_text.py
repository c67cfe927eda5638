import numpy as np
import pytest

from workbench import formats
from workbench.core.errors import WorkbenchError
from workbench.formats.common import lines

pytestmark = pytest.mark.usefixtures("either_way")

XYZ = [[1.5, 2.25, 3.0], [-4.0, 5000.5, 6.75]]

SPELLINGS = {
    "commas": "1.5,2.25,3\n-4,5000.5,6.75\n",
    "commas and spaces": "1.5, 2.25, 3\n-4, 5000.5, 6.75",
    "spaces": "  1.5   2.25 3 \n -4 5000.5\t6.75\n",
    "tabs": "1.5\t2.25\t3\r\n-4\t5000.5\t6.75\r\n",
    "aligning tabs": "1.5\t\t2.25\t\t3\n-4\t\t5000.5\t6.75\n",
    "carriage returns": "1.5 2.25 3\r-4 5000.5 6.75\r",
    "semicolons": "x;y;z\n1,5;2,25;3\n-4;5000,5;6,75\n",
    "spaces and decimal commas": "1,5 2,25 3\n-4 5000,5 6,75\n",
    "quoted decimal commas": '"1,5","2,25",3\n-4,"5000,5","6,75"\n',
    "thousands": 'x,y,z\n1.5,2.25,3\n-4,"5,000.50",6.75\n',
    "German thousands": "x;y;z\n1,5;2,25;3\n-4;5.000,5;6,75\n",
    "quotes": '"X","Y","Z"\n"1.5","2.25","3"\n"-4","5000.5","6.75"\n',
    "byte-order mark": "\ufeffx,y,z\n1.5,2.25,3\n-4,5000.5,6.75\n",
    "UTF-16": "x\ty\tz\n1.5\t2.25\t3\n-4\t5000.5\t6.75\n".encode("utf-16"),
    "comments": "# made on 1 2 2020\n1.5 2.25 3 # first\n// 7 8 9\n-4 5000.5 6.75\n",
    "header in a comment": "# z y x\n3,2.25,1.5\n6.75,5000.5,-4\n",
    "title": "Survey of 3 May 2020\n\nX,Y,Z\n1.5,2.25,3\n-4,5000.5,6.75\n",
    "title without a header": "Scan 2020 05\n1.5 2.25 3\n-4 5000.5 6.75\n",
    "title of three words": "Point cloud data\n1.5 2.25 3\n-4 5000.5 6.75\n",
    "x and y in a sentence": "# x, y in metres\n1.5 2.25 3\n-4 5000.5 6.75\n",
    "x, y and z in a title": "Survey X Y Z\n1.5 2.25 3\n-4 5000.5 6.75\n",
    "padded title": "Survey,,,\n,,,\nX,Y,Z,\n1.5,2.25,3,\n,,,\n-4,5000.5,6.75,\n",
    "count": "//X Y Z\n2\n1.5 2.25 3\n-4 5000.5 6.75\n",
    "blank rows": "\n\n1.5 2.25 3\n\n \n-4 5000.5 6.75\n\n",
    "row of units": "x,y,z\nm,m,m\n1.5,2.25,3\n-4,5000.5,6.75\n",
    "survey names": "Northing,Easting,Elevation\n2.25,1.5,3\n5000.5,-4,6.75\n",
    "wordy names": "Easting (m),Northing (m),Ellipsoid Height\n1.5,2.25,3\n-4,5000.5,6.75\n",
    "long preamble": "# note\n" * 3000 + "1.5 2.25 3\n-4 5000.5 6.75\n",
    "trimmed names": "Pos_Z;Pos_X;Pos_Y\n3;1.5;2.25\n6.75;-4;5000.5\n",
    "other names": "a,b,c\n1.5,2.25,3\n-4,5000.5,6.75\n",
    "names on two lines": '"Northing\n(m)","Easting\n(m)",Ht\n2.25,1.5,3\n5000.5,-4,6.75\n',
    "Windows letters": "Hochwert;Rechtswert;Höhe\n2,25;1,5;3\n5000,5;-4;6,75\n".encode("cp1252"),
    "ROS": "%field.y,field.x,field.z\n2.25,1.5,3\n5000.5,-4,6.75\n",
    "wide digits": "\uff11\uff0e\uff15,2.25,3\n\uff0d4,5000.5,6.75\n",
    "exponents": "15e-1 +2.25 .3E1\n−4. 5.0005e+03 6.75\n",
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_points(opened, text):
    cloud = opened("points.TXT", text)
    assert cloud.xyz.tolist() == XYZ
    assert not cloud.attributes


def test_two_coordinates_and_a_label(opened):
    cloud = opened("a.csv", "x,y,label\n0.5,1.5,0\n2.5,3.5,1\n")
    assert cloud.xyz.tolist() == [[0.5, 1.5, 0], [2.5, 3.5, 0]]
    assert cloud.attributes["label"].tolist() == [0, 1]
    assert cloud.attributes["label"].dtype == np.int32


def test_text_and_long_integers_are_kept(opened):
    cloud = opened(
        "a.csv",
        "Name,X,Y,time,Code\nP 1,1,2,1700000000123456789,Café\nP_2,3,4,1700000000123456790\n",
    )
    assert {name: values.tolist() for name, values in cloud.attributes.items()} == {
        "Name": ["P 1", "P_2"],
        "time": [1700000000123456789, 1700000000123456790],
        "Code": ["Café", ""],
    }


@pytest.mark.parametrize(
    "cells",
    [["007", "010"], ["1" * 24, "2" * 24], ["1700000000123456789", ""]],
    ids=["leading zeros", "too long for an integer", "long, with a gap"],
)
def test_digits_that_a_number_would_change_stay_text(opened, cells):
    cloud = opened("a.csv", "x,y,code\n" + "".join(f"1,2,{cell}\n" for cell in cells))
    assert cloud.attributes["code"].tolist() == cells


def test_a_late_gap_does_not_round_long_integers(opened, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_SIZE", 3000)
    cloud = opened("a.csv", "x,y,time\n" + "1,2,1700000000123456789\n" * 500 + "1,2,\n" * 900)
    assert cloud.attributes["time"][[0, 499, -1]].tolist() == ["1700000000123456789"] * 2 + [""]


def test_numbers_may_be_names(opened):
    cloud = opened("a.csv", "x,y,z,450,550,-\n1,2,3,0.25,0.5,9\n")
    assert dict(cloud.attributes) == {"450": [0.25], "550": [0.5], "column_6": [9]}


@pytest.mark.parametrize(
    ("text", "columns", "first"),
    [
        ("x,y,z\n1.5,,\n4,5,6\n7,8,9\n", None, [1.5, np.nan, np.nan]),
        ("id,x,y,z\nA,,,\nB,4,5,6\nC,7,8,9\n", None, [np.nan] * 3),
        ("P1,1,2,3\nP2,4,5,6,oak\nP3,7,8,9,elm\n", None, [1, 2, 3]),
        ("P1 1.5 2.5 3\nP2 4 5 6 oak\nP3 7 8 9 elm\n", None, [1.5, 2.5, 3]),
        ("STN 1.5 2.5 3\n2 4 5 6\n3 7 8 9\n", "id,x,y,z", [1.5, 2.5, 3]),
    ],
)
def test_an_odd_first_row_is_no_title(opened, text, columns, first):
    cloud = opened("a.txt", text, columns=columns)
    np.testing.assert_array_equal(cloud.xyz, [first, [4, 5, 6], [7, 8, 9]])


def test_the_quoted_row_names_of_r(opened):
    cloud = opened("a.csv", '"","x","y","kind"\n"1",0.5,2,"a, b"\n"2",1.5,3,"c"\n')
    assert cloud.xyz.tolist() == [[0.5, 2, 0], [1.5, 3, 0]]
    assert cloud.attributes["kind"].tolist() == ["a, b", "c"]


def test_names_with_blanks_do_not_shift_the_columns(opened):
    cloud = opened("a.asc", "//X Y Z R G B Scalar field Nx Ny Nz\n1 2 3 4 5 6 7.5 0 0 1\n")
    assert cloud.colors.tolist() == [[4, 5, 6]]
    assert dict(cloud.attributes) == {"column_7": [7.5], "nx": [0], "ny": [0], "nz": [1]}


def test_a_remark_may_have_several_words_or_none(opened):
    cloud = opened("a.txt", "1.5 2 3 old oak\n4 5.5 6\n7 8 9.5 kerb\n")
    assert cloud.attributes["column_4"].tolist() == ["old oak", "", "kerb"]


@pytest.mark.parametrize("missing", ["", "nan", "NaN", "n/a", "#N/A", "#DIV/0!", "-1.#IND"])
def test_rows_with_a_missing_coordinate_keep_their_place(opened, missing):
    cloud = opened("a.csv", f"x,y,z\n{missing},2,3\n4,5,{missing}\n7,8,9\n")
    np.testing.assert_array_equal(cloud.xyz, [[np.nan, 2, 3], [4, 5, np.nan], [7, 8, 9]])


@pytest.mark.parametrize(
    ("name", "extras", "colors", "fields"),
    [
        ("a.xyz", "200 100 0", [200, 100, 0], []),
        ("a.xyz", "0.25 200 100 0", [200, 100, 0], ["column_4"]),
        ("a.xyz", "200 100 0 0 0.6 0.8", [200, 100, 0], ["nx", "ny", "nz"]),
        ("a.xyz", "50 200 100 0", None, ["column_4", "column_5", "column_6", "column_7"]),
        ("a.pts", "50 200 100 0", [200, 100, 0], ["intensity"]),
        ("a.xyzrgb", "1.0 0.2 0.0", [255, 51, 0], ["red", "green", "blue"]),
    ],
)
def test_unnamed_columns_are_known_by_their_values(opened, name, extras, colors, fields):
    cloud = opened(name, f"1.5 2 3 {extras}\n")
    assert (None if cloud.colors is None else cloud.colors[0].tolist()) == colors
    assert list(cloud.attributes) == fields


def test_ambiguous_columns_come_with_a_preview_and_can_be_assigned(opened):
    text = "101,5000.25,200.5,7.5,tree\n102,5001.75,201.5,7.25,kerb\n"
    with pytest.raises(formats.AmbiguousColumnsError, match="--columns column_1,x,y,z") as caught:
        opened("a.csv", text)
    assert caught.value.rows[1] == ["102", "5001.75", "201.5", "7.25", "kerb"]
    suggested = opened("a.csv", text, columns=",".join(caught.value.suggestion))
    assert suggested.xyz[0].tolist() == [5000.25, 200.5, 7.5]
    chosen = opened("a.csv", text, columns="id,y,x,z,-")
    assert chosen.xyz[0].tolist() == [200.5, 5000.25, 7.5]
    assert list(chosen.attributes) == ["id"]


def test_a_grid_is_not_taken_for_numbered_points(opened):
    assert len(opened("a.xyz", "".join(f"{x} 0 {x / 7} 9\n" for x in range(30)))) == 30


def test_the_header_that_pandas_numbers_is_no_point(opened):
    rows = "".join(f"{n},{n + 0.5},{n + 0.25}\n" for n in range(8))
    assert opened("a.csv", ",0,1\n" + rows).xyz.tolist()[0] == [0.5, 0.25, 0]


def test_an_ambiguous_comma_needs_the_option(opened):
    text = "1,234\t5,678\n2,345\t6,789\n"
    with pytest.raises(WorkbenchError, match="--decimal comma"):
        opened("a.txt", text)
    assert opened("a.txt", text, decimal="comma").xyz[0, 0] == 1.234
    assert opened("a.txt", text, decimal="point").xyz[0, 0] == 1234


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,z\n1,2,3\n\n4,five,6\n", "line 4 has 'five' in column 2"),
        ("x,y\nabout 1,2\n3,4\n", "line 2 has 'about 1'"),
        ("about 1,2,3\n4,5,6\n7,8,9\n", "line 1 has 'about 1'"),
        ("1 oops\n4 5\n7 8\n", "line 1 has 'oops'"),
        ("1 2 3\n4 5 6\n7 8", "line 3 has 2 values instead of 3"),
        ("1 2 3\n4 5 6 7\n7 8 9\n", "line 2 has 4 values instead of 3"),
        ("5\n1 2 3\n4 5 6\n", "declares 5 points but holds 2"),
        ('x,y,name\n1,2,"oak\n3,4,elm\n', "line 2 has a quotation mark"),
        ("X,Y,X\n1,2,3\n", "names a coordinate twice"),
        ("a,b,c,d\n1,2,3,4\n", "does not say which columns"),
        ("time a b c\n1 2 3 4\n", "does not say which columns"),
        ("%t,a,b,c\n1,2,3,4\n", "does not say which columns"),
        ("GPS Time X Y Z\n0.5 1.5 2.5 3.5\n", "does not say which columns"),
        ("# GPS Time X Y Z i\n0.5 1.5 2.5 3.5 7\n", "does not say which columns"),
        ("17 1.5 2.5 3.5\n4 4.5 5.5 6.5\n", "may hold point numbers"),
        ("BM1,0.5,9.5,1.5\n17,1.5,2.5,3.5\n18,4.5,5.5,6.5\n", "may hold point numbers"),
        ('"x" "y" "z"\n"1" 1.5 2.5 3.5\n"2" 4.5 5.5 6.5\n', "short.*--columns column_1,x,y,z"),
        ("x1,x2,y\n1,2,0\n", "does not say which columns"),
        ("[1.5, 2, 3, 4]\n", r"'\[1.5' where a number"),
        ("ncols 2\nnrows 1\n1 2\n", "ESRI grid"),
        pytest.param("1 " * 5000, "more than 2,048 columns", id="one long row"),
        ("x,y,z\n", "no rows of two or more numbers"),
        (b"1 2 3\n\0\0\0", "binary data"),
    ],
)
def test_bad_text_names_the_cause(opened, text, cause):
    with pytest.raises(WorkbenchError, match=f"^Cannot read a.txt: .*{cause}"):
        opened("a.txt", text)


def test_blocks_join_without_a_seam(opened, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_SIZE", 3000)
    rows = [f'{n},{n / 8},{n if n < 900 else "P"},"a\nb"\n' for n in range(1000)]
    cloud = opened("a.csv", "x,y,id,note\n" + "".join(rows))
    assert cloud.xyz[:, 1].tolist() == [n / 8 for n in range(1000)]
    assert cloud.attributes["id"][[0, 899, 900]].tolist() == ["0", "899", "P"]
    assert set(cloud.attributes["note"]) == {"a\nb"}
    with pytest.raises(WorkbenchError, match="line 2,002 has 'oops'"):
        opened("a.csv", "x,y,id,note\n" + "".join(rows) + "oops,1,2,c\n")


def test_titles_give_units(opened):
    assert opened("a.csv", "X (ft),Y (ft),Z (ft)\n1,2,3\n").source.unit == "ft"
    assert opened("a.csv", "X (US ft),Y (US ft)\n1,2\n").source.unit == "US ft"
    mixed = opened("a.csv", "x [m],y [m],z [mm]\n1,2,3000\n")
    assert mixed.positions.tolist() == [[1, 2, 3]]
    degrees = opened("a.csv", "lat,lon,alt\n0,10,0\n0,10.001,0\n")
    assert degrees.xyz[1].tolist() == [10.001, 0, 0]
    assert np.linalg.norm(np.diff(degrees.positions, axis=0)) == pytest.approx(111.3195, abs=1e-3)


@pytest.mark.parametrize("suffix", [".csv", ".xyz"])
@pytest.mark.parametrize("titles", ["lon,lat,alt", "lon,lat,z (US ft)", "x (m),y (m),z (feet)"])
def test_an_export_in_degrees_or_two_units_keeps_its_shape(opened, tmp_path, titles, suffix):
    cloud = opened("a.csv", f"{titles}\n10,50,100\n10.001,50,200\n")
    assert not np.allclose(cloud.positions, cloud.xyz)
    formats.write(tmp_path / f"out{suffix}", cloud)
    again = formats.read(tmp_path / f"out{suffix}")
    assert again.xyz.tolist() == cloud.xyz.tolist()
    assert again.positions.tolist() == cloud.positions.tolist()


def test_pts_has_several_scans_and_missing_returns(opened):
    cloud = opened("a.pts", "2\n1 2 3 -5\n0 0 0 0\n1\n4 5 6 -7\n")
    assert cloud.xyz.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert cloud.attributes["intensity"].tolist() == [-5, -7]


def test_ptx_applies_each_pose_once_and_drops_missing_returns(opened):
    axes = "10 20 30\n0 1 0\n-1 0 0\n0 0 1\n"
    turned = f"1\n2\n{axes}0 1 0 0\n-1 0 0 0\n0 0 1 0\n10 20 30 1\n0 0 0 0.5\n1 2 3 0.25 9 8 7\n"
    still = f"1\n1\n{axes}1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n4 5 6 0.75 1 2 3\n"
    cloud = opened("a.ptx", turned + still)
    assert cloud.xyz.tolist() == [[8, 21, 33], [4, 5, 6]]
    assert cloud.colors.tolist() == [[9, 8, 7], [1, 2, 3]]
    assert cloud.attributes["scan"].tolist() == [0, 1]
    assert cloud.attributes["intensity"].tolist() == [0.25, 0.75]
