"""Finds the cells that lie far below the land around them, as late echoes do."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from workbench.core.arrays import Mask
from workbench.prepare.terrain.tiles import Raster

_BLOCKS_ACROSS = 5


def find_pits(levels: Raster, block: int, depth: float) -> Mask:
    """The land's level is the lower quartile of the bottoms of 5 x 5 blocks of cells.

    A block's bottom is the lowest level that three cells about share, which scattered outliers do
    not. A clump of them does, but in few blocks; the ground under a forest does in many.
    """
    height, width = levels.shape
    padded = np.pad(levels, ((0, -height % block), (0, -width % block)), constant_values=np.inf)
    blocks = sliding_window_view(padded, (block, block))[::block, ::block]
    rising = np.sort(blocks.reshape(*blocks.shape[:2], -1))
    is_shared = rising[..., 2:] < rising[..., :-2] + depth / 3
    bottoms = rising[..., :-2].min(axis=2, where=is_shared, initial=np.inf)

    padded = np.pad(bottoms, _BLOCKS_ACROSS // 2, constant_values=np.inf)
    around = sliding_window_view(padded, (_BLOCKS_ACROSS, _BLOCKS_ACROSS))
    rising = np.sort(around.reshape(*bottoms.shape, -1))
    land = np.take_along_axis(rising, np.isfinite(rising).sum(axis=2, keepdims=True) // 4, axis=2)
    limits = np.where(np.isfinite(land), land - depth, -np.inf)[..., 0]
    return levels < limits.repeat(block, axis=0).repeat(block, axis=1)[:height, :width]
