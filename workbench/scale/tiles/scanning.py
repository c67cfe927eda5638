"""The first pass: reads each part, sets aside what the stages leave out, and takes samples."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from workbench.core.arrays import AnyArray, Floats, Keys
from workbench.core.cloud import PointCloud, Source
from workbench.core.frame import sample_step
from workbench.core.labels import GROUND, NOISE
from workbench.core.setup.validity import AtOrigin
from workbench.core.work import Work
from workbench.formats.common.failures import failures_of
from workbench.formats.common.fields import Fields, unused
from workbench.scale.engine import Engine
from workbench.scale.tiles.partition import POINT, Store
from workbench.scale.tiles.rules import Rules
from workbench.scale.tiles.survey import Part, Survey, placed

_EVEN_SPECIMENS = 4


class Scanned(NamedTuple):
    kept: int
    ground: int
    sample: AnyArray
    """Of the kept points, at random."""
    specimen: Fields
    """A few stored rows that show how far the part's values range."""
    invalid: Mapping[str, int]
    at_origin: AtOrigin
    strided: Floats
    """Its share of the rows in which a cloud in memory looks for heaps of missing returns."""


def scan_all(
    survey: Survey, rules: Rules, sample_share: float, engine: Engine, work: Work
) -> list[Scanned]:
    """Only all parts together tell which rows are missing returns. Those judged amiss go again."""
    source, step = survey.source, sample_step(len(survey))

    def scanned(parts: Sequence[Part], zeros_are_missing: bool) -> list[Scanned]:
        settings = source, rules, sample_share, step, zeros_are_missing
        tasks = [partial(_scan, Store(engine.scratch), part, *settings) for part in parts]
        return engine.results(tasks, work)

    results = scanned(survey.parts, True)
    source = source.with_heaps(np.concatenate([each.strided for each in results]))
    if source is not survey.source:
        results = scanned(survey.parts, True)
    again = [part for part in survey.parts if results[part.number].at_origin.zeros]
    if again and not AtOrigin.joined(each.at_origin for each in results).are_missing_returns:
        for part, result in zip(again, scanned(again, False), strict=True):
            results[part.number] = result
    return results


def _scan(
    store: Store,
    part: Part,
    source: Source,
    rules: Rules,
    sample_share: float,
    step: int,
    zeros_are_missing: bool,
    work: Work,
) -> Scanned:
    columns = part.file.columns(part.rows)
    cloud = numbered(placed(part.file.cloud(columns, work), source), part.file.number)
    # A field that only repeats its default is not read, which may hold for one part alone.
    cloud = cloud.with_attributes({n: v for n, v in columns.items() if n not in cloud.attributes})
    invalid = cloud.invalid_given(zeros_are_missing)
    with failures_of("cluster", part.file.path):
        fates, values = rules.apply(cloud, invalid.rows, work)
    rows = np.flatnonzero(fates == NOISE)
    points = np.empty(len(rows), POINT)
    points["xyz"] = values if len(rows) == len(values) else values.take(rows, axis=0)
    points["row"] = rows + part.first_row
    store.fates.save(part.number, fates)
    store.kept.save(part.number, points)
    random = np.random.default_rng(part.number)
    sample = random.choice(len(rows), random.binomial(len(rows), sample_share), replace=False)
    telling = _telling_rows(cloud.xyz)
    specimen = {name: values[telling] for name, values in columns.items()}
    ground, at_origin = int(np.count_nonzero(fates == GROUND)), AtOrigin.of(cloud.xyz)
    strided = part.strided(cloud.xyz, step)
    return Scanned(len(rows), ground, points[sample], specimen, invalid.counts, at_origin, strided)


def numbered(cloud: PointCloud, files: int | AnyArray) -> PointCloud:
    """With the field that tells the files apart, if there are several."""
    if not cloud.source.parts:
        return cloud
    numbers = np.broadcast_to(np.asarray(files, np.int32), len(cloud))
    return cloud.with_attributes({unused("source", cloud.attributes): numbers})


def _telling_rows(xyz: Floats) -> Keys:
    rows = [*np.linspace(0, len(xyz) - 1, _EVEN_SPECIMENS).astype(int)]
    for column in np.ascontiguousarray(xyz.T):
        if not (finite := np.isfinite(column)).all():
            rows.append(finite.argmin())
            column = np.where(finite, column, column[finite.argmax()])
            rows.append(finite.argmax())
        rows += [column.argmin(), column.argmax()]
    return np.unique(rows)
