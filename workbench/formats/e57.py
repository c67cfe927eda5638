"""Reads E57 with libE57Format.

pye57's own `read_scan` reads a scan in one call that holds the GIL, and fails on 16-bit colours
and on fields that it does not know, so this uses the bindings beneath it.
"""

from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pye57 import libe57

from workbench.core.arrays import AnyArray, Floats
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.setup.model import as_vector
from workbench.core.setup.validity import rows_at
from workbench.core.wording import counted
from workbench.core.work import Share, Work
from workbench.formats.common.builder import CloudBuilder, require_records, truncated_error
from workbench.formats.common.fields import AXES, CHANNELS, DType, Fields, named, to_bytes, types_of
from workbench.formats.common.files import library_errors
from workbench.formats.common.merging import join_scans
from workbench.formats.common.results import color_fields
from workbench.formats.options import ReadOptions

_CARTESIAN = ("cartesianX", "cartesianY", "cartesianZ")
_SPHERICAL = ("sphericalRange", "sphericalAzimuth", "sphericalElevation")
_STATES = ("cartesianInvalidState", "sphericalInvalidState")
_COLORS = ("colorRed", "colorGreen", "colorBlue")
_VALUES_PER_CALL = 200_000


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    with path.open("rb") as file:
        head = file.read(24)
    if not head.startswith(b"ASTM-E57"):
        raise WorkbenchError('it is not an E57 file: it does not begin with "ASTM-E57"')
    require_records(int.from_bytes(head[16:], "little"), 1, path.stat().st_size, "bytes")
    with library_errors("it is damaged"), closing(libe57.ImageFile(str(path), "r")) as image:
        root = image.root()
        count = root["data3D"].childCount() if root.isDefined("data3D") else 0
        source = Source(path, f"E57, {counted(count, 'scan')}", unit="m", crs=_crs(root))
        nodes = [root["data3D"][n] for n in range(count)]
        scans = [_read_scan(image, e, options, Share(work, n, count)) for n, e in enumerate(nodes)]
        # Writers also store a pose of zeros when they do not know the pose.
        if count == 1 and (place := _pose(nodes[0])[1]).any() and np.isfinite(place).all():
            source = replace(source, sensor=as_vector(place))
    return join_scans(scans, source, work)


def _crs(root: Any) -> str:
    if root.isDefined("coordinateMetadata") and (text := root["coordinateMetadata"].value()):
        import pyproj

        with suppress(pyproj.exceptions.CRSError):
            crs = pyproj.CRS(text)
            return "" if crs.is_geographic else crs.to_wkt()  # E57's points are always in metres.
    return ""


