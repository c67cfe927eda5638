"""Tables that only their content explains: each reads right, or asks and can be answered."""

import re
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from workbench import formats
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError

pytestmark = pytest.mark.usefixtures("either_way")

RANDOM = np.random.default_rng(0)
XYZ = np.round(RANDOM.normal([512345, 4312345, 120], [30, 30, 3], (300, 3)), 3)
SMALL = np.round(RANDOM.uniform(0.5, 9, 300), 2)
SUM, MEAN = XYZ.sum(axis=0), XYZ.mean(axis=0)


def table(header, row, *footer, points=XYZ):
    rows = (
        row.format(n=n, x=x, y=y, z=z, s=s, k=n % 4, b=n * 37 % 999, g=round(z + 47.3, 3))
        for n, ((x, y, z), s) in enumerate(zip(points, SMALL, strict=False), 1)
    )
    return "\n".join([header, *rows, *footer]).lstrip("\n") + "\n"


def with_line(text, number, line):
    lines = text.split("\n")
    lines[number - 1] = line
    return "\n".join(lines)


def cells(values, form=".3f"):
    return ",".join(format(each, form) for each in values)


READ = {
    "north before east in Spanish": table("Norte,Este,Cota", "{y},{x},{z}"),
    "east before north in Spanish": table("Este,Norte,Cota", "{x},{y},{z}"),
    "north before east in German": table("Nord Ost Kote", "{y} {x} {z}"),
    "north before east in Chinese": table("北坐标,东坐标,高程", "{y},{x},{z}"),
    "north before east as letters": table("Coord_N;Coord_E;Cota", "{y};{x};{z}"),
    "the height before north and east": table("Quota,Nord,Est", "{z},{y},{x}"),
    "a datum after the height": table("X,Y,Elev_NAVD88", "{x},{y},{z}"),
    "above sea level": table("X,Y,Alt_MSL,PDOP", "{x},{y},{z},{s}"),
    "an antenna": table("E,N,Antenna Height,Ortho Height", "{x},{y},1.8,{z}"),
    "an instrument": table("E,N,Height,Ground Elevation", "{x},{y},1.{k},{z}"),
    "trees on the ground": table("X,Y,Height,Elevation_m", "{x},{y},1.8,{z}"),
    "two datums": table("E,N,Height,Ellipsoid Height", "{x},{y},{z},{g}"),
    "an elevation outranks a height": table("E,N,Elevation,Mast Height", "{x},{y},{z},20{s}"),
    "point numbers with gaps": table("Pt,E,N,RL", "1{n:03}0,{x},{y},{z}"),
    "counts beside a short title": table("X,Y,H,Reflectivity", "{x},{y},{z},{b}"),
    "huge numbers beside it": table("X,Y,Height,v", "{x},{y},{z},-1e308").replace(
        "-1e308", "1e308", 9
    ),
    "a time beside a height": table("X,Y,Height,seconds", "{x},{y},{z},1{n:03}.5"),
    "WKT beside empty columns": table("WKT,X,Y,Z", '"POINT Z ({x} {y} {z})",,,'),
    "a marked name before WKT": table("n,WKT", 'T{n},"POINT Z ({x} {y} {z})"').replace(
        "T10,", "#10,"
    ),
    "VeloView": table(
        '"intensity","laser_id","Points_m_XYZ:0","Points_m_XYZ:1","Points_m_XYZ:2"',
        "{n},{k},{x},{y},{z}",
    ),
    "WKT": table("WKT,id,value", '"POINT Z ({x} {y} {z})",{n},0.5'),
    "WKT last, bare": table("fid;a;b;c;geom", "{n};{s};1;2;PointZ({x} {y} {z})"),
    "WKT, first value missing": table("WKT,v", "POINT Z ({x} {y} {z}),{n}").replace(",1\n", ",\n"),
    "WKT between blanks": table("WKT id v", '"POINT Z ({x} {y} {z})" {n} 0.5'),
    "VeloView, both": table("Points:0,Points:1,Points:2,X,Y,Z", "1.5,2.5,{s},{x},{y},{z}"),
    "a datum after each": table("Northing_NAD83,Easting_NAD83,Elev_NAVD88", "{y},{x},{z}"),
    "a name of words": table("name,x,y,z", "#{n} old oak,{x},{y},{z}"),
    "total of a field": table("x,y,z,v", "{x},{y},{z},2", ",,,600"),
    "WKT alone": table("WKT", "POINT Z ({x} {y} {z})"),
    "WKT, no header": table("", "{n}\tPOINT ({x} {y} {z})"),
    "EWKT": table("name,the_geom", "p{n},SRID=25832;POINT({x} {y} {z} 7)"),
    "a multipoint": table("WKT,name", '"MULTIPOINT Z (({x} {y} {z}))",oak'),
    "WKT with a measure": table("WKT,elevation", '"POINT M ({x} {y} {s})",{z}'),
    "flat WKT and z": table("geometry,z", "POINT ({x} {y}),{z}"),
    "WKT beside flat columns": table("X,Y,WKT", '{x},{y},"POINT Z ({x} {y} {z})"'),
    "WKT beside all columns": table("WKT,X,Y,Z", '"POINT (1 2)",{x},{y},{z}'),
    "no title": table("X,Y", "{x},{y},{z}"),
    "more columns than names": table("X,Y,Z", "{x},{y},{z},{k}"),
    "commas in a remark": table("X,Y,Z,note", "{x},{y},{z},old, tall"),
    "Chinese total": table("name,X,Y,Z", "p{n},{x},{y},{z}", f"合计,{cells(SUM)}"),
    "total of ids": table("id,X,Y,Z", "{n},{x},{y},{z}", f"Gesamt,{cells(SUM, '.1f')}"),
    "total, no name": table("X,Y,Z", "{x},{y},{z}", "", cells(SUM)),
    "total, empty name": table("n,X,Y,Z", "p{n},{x},{y},{z}", f",{cells(SUM)}"),
    "total, named last": table("X,Y,Z,c", "{x},{y},{z},oak", f"{cells(SUM)},Итого"),
    "total of heights": table("n,X,Y,Z", "p{n},{x},{y},{z}", f"Σ,,,{SUM[2]:.3f}"),
    "total of heights, no name": table("X,Y,Z", "{x},{y},{z}", f",,{SUM[2]:.3f}"),
    "total in few digits": table("n,X,Y,Z", "p{n},{x},{y},{z}", f"All,{cells(SUM, '.2E')}"),
    "total and mean": table(
        "n,X,Y,Z", "p{n},{x},{y},{z}", f"Mittel,{cells(MEAN)}", f"Summe,{cells(SUM)}"
    ),
    "total among words": table("kind,X,Y,Z", "oak,{x},{y},{z}", f"Total 300,{cells(SUM)}"),
    "all names marked": table("name,x,y,z", "#{n},{x},{y},{z}"),
    "all marked, no header": table("", "#{n},{x},{y},{z}"),
    "all marked, blanks": table("# made in 2020 5\nname x y z", "#{n} {x} {y} {z}"),
    "all marked, spaced": table("name,x,y,z", "# {n},{x},{y},{z}"),
    "colours as names": table("color;x;y;z", "#ff0a0{k};{x};{y};{z}"),
    **{
        f"{name} on line {line}": with_line(
            table("name,x,y,z", "T{n},{x},{y},{z}"), line, f"{name},{cells(XYZ[line - 2])}"
        )
        for name in ("#10", "%5", "//7", "#A1")
        for line in (2, 50, 301)
    },
    "a row put in a comment": table("x,y,z\n#1.5,2,3", "{x},{y},{z}", "# 4,5,6"),
    "a named row in a comment": table("n,x,y,z\n# T0,1,2,3", "T{n},{x},{y},{z}", "# end, 1, 2, 3"),
}


