"""The state of the tracks, and how a matched frame changes it.

A track holds a view of its object, as a hull and a few samples, and a Kalman filter's velocity.
It keeps a velocity only while free space shows that the object moves.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Keys, Mask
from workbench.sequences.tracking.free_space import FreeSpace
from workbench.sequences.tracking.hulls import AXES, common_shifts, shifted
from workbench.sequences.tracking.model import Tracking
from workbench.sequences.tracking.observation import PROBES, SAMPLES, Shapes
from workbench.sequences.tracking.street import EVIDENCE

CONFIRMED = 3
"""The number of frames after which a track, or its motion, is believed."""
NO_NUMBER = -1
GATE = 3.0
"""In standard deviations."""

_ACCELERATION = 4.0
"""The filter's process noise, in metres per second squared."""
_EDGE_NOISE = 0.15
"""In cells."""
_UNSEEN_WEIGHT = 0.3
_SQUARES = (AXES[:, :, None] * AXES[:, None]).reshape(-1, 9)
# These are in seconds.
_BASELINE = 0.45
"""The least age of the frame whose free space shows that an object has arrived."""
_MOTION_LASTS, _VIEW_HALF_LIFE, _UNCONFIRMED_LASTS = 1.0, 0.4, 0.25

_TRACK = np.dtype(
    [
        ("parent", np.int64),  # The track itself, unless it turned out to be part of another.
        ("number", np.int64),  # It is given when the track is first shown.
        ("hits", np.int64),
        ("moves", np.int64),
        ("seen_at", float),
        ("alone_at", float),  # When it last had a cluster that was not parted from another's.
        ("moved_at", float),
        ("size", float),  # This and the next two are the view.
        ("hull", float, (2, 5)),
        ("samples", float, (SAMPLES, 3)),
        ("edges", float, (2, 5)),  # The latest hull, with the open sides that are now hidden.
        ("is_open", bool, (2, 5)),
        ("trace", float, (SAMPLES // 3, 3)),  # Where the object was at `traced_at`.
        ("traced_at", float),
        ("velocity", float, 3),
        ("variance", float),
        ("heading", complex),
        ("evidence", float, EVIDENCE),
        ("class", np.int64),  # This and its lead are for recipes that are not a street's.
        ("lead", float),
    ],
    align=True,
)


class Matching(NamedTuple):
    """A row for each track that is alive, with what a frame shows of it. No cluster is -1."""

    tracks: Keys
    """Rows of `Tracker.tracks`."""
    predicted: Floats
    """Hulls."""
    clusters: Keys
    hosts: Keys
    """For a track without a cluster: another track's cluster that covers its place."""
    have_left: Mask
    """Whether its trace is now free space."""

    def owners(self, count: int) -> Keys:
        """For each of `count` clusters, its row in these arrays, or -1."""
        owners = np.full(count + 1, -1)
        owners[self.clusters] = np.arange(len(self.clusters))
        return owners[:-1]

    def guests(self, count: int) -> Keys:
        """(2, G): the rows of the tracks that have hosts, and of the hosts' tracks."""
        guests = np.flatnonzero(self.hosts >= 0)
        return np.array([guests, self.owners(count)[self.hosts[guests]]])


class Links(NamedTuple):
    """A row for each cluster of a frame."""

    tracks: Keys
    shifts: Floats
    """In the world, since the track was last seen."""
    durations: Floats
    """Since then, or 0 for a new track."""
    weights: Floats
    """How well the shift is measured."""
    have_moved: Mask
    """Whether free space shows it."""


class Tracker:
    def __init__(self, tracking: Tracking, cell: float) -> None:
        self.tracking, self.cell = tracking, cell
        self.tracks = np.zeros(0, _TRACK)
        """Rows are reused, so their number depends on the scene and not on its length."""
        self.time = 0.0
        """Of the last frame that had clusters."""
        self._classes = {"": 0}
        self._recent: deque[tuple[float, tuple[FreeSpace, Floats]]] = deque()

    def roots(self, rows: Keys) -> Keys:
        return np.asarray(self.tracks["parent"][rows])

    def alive(self) -> Keys:
        tracks, longest = self.tracks, self.tracking.max_gap
        patience = np.where(tracks["hits"] < CONFIRMED, min(_UNCONFIRMED_LASTS, longest), longest)
        is_recent = self.time - tracks["seen_at"] <= patience + 1e-6
        return np.flatnonzero(is_recent & (tracks["parent"] == np.arange(len(tracks))))

    def are_moving(self, rows: Keys) -> Mask:
        """When they were last seen."""
        tracks = self.tracks
        return np.asarray(tracks["moved_at"][rows] > tracks["seen_at"][rows] - _MOTION_LASTS)

    def variances(self, rows: Keys, elapsed: Floats) -> Floats:
        """Of the predicted places."""
        unforeseen = (_ACCELERATION * np.minimum(elapsed, _MOTION_LASTS / 2)) ** 2
        return np.asarray((self.tracks["variance"][rows] + unforeseen) * elapsed**2)

    def move_apart(self, pairs: Keys) -> Mask:
        """Whether the tracks in each column of `pairs` have clearly different velocities."""
        is_believed = self.tracks["moves"][pairs] >= CONFIRMED - 1
        first, second = velocities = self.tracks["velocity"][pairs] * is_believed[..., None]
        fastest = np.linalg.norm(velocities, axis=2).max(axis=0)
        return np.asarray(np.linalg.norm(first - second, axis=1) > (self.cell + fastest) / 2)

    def update(
        self, matching: Matching, shapes: Shapes, evidence: Floats, time: float, oldest: float
    ) -> Links:
        """Take in a matched frame. The tracks that were last seen before `oldest` may be reused."""
        count = len(shapes.sizes)
        owners, rows = matching.owners(count), np.empty(count, np.int64)
        new, born = np.flatnonzero(owners >= 0), np.flatnonzero(owners < 0)
        rows[new], rows[born] = matching.tracks[owners[new]], self._start(len(born), oldest)
        tracks, known, have_left = self.tracks, rows[new], np.zeros(count, np.bool_)
        have_left[new] = matching.have_left[owners[new]]
        have_moved = have_left | shapes.have_arrived
        links = Links(rows, np.zeros((count, 3)), np.zeros(count), np.zeros(count), have_moved)
        links.durations[new] = np.maximum(time - tracks["seen_at"][known], 1e-6)
        tracks["seen_at"][rows], tracks["moved_at"][rows[have_moved]] = time, time
        measured = shapes.hulls[new], shapes.is_open[new], links.durations[new]
        links.shifts[new], sureness = self._filter(known, *measured)
        links.weights[new] = sureness * shapes.sizes[new] ** 0.25
        self._renew_views(links, shapes)

        is_due = have_left | (time - tracks["traced_at"][rows] > 2 * _MOTION_LASTS)
        tracks["trace"][rows[is_due]] = shapes.samples[is_due, PROBES]
        tracks["traced_at"][rows[is_due]] = time
        tracks["hits"][rows] += 1
        tracks["moves"][known] += have_moved[new]
        tracks["evidence"][rows] += evidence
        self._absorb_brief_tracks(matching.tracks[matching.guests(count)])
        self.time = time if count else self.time
        return links

    def voted_classes(self, rows: Keys, names: AnyArray, sizes: Keys) -> AnyArray:
        """Each track's class by a majority of its points so far (Boyer and Moore's vote)."""
        codes = np.array([self._classes.setdefault(e, len(self._classes)) for e in names], np.int64)
        held = self.tracks["class"][rows]
        leads = self.tracks["lead"][rows] + np.where(codes == held, sizes, -sizes)
        self.tracks["class"][rows] = held = np.where(leads < 0, codes, held)
        self.tracks["lead"][rows] = abs(leads)
        return np.asarray(np.array(list(self._classes), object)[held])

    def earlier(self, time: float, space: FreeSpace, pose: Floats) -> tuple[FreeSpace, Floats]:
        """Take this frame's free space and pose, and return those of a frame a while ago."""
        self._recent.append((time, (space, pose)))
        while len(self._recent) > 1 and time - self._recent[1][0] > _BASELINE:
            self._recent.popleft()
        return self._recent[0][1]

    def _filter(
        self, rows: Keys, hulls: Floats, is_open: Mask, elapsed: Floats
    ) -> tuple[Floats, Floats]:
        """Update the velocities. Return the measured shifts, and how sure each is from 0 to 1."""
        tracks, noise = self.tracks, (_EDGE_NOISE * self.cell) ** 2
        velocities, variances = tracks["velocity"][rows], self.variances(rows, elapsed)
        expected = velocities * elapsed[:, None]
        offsets = hulls - shifted(tracks["edges"][rows], expected)
        # A side that is open in both frames shows the motion. So does what opposite sides share.
        # The top and the bottom move with the rings that hit them, so neither counts alone.
        is_true = is_open & tracks["is_open"][rows]
        is_true[..., 2] = False
        shown = common_shifts(np.where(is_true[:, ::-1] & ~is_true, offsets[:, ::-1], offsets))
        doubts = (offsets[:, 1] - offsets[:, 0]) ** 2 / (4 * noise)
        weights = np.where(is_true[:, 0] | is_true[:, 1], 1, _UNSEEN_WEIGHT / (1 + doubts))
        weights /= 1 + shown**2 / (4 * (variances + noise))[:, None]
        prior = (noise / (variances + noise) / 4)[:, None, None] * np.eye(3)
        normal, right = (weights @ _SQUARES).reshape(-1, 3, 3) + prior, (weights * shown) @ AXES
        surprises = np.linalg.solve(normal, right[..., None])[..., 0]
        sureness = weights.sum(axis=1) / len(AXES)
        misfits = np.vecdot(weights, (shown - surprises @ AXES.T) ** 2) / len(AXES)
        gains = variances / (variances + (noise + 3 * misfits) / sureness)
        velocities += (gains / elapsed)[:, None] * surprises * [1, 1, 0.5]
        tracks["velocity"][rows] = velocities * self.are_moving(rows)[:, None]
        tracks["variance"][rows] = (1 - gains) * variances / elapsed**2
        return expected + surprises, sureness

    def _renew_views(self, links: Links, shapes: Shapes) -> None:
        """A fuller view, and an open side, outlast the partial views of an occlusion."""
        tracks, rows = self.tracks, links.tracks
        edges = shifted(tracks["edges"][rows], links.shifts)
        is_beyond = (edges - shapes.hulls) * [[-1], [1]] > 0
        is_kept = tracks["is_open"][rows] & ~shapes.is_open & is_beyond
        tracks["edges"][rows] = np.where(is_kept, edges, shapes.hulls)
        tracks["is_open"][rows] = is_kept | shapes.is_open

        sizes = tracks["size"][rows] * 0.5 ** (links.durations / _VIEW_HALF_LIFE)
        is_full = shapes.sizes >= sizes
        full, held, shifts = rows[is_full], rows[~is_full], links.shifts[~is_full]
        tracks["size"][rows] = np.maximum(sizes, shapes.sizes)
        tracks["hull"][full] = shapes.hulls[is_full]
        tracks["hull"][held] = shifted(tracks["hull"][held], shifts)
        tracks["samples"][full] = shapes.samples[is_full]
        tracks["samples"][held] += shifts[:, None]

    def _start(self, count: int, oldest: float) -> Keys:
        oldest = min(oldest, self.time - self.tracking.max_gap - 1e-3)
        rows = np.flatnonzero(self.tracks["seen_at"][self.tracks["parent"]] < oldest)
        self.tracks["parent"][rows], self.tracks["seen_at"][rows] = rows, -np.inf
        if len(rows) < count:
            spare = np.zeros(count + len(self.tracks) // 2, _TRACK)
            spare["parent"], spare["seen_at"] = len(self.tracks) + np.arange(len(spare)), -np.inf
            self.tracks, rows = np.append(self.tracks, spare), np.append(rows, spare["parent"])
        new = np.zeros(count, _TRACK)
        new["parent"], new["number"] = rows[:count], NO_NUMBER
        new["moved_at"] = new["traced_at"] = -np.inf
        new["variance"] = (self.tracking.max_speed / GATE) ** 2
        self.tracks[rows[:count]] = new
        return rows[:count]

    def _absorb_brief_tracks(self, pairs: Keys) -> None:
        """Of two tracks that share a cluster, one that was never shown is a part of the other."""
        numbers, parents, hits = (self.tracks[name] for name in ("number", "parent", "hits"))
        is_brief = (numbers[pairs] == NO_NUMBER).any(axis=0) & ~self.move_apart(pairs)
        for guest, host in pairs[:, is_brief].T.tolist():
            if NO_NUMBER in (numbers[guest], numbers[host]):
                parents[parents == guest] = host
                numbers[host] = max(numbers[guest], numbers[host])
                hits[host] = max(hits[guest], hits[host])
                self.tracks["evidence"][host] += self.tracks["evidence"][guest]
