"""Runs algorithms on one cloud."""

from collections import deque
from collections.abc import Iterator

from workbench.clustering.algorithm import Algorithm
from workbench.core.cloud import PointCloud
from workbench.core.work import Work
from workbench.pipeline.prepared import Prepared, prepare
from workbench.pipeline.result import Result
from workbench.pipeline.run_step import RunStep


class Pipeline:
    """Keeps what does not depend on the parameters, such as the tree, from one run to the next."""

    def __init__(self, cloud: PointCloud) -> None:
        self.cloud = cloud
        self._prepared: Prepared | None = None

    def prepared(self, work: Work) -> Prepared:
        if self._prepared is None:
            self._prepared = prepare(self.cloud, work)
        return self._prepared

    def steps(self, algorithm: Algorithm, work: Work) -> Iterator[RunStep]:
        prepared = self.prepared(work)
        algorithm = algorithm.resolved(prepared.points, work)
        for step in algorithm.steps(prepared.points, work):
            yield RunStep(step, prepared, algorithm)
            work.check()

    def result(self, algorithm: Algorithm, work: Work) -> Result:
        (last,) = deque(self.steps(algorithm, work), maxlen=1)
        return last.evaluate(work).result
