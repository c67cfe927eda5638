"""Links the clusters of each frame to tracks, from the past alone.

A track holds a view of its object, as a hull and a few samples, and a Kalman filter's velocity.
It takes the cluster that its predicted samples fall on, or else a similar one within its gate.
A velocity is kept only while free space shows that the object moves.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Keys, Labels, Mask
from workbench.core.work import Work
from workbench.sequences.tracking.free_space import FreeSpace, are_free
from workbench.sequences.tracking.model import Tracking
from workbench.sequences.tracking.observation import AXES, SAMPLES, Observation, hull_centers
from workbench.sequences.tracking.odometry import inverse, transformed
from workbench.sequences.tracking.street import EVIDENCE, are_distinct
from workbench.sequences.tracking.voxel_map import nearest_ids
from workbench.spatial.neighbors import nearest_neighbors
from workbench.spatial.points import Points

CONFIRMED = 3
"""The number of frames after which a track, or its motion, is believed."""
NO_NUMBER = -1

_ACCELERATION = 4.0
"""The filter's process noise, in metres per second squared."""
# These are in seconds.
_BASELINE = 0.5
"""How much earlier the frame is whose free space shows an object to have arrived."""
_MOTION_LASTS, _VIEW_HALF_LIFE = 1.0, 0.4
# These are in cells.
_EDGE_NOISE, _SAMPLE_REACH = 0.15, 0.8

_FREE_SHARE, _COVERED = 0.3, 0.5
_GATE, _RIVALS, _LEAST_LIKENESS = 3.0, 6, 0.5
_UNSEEN_WEIGHT = 0.15
_SQUARES = (AXES[:, :, None] * AXES[:, None]).reshape(-1, 9)
_PROBES = np.s_[1::3]
_TO_SHIFT = np.linalg.pinv(AXES).T

