"""The functions that `import workbench as wb` offers."""

import warnings
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from workbench import formats
from workbench.clustering.algorithm import Algorithm
from workbench.core.cloud import PointCloud, Source
from workbench.core.labels import LEFT_OUT
from workbench.core.parameters import ParameterError
from workbench.core.work import Work
from workbench.formats.common.files import path_list
from workbench.pipeline.exporting import export
from workbench.pipeline.features import Features
from workbench.pipeline.inputs import FURTHER_COLUMNS, CloudLike, as_cloud, is_wide_array
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.recipe import AutoRecipe, Recipe
from workbench.pipeline.recipe_file import load_recipe
from workbench.pipeline.result import Result
from workbench.pipeline.run_step import RunStep, detailed
from workbench.scale import SUFFIX, TILE_POINTS
from workbench.segmentation.model import Segmentation

if TYPE_CHECKING:  # Grids, batches and tiles load when they are first used.
    from workbench.comparison.columns import Settings
    from workbench.comparison.grid import Comparison
    from workbench.pipeline.truth import ObjectScore
    from workbench.scale.batch import BatchReport
    from workbench.scale.tiled import TiledReport
    from workbench.sequences.exporting import TrackReport
    from workbench.sequences.sequence import CloudSequence
    from workbench.sequences.tracking.model import TrackedFrame

AnyPath = str | PathLike[str]


def read(path: AnyPath | Iterable[AnyPath], **options: Any) -> PointCloud:
    """Read a file, or several as one cloud: a row per point, in the file's order and coordinates.

    A `.pcw` project gives its scan with its corrected clusters, as an export would.

    `unit`, `up` and `sensor` state what the file does not, as in `unit="mm", up="+y"`, and
    `keep_invalid` has missing returns and flagged points clustered too. `columns`, `decimal`,
    `encoding`, `commented_rows`, `totals` and `stray_text` are for text, and `floats_per_point` for
    raw sweeps. A depth image needs `intrinsics=(fx, fy, cx, cy)` and perhaps a `depth_scale`, or
    else `as_picture`. Read as `[depth, colour]`, it takes the colours of the second image.
    A ROS bag gives one `frame` of a `topic`; `read_sequence` gives them all.
    """
    cloud = read_cloud(path, Work(), **options)
    if cloud.source.notice:
        warnings.warn(cloud.source.notice, stacklevel=2)
    return cloud


def read_sequence(path: AnyPath, **options: Any) -> "CloudSequence":
    """Open a ROS bag, a folder of frames or a KITTI sequence. Frames are read when asked for.

    `topic` chooses among a bag's clouds. `rate` gives the frames a second of files that state no
    times. The other options are those of `read`. The sequence's `notice` says what was assumed.

        sequence = wb.read_sequence("drive.mcap", topic="/points")
        len(sequence), sequence[17], sequence.times[17], sequence.pose(17)
    """
    from workbench.sequences import opening

    return opening.read_sequence(path, Work(), **options)


def read_cloud(path: AnyPath | Iterable[AnyPath], work: Work, **options: Any) -> PointCloud:
    paths = path_list(path)
    if len(paths) > 1 or paths[0].suffix.lower() != ".pcw":
        return formats.read(paths, work, **options)
    from workbench.document.project import read_with_clusters

    stated = formats.ReadOptions(**options).setup_values()
    return read_with_clusters(paths[0], work).with_setup(**stated)


def cluster(cloud: CloudLike, algorithm: Algorithm, features: Features = None) -> Result:
    """Run an algorithm, such as `DBSCAN(eps=0.5)`, to its end, with no stage before or after it.

    `cloud` may be an (N, 2) or (N, D) array. `features` chooses other columns than the position, as
    in "xy,intensity=5". The result's `labels` are (N,): clusters from 0, largest first, or -1 for
    noise. Each algorithm's own help gives its cost.

        labels = wb.cluster(points, wb.DBSCAN(eps=0.5, min_samples=10)).labels
    """
    return run(cloud, _plain_recipe(cloud, algorithm, features))


