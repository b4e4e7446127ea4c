"""Evaluate, and a version's own validation."""

import math
from collections.abc import Iterable
from itertools import chain

import numpy as np

from vicinal.errors import FailedPrecondition, InvalidArgument
from vicinal.v1 import model_service_pb2 as api
from vicinal.wire.tables import read_table, to_arrow
from vicinal.wire.values import optional, write_scalar, write_scalars
from vicinal_models.compute.pacing import with_checkpoints
from vicinal_models.core.state import unpack
from vicinal_models.core.target import Target
from vicinal_models.data.encoding import decode_column
from vicinal_models.evaluation.metrics import Assessment
from vicinal_models.serving.comparing import common_policy, compare
from vicinal_models.serving.evaluating import Evaluator, Scored, score_held_out
from vicinal_models.storage.fingerprints import Fingerprints
from vicinal_models.storage.record import Manifest
from vicinal_models.storage.review import Review
from vicinal_models.storage.stored_rows import Read, batches_of, read_batch
from vicinal_server.core.refs import Ref
from vicinal_server.messages import incoming, outgoing
from vicinal_server.registry import versions
from vicinal_server.registry.database import Database
from vicinal_server.serving.loaded_model import LoadedModel
from vicinal_server.serving.routes import Routes

_SIGNIFICANT = 0.05


class QualityCalls:
    def __init__(self, database: Database, routes: Routes) -> None:
        self._database, self._routes = database, routes

    def Evaluate(self, requests: Iterable[api.EvaluateRequest]) -> api.Evaluation:
        rest = iter(requests)
        first = next(rest, api.EvaluateRequest())
        loaded = [self._routes.look_up(ref) for ref in [first.ref, *[first.against] * bool(first.against)]]
        records = [each.model.record for each in loaded]
        if len({(record.task, *map(type, record.classes[:1])) for record in records}) > 1:
            raise InvalidArgument("The two versions differ in their task, or in the type of their labels.")
        policy = incoming.to_policy(first.decision) if first.HasField("decision") else None
        judged_by = common_policy([record.policy for record in records], policy)
        target = optional(first, "target") or records[0].target
        evaluators = [Evaluator(each.model, target, policy, judged_by) for each in loaded]
        rows = 0
        for request in chain([first], rest):
            names, cells = read_table(request.table, rows, with_checkpoints)
            table, rows = to_arrow(names, cells), rows + len(cells)
            for evaluator in evaluators:
                evaluator.add(table, names is not None)
        scored = [self._scored(*each) for each in zip(loaded, evaluators, strict=True)]
        reply, *others = (_evaluation(each.ref, own) for each, own in zip(loaded, scored, strict=True))
        if others:
            paired = compare(*scored)
            reply.comparison.CopyFrom(api.Comparison(other=others[0], **paired._asdict()))
            if paired.p_value < _SIGNIFICANT and not any(own.seen for own in scored):
                reply.comparison.better = str(loaded[paired.difference > 0].ref)
        return reply

    def GetValidation(self, request: api.GetModelRequest) -> api.Evaluation:
        def described(stored: versions.Stored, manifest: Manifest, read: Read) -> api.Evaluation:
            record, review = manifest.record, _review(manifest, read)
            reply = api.Evaluation(name=stored.name, version=stored.version)
            if scored := score_held_out(record, review):
                _write(reply, scored.truth, scored.figures)
                reply.warnings.extend(outgoing.from_warnings(scored.warnings))
            for column, (*values, strength) in zip(record.columns, review.profiles.tolist(), strict=True):
                profile = reply.profiles.add(name=column.name, strength=strength)
                typical = [None] * 3 if column.channels else decode_column(column, np.array(values)).to_pylist()
                for field, value in zip((profile.low, profile.usual, profile.high), typical, strict=True):
                    write_scalar(field, value)
            return reply

        return versions.use_stored(self._database, Ref.parse(request.ref), described)

    def _scored(self, loaded: LoadedModel, evaluator: Evaluator) -> Scored:
        def score(_: versions.Stored, manifest: Manifest, read: Read) -> Scored:
            record, review = manifest.record, _review(manifest, read)
            prints = review.fingerprints or Fingerprints.of(
                read_batch(record, list(batches_of(manifest).values()), read).values
            )
            return evaluator.score(review, prints)

        return versions.use_stored(self._database, loaded.ref, score)


def _review(manifest: Manifest, read: Read) -> Review:
    if "review" not in manifest.state.levels:
        raise FailedPrecondition("This version was stored without what its evaluation needs. Train it again.")
    return Review.load(unpack(manifest.state.levels["review"], read), len(manifest.record.columns))


def _evaluation(ref: Ref, scored: Scored) -> api.Evaluation:
    reply = api.Evaluation(
        name=ref.name, version=ref.version, seen=scored.seen, warnings=outgoing.from_warnings(scored.warnings)
    )
    _write(reply, scored.truth, scored.figures)
    return reply


def _write(reply: api.Evaluation, truth: Target, figures: Assessment) -> None:
    reply.MergeFrom(api.Evaluation(rows=len(truth.values), **figures.tables))
    write_scalars(reply.classes.values, truth.labels)
    for name, value in figures.metrics.items():
        bounds = figures.intervals.get(name, (math.inf, math.inf))
        low, high = bounds if all(map(math.isfinite, bounds)) else (None, None)
        reply.figures.add(name=name, value=value, low=low, high=high, baseline=figures.baseline.get(name))
