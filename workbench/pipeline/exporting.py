"""Writes a result's points, with the ASPRS classes and the heights that the options ask for."""

from pathlib import Path

import numpy as np

from workbench import formats
from workbench.core.arrays import AnyArray
from workbench.core.cloud import HEIGHT, PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.work import Work
from workbench.formats.common.files import failures_of
from workbench.formats.las.classes import has_asprs_classes, with_asprs_classes
from workbench.formats.options import WriteOptions
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.result import NEEDS_GROUND, Result
from workbench.segmentation.model import CLASS, Segmentation


def export(
    path: Path, cloud: PointCloud, result: Result | None, options: WriteOptions, work: Work
) -> None:
    """Without a result, the clusters are those that the cloud was read with, if any."""
    clusters = result.segmentation if result else None
    formats.write(
        path, prepare_export(path, cloud, result, options), clusters, work, **dict(options)
    )


def prepare_export(
    path: Path, cloud: PointCloud, result: Result | None, options: WriteOptions
) -> PointCloud:
    """Return the cloud with the fields that the options ask for, if the result can give them."""
    if not (options.classify or options.height_above_ground):
        return cloud
    if result is None and (stored := formats.stored_result(cloud)):
        result = Result(cloud, stored)
    if result and len(result.ids) != len(cloud):
        return cloud  # The writer reports this.
    with failures_of("write", path):
        if options.height_above_ground and (result is None or result.heights is None):
            raise WorkbenchError(f"height above ground {_lack_of_ground(result)}")
        if result is None or (options.classify and not _can_classify(result)):
            raise WorkbenchError(f"classifying {_lack_of_ground(result)}")
    return with_survey_fields(cloud, result.segmentation, result.heights, options)


def has_ground_stage(recipe: Recipe) -> bool:
    return any(HEIGHT in stage.derives for stage in recipe.preparations)


def _can_classify(result: Result) -> bool:
    """Heights that came with the file are not enough, since every point would become class 1."""
    return bool(
        result.ground_count
        or (has_ground_stage(result.recipe) and result.heights is not None)
        or has_asprs_classes(result.segmentation.column(CLASS))
    )


def _lack_of_ground(result: Result | None) -> str:
    is_sought = result and has_ground_stage(result.recipe)
    return "needs the ground, but the ground stage found none" if is_sought else NEEDS_GROUND


def with_survey_fields(
    cloud: PointCloud, clusters: Segmentation, heights: AnyArray | None, options: WriteOptions
) -> PointCloud:
    """As `prepare_export`, for any chunk of the rows. `heights` are in the cloud's unit."""
    if options.classify:
        cloud = with_asprs_classes(cloud, clusters, heights, options)
    if options.height_above_ground and heights is not None:
        cloud = cloud.with_attributes({HEIGHT: heights.astype(np.float32)})
    return cloud