@pytest.mark.parametrize("text", READ.values(), ids=READ)
def test_the_content_settles_the_reading(opened, text):
    np.testing.assert_array_equal(opened("a.csv", text).xyz, XYZ)


ASKED = {
    "Cota": table("X,Y,Cota", "{x},{y},{z}"),
    "Chinese": table("点号,X,Y,高程", "{n},{x},{y},{z}"),
    "a datum": table("X Y NAVD88 class", "{x} {y} {z} {k}"),
    "an antenna beside it": table("X,Y,Antenna Height,Cota", "{x},{y},1.8,{z}"),
    "trees beside it": table("X,Y,Height,Cota", "{x},{y},{s},{z}"),
    "an error beside it": table("X,Y,Height_RMS,Cota", "{x},{y},0.0{b},{z}"),
    "an unknown error beside it": table("X,Y,sigma,Cota", "{x},{y},0.0{b},{z}"),
    "the geoid beside it": table("X,Y,Geoid Height,Cota", "{x},{y},147.0{b},{z}"),
    "the height first": table("Cota,X,Y", "{z},{x},{y}"),
    "flat WKT": table("WKT,cota", "POINT ({x} {y}),{z}"),
    "a list": table("a,b,position", '{s},{s},"[{x}, {y}, {z}]"'),
    "a tuple": table("id,value,where", '{n},{s},"({x}, {y}, {z})"'),
}


