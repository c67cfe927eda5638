"""The stems preset against dendromatics (3DFin), and its accuracy on simulated plots.

dendromatics pins an older laspy that it does not need here, so install it by itself:
`pip install --no-deps dendromatics dendroptimized csf-3dfin pgeof`.
"""

import io
from collections.abc import Iterator
from contextlib import redirect_stdout
from importlib import import_module

import dendromatics
import numpy as np

import workbench as wb
from benchmarks.race import Figure, Outcome, Race, silenced, timed
from benchmarks.scans import Scans
from workbench.core.arrays import Floats

plots = import_module("tests.plots")  # It has no type annotations.

_SEEDS = range(100, 104)
"""No parameter was chosen on these."""
_SCANS: dict[str, dict[str, float]] = {
    "three static scans": {},
    "one static scan": {"scanners": 1},
    "handheld": {"scanners": 8, "noise": 0.02},
    "sparse": {"spacing": 0.07, "scanners": 5, "noise": 0.01},
}
_STEM_COLUMNS = "stem_x", "stem_y", "dbh"


def outcomes(scans: Scans) -> Iterator[Outcome]:
    """The race is on a dense plot, since the peer finds few stems in a thinned scan."""
    for name, options in _SCANS.items():
        scores = [
            _score(plot.stems, _ours(plot.xyz))
            for plot in (plots.plot(seed, **options) for seed in _SEEDS)
        ]
        found, false, errors = (np.concatenate(each) for each in zip(*scores, strict=True))
        is_right = found.mean() >= 0.95 and _rmse(errors) <= 0.015
        yield Figure(f"simulated, {name}: {_described(found, false, errors)}", is_right)
    plot = plots.plot(_SEEDS[0], spacing=0.015)
    ours, theirs = timed(_ours, plot.xyz.copy), timed(_dendromatics, plot.xyz.copy)
    check = "; against ".join(
        _described(*_score(plot.stems, each.answer)) for each in (ours, theirs)
    )
    case, is_right = f"simulated, {len(plot.xyz):,} points", len(ours.answer) >= len(theirs.answer)
    yield Race(case, ours.seconds, "dendromatics", theirs.seconds, 5, check, is_right)


def _ours(xyz: Floats) -> Floats:
    """A row for each stem: x, y and the diameter."""
    table = wb.run(wb.PointCloud(xyz).with_setup(unit="m", up="+z"), "stems").table
    stems = np.column_stack([table[name] for name in _STEM_COLUMNS])
    return np.asarray(stems[np.isfinite(stems[:, 0])])


def _dendromatics(xyz: Floats) -> Floats:
    """With one section instead of a profile, and wider limits that suit thinned scans."""
    with silenced(), redirect_stdout(io.StringIO()):
        terrain = dendromatics.clean_cloth(dendromatics.generate_dtm(xyz))
        cloud = np.column_stack([xyz, dendromatics.normalize_heights(xyz, terrain)])
        stripe = cloud[(cloud[:, 3] > 0.7) & (cloud[:, 3] < 3.5)]
        stripe = dendromatics.verticality_clustering(stripe, 0.2, 0.7, 100, 2, 0.05, 0.05)
        trees = dendromatics.individualize_trees(cloud, stripe)[0]
        near = trees[(trees[:, 5] < 1) & (abs(trees[:, 3] - 1.3) < 0.2)]
        sections = dendromatics.compute_sections(near, np.array([1.3]), 0.1, n_points_section=20)
    x, y, radii = (each[:, 0] for each in sections[:3])
    return np.column_stack([x, y, 2 * radii]).compress(radii > 0, axis=0)


def _score(stems: Floats, answer: Floats) -> tuple[Floats, Floats, Floats]:
    """Which true stems are found, which found ones are false, and the errors of diameter."""
    rows = plots.matched(stems, dict(zip(_STEM_COLUMNS, answer.T, strict=True)))
    errors = answer[rows[rows >= 0], 2] - stems[rows >= 0, 2]
    is_false = np.isin(np.arange(len(answer)), rows, invert=True)
    return rows >= 0, is_false.astype(np.float64), errors[np.isfinite(errors)]


def _rmse(errors: Floats) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def _described(found: Floats, false: Floats, errors: Floats) -> str:
    return (
        f"{found.sum()} of {len(found)} stems found, {false.sum():.0f} false, "
        f"{len(errors)} diameters with an RMSE of {100 * _rmse(errors):.1f} cm"
    )
