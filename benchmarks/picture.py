"""The picture preset against other ways to reduce a photograph to eight colours.

Each is timed from decoded pixels to a label for each pixel. None of the peers removes specks.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import faiss
import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

import workbench as wb
from benchmarks.race import Figure, Outcome, Race, timed
from benchmarks.scans import Scans
from workbench.core.arrays import AnyArray, Bytes
from workbench.core.color_spaces import lab
from workbench.segmentation.colors import mean_colors

_COLORS = 8
_SIZES = (1600, 1200), (4000, 3000)
_MOST_EXTRA_ERROR = 1.1


def outcomes(scans: Scans) -> Iterator[Outcome]:
    for name in "china", "flower":
        for size in _SIZES:
            with tempfile.TemporaryDirectory() as folder:
                _enlarged(name, size).save(path := Path(folder, "photo.jpg"), quality=90)
                cloud = wb.read(path)
            yield from _races(f"{name}, {len(cloud) / 1e6:.0f} megapixels", cloud)


def _enlarged(name: str, size: tuple[int, int]) -> Image.Image:
    """One of scikit-learn's photographs, with simulated sensor noise."""
    image = Image.fromarray(load_sample_image(f"{name}.jpg")).resize(size, Image.Resampling.BICUBIC)
    noisy = np.asarray(image) + np.random.default_rng(0).normal(0, 3, (size[1], size[0], 1))
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def _races(case: str, cloud: wb.PointCloud) -> Iterator[Outcome]:
    colors, preset = cloud.colors, wb.load_recipe("picture")
    assert colors is not None
    assert cloud.source.grid is not None
    image = Image.fromarray(colors.reshape(*cloud.source.grid, 3))

    def run(recipe: wb.Recipe, fresh: wb.PointCloud) -> AnyArray:
        return wb.run(fresh, recipe).labels

    def by_pillow(method: Image.Quantize, _: None) -> AnyArray:
        return np.asarray(image.quantize(_COLORS, method)).ravel()

    def by_faiss(_: None) -> AnyArray:
        model, values = faiss.Kmeans(3, _COLORS, seed=0), colors.astype(np.float32)
        model.train(values[:: len(values) // 2000 | 1].copy())
        return np.asarray(model.assign(values)[1])

    unsieved = wb.Recipe(preset.algorithm, preset.preparations, preset.features)
    ours, whole = (
        timed(partial(run, each), partial(replace, cloud)) for each in (unsieved, preset)
    )
    error = _error(colors, ours.answer)
    for peer, quantize in (
        ("Pillow's fast octree", partial(by_pillow, Image.Quantize.FASTOCTREE)),
        ("faiss's k-means", by_faiss),
        ("Pillow's median cut", partial(by_pillow, Image.Quantize.MEDIANCUT)),
    ):
        theirs = timed(quantize)
        their_error = _error(colors, theirs.answer)
        check = f"mean colour error {error:.1f} against {their_error:.1f}"
        is_right = error < _MOST_EXTRA_ERROR * their_error
        yield Race(f"quantising {case}", ours.seconds, peer, theirs.seconds, 2, check, is_right)
    count = whole.answer.max() + 1
    text = f"the preset with its sieve, {case}: {whole.seconds:.2f} s, {count} clusters"
    yield Figure(text, 1 < count <= _COLORS)


def _error(colors: Bytes, labels: AnyArray) -> float:
    """The mean CIE76 difference between a pixel and the mean colour of its cluster."""
    colors, labels = colors[::101], labels[::101].astype(np.int32)
    painted = mean_colors(colors, labels, _COLORS)[labels]
    return float(np.linalg.norm(lab(colors) - lab(painted), axis=1).mean())
