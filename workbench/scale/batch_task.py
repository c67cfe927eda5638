"""What a worker does with the files of a batch."""

import hashlib
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from workbench import formats
from workbench.core.errors import CancelledError, WorkbenchError
from workbench.core.labels import named_counts
from workbench.core.parameters import ParameterError
from workbench.core.work import Work
from workbench.formats.options import ReadOptions, WriteOptions
from workbench.pipeline.pipeline import Pipeline
from workbench.pipeline.recipe import AutoRecipe, Recipe
from workbench.pipeline.recipe_file import AUTO, table_of
from workbench.scale import engine


@dataclass(frozen=True)
class Settings:
    recipe: Recipe
    suffix: str
    reading: ReadOptions
    writing: WriteOptions
    keeps_table: bool

    def output_name(self, stem: str) -> str:
        name = stem + self.suffix
        return formats.cluster_folder(name).name if self.writing.per_cluster else name

    def stem_of(self, name: str) -> str | None:
        """None if these settings give no such name."""
        ending = self.output_name("_")[1:]
        return name.removesuffix(ending) if name.endswith(ending) else None

    def fingerprint(self) -> str:
        # A length left at its default is in metres, but one that is given may be in feet.
        recipes = [table_of(self.recipe.in_unit(unit)) for unit in ("m", "ft")]
        recipes += [{"preset": AUTO}] * isinstance(self.recipe, AutoRecipe)
        text = json.dumps([recipes, self.suffix, dict(self.reading), dict(self.writing)])
        return hashlib.sha256(text.encode()).hexdigest()


class Processed(NamedTuple):
    draft: Path
    """The output, still in the scratch folder."""
    facts: dict[str, Any]
    """What the ledger keeps."""


def process_files(
    settings: Settings, files: Sequence[Path], scratch: Path, work: Work
) -> list[Processed | str]:
    """For a file that fails, however it does, the line that says so."""
    outcomes: list[Processed | str] = []
    for file in files:
        try:
            outcomes.append(_process(settings, file, scratch, work))
        except CancelledError:
            raise
        except Exception as failure:
            outcomes.append(one_line(file, failure))
    return outcomes


def one_line(file: Path, failure: BaseException) -> str:
    cause = " ".join(str(failure).split())
    if isinstance(failure, MemoryError):
        cause = "there is not enough memory"
    elif not isinstance(failure, WorkbenchError | ParameterError):
        cause = f"{type(failure).__name__}: {cause}"
    return cause if cause.startswith("Cannot ") else f"Cannot cluster {file.name}: {cause}"


def _process(settings: Settings, file: Path, scratch: Path, work: Work) -> Processed:
    began = time.perf_counter()
    cloud = formats.read(file, work, **dict(settings.reading))
    result = Pipeline(cloud).result(settings.recipe, work)
    drafts = engine.new_folder(scratch)
    path = drafts / (file.stem + settings.suffix)
    formats.write(path, cloud, result.painted(), work, **dict(settings.writing))
    facts: dict[str, Any] = {}
    if settings.keeps_table:
        facts["table"] = {name: each.tolist() for name, each in result.table.columns().items()}
    counts = named_counts(len(cloud), result.cluster_count, result.group_sizes)
    facts["counts"] = counts | {"seconds": round(time.perf_counter() - began, 3)}
    return Processed(drafts / settings.output_name(file.stem), facts)
