"""From a recording to its tracked frames.

Frames are read and segmented on all threads, linked in order, and finished after the look-ahead.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from workbench.core.arrays import Floats
from workbench.core.cloud import HEIGHT, PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.labels import LEFT_OUT
from workbench.core.work import Work
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.result import Result
from workbench.segmentation.model import Segmentation
from workbench.sequences.sequence import CloudSequence
from workbench.sequences.tracking.association import match, part
from workbench.sequences.tracking.model import TrackedFrame, Tracking
from workbench.sequences.tracking.objects import LinkedFrame
from workbench.sequences.tracking.observation import Observation, Scene
from workbench.sequences.tracking.odometry import Odometry, inverse
from workbench.sequences.tracking.smoothing import WINDOW, Smoother
from workbench.sequences.tracking.street import EVIDENCE, Views, sensor_heading
from workbench.sequences.tracking.tables import only, patched, taken
from workbench.sequences.tracking.tracker import Links, Tracker
from workbench.spatial.points import Points
from workbench.stages.refine.objects.classify import ClassifyObjects
from workbench.stages.selection import Selection

T = TypeVar("T")

MOST_AHEAD = 20
"""The look-ahead ends after this many frames, since each of them stays in memory."""
_MOST_THREADS = 8


class _Segmented(NamedTuple):
    result: Result
    selection: Selection
    seen: Observation
    views: Views | None


def track_frames(
    sequence: CloudSequence, recipe: Recipe, tracking: Tracking, work: Work
) -> Iterator[TrackedFrame]:
    """Segment each frame and link its clusters into tracks. Frames come in order."""
    segmenter = _Segmenter(sequence, recipe, work)
    to_metric = segmenter.scene.to_metric
    tracker, odometry = Tracker(tracking, segmenter.scene.cell), Odometry(tracking.max_speed)
    stage = segmenter.classifier
    smoother = Smoother(tracker, to_metric, bool(stage and stage.complete_boxes))
    waiting: deque[LinkedFrame] = deque()
    around: deque[tuple[float, Links]] = deque(maxlen=2 * MOST_AHEAD + 1)
    before = sequence.pose(0)
    to_world = (np.eye(4) if before is None else before) @ inverse(to_metric)
    times = [*sequence.times.tolist(), np.inf]

    with closing(_in_parallel(segmenter.segment, len(sequence), work)) as frames:
        for index, frame in enumerate(frames):
            time, now, step = times[index], sequence.pose(index), None
            if tracking.fixed_sensor:
                step = np.eye(4)
            elif now is not None and before is not None:
                step = to_metric @ inverse(before) @ now @ inverse(to_metric)
            users = frame.views.road_users() if frame.views else ()
            pose, before = odometry.follow(frame.seen.voxels, time, step, users), now
            while around and around[0][0] < (waiting[0].time if waiting else time) - WINDOW:
                around.popleft()
            oldest = around[0][0] if around else time
            waiting.append(_link(tracker, frame, index, time, pose, oldest, work))
            around.append((time, waiting[-1].links))
            while waiting and (
                len(waiting) > MOST_AHEAD
                or times[index + 1] - waiting[0].time > 1.02 * tracking.look_ahead
            ):
                done = waiting.popleft()
                result = smoother.finish(done, around, work)
                work.report((done.number + 1) / len(sequence))
                yield TrackedFrame(done.number, done.time, to_world @ done.pose @ to_metric, result)


def _link(
    tracker: Tracker,
    frame: _Segmented,
    index: int,
    time: float,
    pose: Floats,
    oldest: float,
    work: Work,
) -> LinkedFrame:
    result, selection, seen, views = frame
    earlier = tracker.earlier(time, seen.space, pose)
    shapes, sources = seen.shapes(pose, earlier), np.arange(len(seen.sizes))
    blank = np.zeros((len(sources), EVIDENCE))
    evidence = views.evidence(sensor_heading(pose)) if views else blank
    matching = match(tracker, seen, shapes, pose, time, work)
    ids, parted = part(tracker, matching, seen, evidence, pose)
    if len(parted):
        sources = np.append(sources, parted)
        is_changed = np.bincount(sources)[sources] > 1
        new = seen.part(only(ids, is_changed, work)).shapes(pose, earlier)
        shapes = patched(taken(shapes, sources), is_changed, new)
        # A piece that the tracks have cut out says nothing new about them.
        evidence = evidence[sources] * ~is_changed[:, None]
    links = tracker.update(matching, shapes, evidence, time, oldest)
    return LinkedFrame(index, time, pose, result, selection, views, ids, sources, shapes, links)


class _Segmenter:
    """Runs a recipe on any frame. The set-up and `auto`'s choice are those of the first one."""

    def __init__(self, sequence: CloudSequence, recipe: Recipe, work: Work) -> None:
        index, first = sequence.typical_frame(work)
        self._sequence, self._read = sequence, {index: first}
        pipeline = Pipeline(first)
        self._recipe = recipe = pipeline.recipe_for(recipe, work)
        self._setup, self._choice = first.setup, pipeline.choice
        self.scene = Scene.of(first, work)
        self.classifier: ClassifyObjects | None = None
        """This stage's work is done for whole tracks, so it does not run on each frame."""
        if recipe.stages and isinstance(last := recipe.stages[-1], ClassifyObjects):
            self.classifier = last
            self._recipe = Recipe(
                recipe.algorithm, recipe.stages[:-1], dict(recipe.features), recipe.unit
            )

    def segment(self, index: int, work: Work) -> _Segmented:
        cloud = self._read.pop(index, None) or self._sequence.read(index, work)
        cloud = cloud.with_known_setup(self._setup)
        result, selection, views = *self._run(cloud, index, work), None
        used = result.recipe
        if self.classifier:
            used = Recipe(
                used.algorithm, [*used.stages, self.classifier], dict(used.features), used.unit
            )
            if HEIGHT in selection.derived and result.cluster_count:
                views = Views.of(selection, result.labels, result.cluster_count, work)
        seen = Observation.of(self.scene.points_of(cloud), result.labels, self.scene.cell)
        return _Segmented(replace(result, recipe=used, choice=self._choice), selection, seen, views)

    def _run(self, cloud: PointCloud, index: int, work: Work) -> tuple[Result, Selection]:
        if cloud.valid_count == 0:
            clusters = Segmentation(np.full(len(cloud), LEFT_OUT, np.int32))
            nothing = Selection(
                cloud, Points(np.empty((0, 3)), work), np.zeros(len(cloud), np.bool_)
            )
            return Result(cloud, clusters, self._recipe, caption="The frame is empty."), nothing
        try:
            (last,) = deque(Pipeline(cloud).steps(self._recipe, work), maxlen=1)
        except WorkbenchError as error:
            raise WorkbenchError(f"frame {self._sequence.name(index)}: {error}") from error
        return last.evaluate(work), last.prepared.selection


