"""Writes the cluster table with its shapes, as GeoPackage or GeoJSON, in any number of parts."""

import json
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.fields import unused
from workbench.formats.common.files import drafting, failures_of, library_errors, saving
from workbench.formats.las.classes import is_building, is_vegetation
from workbench.formats.reports import check_table_path, json_rows
from workbench.segmentation.model import CLASS

_LAYER_TYPES = {
    "tops": "Point",
    "crowns": "Polygon",
    "buildings": "MultiPolygon",
    "outlines": "Polygon",
}
_ROWS_PER_CHUNK = 20_000
_DEGREE_DECIMALS = 9
_WGS84 = "OGC:CRS84"
_UNKNOWN_CRS = 'LOCAL_CS["Undefined Cartesian SRS",UNIT["unknown",1]]'
_FEATURE = '{{"type": "Feature", "geometry": {}, "properties": {{"{}": "{}", {}}}'


class Shapes(NamedTuple):
    """Some rows of a cluster table, with shapely geometries. It can be pickled."""

    columns: Mapping[str, AnyArray]
    tops: AnyArray
    outlines: AnyArray
    crs: str
    """The WKT of the geometries, or empty."""

    def geometry_as_text(self) -> dict[str, Any]:
        """The CRS, and each row's top and outline as hexadecimal WKB, ready for JSON."""
        import shapely

        rows = shapely.to_wkb(np.column_stack([self.tops, self.outlines]), hex=True)
        return {"crs": self.crs, "rows": rows.tolist()}

    @classmethod
    def from_text(
        cls, columns: Mapping[str, AnyArray], crs: str, rows: list[list[str]]
    ) -> "Shapes":
        import shapely

        tops, outlines = shapely.from_wkb(np.array(rows, object).reshape(-1, 2)).T
        return cls(columns, tops, outlines, crs)


def write_shapes(path: Path, parts: Iterable[Shapes], work: Work) -> None:
    """The parts must have the same columns. A GeoPackage gets the CRS of the first."""
    check_table_path(path)
    if path.suffix.lower() == ".geojson":
        with saving(path) as file:
            _write_geojson(file, parts, work)
    else:
        with failures_of("write", path), drafting(path) as draft, library_errors("GDAL failed"):
            _write_geopackage(draft, parts, work)


def _chunks(part: Shapes, work: Work) -> Iterator[tuple[str, Shapes]]:
    """Some of the rows at a time, with the name of the layer that their outlines belong in."""
    classes, done = part.columns[CLASS], 0
    crowns, buildings = is_vegetation(classes), is_building(classes)
    kinds = {"crowns": crowns, "buildings": buildings, "outlines": ~(crowns | buildings)}
    for layer, is_member in kinds.items():
        members = np.flatnonzero(is_member)
        for start in range(0, len(members), _ROWS_PER_CHUNK):
            work.report(done / len(classes))
            done += len(rows := members[start : start + _ROWS_PER_CHUNK])
            columns = {name: each[rows] for name, each in part.columns.items()}
            yield layer, Shapes(columns, part.tops[rows], part.outlines[rows], part.crs)


def _write_geopackage(path: Path, parts: Iterable[Shapes], work: Work) -> None:
    import pyogrio.raw
    import shapely

    crs, written = None, set()

    def append(layer: str, geometries: AnyArray, columns: Mapping[str, AnyArray]) -> None:
        names = {name.lower() for name in columns}
        # pyogrio warns if there is no CRS.
        with _without_syncing(), warnings.catch_warnings(action="ignore", category=UserWarning):
            pyogrio.raw.write(
                str(path),
                shapely.to_wkb(geometries),
                [*columns.values()],
                [*columns],
                layer=layer,
                driver="GPKG",
                geometry_type=_LAYER_TYPES[layer],
                promote_to_multi=layer == "buildings",
                crs=crs or None,
                append=layer in written,
                # Versions of GDAL before 3.7 warn about the newest, which adds nothing that we use.
                dataset_options={"VERSION": "1.2"},
                layer_options={"FID": unused("fid", names), "GEOMETRY_NAME": unused("geom", names)},
            )
        written.add(layer)

    columns: Mapping[str, AnyArray] = {}
    for part in parts:
        crs, columns = part.crs if crs is None else crs, part.columns
        for layer, chunk in _chunks(_transformed(part, crs), work):
            append(layer, chunk.outlines, chunk.columns)
            append("tops", chunk.tops, chunk.columns)
    if not written:
        append("tops", np.empty(0, object), columns)


