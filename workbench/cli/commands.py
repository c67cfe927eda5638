"""The `info` and `convert` commands."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from workbench import formats
from workbench.cli import files
from workbench.cli.summary import setup_facts
from workbench.core.setup.validity import finite_rows, in_words
from workbench.core.wording import counted
from workbench.pipeline.result import group_sizes, summary


def info(arguments: Namespace) -> None:
    cloud = files.read(arguments.files, arguments)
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
        **setup_facts(cloud),
        "colors": cloud.colors is not None,
        "attributes": {name: str(values.dtype) for name, values in cloud.attributes.items()},
        "clusters": stored and max(int(stored.labels.max()) + 1, 0),
    }
    if arguments.json:
        print(json.dumps(facts))
        return
    invalid, converted = cloud.invalid.counts, source.frame.description
    lines = {
        "File": facts["file"],
        "Format": source.format,
        "Points": f"{len(cloud):,}" + (f" ({in_words(invalid)})" if invalid else ""),
        **{axis: f"{low:.10g} to {high:.10g}" for axis, (low, high) in bounds.items()},
        "Set-up": f"{cloud.setup}" + (f"; converted from {converted}" if converted else ""),
        "Kind": cloud.setup.kind and f"It looks like {cloud.setup.kind}",
        "CRS": source.crs_name,
        "Colours": "yes" if facts["colors"] else "no",
        "Fields": ", ".join(f"{name} ({kind})" for name, kind in facts["attributes"].items()),
        "Stored": stored
        and ", ".join(summary(facts["clusters"], group_sizes(stored.labels), len(cloud), {})[1:]),
    }
    print("\n".join(f"{name:<9}{text}" for name, text in lines.items() if text))


def convert(arguments: Namespace) -> None:
    files.check_output(output := Path(arguments.output), arguments)
    cloud = files.read(arguments.files, arguments)
    written = files.write(output, cloud, None, arguments)
    print(f"Wrote {counted(len(cloud), 'point')} to {written}")
