"""Calls algorithms and stages, and checks what those from plug-ins return.

Kernels do not check their bounds, so an array of the wrong length could crash the program. The
built-in classes have contract tests instead, and pay nothing here.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from workbench.clustering.algorithm import Algorithm
from workbench.core.arrays import AnyArray, Labels, read_only
from workbench.core.cloud import HEIGHT
from workbench.core.labels import GROUND, LEFT_OUT, NOISE
from workbench.core.plugins import ContractError, is_plugin, plugin_errors
from workbench.core.step import Embedding, Lines, Step
from workbench.core.work import Work
from workbench.segmentation.model import Segmentation
from workbench.spatial.points import Points
from workbench.stages.selection import Selection, StageResult
from workbench.stages.stage import Preparation, Refined, Refinement, Stage, lacks_ground

_KINDS = {"bools": "b", "integers": "iu", "numbers": "biuf"}
_ID_ALLOWANCE = 1 << 20
"""Tables have a row for every id, so ids may exceed the number of points only by this much."""


def errors_of(model: Algorithm | Stage) -> AbstractContextManager[None]:
    return plugin_errors(model.title) if is_plugin(model) else nullcontext()


def checked_steps(algorithm: Algorithm, points: Points, work: Work) -> Iterator[Step]:
    if not is_plugin(algorithm):
        yield from algorithm.steps(points, work)
        return
    step = None
    with errors_of(algorithm):
        for step in algorithm.steps(points, work):
            yield _checked_step(algorithm, step, points)
        if step is None:
            raise ContractError("it yielded no step")


def checked_apply(stage: Preparation, selection: Selection, work: Work) -> StageResult:
    if not is_plugin(stage):
        return stage.apply(selection, work)
    with errors_of(stage):
        result, count = stage.apply(selection, work), len(selection.points)
        if not isinstance(result, StageResult):
            raise ContractError(f"it should return a wb.StageResult, not {type(result).__name__}")
        kept = None if result.kept is None else _per_point(result.kept, count, "kept", "bools")
        chosen = result.representatives
        if chosen is not None:
            chosen = _per_point(chosen, count, "representatives", "integers").astype(np.int32)
            if kept is None or chosen.min() < 0 or chosen.max() >= count or not kept[chosen].all():
                raise ContractError("each representative should be the index of a kept point")
        derived = _fields(result.derived, count, ndim=2)
        detail = _checked_detail(stage, result.detail, selection.points)
        return result._replace(kept=kept, representatives=chosen, derived=derived, detail=detail)


def checked_refine(
    stage: Refinement, selection: Selection, clusters: Segmentation, work: Work
) -> Refined:
    if stage.needs_ground and HEIGHT not in selection.derived:
        return Refined(clusters, lacks_ground([stage]))
    if not is_plugin(stage):
        return stage.refine(selection, clusters, work)
    with errors_of(stage):
        # The earlier step shares these ids, so the plug-in must not write to them.
        given = replace(clusters, ids=read_only(clusters.ids))
        refined, count = stage.refine(selection, given, work), len(clusters.ids)
        if not (isinstance(refined, Refined) and isinstance(refined.clusters, Segmentation)):
            raise ContractError("it should return a wb.Refined with a wb.Segmentation")
        ids, fields = _ids(refined.clusters.ids, count, LEFT_OUT), refined.clusters.fields
        checked = replace(refined.clusters, ids=ids, fields=_fields(fields, count))
        return Refined(checked, str(refined.caption))


def _lazily(
    model: Algorithm | Stage, function: Callable[..., Any] | None, check: Callable[[Any], Any]
) -> Any:
    """The function, which checks what it gives when it is called."""

    def call(*arguments: Any) -> Any:
        assert function is not None
        with errors_of(model):
            return check(function(*arguments))

    return function and call


def _checked_detail(
    model: Algorithm | Stage, detail: Callable[[Work], Sequence[Step]] | None, points: Points
) -> Any:
    return _lazily(model, detail, lambda steps: [_checked_step(model, s, points) for s in steps])


def _checked_step(model: Algorithm | Stage, step: Step, points: Points) -> Step:
    if Step not in type(step).__mro__:  # `isinstance` would let a RunStep pass.
        raise ContractError(f"it should yield a wb.Step, not {type(step).__name__}")
    count, width = points.values.shape
    centers = None if step.centers is None else np.array(step.centers, float)
    if centers is not None and centers.shape[1:] != (width,):
        raise ContractError(f"centers should have {width} columns, not the shape {centers.shape}")

    def ids_of(given: object) -> Labels:
        ids = _ids(given, count, NOISE if isinstance(model, Algorithm) else GROUND)
        if centers is not None and ids.max() >= len(centers):
            raise ContractError(f"centers has no row for the id {ids.max():,}")
        return ids

    lazily = partial(_lazily, model)
    if callable(step.labelling):
        step = replace(step, labelling=lazily(step.labelling, ids_of))
    else:
        ids = ids_of(step.labelling)  # This is a copy, since the plug-in may reuse its array.
        step = replace(step, labelling=lambda _: ids, nbytes=step.nbytes + ids.nbytes)
    return replace(
        step,
        centers=centers,
        # JSON cannot hold numpy's scalars.
        metrics={name: np.asarray(value).item() for name, value in step.metrics.items()},
        fields=lazily(step.fields, lambda each: _fields(each, count)),
        highlight=lazily(
            step.highlight, lambda each: _per_point(each, count, "highlight", "numbers")
        ),
        detail=_checked_detail(model, step.detail, points),
        embedding=lazily(step.embedding, lambda each: _embedding(each, count)),
        figure=lazily(step.figure, lambda each: each),
        trace=lazily(step.trace, lambda each: Lines(*each)),
    )


def _embedding(given: Embedding, count: int) -> Embedding:
    values = _per_point(given.values, count, "the embedding", "numbers", ndim=2)
    if values.shape[1:] not in ((2,), (3,)) or len(given.axes) != values.shape[1]:
        raise ContractError("the embedding should have 2 or 3 columns, and a name for each")
    return given._replace(values=np.asarray(values, float))


def _ids(given: object, count: int, least: int) -> Labels:
    ids = _per_point(given, count, "the ids", "integers")
    low, high, most = int(ids.min()), int(ids.max()), count + _ID_ALLOWANCE
    if low < least or high > most:
        wrong = low if low < least else high
        raise ContractError(f"the ids should be from {least} to {most:,}, not {wrong:,}")
    return ids.astype(np.int32)


def _fields(fields: Mapping[str, AnyArray], count: int, ndim: int = 1) -> dict[str, AnyArray]:
    """They must be floating-point, since NaN marks the points that a stage has removed."""
    checked = {}
    for name, given in fields.items():
        values = _per_point(given, count, name, "numbers", ndim)
        checked[name] = values.astype(np.result_type(values, np.float32))
    return checked


def _per_point(given: object, count: int, name: str, kind: str, ndim: int = 1) -> AnyArray:
    values = np.asarray(given)
    if values.shape[:1] != (count,) or values.ndim > ndim or values.dtype.kind not in _KINDS[kind]:
        raise ContractError(
            f"{name} should be {count:,} {kind}, one for each point, "
            f"not {values.dtype} of shape {values.shape}"
        )
    return values
