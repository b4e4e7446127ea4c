"""Scoring a model on a caller's labelled rows, which come in parts; and comparing two on the same rows."""

import math
from collections.abc import Sequence
from importlib import import_module
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vicinal_formats.categories import plain_name
from vicinal_models.decision import Policy, Rule
from vicinal_models.judging import Judge
from vicinal_models.kernels import Array
from vicinal_models.labels import MAX_CLASSES, NoTargets, read_known_target
from vicinal_models.model import Model
from vicinal_models.problems import InputError, Notice, check_size, listing, quote, suggest
from vicinal_models.quality.baseline import against_baseline
from vicinal_models.quality.figures import Figures, assess
from vicinal_models.quality.fingerprints import Fingerprints, hashes_of
from vicinal_models.raw_column import RawColumn
from vicinal_models.schema import UNSUPERVISED, Estimate, Label, RawTable, Target, respelled

MAX_ROWS = 20_000_000
# Past this, the figures that need them are left out.
MOST_PROBABILITIES = 2**26


def judge_for(policy: Policy, labels: list[Label], shares: Array) -> Judge:
    if isinstance(policy.priors, dict):
        unknown = {str(label): 0.0 for label, share in zip(labels, shares, strict=True) if not share}
        policy = policy.model_copy(update={"priors": unknown | policy.priors})
    rule = Rule(policy, labels, shares) if labels else None
    return Judge(None if rule is None or rule.is_plain else rule)


def common_policy(stored: Sequence[Policy], given: Policy | None) -> Policy:
    """The priors and costs by which to judge some versions: those that are given, or else that any of them stores."""
    common = Policy()
    for policy in ((given or Policy()).over(each).in_force() for each in stored):
        for part in Policy.model_fields:
            own, other = _essence(policy, part), _essence(common, part)
            if own is not None and other is not None and own != other:
                raise InputError(
                    f"The two versions store different `{part}`, so they have no common measure. "
                    f"Give the `{part}` by which to compare them."
                )
        common = policy.over(common)
    return common


def _essence(policy: Policy, part: str) -> object:
    """A part of a policy, in a form that is equal for all the ways of writing it."""
    value = getattr(policy, part)
    if not isinstance(value, dict):
        return value
    if part == "priors":
        return {plain_name(label): round(share / sum(value.values()), 12) for label, share in value.items()}
    entries = ((truth, decided, cost) for truth, row in value.items() for decided, cost in row.items())
    return {(plain_name(truth), plain_name(to), cost) for truth, to, cost in entries if cost != float(truth != to)}


class Scored(NamedTuple):
    judge: Judge
    truth: Target
    answers: Estimate
    figures: Figures
    seen: float
    notices: list[Notice]


