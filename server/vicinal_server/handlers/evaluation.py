"""The handlers of Evaluate and GetValidation."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from vicinal.errors import FailedPrecondition, InvalidArgument
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.tables import read_table, to_arrow
from vicinal.wire.values import optional, write_scalar, write_scalars
from vicinal_models.compute.pacing import with_checkpoints
from vicinal_models.core.schema import Column
from vicinal_models.core.state import unpack
from vicinal_models.data.decoding import decode_column
from vicinal_models.serving.comparing import common_policy, compare
from vicinal_models.serving.evaluating import Evaluator, Scored, score_held_out
from vicinal_models.storage.fingerprints import Fingerprints
from vicinal_models.storage.record import Manifest, Record
from vicinal_models.storage.review import Review
from vicinal_models.storage.stored_rows import ReadSegment, batches_of, read_batch
from vicinal_server.core.refs import Ref
from vicinal_server.handlers.backend import Backend
from vicinal_server.messages import incoming, outgoing
from vicinal_server.registry import versions
from vicinal_server.registry.database import Database
from vicinal_server.serving.loaded_model import LoadedModel

_SIGNIFICANCE_LEVEL = 0.05


def evaluate(backend: Backend, requests: Iterable[api.EvaluateRequest]) -> api.Evaluation:
    """Score one version on labelled rows, or compare two. The first request has the options, and each has rows."""
    rest = iter(requests)
    first = next(rest, api.EvaluateRequest())
    models = [backend.routes.look_up(first.ref)]
    if first.against:
        models.append(backend.routes.look_up(first.against))
    evaluators = _make_evaluators(models, first)

    rows_read = 0
    for request in chain([first], rest):
        names, cells = read_table(request.table, rows_read, with_checkpoints)
        table = to_arrow(names, cells)
        rows_read += len(cells)
        for evaluator in evaluators:
            evaluator.add(table, names is not None)

    refs = [loaded.ref for loaded in models]
    results = [_score(backend.database, ref, evaluator) for ref, evaluator in zip(refs, evaluators, strict=True)]
    reply = _to_evaluation(refs[0], results[0])
    if first.against:
        reply.comparison.CopyFrom(_to_comparison(refs, results))
    return reply


def get_validation(backend: Backend, request: api.GetModelRequest) -> api.Evaluation:
    """Return a version's scores on the rows that its training held out, and its columns' profiles."""

    def describe(stored: versions.StoredVersion, manifest: Manifest, read: ReadSegment) -> api.Evaluation:
        review = _read_review(manifest, read)
        reply = api.Evaluation(name=stored.name, version=stored.version)
        scored = score_held_out(manifest.record, review)
        if scored is not None:
            _write_scores(reply, scored)
        for column, profile in zip(manifest.record.columns, review.profiles.tolist(), strict=True):
            _add_profile(reply, column, profile)
        return reply

    return versions.use_stored(backend.database, Ref.parse(request.ref), describe)


def _make_evaluators(models: Sequence[LoadedModel], request: api.EvaluateRequest) -> list[Evaluator]:
    records = [loaded.model.record for loaded in models]
    if len({(record.task, _label_type(record)) for record in records}) > 1:
        raise InvalidArgument("The two versions differ in their task, or in the type of their labels.")
    policy = incoming.to_policy(request.decision) if request.HasField("decision") else None
    scored_by = common_policy([record.policy for record in records], policy)
    target = optional(request, "target") or records[0].target
    return [Evaluator(loaded.model, target, policy, scored_by) for loaded in models]


def _label_type(record: Record) -> type | None:
    return type(record.classes[0]) if record.classes else None


def _score(database: Database, ref: Ref, evaluator: Evaluator) -> Scored:
    """Score an evaluator's answers. The fingerprints of the training rows show how many of its rows were among them."""

    def score(_: versions.StoredVersion, manifest: Manifest, read: ReadSegment) -> Scored:
        review = _read_review(manifest, read)
        fingerprints = review.fingerprints
        if fingerprints is None:
            # A model that keeps its rows stores no fingerprints of them.
            stored_rows = read_batch(manifest.record, list(batches_of(manifest).values()), read)
            fingerprints = Fingerprints.of(stored_rows.values)
        return evaluator.score(review, fingerprints)

    return versions.use_stored(database, ref, score)


def _read_review(manifest: Manifest, read: ReadSegment) -> Review:
    if "review" not in manifest.state.levels:
        raise FailedPrecondition("This version was stored without what its evaluation needs. Train it again.")
    return Review.load(unpack(manifest.state.levels["review"], read), len(manifest.record.columns))


def _to_evaluation(ref: Ref, scored: Scored) -> api.Evaluation:
    reply = api.Evaluation(name=ref.name, version=ref.version, seen=scored.seen)
    _write_scores(reply, scored)
    return reply


def _to_comparison(refs: Sequence[Ref], results: Sequence[Scored]) -> api.Comparison:
    """Compare two versions by a paired test. It names no winner if either was trained on some of the rows."""
    first, second = results
    test = compare(first, second)
    comparison = api.Comparison(other=_to_evaluation(refs[1], second), **test._asdict())
    if test.p_value < _SIGNIFICANCE_LEVEL and not (first.seen or second.seen):
        first_has_more_loss = test.difference > 0
        comparison.better = str(refs[1] if first_has_more_loss else refs[0])
    return comparison


def _write_scores(reply: api.Evaluation, scored: Scored) -> None:
    assessment = scored.figures
    reply.MergeFrom(api.Evaluation(rows=len(scored.truth.values), **assessment.tables))
    reply.warnings.extend(outgoing.from_warnings(scored.warnings))
    write_scalars(reply.classes.values, scored.truth.labels)
    for name, value in assessment.metrics.items():
        figure = reply.figures.add(name=name, value=value, baseline=assessment.baseline.get(name))
        interval = assessment.intervals.get(name)
        if interval is not None and all(map(math.isfinite, interval)):
            figure.low, figure.high = interval


def _add_profile(reply: api.Evaluation, column: Column, profile: list[float]) -> None:
    """Add a column's profile, which is stored as its low, usual and high value, encoded, and then its strength."""
    *encoded, strength = profile
    is_sequence = bool(column.channels)
    values = [None] * len(encoded) if is_sequence else decode_column(column, np.array(encoded)).to_pylist()
    message = reply.profiles.add(name=column.name, strength=strength)
    for field, value in zip((message.low, message.usual, message.high), values, strict=True):
        write_scalar(field, value)
