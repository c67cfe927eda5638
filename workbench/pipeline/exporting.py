"""Writes a result's points, with the ASPRS classes and the heights that the options ask for."""

from pathlib import Path

import numpy as np

from workbench import formats
from workbench.core.arrays import AnyArray
from workbench.core.cloud import PointCloud
from workbench.core.parameters import ParameterError
from workbench.core.work import Work
from workbench.formats.las.classes import class_code, with_asprs_classes
from workbench.formats.options import WriteOptions
from workbench.pipeline.result import NEEDS_GROUND, Result
from workbench.segmentation.model import CLASS, Segmentation
from workbench.stages.selection import HEIGHT


def export(
    path: Path, cloud: PointCloud, result: Result | None, options: WriteOptions, work: Work
) -> None:
    """Without a result, the clusters are those that the cloud was read with, if any."""
    formats.write(
        path,
        prepare_export(cloud, result, options),
        result.segmentation if result else None,
        work,
        **dict(options),
    )


def prepare_export(cloud: PointCloud, result: Result | None, options: WriteOptions) -> PointCloud:
    """Return the cloud with the fields that the options ask for, if the result can give them."""
    if not (options.classify or options.height_above_ground):
        return cloud
    name = "classify" if options.classify else HEIGHT
    if result is None:
        if (stored := formats.stored_result(cloud)) is None:
            raise ParameterError(name, "needs clusters, and the cloud has none; run a recipe")
        result = Result(cloud, stored)
    if len(result.ids) != len(cloud):
        return cloud  # The writer reports this.
    clusters, heights = result.segmentation, result.heights
    if heights is None:
        if options.height_above_ground:
            raise ParameterError(HEIGHT, NEEDS_GROUND)
        if all(class_code(str(each)) == 1 for each in set(clusters.column(CLASS))):
            raise ParameterError(name, NEEDS_GROUND)
    return with_survey_fields(cloud, clusters, heights, options)


def with_survey_fields(
    cloud: PointCloud, clusters: Segmentation, heights: AnyArray | None, options: WriteOptions
) -> PointCloud:
    """As `prepare_export`, for any chunk of the rows. `heights` are in the cloud's unit."""
    if options.classify:
        cloud = with_asprs_classes(cloud, clusters, heights, options)
    if options.height_above_ground and heights is not None:
        cloud = cloud.with_attributes({HEIGHT: (heights / cloud.frame.vertical).astype(np.float32)})
    return cloud
