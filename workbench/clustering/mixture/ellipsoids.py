"""Outlines of a mixture's components."""

import numpy as np

from workbench.clustering.mixture.model import Mixture
from workbench.core.step import Lines

_DEVIATIONS = 2
_SEGMENTS = 48


def outlines(mixture: Mixture) -> Lines:
    """Over the first three columns: an ellipse in each plane of two principal axes."""
    drawn = np.flatnonzero(mixture.setting.varies[:3])
    k, width = len(mixture.means), len(drawn)
    variances, directions = np.linalg.eigh(mixture.covariances[:, :width, :width])
    semi_axes = np.zeros((k, 3, len(mixture.setting.varies)))
    semi_axes[:, :width, drawn] = directions.mT * _DEVIATIONS * np.sqrt(abs(variances))[..., None]
    planes = [(0, 1), (0, 2), (1, 2)] if width == 3 else [(0, 1)]
    angles = np.linspace(0, 2 * np.pi, _SEGMENTS + 1)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    rings = mixture.centers[:, None, None] + circle @ semi_axes[:, planes]
    segments = np.stack([rings[:, :, :-1], rings[:, :, 1:]], axis=3)
    ids = np.repeat(np.arange(k, dtype=np.int32), len(planes) * _SEGMENTS)
    return Lines(segments.reshape(len(ids), 2, -1), ids)
