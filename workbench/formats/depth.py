"""Back-projects a depth image through a pinhole camera, and adds its colour image."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from workbench.core.arrays import AnyArray
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.setup.model import ORIGIN, ScanKind
from workbench.core.units import METRES_IN
from workbench.formats.options import ReadOptions, parse_intrinsics


class MissingIntrinsicsError(WorkbenchError):
    """An image has the values of a depth image, but nothing says which camera took it."""

    grid = 0, 0
    """The image's rows and columns."""

    @classmethod
    def of(cls, rows: int, columns: int) -> "MissingIntrinsicsError":
        error = cls(
            "it looks like a depth image; give its camera's --intrinsics FX,FY,CX,CY, "
            "or --as-picture for a grey picture"
        )
        error.grid = rows, columns
        return error


class NoDepthError(WorkbenchError):
    """A camera's intrinsics were given for a picture."""


def back_projected(values: AnyArray, path: Path, format: str, options: ReadOptions) -> PointCloud:
    """The cloud of (rows, columns) depths, with x to the right, y down and z along the view.

    By default whole numbers are millimetres and floats are metres, as in ROS.
    """
    assert options.intrinsics is not None
    fx, fy, cx, cy = parse_intrinsics(options.intrinsics)
    if options.unit == "deg":
        raise WorkbenchError("a depth cannot be in degrees; choose another --unit")
    is_whole, scale = values.dtype.kind != "f", options.depth_scale
    unit = options.unit or ("mm" if is_whole and scale is None else "m")
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN raises the flag.
        depths = values.astype(np.float64)
    # Some cameras mark a pixel without a measurement by the largest value instead of 0.
    is_measured = (depths > 0) & (depths < (np.iinfo(values.dtype).max if is_whole else np.inf))
    if scale is not None:
        depths /= max(scale, 1 / scale) * METRES_IN[unit]
    xyz = np.empty((*depths.shape, 3))
    xyz[..., 2] = depths = np.where(is_measured, depths, np.nan)
    rows, columns = depths.shape
    np.multiply(depths, (np.arange(columns) - cx) / fx, out=xyz[..., 0])
    np.multiply(depths, (np.arange(rows)[:, None] - cy) / fy, out=xyz[..., 1])
    source = Source(
        path,
        f"{format} depth image, {columns} × {rows}",
        unit,
        sensor=ORIGIN,
        kind=ScanKind.DEPTH_VIEW,
        grid=(rows, columns),
    )
    return PointCloud.adopt(xyz.reshape(-1, 3), None, {}, source)


def with_color_image(clouds: Sequence[PointCloud]) -> PointCloud | None:
    """Join a depth image and its colour image. The result is None if these are other files."""
    views = [each for each in clouds if each.source.kind is ScanKind.DEPTH_VIEW]
    pictures = [each for each in clouds if each.is_picture]
    if not (views and pictures):
        return None
    if len(clouds) > 2:
        raise WorkbenchError("a depth image goes with one colour image, and no other file")
    (view,), (picture,) = views, pictures
    if view.source.grid != picture.source.grid:
        rows, columns = picture.source.grid or (0, 0)
        raise WorkbenchError(
            f"the colour image is {columns} × {rows}, but it must be aligned pixel for pixel "
            f"with the {view.source.format}"
        )
    parts = tuple(each.source.path for each in clouds if each.source.path)
    source = replace(view.source, format=f"{view.source.format}, with colour", parts=parts)
    return replace(view, colors=picture.colors, source=source)
