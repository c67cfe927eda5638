"""From a recording to its tracked frames."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment

from workbench.core.units import conversion
from workbench.core.work import Work
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.recipe import Recipe
from workbench.segmentation.model import SWATCH, Segmentation
from workbench.segmentation.ranking import cluster_means
from workbench.sequences.sequence import CloudSequence
from workbench.sequences.tracking.model import (
    SPEED,
    TRACK,
    VELOCITY,
    TrackedFrame,
    Tracking,
    track_swatches,
)


def track_frames(
    sequence: CloudSequence, recipe: Recipe, tracking: Tracking, work: Work
) -> Iterator[TrackedFrame]:
    """Segment each frame and link its clusters to those before. Frames come in order."""
    places, numbers, count, before = np.empty((0, 3)), np.empty(0, np.int64), 0, 0.0
    for index, time in enumerate(sequence.times.tolist()):
        pipeline = Pipeline(cloud := sequence.read(index, work))
        recipe = pipeline.recipe_for(recipe, work)
        result = pipeline.result(recipe, work)
        pose = np.eye(4) if (known := sequence.pose(index)) is None else known
        centers = cluster_means(cloud.positions, result.labels, result.cluster_count)
        centers = centers @ pose[:3, :3].T + pose[:3, 3]
        reach = tracking.max_speed * (time - before) * conversion("m", recipe.unit)
        distances = np.linalg.norm(centers[:, None] - places, axis=2)
        new, old = linear_sum_assignment(distances.clip(max=reach))
        is_near = distances[new, old] < reach
        new, old = new[is_near], old[is_near]
        tracks, velocities = np.full(len(centers), -1), np.zeros((len(centers), 3))
        tracks[new] = numbers[old]
        velocities[new] = (centers[new] - places[old]) / (time - before) @ pose[:3, :3]
        tracks[tracks < 0] = count + np.arange(len(centers) - len(new))
        places, numbers, before = centers, tracks, time
        count += len(centers) - len(new)
        columns = result.columns | {TRACK: tracks, SWATCH: track_swatches(tracks)}
        columns |= dict(zip(VELOCITY, velocities.T, strict=True))
        columns[SPEED] = np.linalg.norm(velocities, axis=1)
        clusters = Segmentation(result.labels, result.fields, columns)
        work.report((index + 1) / len(sequence))
        yield TrackedFrame(index, time, pose, result.with_clusters(clusters))