class _Task(Work):
    """One frame's share of a job, on one thread. It stops when the job does."""

    def __init__(self, whole: Work) -> None:
        super().__init__(threads=1)
        self._whole = whole

    def check(self) -> None:
        super().check()
        self._whole.check()


def _in_parallel(
    make: Callable[[int, Work], T], count: int, work: Work
) -> Generator[T, None, None]:
    """Yield `make(index, ...)` in order, while other threads make the next few.

    This thread makes some too instead of waiting, as one thread more than cores is slower.
    """
    threads = min(work.threads, _MOST_THREADS)
    if threads == 1:
        yield from (make(index, _Task(work)) for index in range(count))
        return
    started: deque[Future[T]] = deque()
    stopping = _Task(work)
    with ThreadPoolExecutor(threads - 1, thread_name_prefix="workbench-frames") as pool:
        try:
            for index in range(count):
                while len(started) < threads + 2 and index + len(started) < count:
                    started.append(pool.submit(make, index + len(started), _Task(stopping)))
                for ahead in range(len(started)):
                    if not started[0].done() and started[ahead].cancel():
                        started[ahead] = _made_here(make, index + ahead, _Task(stopping))
                yield started.popleft().result()
        finally:
            stopping.cancel()
            pool.shutdown(cancel_futures=True)


def _made_here(make: Callable[[int, Work], T], index: int, work: Work) -> Future[T]:
    """An error waits for its frame's turn, so that the frames before it still come out."""
    future = Future[T]()
    try:
        future.set_result(make(index, work))
    except Exception as error:
        future.set_exception(error)
    return future