class Evaluator:
    """The model decides by its own rule, as `policy` changes it. Its decisions are priced by `judged_by`."""

    def __init__(self, model: Model, target: str | None, policy: Policy | None, judged_by: Policy) -> None:
        record = model.record
        if record.task in UNSUPERVISED:
            raise InputError("This model was trained with no target, so there is nothing to score it by.")
        self._model, self._target = model, target or record.target or ""
        self._rule = None if policy is None else model.rule(policy)
        self._policy = judged_by
        # Labels that the model lacks join at the end.
        self._places = {label: place for place, label in enumerate(record.classes)}
        self._parts: list[tuple[Array, Estimate, Array]] = []
        self._notices: dict[tuple[str, str | None], Notice] = {}
        self._rows = 0

    def add(self, table: pa.Table, is_named: bool) -> None:
        record, first_row = self._model.record, self._rows
        self._rows += len(table)
        check_size(self._rows, "The evaluation", "Send a sample of the rows.", MAX_ROWS)
        is_named = is_named or (self._target == record.target and table.num_columns == record.full_width())
        table = table.rename_columns(names := respelled(table.column_names, [self._target]))
        if self._target not in names:
            raise InputError(
                f"The rows need the target {quote(self._target)}. {suggest(self._target, names)}", self._target
            )
        try:
            raw_target = RawColumn.of(table, self._target, first_row)
            _, truth, known, notices, _ = read_known_target(raw_target, record.classes, record.target_format)
        except NoTargets:
            return
        features = table.drop_columns(self._target)
        raw = RawTable(tuple(features.column_names) if is_named else None, features, first_row)
        wanted = self._model.has_probabilities and self._rows * len(record.classes) <= MOST_PROBABILITIES
        (answers, probabilities), _, more, _, encoded = self._model.predict(raw, wanted, self._rule)
        values = truth.values
        if truth.classes:
            values = np.array([self._places.setdefault(label, len(self._places)) for label in truth.labels], np.int32)[
                values
            ]
            check_size(len(self._places), "The classes", "Is this the right target?", MAX_CLASSES)
        estimate = Estimate(answers[known], None if probabilities is None else probabilities[known])
        self._parts.append((values, estimate, hashes_of(encoded)[known]))
        for notice in more + [each for each in notices if each.rows]:
            earlier = self._notices.get(notice[:3:2])
            self._notices[notice[:3:2]] = earlier._replace(rows=earlier.rows + notice.rows) if earlier else notice

    def score(self, usual: Array, fingerprints: Fingerprints) -> Scored:
        if not self._parts:
            raise InputError(f"No row has a value in the target column {quote(self._target)}.", self._target)
        truths, estimates, hashes = zip(*self._parts, strict=True)
        truth, known = Target(np.concatenate(truths), list(self._places)), len(self._model.record.classes)
        answers = Estimate.joined(
            estimates if estimates[-1].probabilities is not None else [Estimate(each.values) for each in estimates]
        )
        notices = list(self._notices.values())
        if unknown := truth.labels[known:]:
            if (count := int((truth.values >= known).sum())) == len(truth.values):
                raise InputError(
                    f"The model knows none of the labels {listing(unknown)}. It has {listing(truth.labels[:known])}.",
                    self._target,
                )
            message = f"The model cannot give the labels {listing(unknown)}, so their rows count as errors."
            notices.append(Notice("unknown_label", message, self._target, None, count))
            usual = np.append(usual, np.zeros(len(unknown)))
            shares = answers.probabilities if len(truth.values) * truth.classes <= 2 * MOST_PROBABILITIES else None
            answers = Estimate(answers.values, None if shares is None else np.pad(shares, ((0, 0), (0, len(unknown)))))
        if seen := fingerprints.share_seen(np.concatenate(hashes)):
            share = "all" if seen > 0.995 else f"about {seen:.0%}"
            message = (
                f"The model was trained on {share} of these rows, so the scores flatter it and do not measure its "
                "quality. Use other rows, or the version's own held-out metrics."
            )
            notices.insert(0, Notice("training_rows", message, None, None, round(seen * len(truth.values))))
        judge = judge_for(self._policy, list(truth.labels), usual)
        figures, record = assess(judge, truth, answers, usual), self._model.record
        notices += against_baseline(judge, truth, figures, record)
        return Scored(judge, truth, answers, figures, seen, notices)


class Paired(NamedTuple):
    """`difference` is the first's mean loss less the second's."""

    loss: str
    difference: float
    low: float
    high: float
    p_value: float
    test: str


def compare(first: Scored, second: Scored) -> Paired:
    """By expected cost, where there are priors or costs; else by errors, or by squared errors."""
    special = import_module("scipy.special")
    pair, weights = (first, second), np.ones(len(first.truth.values))
    # The same policy, each for its own model's classes.
    rule, other_rule = first.judge.rule, second.judge.rule
    if not first.truth.classes:
        loss, losses = (
            "squared_error",
            [np.clip(each.answers.values - each.truth.values, -1e70, 1e70) ** 2 for each in pair],
        )
    elif rule and other_rule:
        loss, weights = "expected_cost", rule.ratios[first.truth.values] if rule.has_priors else weights
        losses = [
            own.losses(each.truth.values, each.answers.values) for own, each in [(rule, first), (other_rule, second)]
        ]
    else:
        loss, losses = "error_rate", [(each.answers.values != each.truth.values).astype(float) for each in pair]
    gaps, rows = (losses[0] - losses[1]) * weights / (weights.mean() or 1), len(weights)
    mean, error = float(gaps.mean()), float(gaps.std(ddof=1)) / math.sqrt(rows) if rows > 1 else math.inf
    margin = float(special.stdtrit(max(rows - 1, 1), 0.975)) * error
    if loss == "error_rate":
        # Only the rows that one gets right and the other wrong tell them apart.
        worse, better = int((gaps > 0).sum()), int((gaps < 0).sum())
        p_value = min(2 * float(special.bdtr(min(worse, better), worse + better, 0.5)), 1) if worse + better else 1
        return Paired(loss, mean, mean - margin, mean + margin, p_value, "McNemar's exact test")
    p_value = 2 * float(special.stdtr(max(rows - 1, 1), -abs(mean) / error)) if error else float(mean == 0)
    return Paired(loss, mean, mean - margin, mean + margin, p_value, "the paired t-test")