@pytest.mark.parametrize("text", ASKED.values(), ids=ASKED)
def test_a_question_suggests_the_right_answer(opened, text):
    with pytest.raises(formats.AmbiguousColumnsError) as caught:
        opened("a.csv", text)
    for columns in str(caught.value).split("--columns ")[1], ",".join(caught.value.suggestion):
        np.testing.assert_array_equal(opened("a.csv", text, columns=columns).xyz, XYZ)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table("X,Y,Temperature", "{x},{y},{s}"), "'Temperature' may hold heights"),
        (table("X,Y,Hoogte", "{x},{y},{z:.0f}"), "'Hoogte' may hold heights"),
        (table("X,Y,Hoogte", "{x},{y},{s:.0f}"), "'Hoogte' may hold heights"),
        (table("X,Y,Height_RMS,Cota", "{x},{y},0.0{b},{s:.0f}"), "'Height_RMS' or 'Cota'"),
        (table("X,Y,Cota", "{x},{y},{z} m"), "'Cota' may hold heights"),
        (table("X,Y,Cota", '{x},{y},"{z:.0f},5"'), "'Cota' may hold heights"),
        (table("X,Y,K", "{x},{y},0", "1.5,2.5,3.5"), "'K' may hold heights"),
        (table("X,Y,Tree Height,Cota", "{x},{y},{s},{z}"), "'Tree Height' or 'Cota'"),
        (table("E,N,Ellipsoid Height,Ortho Height", "{x},{y},{z},{s}"), "the height may be"),
        (table("E,N,Height,Elevation", "{x},{y},{s},{z}"), "'Height' or 'Elevation'"),
        (table("Y_UTM32,X_UTM32,Z_DHHN", "{y},{x},{z}"), "does not say which"),
        (table("X,Y,Z,a,b,c", "{x:,.3f},{y:,.3f},{z},,,"), "inside numbers"),
        (table("X,Y,Z", "{s},{x},{y},{z}"), "more values than"),
        (table("Height,Ancho,Largo", "{z},{x},{y}"), "does not say which"),
        (table("Punto,Norte,Este,Cota", "{n},{y},{x},{z}"), "--columns Punto,y,x,z"),
        (table("Norte,Este,Cota,PDOP", "{y},{x},{z},{s}"), "--columns y,x,z,PDOP"),
        (table("X,Y,Z", "{x:,.3f},{y:,.3f},{z}"), "more values than the header's 3"),
        (table("X,Y,Z,code", "{x:,.3f},{y},{z},oak"), "more values than the header's 4"),
        (table("X,Y,Z", "{x},{y},{z}").replace(".", ","), "more values than"),
        (table("", "{x:.3f},{y:.3f},{z:.3f}").replace(".", ","), "inside numbers"),
        (table("", "{x:,.3f},{y:,.3f},{z}"), "inside numbers"),
        (table("name x y z", "P {n} {x} {y} {z}"), "more values than"),
        (table("X,Y,Z", "{n},{x},{y},{z}"), "one name short"),
        (with_line(table("x,y,z,c", "{x},{y},{z},a"), 9, "1,234.5,6.5,7.5,a"), "more values"),
        (table("WKT,a,b", '"LINESTRING ({x} {y}, 1 2)",{s},{s}'), "several numbers"),
        (table("a,b,geom", "{s},{s},0101000000" + "3F" * 16), "several numbers"),
        (table("WKT", "POINT ({x} {y})", "POINT (1)"), "line 302 has 'POINT .1.'"),
        (table("x,y,z", "{x},{y},{z}", "#####,1,2"), "line 302 has '#####'"),
        (table("n,x,y,z", "p{n},{x},{y},{z}", f"Sum,{cells(SUM)}", "q1,1,2,3"), "line 302 holds"),
        (table(f"n,x,y,z\nSum,{cells(SUM)}", "p{n},{x},{y},{z}"), "line 2 holds the sums"),
    ],
    ids=lambda each: each[:24],
)
def test_two_readings_are_refused(opened, text, cause):
    with pytest.raises(WorkbenchError, match=cause):
        opened("a.csv", text)