def run(cloud: CloudLike, recipe: Recipe | AnyPath) -> Result:
    """Run a recipe: a preset's name such as "auto" or "driving", a TOML file, or a `Recipe`.

    In the result's (N,) `labels`, -1 is noise, -2 is ground, and -3 is a point that was left out.

        lengths = wb.run(wb.read("sweep.bin"), "driving").table["length"]
    """
    recipe = _as_recipe(recipe)
    return _pipeline(cloud, recipe).result(recipe, Work())


def run_batch(
    recipe: Recipe | Algorithm | AnyPath,
    inputs: AnyPath | Iterable[AnyPath],
    folder: AnyPath,
    *,
    suffix: str = SUFFIX,
    table: AnyPath | None = None,
    scheduler: str | None = None,
    force: bool = False,
    **options: Any,
) -> "BatchReport":
    """Run a recipe on each of these files, or of a folder's, and write the results into `folder`.

    A file that fails is among the report's `failures`, and the rest go on. Files that an earlier
    call finished are skipped; `force` processes them again, and replaces files that no batch wrote.
    `table` gets the clusters of all files. `scheduler` is the address of a Dask scheduler, without
    which this machine's cores are used. The options are those of `read` and `write`, and
    `terrain`, `canopy` and `raster_cell`: `terrain="dtm.tif"` gives scan.laz a scan_dtm.tif.
    """
    from workbench.scale import batch

    options |= {"suffix": suffix, "table": table, "scheduler": scheduler, "force": force}
    return batch.run_batch(_as_recipe(recipe), inputs, folder, Work(), **options)


def run_tiled(
    recipe: Recipe | Algorithm | AnyPath,
    inputs: AnyPath | Iterable[AnyPath],
    output: AnyPath | None = None,
    *,
    tile_points: int = TILE_POINTS,
    suffix: str | None = None,
    scheduler: str | None = None,
    force: bool = False,
    **options: Any,
) -> "TiledReport":
    """Run a local recipe, such as "forest", on LAS, LAZ or binary PLY files of any size.

    The inputs are one cloud, whose clusters are numbered across all files. `output` is a file for
    them all, or a folder for one file each, whose format `suffix` names. `force` lets existing
    files be replaced. `scheduler` is as for `run_batch`. The options are the paths `table`,
    `terrain` and `canopy`, `raster_cell`, those of `write`, and `unit`, `up`, `sensor` and
    `keep_invalid` as for `read`.
    """
    from workbench.scale import tiled

    options |= {"suffix": suffix, "scheduler": scheduler, "force": force}
    recipe = _as_recipe(recipe)
    return tiled.run_tiled(recipe, inputs, output, Work(), tile_points=tile_points, **options)


def track(
    sequence: "CloudSequence | AnyPath | Iterable[CloudLike]",
    recipe: Recipe | Algorithm | AnyPath = "auto",
    **options: Any,
) -> Iterator[Result]:
    """Run a recipe on each frame of a recording, and follow its clusters. Frames come in order.

    Each table gains `track`, a number that stays with the object, `speed`, and `velocity_x` to
    `velocity_z` over the ground in the frame's own axes. The options are `max_speed` in metres per
    second, `max_gap` and `look_ahead` in seconds, and `fixed_sensor`.
    A `.pcw` project gives its corrected frames.

        for result in wb.track(wb.read_sequence("drive.mcap"), "driving"):
            print(result.table["track"], result.table["speed"])
    """
    _, frames = _tracked(sequence, _as_recipe(recipe), options, Work())
    return (frame.result for frame in frames)


def _tracked(
    given: "CloudSequence | AnyPath | Iterable[CloudLike]",
    recipe: Recipe,
    options: dict[str, Any],
    work: Work,
) -> "tuple[CloudSequence, Iterator[TrackedFrame]]":
    from workbench.document.track_project import saved_tracks
    from workbench.sequences.opening import as_sequence
    from workbench.sequences.tracking.frames import track_frames
    from workbench.sequences.tracking.model import Tracking

    if isinstance(given, str | PathLike) and Path(given).suffix.lower() == ".pcw":
        tracks = saved_tracks(Path(given), recipe, options, work)
        return tracks.run.sequence, tracks.frames(work)
    sequence = as_sequence(given)
    return sequence, track_frames(sequence, recipe, Tracking(**options), work)


