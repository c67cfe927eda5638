"""Writes the cluster table with its shapes, as GeoPackage or GeoJSON, in any number of parts."""

import json
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.fields import unused
from workbench.formats.common.files import drafting, failures_of, library_errors, saving
from workbench.formats.reports import json_rows

_LAYER_TYPES = {
    "tops": "Point",
    "crowns": "Polygon",
    "buildings": "MultiPolygon",
    "outlines": "Polygon",
}
_ROWS_PER_CHUNK = 20_000
_DEGREE_DECIMALS = 9


class Shapes(NamedTuple):
    """Some rows of a cluster table, with shapely geometries. It can be pickled."""

    columns: Mapping[str, AnyArray]
    tops: AnyArray
    outlines: AnyArray
    crs: str
    """The WKT of the geometries, or empty."""


def write_shapes(path: Path, parts: Iterable[Shapes], work: Work) -> None:
    """The parts must have the same columns. A GeoPackage gets the CRS of the first."""
    if path.suffix.lower() == ".geojson":
        with saving(path) as file:
            _write_geojson(file, parts, work)
        return
    with failures_of("write", path):
        # SQLite would apply this log of changes to the new file, and so damage it.
        if path.with_name(f"{path.name}-wal").exists():
            raise WorkbenchError(
                "another program has it open; close it there, or choose another name"
            )
        with drafting(path) as draft, library_errors("GDAL failed"):
            _write_geopackage(draft, parts, work)


def _layers(part: Shapes, work: Work) -> Iterator[tuple[str, AnyArray, dict[str, AnyArray]]]:
    """The name, the geometries and the columns of each layer, in chunks."""
    classes = part.columns["class"]
    kinds = {"crowns": classes == "vegetation", "buildings": classes == "building"}
    kinds |= {
        "outlines": ~(kinds["crowns"] | kinds["buildings"]),
        "tops": np.ones(len(classes), bool),
    }
    done = 0
    for layer, is_member in kinds.items():
        members = np.flatnonzero(is_member)
        for start in range(0, len(members), _ROWS_PER_CHUNK):
            work.report(done / (2 * len(classes)))
            done += len(rows := members[start : start + _ROWS_PER_CHUNK])
            geometries = part.tops if layer == "tops" else part.outlines
            yield layer, geometries[rows], {name: each[rows] for name, each in part.columns.items()}


def _write_geopackage(path: Path, parts: Iterable[Shapes], work: Work) -> None:
    import pyogrio.raw
    import shapely

    crs, written = None, set()

    def append(layer: str, geometries: AnyArray, columns: Mapping[str, AnyArray]) -> None:
        names = {name.lower() for name in columns}
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # For no CRS.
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
        for layer in _layers(_transformed(part, crs), work):
            append(*layer)
    if not written:
        append("tops", np.empty(0, object), columns)


def _write_geojson(file: BinaryIO, parts: Iterable[Shapes], work: Work) -> None:
    """RFC 7946 has only WGS 84. Other coordinates get the `crs` member of the older standard."""
    import shapely

    file.write(b'{"type": "FeatureCollection", ')
    crs, separator = None, ""
    for part in parts:
        if crs is None:
            crs = _WGS84 if _is_on_earth(part.crs) else part.crs
            member = {"type": "name", "properties": {"name": crs or _UNKNOWN_CRS}}
            file.write(
                (f'"crs": {json.dumps(member)}, ' * (crs != _WGS84) + '"features": [').encode()
            )
        part = _transformed(part, crs)
        if crs == _WGS84:
            part = part._replace(outlines=_cut_at_antimeridian(part.outlines))
        for layer, geometries, columns in _layers(part, work):
            texts = shapely.to_geojson(shapely.orient_polygons(geometries))
            rows = json_rows({unused("layer", columns): np.full(len(texts), layer)} | columns)
            features = map(
                '{"type": "Feature", "geometry": %s, "properties": %s}'.__mod__,
                zip(texts, rows, strict=True),
            )
            file.write((separator + "\n" + ",\n".join(features)).encode())
            separator = ","
    file.write(b'"features": [' * (crs is None) + b"\n]}\n")


_WGS84 = "OGC:CRS84"
_UNKNOWN_CRS = 'LOCAL_CS["Undefined Cartesian SRS",UNIT["unknown",1]]'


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
        raise WorkbenchError("some of the scans have a CRS, and some have none; use .csv")
    source, target = (parts_of(CRS(each))[0] for each in (part.crs, crs))
    transformer = Transformer.from_crs(source, target, always_xy=True)

    def move(plan: AnyArray) -> Any:
        moved = np.column_stack(transformer.transform(*plan.T))
        if not np.isfinite(moved).all() or (target.is_geographic and (abs(moved[:, 1]) > 90).any()):
            raise WorkbenchError(f"the coordinates do not fit their CRS, {source.name}")
        if crs == _WGS84:
            moved[:, 0] = (moved[:, 0] + 180) % 360 - 180
        return moved.round(_DEGREE_DECIMALS)

    return Shapes(
        part.columns,
        shapely.transform(part.tops, move),
        shapely.transform(part.outlines, move),
        crs,
    )


def _cut_at_antimeridian(outlines: AnyArray) -> AnyArray:
    """RFC 7946 asks for the cut. This also mends any ring that rounding has made invalid."""
    import shapely
    from shapely.affinity import translate

    outlines, (west, _, east, _) = outlines.copy(), shapely.bounds(outlines).T
    for row in np.flatnonzero(east - west > 180):
        whole = shapely.transform(outlines[row], lambda plan: plan + (plan < 0) * (360, 0))
        halves = (shapely.clip_by_rect(translate(whole, x), -180, -90, 180, 90) for x in (0, -360))
        outlines[row] = shapely.union_all([*halves])
    invalid = ~shapely.is_valid(outlines)
    outlines[invalid] = shapely.make_valid(outlines[invalid], method="structure")
    return outlines