@pytest.mark.parametrize(
    ("title", "cell"),
    [
        ("group", "{k}"),
        ("label", "{b}"),
        ("FID", "{n}"),
        ("cluster_id", "{s:.0f}"),
        ("tree", "oak"),
    ],
)
def test_labels_and_numbers_are_no_heights(opened, title, cell):
    cloud = opened("a.csv", table(f"x,y,{title}", "{x},{y}," + cell))
    assert not cloud.xyz[:, 2].any()
    assert list(cloud.attributes) == [title]


def test_heights_with_a_unit_in_each_cell_do_not_give_a_flat_cloud_unasked(opened):
    text = table("X,Y,Elev_NAVD88", "{x},{y},{z}ft")
    with pytest.raises(formats.AmbiguousColumnsError, match="are not plain numbers") as caught:
        opened("a.csv", text)
    assert not opened("a.csv", text, columns=caught.value.by_titles).xyz[:, 2].any()


def test_many_labels_in_runs_are_no_heights(opened):
    text = "x,y,group\n" + "".join(f"{x},{y},{n // 10}\n" for n, (x, y, _) in enumerate(XYZ))
    assert not opened("a.csv", text).xyz[:, 2].any()


@pytest.mark.parametrize(
    "last",
    [
        f"Moyenne,{cells(MEAN, '.2f')}",
        f"Max,{cells(XYZ.max(axis=0))}",
        f",{cells(MEAN)}",
        f"Range,{cells(np.ptp(XYZ, axis=0))}",
        f"Var,{cells(XYZ.var(axis=0, ddof=1))}",
        "Anzahl,300,,",
        "Total,,,",
        "Total,1,2,3",
        f"Mixed,{cells([*MEAN[:2], SUM[2]])}",
        f"Stale,{cells(SUM * 0.9)}",
    ],
)
def test_a_last_row_of_other_statistics_is_asked_about(opened, last):
    text = table("n,x,y,z", "{n},{x},{y},{z}", last)
    with pytest.raises(WorkbenchError, match=r"line 302 .* --totals drop"):
        opened("a.csv", text)
    dropped = opened("a.csv", text, totals="drop")
    np.testing.assert_array_equal(dropped.xyz, XYZ)
    assert dropped.attributes["n"].dtype == np.int32
    assert "1 row of totals left out" in dropped.source.format
    assert len(opened("a.csv", text, totals="keep")) == 301