def write_tracks(
    folder: AnyPath | None,
    sequence: "CloudSequence | AnyPath",
    recipe: Recipe | Algorithm | AnyPath = "auto",
    *,
    table: AnyPath | None = None,
    calibration: AnyPath | None = None,
    force: bool = False,
    **options: Any,
) -> "TrackReport":
    """Track a recording or open a project as `track` does, and write all its frames into a folder.

    By default that is a SemanticKITTI sequence, with the table of all frames as tracks.csv.
    `format="ply"` writes clouds instead. `boxes` is "openpcdet", or "kitti", which needs the
    sequence's calibration or a `calibration` file. `force` replaces an earlier export. The other
    options are `sweeps`, `all_boxes`, `image_size`, and those of `track` and `write`.

        wb.write_tracks("out", wb.read_sequence("drive.mcap"), "driving", boxes="openpcdet")
    """
    from workbench.sequences.exporting import TrackExport, export_tracks
    from workbench.sequences.tracking.model import Tracking

    tracking, writing = (
        {name: options.pop(name) for name in model.model_fields if name in options}
        for model in (Tracking, formats.WriteOptions)
    )
    work = Work()
    return export_tracks(
        *_tracked(sequence, _as_recipe(recipe), tracking, work),
        _path(folder),
        TrackExport(**options),
        work,
        table=_path(table),
        calibration=_path(calibration),
        writing=formats.WriteOptions(**writing),
        force=force,
    )


def write_boxes(
    path: AnyPath, result: Result, calibration: AnyPath | None = None, **options: Any
) -> None:
    """Write the boxes of a result's objects as OpenPCDet's text for custom data.

    With a KITTI `calibration` file, they are KITTI's object labels. The options are `all_boxes`,
    for clusters of any class or none, and `image_size`.
    """
    from workbench.formats.boxes import BoxOptions
    from workbench.pipeline.box_files import export_boxes

    export_boxes(Path(path), result, _path(calibration), BoxOptions(**options))


def score_boxes(
    result: Result, truth: AnyPath, calibration: AnyPath | None = None, **options: Any
) -> "ObjectScore":
    """Score a sweep against labelled boxes in OpenPCDet's form or KITTI's.

    KITTI's need a `calibration` file, unless it lies where KITTI has it, and perhaps `image_size`.

        wb.score_boxes(result, "label_2/000008.txt").detection.f1
    """
    from workbench.formats.boxes import BoxOptions
    from workbench.pipeline.truth import BoxTruth, score_sweep

    return score_sweep(result, BoxTruth(Path(truth), _path(calibration), BoxOptions(**options)))


def score_tracks(
    sequence: "CloudSequence",
    results: Iterable[Result],
    truth: AnyPath,
    calibration: AnyPath | None = None,
    **options: Any,
) -> "ObjectScore":
    """Score a result for each frame against a field, tracking labels, or a folder of boxes.

    Where the truth has tracks, the score has their `association` too.

        wb.score_tracks(sequence, wb.track(sequence, "driving"), "label_02/0000.txt")
    """
    from workbench.formats.boxes import BoxOptions
    from workbench.sequences.scoring import SequenceScorer

    given = truth if isinstance(truth, str) else Path(truth)
    return SequenceScorer(sequence, given, _path(calibration), BoxOptions(**options)).of_all(
        results
    )


def _path(given: AnyPath | None) -> Path | None:
    return Path(given) if given else None


def steps(
    cloud: CloudLike, plan: Algorithm | Recipe | AnyPath, features: Features = None
) -> Iterator[RunStep]:
    """Run an algorithm or a recipe one step at a time. The last step's labels are the result's."""
    if isinstance(plan, Algorithm):
        plan = _plain_recipe(cloud, plan, features)
    elif features is not None:
        raise ParameterError("features", "a recipe names its own")
    recipe, work = _as_recipe(plan), Work()
    return (step for _, step in detailed(_pipeline(cloud, recipe).steps(recipe, work), work))


