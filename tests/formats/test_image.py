import struct
import zlib

import numpy as np
import pytest
from PIL import Image

import workbench as wb
from workbench import formats
from workbench.core.errors import WorkbenchError

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 8, 4), np.uint8)


def test_a_picture_stands_upright_and_its_segmentation_is_a_picture(tmp_path, clusters):
    Image.fromarray(PIXELS).save(tmp_path / "a.png")
    cloud = formats.read(tmp_path / "a.png")
    assert cloud.xyz[[0, 1, -1]].tolist() == [[0, 4, 0], [1, 4, 0], [7, 0, 0]]
    np.testing.assert_array_equal(cloud.colors, PIXELS[..., :3].reshape(-1, 3))
    formats.write(tmp_path / "b.png", cloud, clusters)
    with Image.open(tmp_path / "b.png") as image:
        expected = np.dstack([clusters.colors.reshape(5, 8, 3), PIXELS[..., 3]])
        np.testing.assert_array_equal(image, expected)


def test_a_photograph_is_turned_as_the_camera_says(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # Turn a quarter clockwise: the left half becomes the top.
    Image.fromarray(np.tile(np.repeat(np.uint8([255, 0]), 16), (16, 1))).save(
        tmp_path / "a.JPG", "JPEG", exif=exif
    )
    cloud = formats.read(tmp_path / "a.JPG")
    assert cloud.source.grid == (32, 16)
    np.testing.assert_array_equal(cloud.colors[:, 0] > 128, cloud.xyz[:, 1] >= 16)


def test_16_bit_grey_keeps_its_depth(tmp_path):
    Image.fromarray(np.uint16([[0, 1000, 65535]])).save(tmp_path / "a.png")
    cloud = formats.read(tmp_path / "a.png", as_picture=True)
    assert cloud.attributes["intensity"].tolist() == [0, 1000, 65535]
    assert cloud.colors[:, 0].tolist() == [0, 4, 255]


def test_a_thermal_image_that_uses_little_of_16_bits_keeps_its_contrast(tmp_path):
    Image.fromarray(np.uint16([[29_300, 29_320, 29_400]])).save(tmp_path / "a.png")
    assert formats.read(tmp_path / "a.png", as_picture=True).colors[:, 0].tolist() == [0, 51, 255]


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.bmp", mode) for mode in ("RGB", "L", "P", "1")]
    + [("a.tif", mode) for mode in ("RGB", "RGBA", "L", "LA", "P", "1", "CMYK")]
    + [("a.TIFF", "RGB"), ("a.png", "LA"), ("a.png", "P")],
)
def test_every_colour_mode_gives_the_same_colours(tmp_path, name, mode):
    greys = np.uint8([[0, 255, 255], [255, 0, 0]])
    rgb = np.dstack([greys, greys, greys if mode in ("L", "LA", "1") else greys[:, ::-1]])
    options = {"compression": "tiff_lzw"} if name == "a.TIFF" else {}
    Image.fromarray(rgb).convert(mode).save(tmp_path / name, **options)
    cloud = formats.read(tmp_path / name)
    assert cloud.is_picture
    np.testing.assert_array_equal(cloud.colors, rgb.reshape(-1, 3))
    assert ("alpha" in cloud.attributes) == mode.endswith("A")


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
@pytest.mark.parametrize("channels", [0, slice(3), slice(4)])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, -1), (8, 1)])
def test_a_tiff_is_turned_once(tmp_path, compression, channels, orientation, turns):
    stored = PIXELS[..., channels]
    tags = {0x0112: orientation}
    Image.fromarray(stored).save(tmp_path / "a.tif", tiffinfo=tags, compression=compression)
    cloud = formats.read(tmp_path / "a.tif")
    upright = np.rot90(PIXELS[..., 0], turns)
    np.testing.assert_array_equal(cloud.colors[:, 0].reshape(cloud.source.grid), upright)


def test_transparent_pixels_are_left_out(tmp_path):
    pixels = PIXELS.copy()
    pixels[..., 3] = 255 * (np.arange(8) > 1)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    result = wb.run(wb.read(tmp_path / "a.png"), "picture")
    np.testing.assert_array_equal(result.labels == wb.LEFT_OUT, pixels[..., 3].ravel() == 0)


def test_floats_are_stretched_from_black_to_white(tmp_path):
    Image.fromarray(np.float32([[-4, np.nan, -3, 1]])).save(tmp_path / "a.tif")
    assert formats.read(tmp_path / "a.tif", as_picture=True).colors[:, 0].tolist() == [
        0,
        0,
        51,
        255,
    ]


def test_an_unorganised_cloud_is_no_picture(tmp_path, cloud, clusters):
    with pytest.raises(WorkbenchError, match="only a whole image"):
        formats.write(tmp_path / "a.png", cloud, clusters)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [8001, 13_000, 60_000])
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp"])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, name, side):
    Image.fromarray(PIXELS[..., :3]).save(path := tmp_path / name)
    data = bytearray(path.read_bytes())
    if name == "a.png":
        struct.pack_into(">II", data, 16, side, side)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    elif name == "a.bmp":
        struct.pack_into("<ii", data, 18, side, side)
    else:
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    path.write_bytes(data)
    with pytest.raises(WorkbenchError, match=f"{side:,} × {side:,} pixels, and the limit is 64 m"):
        formats.read(path)
