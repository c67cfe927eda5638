"""Reads a picture as a flat cloud with a point for each pixel, and writes clusters as a PNG.

An image with one channel of more than 8 bits is a depth image, unless the user says otherwise.
"""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps
from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile

from workbench.core.arrays import AnyArray, Bytes
from workbench.core.cloud import PointCloud, Source
from workbench.core.errors import WorkbenchError
from workbench.core.setup.model import ScanKind
from workbench.core.work import Work
from workbench.formats.common.builder import require_memory
from workbench.formats.common.fields import Fields, to_bytes
from workbench.formats.common.files import library_errors
from workbench.formats.depth import MissingIntrinsicsError, back_projected
from workbench.formats.options import ReadOptions, WriteOptions
from workbench.segmentation.model import Segmentation

_MAX_PIXELS = 64_000_000
_BYTES_PER_PIXEL = 40
_PIXELS_PER_STRIP = 1 << 18
_DECODERS: dict[bytes, Callable[[BinaryIO], Image.Image]] = {
    b"\x89P": PngImageFile,
    b"BM": BmpImageFile,
    b"II": TiffImageFile,
    b"MM": TiffImageFile,
}
_GEO_KEY_DIRECTORY = 34735

# Pillow warns of a damaged tag, and then either reads the pixels or raises an error.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")


def read(path: Path, options: ReadOptions, work: Work) -> PointCloud:
    with (
        library_errors("it is truncated, damaged, or not a PNG, JPEG, BMP or TIFF image"),
        path.open("rb") as file,
        _opened(file) as image,
    ):
        if image.width * image.height > _MAX_PIXELS:
            raise WorkbenchError(
                f"it has {image.width:,} × {image.height:,} pixels, and the limit is "
                f"{_MAX_PIXELS // 10**6} million; scale it down or crop it"
            )
        require_memory(image.width * image.height, image.width * image.height * _BYTES_PER_PIXEL)
        is_deep, format = image.mode.startswith(("I", "F")), str(image.format)
        if is_depth := is_deep and not options.as_picture:
            _require_camera(image, options)
        ImageOps.exif_transpose(image, in_place=True)
        mode = image.mode if is_deep else "RGBA" if image.has_transparency_data else "RGB"
        pixels = _pixels(image, mode, work)
    if is_depth:
        return back_projected(pixels, path, format, options)
    return _picture(pixels, path, format, work)


def _opened(file: BinaryIO) -> Image.Image:
    """Reads only the header. `Image.open` would add its own warning about large images.

    Given a path, Pillow would map an uncompressed TIFF into memory, which garbles a rotated one.
    """
    decoder = _DECODERS.get(file.read(2), JpegImageFile)
    file.seek(0)
    return decoder(file)


def _require_camera(image: Image.Image, options: ReadOptions) -> None:
    if isinstance(image, TiffImageFile) and _GEO_KEY_DIRECTORY in image.tag_v2:
        raise WorkbenchError(
            "it is a GeoTIFF raster; convert its heights to XYZ, for instance with GDAL, "
            "or give --as-picture for a grey picture"
        )
    if options.intrinsics is None:
        raise MissingIntrinsicsError.of(image.height, image.width)


def _pixels(image: Image.Image, mode: str, work: Work) -> AnyArray:
    """Pillow holds the GIL while it hands pixels over, so they are taken in strips."""
    (width, height), strips = image.size, []
    for top in range(0, height, step := _PIXELS_PER_STRIP // width + 1):
        work.report(top / height)
        strip = image.crop((0, top, width, min(top + step, height)))
        strips.append(np.asarray(strip if strip.mode == mode else strip.convert(mode)))
    return np.concatenate(strips, dtype=strips[0].dtype.newbyteorder("="))


def _picture(pixels: AnyArray, path: Path, format: str, work: Work) -> PointCloud:
    """x counts the columns from the left, and y the rows from the bottom."""
    height, width = pixels.shape[:2]
    channels, attributes = pixels.reshape(height * width, -1), Fields()
    if pixels.ndim == 2:
        attributes["intensity"] = channels[:, 0]
    elif channels.shape[1] == 4:
        attributes["alpha"] = channels[:, 3].copy()
    colors = _greys(channels[:, 0]) if pixels.ndim == 2 else np.ascontiguousarray(channels[:, :3])
    xyz, first_row = np.empty((height, width, 3)), np.outer(np.arange(width), [1.0, 0.0, 0.0])

    def place(top: int, bottom: int) -> None:
        xyz[top:bottom] = first_row
        xyz[top:bottom, :, 1] = height - 1 - np.arange(top, bottom)[:, None]

    work.spread(place, height, _PIXELS_PER_STRIP // 8 // width + 1)
    described = f"{format} image, {width} × {height}"
    source = Source(path, described, kind=ScanKind.PICTURE, grid=(height, width))
    return PointCloud.adopt(xyz.reshape(-1, 3), colors, attributes, source)


def _greys(values: AnyArray) -> Bytes:
    """They are stretched from black to white, since a camera uses only a part of its 16 bits."""
    finite = values[np.isfinite(values)].astype(np.float64)
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    return np.column_stack([to_bytes((values - low) * (255 / (high - low or 1)))] * 3)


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
