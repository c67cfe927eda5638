"""Runs algorithms on one cloud."""

from collections import deque
from collections.abc import Iterator

from workbench.clustering.algorithm import Algorithm
from workbench.core.cloud import PointCloud
from workbench.core.guide import Guide
from workbench.core.parameters import Kind
from workbench.core.work import Work
from workbench.pipeline.features import Features, feature_space, parse_features
from workbench.pipeline.prepared import Prepared, prepare
from workbench.pipeline.result import Result
from workbench.pipeline.run_step import RunStep


class Pipeline:
    """Keeps what does not depend on the parameters, such as the tree, from one run to the next."""

    def __init__(self, cloud: PointCloud, features: Features = None) -> None:
        self.cloud, self.features = cloud, parse_features(features)
        self._prepared: Prepared | None = None

    def prepared(self, work: Work) -> Prepared:
        if self._prepared is None:
            self._prepared = prepare(self.cloud, feature_space(self.cloud, self.features), work)
        return self._prepared

    def steps(self, algorithm: Algorithm, work: Work) -> Iterator[RunStep]:
        prepared = self.prepared(work)
        running, recorded = self._resolve(algorithm, work)
        for step in running.steps(prepared.points, work):
            yield RunStep(step, prepared, recorded)
            work.check()

    def result(self, algorithm: Algorithm, work: Work) -> Result:
        (last,) = deque(self.steps(algorithm, work), maxlen=1)
        return last.evaluate(work).result

    def guides(self, algorithm: Algorithm, work: Work) -> Iterator[Guide]:
        running, _ = self._resolve(algorithm, work)
        return running.guides(self.prepared(work).points, work)

    def _resolve(self, algorithm: Algorithm, work: Work) -> tuple[Algorithm, Algorithm]:
        """With automatic values filled in: one with positions as features, and one as given."""
        prepared = self.prepared(work)
        given = {
            spec.name: getattr(algorithm, spec.name)
            for spec in algorithm.specs()
            if spec.kind is Kind.POSITIONS and getattr(algorithm, spec.name)
        }
        features = {name: prepared.features_at(places, name) for name, places in given.items()}
        running = algorithm.replace(**features).resolved(prepared.points, work)
        return running, running.model_copy(update=given)
