"""Reads an image as a flat cloud with a point for each pixel, and writes clusters as a PNG."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.builder import require_memory
from workbench.formats.common.fields import Fields, to_8_bit
from workbench.formats.common.files import library_errors
from workbench.formats.options import ReadOptions, WriteOptions
from workbench.segmentation.model import Segmentation

_MAX_PIXELS = 64_000_000
_BYTES_PER_PIXEL = 40
_PIXELS_PER_STRIP = 1 << 18


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    """x counts the columns from the left, and y the rows from the bottom."""
    with (
        library_errors("it is truncated, damaged, or not a PNG or JPEG image"),
        _opened(path) as image,
    ):
        if image.width * image.height > _MAX_PIXELS:
            raise WorkbenchError(
                f"it has {image.width:,} × {image.height:,} pixels, and the limit is "
                f"{_MAX_PIXELS // 10**6} million; scale it down or crop it"
            )
        require_memory(image.width * image.height, image.width * image.height * _BYTES_PER_PIXEL)
        ImageOps.exif_transpose(image, in_place=True)
        width, height = image.size
        is_deep = image.mode.startswith("I")
        mode = "I;16" if is_deep else "RGBA" if image.has_transparency_data else "RGB"
        strips, step = [], _PIXELS_PER_STRIP // width + 1
        for top in range(0, height, step):  # Pillow holds the GIL while it hands pixels over.
            work.report(top / height)
            strip = image.crop((0, top, width, min(top + step, height)))
            strips.append(np.asarray(strip.convert(mode)).reshape(strip.height * width, -1))
        source = Source(path, f"{image.format} image, {width} × {height}", grid=(height, width))
    pixels = np.concatenate(strips)
    attributes: Fields = {}
    if is_deep:
        attributes["intensity"] = pixels[:, 0]
    elif mode == "RGBA":
        attributes["alpha"] = pixels[:, 3].copy()
    colors = to_8_bit([pixels[:, 0]] * 3) if is_deep else np.ascontiguousarray(pixels[:, :3])
    xyz = np.zeros((height, width, 3))
    xyz[..., 0], xyz[..., 1] = np.arange(width), np.arange(height)[::-1, None]
    return PointCloud.adopt(xyz.reshape(-1, 3), colors, attributes, source)


def _opened(path: Path) -> Image.Image:
    """Reads only the header. `Image.open` would add its own warning about large images."""
    with path.open("rb") as file:
        is_png = file.read(4) == b"\x89PNG"
    return PngImageFile(path) if is_png else JpegImageFile(path)


def write(
    file: BinaryIO,
    cloud: PointCloud,
    clusters: Segmentation | None,
    options: WriteOptions,
    work: Work,
) -> None:
    colors = clusters.colors if clusters else cloud.colors
    if cloud.source.grid is None:
        raise WorkbenchError("only a whole image or an organised scan can be written as a PNG")
    if colors is None:
        raise WorkbenchError("it has neither clusters nor colours to draw")
    alpha = cloud.attributes.get("alpha")
    if alpha is not None and alpha.dtype == np.uint8 and alpha.ndim == 1:
        colors = np.column_stack([colors, alpha])
    Image.fromarray(colors.reshape(*cloud.source.grid, -1)).save(file, "PNG", compress_level=3)