def compare(
    clouds: CloudLike | AnyPath | Iterable[CloudLike | AnyPath] = None,
    across: "Settings" = "all",
    *,
    k: int | None = None,
    eps: float | None = None,
    seeds: int = 1,
    score: str | None = None,
) -> "Comparison":
    """Run each of several settings on each of several clouds, and score and time every run.

    `clouds` are files, clouds or arrays, by default the five 2D samples. `across` holds algorithms,
    recipes, presets and recipe files; "starts" stands for the seven starts of k-means. Either may
    be a dict, whose keys are the headings. `k` and `eps` go to the settings that leave them
    automatic, and each cloud has a row for each of the `seeds`. `score` names the field with the
    true labels, by default `instance` or `label`. With none, the score is the silhouette.

        wb.compare("scan.ply", [wb.DBSCAN(), wb.HDBSCAN(), "driving"]).save("grid.png")
    """
    from workbench.comparison.cells import Dataset, Shared, named_clouds
    from workbench.comparison.columns import columns_of
    from workbench.comparison.grid import Comparison, check_size

    shared = Shared(k=k, eps=eps, seeds=seeds)
    columns, named = columns_of(across), named_clouds(clouds)
    check_size(len(named) * shared.seeds, len(columns))
    datasets = [
        Dataset(name, read(each) if isinstance(each, str | PathLike) else as_cloud(each), score)
        for name, each in named
    ]
    return Comparison.of(datasets, columns, shared, Work())


def write(
    path: AnyPath,
    cloud: CloudLike,
    result: Result | Segmentation | ArrayLike | None = None,
    **options: Any,
) -> None:
    """Write a cloud, with a result's labels and colours, in the format that the suffix names.

    In place of a result, any (N,) whole numbers will do, such as scikit-learn's `labels_`. They
    keep their values: -1 is noise, -2 ground and -3 left out. An existing file is replaced, and
    only once the new one is complete. The options are `ascii`, `label_fields`, `per_cluster`,
    `mean_colors`, `height_above_ground`, and `classify` with `medium_vegetation` and
    `high_vegetation`.
    """
    cloud = as_cloud(cloud)
    found = None if result is None else as_result(cloud, result)
    export(Path(path), cloud, found, formats.WriteOptions(**options), Work())


def as_result(cloud: PointCloud, given: Result | Segmentation | ArrayLike) -> Result:
    if isinstance(given, Result):
        return given
    if isinstance(given, Segmentation):
        return Result(cloud, given)
    labels = np.asarray(given)
    labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
    if labels.ndim != 1 or labels.dtype.kind not in "biuf":
        raise ParameterError("result", "should be what wb.cluster returned, or a label per point")
    if len(labels) != len(cloud):
        raise ParameterError("result", f"has {len(labels):,} labels for {len(cloud):,} points")
    if not ((labels >= LEFT_OUT) & (labels < 2**31) & (labels == np.floor(labels))).all():
        raise ParameterError("result", f"should hold whole numbers from -3 to {2**31 - 1:,}")
    return Result(cloud, Segmentation.of_labels(labels.astype(np.int32)))


def _pipeline(given: CloudLike, recipe: Recipe) -> Pipeline:
    """A bare array in degrees is converted, as a file would be, if the recipe is in metres."""
    cloud = as_cloud(given)
    if cloud.source == Source():
        has_unit = recipe.unit or isinstance(recipe, AutoRecipe)
        cloud = cloud.with_setup() if has_unit else cloud.with_no_return_positions()
    return Pipeline(cloud)


def _plain_recipe(cloud: CloudLike, algorithm: Algorithm, features: Features) -> Recipe:
    if features is None and is_wide_array(cloud):
        features = {"xyz": 1, FURTHER_COLUMNS: 1}
    return Recipe(algorithm, features=features)


def _as_recipe(recipe: Recipe | Algorithm | AnyPath) -> Recipe:
    if isinstance(recipe, str | PathLike):
        return load_recipe(recipe)
    return recipe if isinstance(recipe, Recipe) else Recipe(recipe)
