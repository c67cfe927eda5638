"""The whole airborne preset against the cloth simulation filter, which finds only the ground."""

from collections.abc import Iterator

import CSF
import numpy as np

import workbench as wb
from benchmarks.race import Outcome, Race, silenced, timed
from benchmarks.scans import Scans
from workbench.core.arrays import Floats, Mask

_GROUND_CLASS = 2


def outcomes(scans: Scans) -> Iterator[Outcome]:
    """The ISPRS samples are raced too, if `airborne/` holds them with their truth."""
    tile = wb.read(scans.tile_file)
    yield _race("tile", tile.xyz, tile.field("classification") == _GROUND_CLASS, is_whole=False)
    for file in sorted(scans.folder.glob("airborne/*.pcd")):
        ground = np.load(file.with_suffix(".truth.npz"))["ground"] == 1
        yield _race(file.stem, wb.read(file).xyz, ground, is_whole=True)


def _race(case: str, xyz: Floats, ground: Mask, is_whole: bool) -> Race:
    """A tile's ground class is a thinned subset of its ground, so only misses count there."""
    ours = timed(lambda fresh: wb.run(fresh, "airborne").labels == wb.GROUND, xyz.copy)
    with silenced():
        theirs = timed(_cloth_ground, xyz.copy)
    counted = slice(None) if is_whole else ground
    wrong = [(each.answer != ground)[counted].mean() for each in (ours, theirs)]
    what = "points wrong" if is_whole else "of the file's ground missed"
    check = f"{wrong[0]:.1%} {what}, against {wrong[1]:.1%}"
    is_right = wrong[0] <= wrong[1] + 0.001
    return Race(case, ours.seconds, "cloth filter", theirs.seconds, 10, check, is_right)


def _cloth_ground(xyz: Floats) -> Mask:
    """With the settings that its README gives."""
    cloth, rows = CSF.CSF(), CSF.VecInt()
    cloth.params.bSloopSmooth, cloth.params.cloth_resolution = False, 0.5
    cloth.setPointCloud(xyz)
    cloth.do_filtering(rows, CSF.VecInt(), exportCloth=False)
    ground = np.zeros(len(xyz), np.bool_)
    ground[np.array(rows, np.intp)] = True
    return ground
