"""The functions that `import workbench as wb` offers."""

from collections.abc import Iterable, Iterator
from os import PathLike
from typing import Any

from workbench import formats
from workbench.clustering.algorithm import Algorithm
from workbench.core.cloud import PointCloud
from workbench.core.parameters import ParameterError
from workbench.core.work import Work
from workbench.pipeline.features import Features
from workbench.pipeline.inputs import FURTHER_COLUMNS, CloudLike, as_cloud, is_wide_array
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.result import Result
from workbench.pipeline.run_step import RunStep

AnyPath = str | PathLike[str]


def read(path: AnyPath | Iterable[AnyPath], **options: Any) -> PointCloud:
    """Read a file, or several as one cloud: a row per point, in the file's order and coordinates.

    The options are `columns` and `decimal` for text, and `floats_per_point` for raw sweeps.
    """
    return formats.read(path, **options)


def cluster(cloud: CloudLike, algorithm: Algorithm, features: Features = None) -> Result:
    """Run an algorithm, such as `DBSCAN(eps=0.5)`, to its end.

    `features` chooses other columns than the position, as in "xy,intensity=5".
    """
    return _pipeline(cloud, algorithm, features).result(algorithm, Work())


def steps(cloud: CloudLike, algorithm: Algorithm, features: Features = None) -> Iterator[RunStep]:
    """Run an algorithm one step at a time. The last step's labels are the result's."""
    return _pipeline(cloud, algorithm, features).steps(algorithm, Work())


def write(path: AnyPath, cloud: CloudLike, result: Result | None = None, **options: Any) -> None:
    """Write a cloud, with a result's labels and colours, in the format that the suffix names.

    An existing file is replaced, and only once the new one is complete. The options are `ascii`,
    `label_fields` and `per_cluster`.
    """
    if not isinstance(result, Result | None):
        raise ParameterError("result", "should be what wb.cluster returned")
    formats.write(path, as_cloud(cloud), result.painted() if result else None, **options)


def _pipeline(cloud: CloudLike, algorithm: Algorithm, features: Features) -> Pipeline:
    if not isinstance(algorithm, Algorithm):
        raise ParameterError("algorithm", f"should be one such as wb.DBSCAN(), not {algorithm!r}")
    if features is None and is_wide_array(cloud):
        features = {"xyz": 1, FURTHER_COLUMNS: 1}
    return Pipeline(as_cloud(cloud), features)