@contextmanager
def _without_syncing() -> Iterator[None]:
    """SQLite would wait for the disk many times, which a draft does not need."""
    import pyogrio

    before = pyogrio.get_gdal_config_option(option := "OGR_SQLITE_SYNCHRONOUS")
    pyogrio.set_gdal_config_options({option: False})
    try:
        yield
    finally:
        pyogrio.set_gdal_config_options({option: before})


def _write_geojson(file: BinaryIO, parts: Iterable[Shapes], work: Work) -> None:
    """RFC 7946 has only WGS 84. Other coordinates get the `crs` member of the older standard."""
    import shapely

    file.write(b'{"type": "FeatureCollection", ')
    crs, separator = None, ""
    for part in parts:
        if crs is None:
            crs = _WGS84 if _is_on_earth(part.crs) else part.crs
            if crs != _WGS84:
                member = {"type": "name", "properties": {"name": crs or _UNKNOWN_CRS}}
                file.write(f'"crs": {json.dumps(member)}, '.encode())
            file.write(b'"features": [')
        part, key = _transformed(part, crs), unused("layer", part.columns)
        if crs == _WGS84:
            part = part._replace(outlines=mended(_cut_at_antimeridian(part.outlines)))
        for layer, chunk in _chunks(part, work):
            rows = json_rows(chunk.columns)
            for name, shapes in (
                (layer, shapely.orient_polygons(chunk.outlines)),
                ("tops", chunk.tops),
            ):
                pairs = zip(shapely.to_geojson(shapes), rows, strict=True)
                features = (_FEATURE.format(shape, key, name, row[1:]) for shape, row in pairs)
                file.write((separator + "\n" + ",\n".join(features)).encode())
                separator = ","
    file.write(b'"features": [' * (crs is None) + b"\n]}\n")


def _is_on_earth(crs: str) -> bool:
    from pyproj import CRS

    return bool(crs and CRS(crs).geodetic_crs)


def _transformed(part: Shapes, crs: str) -> Shapes:
    import shapely
    from pyproj import CRS, Transformer

    from workbench.formats.common.crs import parts_of

    if part.crs == crs or not any(on_earth := [_is_on_earth(part.crs), _is_on_earth(crs)]):
        return part
    if not all(on_earth):
        raise WorkbenchError("only some of the scans have a CRS; write the table as .csv instead")
    source, target = (parts_of(CRS(each))[0] for each in (part.crs, crs))
    transformer = Transformer.from_crs(source, target, always_xy=True)

    def move(plan: AnyArray) -> Any:
        moved = np.column_stack(transformer.transform(*plan.T))
        if not np.isfinite(moved).all() or (target.is_geographic and (abs(moved[:, 1]) > 90).any()):
            raise WorkbenchError(f"the coordinates do not fit their CRS, {source.name}")
        if crs == _WGS84:
            moved[:, 0] = (moved[:, 0] + 180) % 360 - 180
        return moved.round(_DEGREE_DECIMALS)

    tops, outlines = (shapely.transform(each, move) for each in (part.tops, part.outlines))
    return Shapes(part.columns, tops, outlines, crs)


def _cut_at_antimeridian(outlines: AnyArray) -> AnyArray:
    """RFC 7946 asks for this, since maps would draw such a polygon around the whole earth."""
    import shapely
    from shapely.affinity import translate

    outlines, (west, _, east, _) = outlines.copy(), shapely.bounds(outlines).T
    for row in np.flatnonzero(east - west > 180):
        whole = shapely.transform(outlines[row], lambda plan: plan + (plan < 0) * (360, 0))
        halves = (shapely.clip_by_rect(translate(whole, x), -180, -90, 180, 90) for x in (0, -360))
        outlines[row] = shapely.union_all([*halves])
    return outlines


def mended(outlines: AnyArray) -> AnyArray:
    """Repair in place the polygons that the rounding of their coordinates has made invalid."""
    import shapely

    invalid = ~shapely.is_valid(outlines)
    outlines[invalid] = shapely.make_valid(outlines[invalid], method="structure")
    return outlines