def test_points_are_not_taken_for_totals(opened):
    corners = [[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)]
    for points in (
        [*corners, [0, 0, 0]],
        np.add([*corners, [0, 0, 0]], 5),
        [[1, 1, 1]] * 5 + [[5] * 3],
    ):
        assert len(opened("a.csv", table("x,y,z", "{x},{y},{z}", points=points))) == len(points)
    assert len(opened("a.csv", table("n,x,y,z", "p{n},{x},{y},{z}", "BM,5e5,4e6,99.5"))) == 301
    local = table("n,x,y,z", "{n},{x},{y},{z}", "BASE,1000,2000,100", points=XYZ - MEAN + 100)
    assert len(opened("a.csv", local)) == 301


@pytest.mark.parametrize(
    ("row", "name"), [("T{n}", "#T9"), ("{n}", "#9"), ("T{n}", "#origin"), ("oak", "#the old oak")]
)
@pytest.mark.parametrize("line", [2, 200])
def test_a_name_that_may_be_a_comment_is_asked_about(opened, row, name, line):
    text = with_line(table("n,x,y,z", row + ",{x},{y},{z}"), line, f"{name},1.5,2.5,3.5")
    with pytest.raises(WorkbenchError, match="--commented-rows drop"):
        opened("a.csv", text)
    assert opened("a.csv", text, commented_rows="keep").attributes["n"][line - 2] == name
    dropped = opened("a.csv", text, commented_rows="drop")
    np.testing.assert_array_equal(dropped.xyz, np.delete(XYZ, line - 2, axis=0))


@pytest.mark.parametrize("error", ["#WERT!", "#NV", "#¡VALOR!", "#ЗНАЧ!"])
@pytest.mark.parametrize("line", [2, 200])
def test_a_spreadsheet_error_in_any_language_is_a_missing_value(opened, error, line):
    cloud = opened("a.csv", with_line(table("x;y;z", "{x};{y};{z}"), line, f"{error};2;3"))
    assert len(cloud) == 300
    np.testing.assert_array_equal(cloud.xyz[line - 2], [np.nan, 2, 3])


@pytest.mark.parametrize("line", [2, 200])
def test_a_word_among_measurements_is_asked_about(opened, line):
    text = with_line(table("x,y,z,dbh", "{x},{y},{z},{s}"), line, "1,2,3,<0.5")
    with pytest.raises(WorkbenchError, match=f"line {line} has '<0.5' in column 4.*--stray-text"):
        opened("a.csv", text)
    expected = np.where(np.arange(300) == line - 2, np.nan, SMALL)
    np.testing.assert_array_equal(opened("a.csv", text, stray_text="drop").field("dbh"), expected)
    assert opened("a.csv", text, stray_text="keep").field("dbh")[line - 2] == "<0.5"