def _read_scan(image: Any, scan: Any, options: ReadOptions, work: Work) -> PointCloud:
    points = scan["points"]
    if (count := points.childCount()) == 0:
        return PointCloud(np.empty((0, 3)))
    prototype = libe57.StructureNode(points.prototype())
    nodes = {node.elementName(): node for node in _children(prototype)}
    types = {name: dtype for name, node in nodes.items() if (dtype := _type_of(node)) is not None}
    if not (types.keys() >= set(_CARTESIAN) or types.keys() >= set(_SPHERICAL)):
        raise WorkbenchError("a scan has neither Cartesian nor spherical coordinates")
    step = min(count, _VALUES_PER_CALL // len(types) + 1)
    arrays = {
        name: np.zeros(step, np.longlong if dtype.kind in "iu" else np.float64)
        for name, dtype in types.items()
    }
    buffers = libe57.VectorSourceDestBuffer()
    for name, array in arrays.items():
        buffers.append(libe57.SourceDestBuffer(image, name, array, step, True, True))
    pose = _pose(scan)

    def columns(size: int) -> Fields:
        stored = {name: arrays[name][:size].astype(types[name]) for name in types}
        return _transformed(stored, *pose, options.keep_invalid)

    builder = CloudBuilder(count, types_of(columns(0)))
    done = kept = 0
    with closing(points.reader(buffers)) as reader:
        while size := reader.read():
            chunk = columns(size)
            builder.fill(chunk, kept, kept := kept + len(chunk["x"]))
            done += size
            work.report(done / count)
    if done < count:
        raise truncated_error(count, done)
    return _with_color_limits(builder.finish(Source(), kept), scan)


def _children(structure: Any) -> list[Any]:
    return [structure[index] for index in range(structure.childCount())]


def _type_of(node: Any) -> DType | None:
    if isinstance(node, libe57.IntegerNode):
        low, high = node.minimum(), node.maximum()
        codes = ("u1", "i1", "u2", "i2", "i4", "u4", "i8")
        return next(np.dtype(c) for c in codes if np.iinfo(c).min <= low <= high <= np.iinfo(c).max)
    if isinstance(node, libe57.FloatNode) and node.precision() == libe57.E57_SINGLE:
        return np.dtype(np.float32)
    if isinstance(node, libe57.FloatNode | libe57.ScaledIntegerNode):
        return np.dtype(np.float64)
    return None


def _number(scan: Any, path: str, default: float) -> float:
    node = scan
    for name in path.split("/"):
        if not node.isDefined(name):
            return default
        node = node[name]
    return float(node.scaledValue() if isinstance(node, libe57.ScaledIntegerNode) else node.value())


def _pose(scan: Any) -> tuple[Floats, Floats]:
    """The rotation matrix and the translation from the scanner's frame to the file's."""
    quaternion = np.array([_number(scan, f"pose/rotation/{part}", 0) for part in "wxyz"])
    w, *vector = quaternion / np.linalg.norm(quaternion) if quaternion.any() else (1.0, 0, 0, 0)
    cross = np.cross(np.eye(3), vector)
    rotation = np.eye(3) + 2 * w * cross + 2 * cross @ cross
    return rotation, np.array([_number(scan, f"pose/translation/{axis}", 0) for axis in AXES])


def _transformed(
    fields: Fields, rotation: Floats, translation: Floats, keep_invalid: bool
) -> Fields:
    """The valid points, transformed into the file's frame."""
    is_cartesian = fields.keys() >= set(_CARTESIAN)
    with np.errstate(invalid="ignore", over="ignore"):
        if is_cartesian:
            local = np.column_stack([fields.pop(name) for name in _CARTESIAN]).astype(np.float64)
        else:
            local = _from_spherical(*(fields.pop(name).astype(np.float64) for name in _SPHERICAL))
        xyz = np.einsum("ij,kj->ik", local, rotation) + translation
    if translation.any() and not keep_invalid:
        # After the transform, missing returns at 0, 0, 0 would look like real points.
        xyz[rows_at(local)] = np.nan
    state = fields.pop(_STATES[not is_cartesian], None)
    spelling = dict(zip(_COLORS, CHANNELS, strict=True))
    fields = named(AXES, xyz) | {spelling.get(name, name): each for name, each in fields.items()}
    if state is None or not state.any():
        return fields
    return {name: values[state == 0] for name, values in fields.items()}


def _from_spherical(distance: AnyArray, azimuth: AnyArray, elevation: AnyArray) -> Floats:
    level = distance * np.cos(elevation)
    height = distance * np.sin(elevation)
    return np.column_stack([level * np.cos(azimuth), level * np.sin(azimuth), height])


def _with_color_limits(cloud: PointCloud, scan: Any) -> PointCloud:
    """Scales the colours by the scan's colour limits, if it has any."""
    low, high = (
        np.array([_number(scan, f"colorLimits/{name}{end}", 0) for name in _COLORS])
        for end in ("Minimum", "Maximum")
    )
    stored = color_fields(cloud)
    if not stored or cloud.colors is None or not (low < high).all():
        return cloud
    is_plain = (low == 0).all() and (high == 255).all()
    if is_plain and all(each.dtype.kind != "f" for each in stored.values()):
        return cloud
    ranges = list(zip(stored.values(), low, high, strict=True))
    tops = [np.fmax.reduce(values, initial=0) for values in stored.values()]
    if (tops > high + (high - low) / 100).any():  # Then the limits are only a writer's default.
        return cloud
    if (low == 0).all() and ((high >= 65_280) & (high <= 65_535)).all() and max(tops) > 255:
        return cloud
    shown = np.column_stack([to_bytes((each - a) * (255 / (b - a))) for each, a, b in ranges])
    if np.array_equal(shown, cloud.colors):
        return cloud
    # They keep their E57 names, so that exports do not guess their range from their values.
    attributes = {name: each for name, each in cloud.attributes.items() if name not in CHANNELS}
    attributes |= dict(zip(_COLORS, stored.values(), strict=True))
    return replace(cloud, colors=shown, attributes=attributes)
