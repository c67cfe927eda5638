"""What each command does. Results go to standard output, and nothing else does."""

import json
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from workbench import formats
from workbench.cli.flags import flag, from_flags
from workbench.cli.progress import shown_work
from workbench.core.cloud import PointCloud
from workbench.core.errors import WorkbenchError
from workbench.core.labels import PaintedLabels
from workbench.core.parameters import Kind
from workbench.core.wording import counted, duration
from workbench.pipeline.features import parse_features
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.recipe import Recipe
from workbench.pipeline.result import Result, summary
from workbench.prepare.selection import finite_rows


def info(arguments: Namespace) -> None:
    cloud = _read(arguments)
    finite = cloud.xyz[finite_rows(cloud.xyz)]
    columns = zip("xyz", finite.T, strict=True) if len(finite) else ()
    bounds = {axis: (float(column.min()), float(column.max())) for axis, column in columns}
    source, stored = cloud.source, formats.stored_labels(cloud)
    facts: dict[str, Any] = {
        "file": ", ".join(map(str, arguments.files)),
        "format": source.format,
        "points": len(cloud),
        "finite_points": len(finite),
        "min": [low for low, _ in bounds.values()],
        "max": [high for _, high in bounds.values()],
        "unit": source.unit or None,
        "crs": source.crs_name or None,
        "colors": cloud.colors is not None,
        "attributes": {name: str(values.dtype) for name, values in cloud.attributes.items()},
        "clusters": stored and max(int(stored.labels.max()) + 1, 0),
    }
    if arguments.json:
        print(json.dumps(facts))
        return
    missing = len(cloud) - len(finite)
    lines = {
        "File": facts["file"],
        "Format": source.format,
        "Points": f"{len(cloud):,}" + (f" ({missing:,} not finite)" if missing else ""),
        **{axis: f"{low:.10g} to {high:.10g}" for axis, (low, high) in bounds.items()},
        "Unit": source.unit,
        "CRS": source.crs_name,
        "Colours": "yes" if facts["colors"] else "no",
        "Fields": ", ".join(f"{name} ({kind})" for name, kind in facts["attributes"].items()),
        "Stored": stored and ", ".join(summary(stored.labels)[1:]),
    }
    print("\n".join(f"{name:<9}{text}" for name, text in lines.items() if text))


def cluster(arguments: Namespace) -> None:
    algorithm = from_flags(arguments.algorithm, arguments)
    features = parse_features(arguments.features)
    _check_output(arguments)
    cloud = _read(arguments)
    with shown_work("Clustering") as work:
        started = time.perf_counter()
        result = Pipeline(cloud).result(Recipe(algorithm, features=features), work)
        seconds = time.perf_counter() - started
    written = arguments.output and _write(arguments, cloud, result.painted())
    if arguments.json:
        print(json.dumps(_facts(result) | {"seconds": seconds, "output": written}))
        return
    print(f"{', '.join(summary(result.labels))} in {duration(seconds)}")
    print(f"{algorithm.title} with {_flags_used(result, show_features=bool(features))}")
    for line in filter(None, [result.approximation, written and f"Wrote {written}"]):
        print(line)


def convert(arguments: Namespace) -> None:
    _check_output(arguments)
    cloud = _read(arguments)
    print(f"Wrote {counted(len(cloud), 'point')} to {_write(arguments, cloud, None)}")


def _read(arguments: Namespace) -> PointCloud:
    with shown_work("Reading") as work:
        return formats.read(
            arguments.files, work, **dict(from_flags(formats.ReadOptions, arguments))
        )


def _check_output(arguments: Namespace) -> None:
    """Before any long work."""
    output: Path | None = arguments.output
    options = from_flags(formats.WriteOptions, arguments)
    if output is None:
        return
    formats.check_writable(output, **dict(options))
    if output.exists() and not options.per_cluster:
        if any(file.exists() and output.samefile(file) for file in arguments.files):
            raise WorkbenchError(f"{output} is the input; choose another name for the output")
        if not arguments.force:
            raise WorkbenchError(f"{output} exists; add --force to replace it")


def _write(arguments: Namespace, cloud: PointCloud, painted: PaintedLabels | None) -> str:
    options = from_flags(formats.WriteOptions, arguments)
    with shown_work("Writing") as work:
        formats.write(arguments.output, cloud, painted, work, **dict(options))
    return str(
        formats.cluster_folder(arguments.output) if options.per_cluster else arguments.output
    )


def _facts(result: Result) -> dict[str, Any]:
    return {
        "algorithm": result.algorithm.command,
        "parameters": result.algorithm.model_dump(),
        "features": result.features,
        "points": len(result.labels),
        "clusters": result.cluster_count,
        "noise": result.noise_count,
        "left_out": result.left_out_count,
        "metrics": result.metrics,
        "approximation": result.approximation or None,
    }


def _flags_used(result: Result, show_features: bool) -> str:
    """The main parameters and any that were changed, with automatic values filled in."""
    algorithm = result.algorithm
    flags = [
        f"{flag(spec.name)} {value}"
        for spec in algorithm.specs()
        if (value := getattr(algorithm, spec.name)) is not None
        and spec.kind is not Kind.POSITIONS
        and spec.matters_in(algorithm)
        and (not spec.advanced or value != spec.default)
    ]
    weights = ",".join(f"{name}={weight:g}" for name, weight in result.features.items())
    return " ".join([*flags, f"--features {weights}"] if show_features else flags)
