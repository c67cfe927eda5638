"""Decides which cluster of a frame belongs to which track.

A track takes the cluster that its predicted samples fall on, or else a similar one within its gate.
"""

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Keys, Labels
from workbench.core.work import Work
from workbench.sequences.tracking import hulls
from workbench.sequences.tracking.observation import SAMPLES, Observation, Shapes, are_vacant
from workbench.sequences.tracking.odometry import inverse, transformed
from workbench.sequences.tracking.street import are_distinct
from workbench.sequences.tracking.tracker import CONFIRMED, GATE, Matching, Tracker
from workbench.sequences.tracking.voxel_map import nearest_ids
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.points import Points

_SAMPLE_REACH = 0.8
"""In cells."""
_LEAST_OVERLAP, _COVERED, _LEAST_LIKENESS = 0.08, 0.5, 0.5
_RIVALS, _CLEAR = 6, 50
_TO_SHIFT = np.linalg.pinv(hulls.AXES).T


def match(
    tracker: Tracker, seen: Observation, shapes: Shapes, pose: Floats, time: float, work: Work
) -> Matching:
    tracks, alive, cell = tracker.tracks, tracker.alive(), tracker.cell
    to_sensor, count = inverse(pose), len(shapes.sizes)
    elapsed = time - tracks["seen_at"][alive]
    shifts = tracks["velocity"][alive] * elapsed[:, None]
    predicted = hulls.shifted(tracks["hull"][alive], shifts)

    places = transformed(tracks["samples"][alive] + shifts[:, None], to_sensor)
    ids = nearest_ids(seen.voxels, places.reshape(-1, 3), _SAMPLE_REACH * cell)
    hits = np.flatnonzero(ids >= 0)
    pairs, votes = np.unique(hits // SAMPLES * count + ids[hits], return_counts=True)
    old, new = np.divmod(pairs, max(count, 1))
    covered, sizes = votes / SAMPLES, (tracks["size"][alive[old]], shapes.sizes[new])
    shared = np.minimum(covered * sizes[0], sizes[1])
    overlaps = shared / (sizes[0] + sizes[1] - shared)
    scores = overlaps + hulls.overlaps(predicted[old], shapes.hulls[new], cell / 2)
    scores *= (overlaps > _LEAST_OVERLAP) * (1 + np.minimum(tracks["hits"][alive[old]], 10) / 20)

    have_left = are_vacant(seen.space, transformed(tracks["trace"][alive], to_sensor), cell)
    clusters, hosts = np.full((2, len(alive)), -1)
    matching = Matching(alive, predicted, clusters, hosts, have_left)
    assign_greedily(old, new, scores, matching.clusters)
    _match_by_distance(tracker, matching, shapes, elapsed, work)
    is_inside = (covered > _COVERED) & (matching.clusters[old] < 0)
    is_inside &= matching.owners(count)[new] >= 0
    matching.hosts[old[is_inside]] = new[is_inside]
    tracks["alone_at"][alive[matching.clusters >= 0]] = time
    return matching


def _match_by_distance(
    tracker: Tracker, matching: Matching, shapes: Shapes, elapsed: Floats, work: Work
) -> None:
    """Pair what is left, such as an object that has moved by more than its own length."""
    old = np.flatnonzero(matching.clusters < 0)
    new = np.flatnonzero(matching.owners(len(shapes.sizes)) < 0)
    if len(old) == 0 or len(new) == 0:
        return

    def places(outlines: Floats, sizes: AnyArray) -> Floats:
        """Size is the third axis, so that a crowd of fragments cannot hide the true cluster."""
        return np.column_stack([hulls.centers(outlines), 4 * tracker.cell * np.log(sizes)])

    tree = Points(places(shapes.hulls[new], shapes.sizes[new]), work).tree(work)
    wanted = places(matching.predicted[old], tracker.tracks["size"][matching.tracks[old]])
    near = nearest_neighbors(tree, wanted, _RIVALS, work).rows
    old, new = old.repeat(near.shape[1]), new[near.ravel()]
    rows, elapsed, cell = matching.tracks[old], elapsed[old], tracker.cell
    predicted, found = matching.predicted[old], shapes.hulls[new]

    is_moving = tracker.are_moving(rows)
    has_jumped = matching.have_left[old] | shapes.have_arrived[new]
    may_move = is_moving | has_jumped & (tracker.tracks["seen_at"][rows] == tracker.time)
    spreads = np.sqrt(may_move * tracker.variances(rows, elapsed) + (cell / 3) ** 2)
    distances = np.linalg.norm(hulls.common_shifts(found - predicted) @ _TO_SHIFT, axis=1)
    is_near = distances < np.minimum(GATE * spreads, tracker.tracking.max_speed * elapsed + cell)

    offsets = (found - predicted).sum(axis=1, keepdims=True) / 2
    likeness = hulls.overlaps(predicted + offsets, found, cell / 2)
    # An object that comes out of a shadow where it is expected may look quite different.
    is_expected = is_moving & (tracker.tracks["moves"][rows] >= CONFIRMED) & (distances < 2 * cell)
    # So may one that has clearly jumped, if it has about as many points.
    sizes = np.array([tracker.tracks["size"][rows], shapes.sizes[new]])
    is_expected |= has_jumped & (sizes.min(axis=0) > np.maximum(sizes.max(axis=0) / 2, _CLEAR))
    is_alike = likeness > _LEAST_LIKENESS / (1 + is_expected)
    scores = likeness * np.exp(-((distances / spreads) ** 2) / 2) / np.sqrt(spreads)
    assign_greedily(old, new, scores * (is_near & is_alike), matching.clusters)


def part(
    tracker: Tracker, matching: Matching, seen: Observation, evidence: Floats, pose: Floats
) -> tuple[Labels, Keys]:
    """Part the clusters that hold two distinct tracks, and add the new ones to `matching`.

    Return the points' ids, and the cluster from which each new one was taken.
    """
    tracks, count = tracker.tracks, len(evidence)
    guests = matching.guests(count)
    pairs, merged = matching.tracks[guests], matching.hosts[guests[0]]
    is_wanted = (
        (tracker.move_apart(pairs) | are_distinct(tracks["evidence"][pairs], evidence[merged]))
        & (tracks["hits"][pairs] >= CONFIRMED).all(axis=0)
        & (tracks["seen_at"][pairs] == tracker.time).all(axis=0)
        & (tracker.time - tracks["alone_at"][pairs[0]] < tracker.tracking.max_gap)
    )
    ids, sources = seen.ids.copy() if is_wanted.any() else seen.ids, list[int]()
    for each in np.flatnonzero(is_wanted):
        rows, sizes = np.flatnonzero(ids == merged[each]), tracks["size"][pairs[:, each]]
        along = hulls.AXES @ transformed(seen.points.take(rows, axis=0), pose).T
        low, high = matching.predicted[guests[:, each]].swapaxes(0, 1)[..., None]
        guest, host = (abs(2 * along - low - high) / (high - low + tracker.cell / 2)).max(axis=1)
        # A large hull has much empty room, so a far smaller object keeps all that is in its own.
        if sizes.max() > 4 * sizes.min():
            taken = rows[guest < 1 if sizes[0] < sizes[1] else host >= 1]
        else:
            taken = rows[guest < host]
        if CONFIRMED <= len(taken) <= len(rows) - CONFIRMED:
            ids[taken] = matching.clusters[guests[0, each]] = count + len(sources)
            matching.hosts[guests[0, each]] = -1
            sources.append(merged[each])
    return ids, np.array(sources, np.int64)


def assign_greedily(keys: Keys, values: Keys, scores: AnyArray, assigned: Keys) -> None:
    """Set `assigned[keys] = values` one to one for the pairs with a score, the best first."""
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]
    chosen, taken = dict[int, int](), set[int]()
    for key, value in zip(keys[order].tolist(), values[order].tolist(), strict=True):
        if key not in chosen and value not in taken:
            chosen[key] = value
            taken.add(value)
    assigned[list(chosen)] = list(chosen.values())
