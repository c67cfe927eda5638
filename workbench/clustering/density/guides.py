"""The plots that help to choose a radius."""

from collections.abc import Iterator

import numpy as np

from workbench.clustering.density.k_distance import k_distances
from workbench.clustering.density.landscape import is_affordable, landscape
from workbench.core.guide import Guide
from workbench.core.wording import counted
from workbench.core.work import Work
from workbench.spatial.core_distances import MOST_NEIGHBORS
from workbench.spatial.points import Points


def k_distance_guide(points: Points, parameter: str, k: int, work: Work) -> Iterator[Guide]:
    """Nothing if `k` is too large, or every point has `k` copies."""
    if k > min(len(points), MOST_NEIGHBORS):
        return
    distances = k_distances(points, k, work)
    shares = 100 * np.arange(1, len(distances) + 1) / len(distances)
    usable = distances > 0
    if usable.any():
        sampled = "a sample of the points" if len(distances) < len(points) else "each point"
        yield Guide(
            "k-distance",
            f"The radius that holds {counted(k, 'point')}, for {sampled}: choose just above the "
            "bend.",
            parameter,
            distances[usable],
            {"points %": shares[usable]},
            upright=True,
        )


def landscape_guide(
    points: Points, parameter: str, min_samples: int, work: Work
) -> Iterator[Guide]:
    """Nothing if it would take too long, or no point can be core."""
    if min_samples > min(len(points), MOST_NEIGHBORS) or not is_affordable(points, min_samples):
        return
    found = landscape(points, min_samples, work)
    yield Guide(
        "Landscape",
        "The exact outcome at every radius: choose where the number of clusters stays level.",
        parameter,
        found.radii,
        {"clusters": found.clusters, "noise %": 100 * found.noise_share},
        along_slider=True,
    )