@settings(
    max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(
    st.sampled_from(["", "x,y,z,red,green,blue", "a,b,c"]),
    st.sampled_from(",; \t"),
    st.sampled_from([3, 8, 150]),
    st.sampled_from([0, 1, -1]),
    st.integers(0, 2),
    st.sampled_from(["oops", "12..5", "1O.5", "?", "3.5m", "1.2.3", "--4", "4-"]),
)
def test_one_bad_coordinate_is_never_passed_over(opened, header, mark, count, row, column, bad):
    rows = [[*map(str, point), "20", "30", "40"][: 3 if header == "a,b,c" else 6] for point in XYZ]
    rows = rows[:count]
    rows[row][column] = bad
    text = "\n".join(map(mark.join, [header.split(","), *rows]))
    with pytest.raises(WorkbenchError, match=f"{re.escape(bad)}|--columns"):
        opened("a.txt", text)


@pytest.mark.parametrize(
    ("header", "unit"),
    [
        ("X [mm],Y [mm],Z [mm]", "mm"),
        ("Easting (ft),Northing (ft),Elevation (ft NAVD88)", "ft"),
        ("Easting (US Survey Feet),Northing (US Survey Feet),Elev", "US ft"),
        ("Northing_ftUS,Easting_ftUS,Elev_ftUS", "US ft"),
        ("x_m,y_m,z_m", "m"),
        ("x,y,z_cm", "cm"),
        ("X in mm,Y in mm,Z in mm", "mm"),
        ("x_millimeters,y_millimeters,z_millimeters", "mm"),
        ("X\uff08米\uff09,Y\uff08米\uff09,Z\uff08米\uff09", "m"),
        ("x (in),y (in),z (in)", "in"),
        ("x_inch,y_inch,z_inch", "in"),
        ("x_in,y_in,z_in", ""),
        ("x in map,y in map,z in map", ""),
        ("Points_m_XYZ:0,Points_m_XYZ:1,Points_m_XYZ:2", "m"),
        ("x,y,z\nmm,mm,mm", "mm"),
        ("x,y,z\n[ft],[ft],[ft]", "ft"),
        ("x,y,z\nin,in,in", "in"),
        ("a,b,c\ncm,cm,cm", "cm"),
        ("# x y z\n# (mm) (mm) (mm)", "mm"),
        ("# Units: millimetres\nx,y,z", "mm"),
        ("Scanned in 2020 in a hall\nx,y,z", ""),
    ],
)
def test_a_stated_unit_is_read_and_survives_an_export(opened, tmp_path, header, unit):
    cloud = opened(
        "a.csv", table(header, "{y},{x},{z}" if "North" in header[:5] else "{x},{y},{z}")
    )
    assert cloud.source.unit == unit
    np.testing.assert_array_equal(cloud.positions, XYZ)
    for name in "out.csv", "out.xyz":
        formats.write(tmp_path / name, cloud)
        assert formats.read(tmp_path / name).source.unit == unit.replace("m", "", unit == "m")
    assert (tmp_path / "out.csv").read_text().startswith("x,y,z\n") == (unit in ("", "m"))


def test_a_row_of_units_may_lack_its_empty_cells(opened):
    cloud = opened("a.txt", "name x y z\nm m mm\np1 1.5 2.5 3000\n")
    assert cloud.positions.tolist() == [[1.5, 2.5, 3]]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Lon_DD,Lat_DD,Elev_m", "{x},{y},{z}"),
        ("Lat_DD,Lon_DD,Elev_m", "{y},{x},{z}"),
        ("GPSLatitude,GPSLongitude,GPSAltitude", "{y},{x},{z}"),
        ("id,decimalLatitude,decimalLongitude,elevation", "{n},{y},{x},{z}"),
        ("LAT_WGS84,LONG_WGS84,H", "{y},{x},{z}"),
        ("Latitud (°),Longitud (°),Altitude (m)", "{y},{x},{z}"),
        ("纬度,经度,z", "{y},{x},{z}"),
        ("X (lat),Y (lon),Z", "{y},{x},{z}"),
        ("x [deg],y [deg],z [m]", "{x},{y},{z}"),
        ("x,y,z\n°,°,m", "{x},{y},{z}"),
    ],
)
def test_degrees_under_any_title_stay_degrees(opened, tmp_path, header, row):
    points = [[10, 0, 5.5], [10.001, 0, 5.5]]
    cloud = opened("a.csv", table(header, row, points=points))
    formats.write(tmp_path / "out.csv", cloud)
    for each in cloud, formats.read(tmp_path / "out.csv"):
        assert each.xyz.tolist() == points
        assert np.linalg.norm(np.diff(each.positions, axis=0)) == pytest.approx(111.32, abs=0.01)


def test_a_unit_of_height_alone_leaves_degrees_degrees(opened):
    points = (XYZ - MEAN) / [75_500, 111_200, 0.3048] + [8.5, 47.3, 400]
    cloud = opened("a.csv", table("X,Y,Elev_ft", "{x},{y},{z}", points=points))
    assert np.ptp(cloud.positions, axis=0) == pytest.approx(np.ptp(XYZ, axis=0), rel=0.01)


