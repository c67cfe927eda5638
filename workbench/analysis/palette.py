"""The colours of clusters. A *swatch* is a position in this palette."""

import numpy as np

from workbench.core.arrays import AnyArray, Bytes, Indices, Labels
from workbench.core.labels import GROUND, LEFT_OUT, NOISE

# The largest clusters take the first ones, so those differ most and are the calmest.
_CLUSTERS = """
    4c9be8 f58a3c 4cc26b e8506a a77bf0 f2d13d 33c9d0 f07ac4 a8d84a b5763f
    5f6cf0 1f9e89 c644c9 ffb199 9fd0ff 9a9a28 8ff0bf d9b8ff c93a2a ffe9a0
"""
_OTHERS = {LEFT_OUT: "3a3d44", GROUND: "6b6152", NOISE: "808080"}
_PALE_LEVELS = 16
_PALEST = 0.8


def parse_colors(text: str) -> Bytes:
    return np.frombuffer(bytes.fromhex(text), np.uint8).reshape(-1, 3)


CLUSTER_COLORS = parse_colors(_CLUSTERS)
COLORS = np.vstack([CLUSTER_COLORS, parse_colors(" ".join(_OTHERS[n] for n in sorted(_OTHERS)))])
"""By swatch. A negative label is its own swatch, counted from the end."""

_whiteness = np.linspace(0, _PALEST, _PALE_LEVELS)[:, None]
_SHADES = np.full((len(COLORS), _PALE_LEVELS, 4), 255, np.uint8)
_SHADES[..., :3] = np.round(COLORS[:, None] * (1 - _whiteness) + 255 * _whiteness)


def nearest_swatches(colors: Bytes) -> Indices:
    """For (N, 3) colours, the clusters' colour that each is closest to."""
    squares = [((colors - each.astype(np.int32)) ** 2).sum(axis=1) for each in CLUSTER_COLORS]
    return np.asarray(np.argmin(squares, axis=0), np.int32)


def rgba(swatches: AnyArray, ids: Labels, highlight: AnyArray | None = None) -> Bytes:
    """(N, 4) colours for cluster ids, given the swatch of each id, and paler where highlighted."""
    shades = _SHADES.view(np.uint32)[np.append(swatches, sorted(_OTHERS)), :, 0]
    if highlight is None:
        packed = shades[:, 0][ids]
    else:
        packed = shades[ids, (highlight * np.float32(_PALE_LEVELS - 1) + 0.5).astype(np.uint8)]
    return packed.view(np.uint8).reshape(-1, 4)
