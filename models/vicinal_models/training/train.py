"""A whole training, as a sequence of stages: prepare, plan, fit, validate, calibrate, assess and record."""

import hashlib
import time
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from vicinal_models.algorithms.capabilities import Searchable
from vicinal_models.algorithms.pipeline import Pipeline
from vicinal_models.compute.parallel import map_chunks
from vicinal_models.compute.stopwatch import Stopwatch
from vicinal_models.core.context import Context
from vicinal_models.core.state import State
from vicinal_models.core.table import Table
from vicinal_models.core.target import Target
from vicinal_models.data.batches import Batch
from vicinal_models.evaluation.conformal import residuals_state
from vicinal_models.evaluation.grid_search import GridSearch, SearchResult
from vicinal_models.storage.record import VERSION, Record
from vicinal_models.training.assess import Quality, assess_quality
from vicinal_models.training.prepare import TrainingData, prepare_data
from vicinal_models.training.spec import TrainingSpec
from vicinal_models.training.strategy import Plan, Problem
from vicinal_models.training.validate import HeldOutAnswers, calibrate, validate

_BYTES_HASHED_AT_ONCE = 2**23
# The job's progress after the stages that prepare and that fit.
_PREPARED = 0.2
_FITTED = 0.5


class TrainedModel(NamedTuple):
    """A model that is ready for `pack_model`."""

    record: Record
    state: State


class FinalFit(NamedTuple):
    """The fit on all the rows, which is the one that is stored."""

    search: GridSearch
    result: SearchResult
    # With only the columns that were selected.
    table: Table
    details: dict[str, Any]


def train(spec: TrainingSpec, raw: pa.Table, context: Context) -> TrainedModel:
    """Train a model on a caller's table."""
    started = time.perf_counter()
    clock = Stopwatch()
    strategy = spec.check()
    data = prepare_data(spec, strategy, raw)
    spec = data.spec
    target = data.target
    context.report(_PREPARED)

    validation = None if spec.target is None else spec.validation
    problem = Problem(data.table, target, validation, spec.calibrate, spec.is_weighted, clock)
    plan = strategy.plan(problem, replace(context, objective=data.objective))
    context = replace(context.part(plan.progress, 1), objective=plan.objective)
    keeps_rows = issubclass(plan.algorithm, Searchable)

    fitting = context.part(_PREPARED, _FITTED)
    fit = _fit(plan, target, fitting)

    validating = context.part(_FITTED, 1)
    answers = validate(fit.search, fit.result, plan.table, target, plan.validation, spec.calibrate, validating)
    calibrated = calibrate(answers, target, validating)
    quality = assess_quality(
        fit.table, target, calibrated, keeps_rows=keeps_rows, is_auto=plan.is_auto, context=context
    )

    fitted = fit.result.fitted
    record = Record(
        algorithm=plan.algorithm.name,
        task=target.task.name,
        params=fitted.params.model_dump(mode="json", exclude_none=True),
        columns=list(fit.table.columns),
        target=spec.target,
        classes=list((fitted.task or target.task).labels),
        id_column=spec.id_column,
        keep=list(data.kept),
        metrics=quality.metrics,
        baseline=quality.baseline,
        validation="none" if answers.reported is None else answers.reported.method,
        details=fit.details,
        warnings=data.warnings + plan.warnings + quality.warnings + fitting.warnings + validating.warnings,
        rows=len(data.table),
        data_hash=_data_hash(plan.table, target),
        seed=context.seed,
        training_seconds=time.perf_counter() - started,
        vicinal_version=VERSION,
        next_serial=len(raw),
        rows_read=len(raw) + sum(spec.rows_skipped.values()),
        rows_left_out={**spec.rows_skipped, **data.rows_left_out},
        target_format=data.target_format,
        weight_format=data.weight_format,
        policy=spec.policy.in_force(),
        calibration=calibrated.calibration,
        weight_column=spec.weight_column,
        weight_unit=data.weight_unit,
        class_weights=spec.class_weights,
        class_totals=target.class_totals().tolist() if target.class_count and not keeps_rows else [],
    )
    return TrainedModel(record, _stored_state(data, fit, answers, quality, keeps_rows))


def _fit(plan: Plan, target: Target, context: Context) -> FinalFit:
    """Choose the columns and the candidate, where there is a choice, and fit that on all the rows."""
    pipeline = Pipeline(plan.algorithm)
    search = GridSearch(pipeline, plan.candidates, plan.select_features)
    result = search.fit(plan.table, target, context)
    table = plan.table.select(result.column_indices)
    details = result.fitted.details | pipeline.describe(result.fitted, table, target) | plan.details
    context.report(1)
    return FinalFit(search, result, table, details)


def _stored_state(
    data: TrainingData, fit: FinalFit, answers: HeldOutAnswers, quality: Quality, keeps_rows: bool
) -> State:
    """Lay out the levels that `Manifest` describes."""
    fitted = fit.result.fitted
    state: State = {"algorithm": fitted.state}
    if fitted.feature_state:
        state["features"] = fitted.feature_state
    if keeps_rows:
        kept = tuple(data.kept.values())
        batch = Batch(fit.table.values, data.target.stored_values(), data.row_numbers, data.ids, kept)
        state["cases"] = {"0": batch.to_state()}
    held_out = answers.for_calibration
    if held_out is not None and not data.target.task.has_classes:
        state["residuals"] = residuals_state(held_out.truth.values, held_out.estimate.values)
    state["review"] = quality.review.to_state()
    return state


def _data_hash(table: Table, target: Target) -> str:
    """Hash the rows as the algorithm sees them, so that the hash is the same whatever form they came in."""
    columns = [column.model_dump(exclude={"format"}) | {"name": column.name.casefold()} for column in table.columns]
    hashed = hashlib.sha256(repr((columns, list(target.labels))).encode())
    cells = table.to_matrix().reshape(-1).view("B")

    def hash_chunk(start: int, stop: int) -> bytes:
        return hashlib.sha256(cells[start:stop].data).digest()

    for chunk_digest in map_chunks(hash_chunk, len(cells), _BYTES_HASHED_AT_ONCE):
        hashed.update(chunk_digest)
    hashed.update(target.stored_values().data)
    if target.weights is not None:
        hashed.update(target.weights.data)
    return hashed.hexdigest()