_TRACK = np.dtype(
    [
        ("parent", np.int64),  # The track itself, unless it turned out to be part of another.
        ("number", np.int64),
        ("hits", np.int64),
        ("moves", np.int64),
        ("seen_at", float),
        ("alone_at", float),
        ("moved_at", float),
        ("traced_at", float),
        ("size", float),
        ("hull", float, (2, 5)),
        ("edges", float, (2, 5)),
        ("is_open", bool, (2, 5)),
        ("samples", float, (SAMPLES, 3)),
        ("trace", float, (SAMPLES // 3, 3)),  # Where the object was a while ago.
        ("velocity", float, 3),
        ("variance", float),
        ("heading", complex),
        ("evidence", float, EVIDENCE),
    ]
)


class Links(NamedTuple):
    """A row for each cluster of a frame. Places and shifts are in the world."""

    tracks: Keys
    """Rows of `Tracker.tracks`."""
    hulls: Floats
    sizes: Keys
    shifts: Floats
    """Since the track was last seen."""
    durations: Floats
    """Since then, or 0 for a new track."""
    weights: Floats
    """How well each shift is measured, from 0 to 1."""
    have_moved: Mask
    """Whether free space shows it."""


class Matching(NamedTuple):
    """The tracks that are alive, and what a frame shows of each. A missing cluster is -1."""

    tracks: Keys
    predicted: Floats
    """Hulls."""
    clusters: Keys
    hosts: Keys
    """For a track without a cluster: another track's cluster that covers its place."""
    have_left: Mask
    hulls: Floats
    """This and the rest have a row per cluster."""
    is_open: Mask
    have_arrived: Mask

    def owners(self) -> Keys:
        """For each cluster, its row in these arrays."""
        owners = np.full(len(self.hulls) + 1, -1)
        owners[self.clusters] = np.arange(len(self.clusters))
        return owners[:-1]


class Tracker:
    def __init__(self, tracking: Tracking, cell: float) -> None:
        self.tracks = np.zeros(0, _TRACK)
        """Rows are reused, so their number depends on the scene and not on its length."""
        self._tracking, self._cell = tracking, cell
        self._time = 0.0
        self._earlier: deque[tuple[float, FreeSpace, Floats]] = deque()

    def roots(self, tracks: Keys) -> Keys:
        return np.asarray(self.tracks["parent"][tracks])

    def match(self, seen: Observation, pose: Floats, time: float, work: Work) -> Matching:
        tracks, to_sensor, cell = self.tracks, inverse(pose), self._cell
        hidden_for = self._time - tracks["seen_at"]
        patience = np.where(tracks["hits"] < CONFIRMED, _BASELINE / 2, np.inf)
        is_alive = hidden_for <= patience.clip(max=self._tracking.max_gap) + 1e-6
        alive = np.flatnonzero(is_alive & (tracks["parent"] == np.arange(len(tracks))))
        elapsed = time - tracks["seen_at"][alive]
        shifts = tracks["velocity"][alive] * elapsed[:, None]
        predicted = tracks["hull"][alive] + (shifts @ AXES.T)[:, None]
        (hulls, is_open), count = seen.hulls(pose), len(seen.sizes)

        have_left = self._are_free(seen.space, to_sensor, tracks["trace"][alive])
        have_arrived = np.zeros(count, np.bool_)
        if self._earlier:
            _, space, to_earlier = self._earlier[0]
            have_arrived = self._are_free(space, to_earlier @ pose, seen.samples[:, _PROBES])

        places = transformed((tracks["samples"][alive] + shifts[:, None]).reshape(-1, 3), to_sensor)
        ids = nearest_ids(seen.voxels, places, _SAMPLE_REACH * cell)
        hits = np.flatnonzero(ids >= 0)
        pairs, votes = np.unique(hits // SAMPLES * count + ids[hits], return_counts=True)
        old, new = np.divmod(pairs, max(count, 1))
        covered, sizes = votes / SAMPLES, (tracks["size"][alive[old]], seen.sizes[new])
        shared = np.minimum(covered * sizes[0], sizes[1])
        overlaps = shared / (sizes[0] + sizes[1] - shared)
        seniority = 1 + 0.05 * tracks["hits"][alive].clip(max=10)
        scores = (overlaps + _hull_overlaps(predicted[old], hulls[new], cell)) * seniority[old]
        clusters = np.full(len(alive), -1)
        _assign_greedily(old, new, np.where(overlaps > 0.08, scores, 0), clusters)

        hosts, is_inside = np.full(len(alive), -1), covered > _COVERED
        hosts[old[is_inside]] = new[is_inside]
        matching = Matching(
            alive, predicted, clusters, hosts, have_left, hulls, is_open, have_arrived
        )
        self._match_by_distance(matching, elapsed, work)
        hosts[(clusters >= 0) | ~np.isin(hosts, clusters)] = -1
        return matching

    def _are_free(self, space: FreeSpace, pose: Floats, probes: Floats) -> Mask:
        free = are_free(space, transformed(probes.reshape(-1, 3), pose), self._cell / 2)
        return np.asarray(free.reshape(probes.shape[:2]).mean(axis=1) > _FREE_SHARE)

    def _match_by_distance(self, matching: Matching, elapsed: Floats, work: Work) -> None:
        """Pair what is left, such as an object that has moved by more than its own length."""
        old, new = np.flatnonzero(matching.clusters < 0), np.flatnonzero(matching.owners() < 0)
        if len(old) == 0 or len(new) == 0:
            return
        tree = Points(hull_centers(matching.hulls[new]), work).tree(work)
        near = nearest_neighbors(tree, hull_centers(matching.predicted[old]), _RIVALS, work).rows
        old, new = old.repeat(near.shape[1]), new[near.ravel()]
        rows, elapsed = matching.tracks[old], elapsed[old]
        predicted, hulls, cell = matching.predicted[old], matching.hulls[new], self._cell
        is_moving = self._time - self.tracks["moved_at"][rows] < _MOTION_LASTS + elapsed
        has_jumped = matching.have_left[old] | matching.have_arrived[new]
        may_move = is_moving | has_jumped & (self.tracks["seen_at"][rows] == self._time)
        spreads = np.sqrt(may_move * self._variances(rows, elapsed) + (cell / 3) ** 2)
        offsets = hulls - predicted
        distances = np.linalg.norm(_common_shifts(offsets) @ _TO_SHIFT, axis=1)
        likeness = _hull_overlaps(predicted + offsets.mean(axis=1, keepdims=True), hulls, cell)
        scores = likeness * np.exp(-((distances / spreads) ** 2) / 2) / np.sqrt(spreads)
        is_known = is_moving & (self.tracks["moves"][rows] >= CONFIRMED) & (distances < 2 * cell)
        fits = (likeness > _LEAST_LIKENESS) | is_known & (likeness > _LEAST_LIKENESS / 2)
        reach = np.minimum(_GATE * spreads, self._tracking.max_speed * elapsed + cell)
        _assign_greedily(old, new, scores * (fits & (distances < reach)), matching.clusters)

    def _variances(self, rows: Keys, elapsed: Floats) -> Floats:
        """Of the predicted places."""
        unforeseen = (_ACCELERATION * elapsed.clip(max=_BASELINE)) ** 2
        return np.asarray((self.tracks["variance"][rows] + unforeseen) * elapsed**2)

    def _guests(self, matching: Matching) -> tuple[Keys, Keys, Mask]:
        """The tracks inside another's cluster, those others, and whether the two move apart."""
        guests = np.flatnonzero(matching.hosts >= 0)
        hosts = matching.owners()[matching.hosts[guests]]
        pairs = matching.tracks[np.array([guests, hosts])]
        velocities = (
            self.tracks["velocity"][pairs] * (self.tracks["moves"][pairs] >= CONFIRMED)[..., None]
        )
        speeds = np.linalg.norm(velocities, axis=2).max(axis=0)
        differences = np.linalg.norm(velocities[0] - velocities[1], axis=1)
        return guests, hosts, differences > self._cell + speeds / 2

    def parted(
        self, matching: Matching, seen: Observation, evidence: Floats, pose: Floats, time: float
    ) -> tuple[Labels, Keys] | None:
        """Part the clusters that hold two distinct objects, if any.

        Return the new ids, and the cluster from which each added one was taken.
        """
        self.tracks["alone_at"][matching.tracks[matching.clusters >= 0]] = time
        guests, hosts, move_apart = self._guests(matching)
        pairs = self.tracks[matching.tracks[np.array([guests, hosts])]]
        merged = matching.hosts[guests]
        is_wanted = (
            (move_apart | are_distinct(pairs["evidence"], evidence[merged]))
            & (pairs["hits"] >= CONFIRMED).all(axis=0)
            & (pairs["seen_at"] == self._time).all(axis=0)
            & (self._time - pairs["alone_at"][0] < self._tracking.max_gap)
        )
        ids, sources = seen.ids.copy() if is_wanted.any() else seen.ids, list[int]()
        for each in np.flatnonzero(is_wanted):
            rows = np.flatnonzero(ids == merged[each])
            along = transformed(seen.points[rows], pose) @ AXES.T
            order = pairs["size"][:, each].argsort()
            hulls = matching.predicted[[guests[each], hosts[each]]][order, None]
            halves = (hulls[:, :, 1] - hulls[:, :, 0] + self._cell / 2) / 2
            small, large = (abs(along - hulls.mean(axis=2)) / halves).max(axis=2)
            # A large hull has much empty room, so a small object keeps all that is inside its own.
            is_lopsided = pairs["size"][order[1], each] > 4 * pairs["size"][order[0], each]
            is_small = small < (1 if is_lopsided else large)
            taken = rows[is_small if order[0] == 0 else ~is_small]
            if CONFIRMED <= len(taken) <= len(rows) - CONFIRMED:
                ids[taken] = len(seen.sizes) + len(sources)
                matching.clusters[guests[each]] = len(seen.sizes) + len(sources)
                matching.hosts[guests[each]] = -1
                sources.append(merged[each])
        return (ids, np.array(sources)) if sources else None

    def update(
        self,
        matching: Matching,
        seen: Observation,
        evidence: Floats,
        pose: Floats,
        time: float,
        oldest: float,
    ) -> Links:
        """Take in a matched frame. The tracks that were last seen before `oldest` may be reused."""
        count, owners = len(seen.sizes), matching.owners()
        new, born = np.flatnonzero(owners >= 0), np.flatnonzero(owners < 0)
        old, rows = owners[new], np.empty(count, np.int64)
        rows[new], rows[born] = matching.tracks[old], self._start(len(born), oldest)
        tracks, known = self.tracks, rows[new]
        links = Links(
            rows,
            matching.hulls,
            seen.sizes,
            np.zeros((count, 3)),
            np.zeros(count),
            np.zeros(count),
            matching.have_arrived.copy(),
        )
        links.have_moved[new] |= matching.have_left[old]
        links.durations[new] = np.maximum(time - tracks["seen_at"][known], 1e-6)
        tracks["moved_at"][rows[links.have_moved]] = time
        measured = matching.hulls[new], matching.is_open[new], links.durations[new]
        links.shifts[new], links.weights[new] = self._filter(known, *measured, time)
        # A true edge is remembered while it is hidden.
        edges = tracks["edges"][rows] + (links.shifts @ AXES.T)[:, None]
        is_inside = (edges - matching.hulls) * [[-1], [1]] > 0
        is_kept = tracks["is_open"][rows] & ~matching.is_open & is_inside
        tracks["edges"][rows] = np.where(is_kept, edges, matching.hulls)
        tracks["is_open"][rows] = is_kept | matching.is_open
        tracks["moves"][known] += links.have_moved[new] & tracks["velocity"][known].any(axis=1)

        # A fuller view outlasts the partial ones of an occlusion.
        samples = transformed(seen.samples.reshape(-1, 3), pose).reshape(-1, SAMPLES, 3)
        sizes = tracks["size"][rows] * 0.5 ** (links.durations / _VIEW_HALF_LIFE)
        is_full = seen.sizes >= sizes
        full, held, shifts = rows[is_full], rows[~is_full], links.shifts[~is_full]
        tracks["samples"][full], tracks["hull"][full] = samples[is_full], matching.hulls[is_full]
        tracks["samples"][held] += shifts[:, None]
        tracks["hull"][held] += (shifts @ AXES.T)[:, None]
        tracks["size"][rows] = np.maximum(sizes, seen.sizes)

        is_due = time - tracks["traced_at"][rows] > 2 * _MOTION_LASTS
        is_due[new] |= matching.have_left[old]
        tracks["trace"][rows[is_due]] = samples[is_due, _PROBES]
        tracks["traced_at"][rows[is_due]] = time
        tracks["hits"][rows] += 1
        tracks["seen_at"][rows] = time
        tracks["evidence"][rows] += evidence
        self._absorb_brief_tracks(matching)
        if count:
            self._time = time
            self._earlier.append((time, seen.space, inverse(pose)))
            while len(self._earlier) > 1 and time - self._earlier[1][0] > _BASELINE - 0.15:
                self._earlier.popleft()
        return links

    def _filter(
        self, rows: Keys, hulls: Floats, is_open: Mask, elapsed: Floats, time: float
    ) -> tuple[Floats, Floats]:
        """Update the velocities and edges. Return the measured shifts, and the filter's gains."""
        tracks, noise = self.tracks, (_EDGE_NOISE * self._cell) ** 2
        expected = tracks["velocity"][rows] * elapsed[:, None]
        variances = self._variances(rows, elapsed)
        offsets = hulls - tracks["edges"][rows] - (expected @ AXES.T)[:, None]
        # A side that is open in both frames shows the motion. So does what opposite sides share.
        is_true = is_open & tracks["is_open"][rows]
        is_true[..., 2] = False
        shown = _common_shifts(np.where(is_true[:, ::-1] & ~is_true, offsets[:, ::-1], offsets))
        weights = np.where(is_true.any(axis=1), 1, _UNSEEN_WEIGHT)
        weights /= 1 + shown**2 / (4 * (variances + noise))[:, None]
        normal = (weights @ _SQUARES).reshape(-1, 3, 3)
        right = (weights * shown) @ AXES
        prior = (noise / (variances + noise))[:, None, None] * np.eye(3) / 4
        surprises = np.linalg.solve(normal + prior, right[..., None])[..., 0]
        sureness = weights.mean(axis=1)
        misfits = (weights * (shown - surprises @ AXES.T) ** 2).mean(axis=1)
        gains = variances / (variances + (noise + 3 * misfits) / sureness)
        tracks["velocity"][rows] += (gains / elapsed)[:, None] * surprises * [1, 1, 0.5]
        tracks["velocity"][rows[time - tracks["moved_at"][rows] > _MOTION_LASTS]] = 0
        tracks["variance"][rows] = (1 - gains) * variances / elapsed**2
        return expected + surprises, sureness

    def _start(self, count: int, oldest: float) -> Keys:
        oldest = min(oldest, self._time - self._tracking.max_gap - 1e-3)
        rows = np.flatnonzero(self.tracks["seen_at"][self.tracks["parent"]] < oldest)
        self.tracks["parent"][rows], self.tracks["seen_at"][rows] = rows, -np.inf
        if len(rows) < count:
            spare = np.zeros(count + len(self.tracks) // 2, _TRACK)
            spare["parent"], spare["seen_at"] = len(self.tracks) + np.arange(len(spare)), -np.inf
            self.tracks, rows = np.append(self.tracks, spare), np.append(rows, spare["parent"])
        new = np.zeros(count, _TRACK)
        new["parent"], new["number"] = rows[:count], NO_NUMBER
        new["moved_at"] = new["traced_at"] = -np.inf
        new["variance"] = (self._tracking.max_speed / _GATE) ** 2
        self.tracks[rows[:count]] = new
        return rows[:count]

    def _absorb_brief_tracks(self, matching: Matching) -> None:
        """A track that ends inside another before it was ever shown was a fragment of that one."""
        tracks = self.tracks
        guests, hosts, move_apart = self._guests(matching)
        pairs = matching.tracks[np.array([guests, hosts])[:, ~move_apart]]
        for guest, host in pairs[:, (tracks["number"][pairs] == NO_NUMBER).any(axis=0)].T.tolist():
            numbers = tracks["number"][[guest, host]]
            if numbers.min() == NO_NUMBER:
                tracks["parent"][tracks["parent"] == guest] = host
                tracks["number"][host] = numbers.max()
                tracks["evidence"][host] += tracks["evidence"][guest]
                tracks["hits"][host] = tracks["hits"][[guest, host]].max()


def _common_shifts(offsets: Floats) -> Floats:
    """Along each axis, how far both sides of a hull have moved in the same direction."""
    low, high = offsets[:, 0], offsets[:, 1]
    return np.asarray(np.minimum(low, high).clip(min=0) + np.maximum(low, high).clip(max=0))


def _hull_overlaps(first: Floats, second: Floats, cell: float) -> Floats:
    """The mean over the axes of the intersection over union, of hulls that are widened a little."""
    least, most = np.minimum(first, second), np.maximum(first, second)
    shares = (least[:, 1] - most[:, 0] + cell / 2) / (most[:, 1] - least[:, 0] + cell / 2)
    return np.asarray(shares.clip(min=0).mean(axis=1))


def _assign_greedily(old: Keys, new: Keys, scores: AnyArray, clusters: Keys) -> None:
    """Set `clusters[old] = new` one to one for the pairs with a score, the best first."""
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]
    chosen: dict[int, int] = {}
    taken = set()
    for track, cluster in zip(old[order].tolist(), new[order].tolist(), strict=True):
        if track not in chosen and cluster not in taken:
            chosen[track] = cluster
            taken.add(cluster)
    clusters[list(chosen)] = list(chosen.values())