@pytest.mark.parametrize(
    ("encoding", "title", "word"),
    [
        ("gbk", "类别", "建筑物"),
        ("gbk", "name", "路灯"),
        ("cp932", "点名", "基準点"),
        ("cp1252", "Größe", "a"),
        ("cp1252", "Descrição", "Café"),
        ("cp1252", "Fläche m²", "a"),
        ("cp1252", "Código", "a"),
        ("cp1252", "area µm²", "a"),
        ("big5", "類別", "建築物"),
        ("cp949", "분류", "건물"),
        *((each, "类别", "Café") for each in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        *((each, "name", "oak") for each in ("utf-16-le", "utf-16-be")),
    ],
)
@pytest.mark.parametrize("repeats", [1, 40])
def test_the_encoding_is_detected(opened, encoding, title, word, repeats):
    text = f"x,y,z,{title}\n" + table("", "{x},{y},{z}," + word) * repeats
    cloud = opened("a.csv", text.replace("\n", "\r\n").encode(encoding))
    assert set(cloud.attributes[title]) == {word}


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
@pytest.mark.parametrize("shift", range(3))
def test_the_sample_may_end_inside_a_letter(opened, encoding, shift):
    text = "x,y," + "n" * (1 + shift) + "\n" + f"1,2,{'建筑物地面点' * 50}\n" * 500
    assert opened("a.csv", text.encode(encoding)).field("n" * (1 + shift))[-1][:3] == "建筑物"


def test_the_encoding_can_be_given(opened):
    content = "x;y;z;Výška\n1;2;3;kříž\n".encode("cp1250")
    assert dict(opened("a.csv", content, encoding="cp1250").attributes) == {"Výška": ["kříž"]}
    for wrong in "klingon", "hex", "utf-16":
        with pytest.raises(WorkbenchError, match="--encoding"):
            opened("a.csv", content, encoding=wrong)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
@pytest.mark.parametrize("text", ["# y x z\n2 1 3\n", "1,2,3\n"])
def test_a_given_encoding_may_have_a_byte_order_mark(opened, encoding, text):
    content = f"\ufeff{text}".encode(encoding)
    assert opened("a.csv", content, encoding=encoding).xyz.tolist() == [[1, 2, 3]]


def test_plain_ascii_does_not_load_the_detector(opened, monkeypatch):
    monkeypatch.setitem(sys.modules, "chardet", None)
    assert len(opened("a.csv", "x,y\n1,2\n")) == 1


def test_utf_8_may_begin_late(opened):
    assert opened("a.csv", "x,y,c\n" + "1,2,a\n" * 100_000 + "1,2,é\n").field("c")[-1] == "é"


@pytest.mark.parametrize("row", [0, 40_000])
def test_one_long_cell_does_not_widen_the_others(opened, tmp_path, row):
    notes = ["oak"] * 50_000
    notes[row] = "long " * 400 + "note"
    text = "x,y,note\n" + "".join(f"1.5,2.5,{each}\n" for each in notes)
    opened("warm.csv", "x,y,note\n1,2,a\n")
    tracemalloc.start()
    cloud = opened("a.csv", text)
    formats.write(tmp_path / "out.csv", cloud)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # Padded, the column alone would take 400 MB.
    short = opened("b.csv", "x,y,note\n1,2,elm\n")
    both = formats.read([tmp_path / "out.csv", short.source.path])
    assert both.attributes["note"].tolist() == [*notes, "elm"]


def test_a_cloud_in_feet_is_exported_as_one(tmp_path):
    formats.write(tmp_path / "a.tsv", PointCloud(XYZ, source=Source(unit="US ft")))
    assert (tmp_path / "a.tsv").read_text().startswith('"x (US ft)"\t')
