"""Successive halving (Jamieson and Talwalkar, 2016): each round has more rows or folds, and half the candidates."""

import math
from functools import partial
from typing import Any

import numpy as np

from vicinal_models.compute.arrays import Array
from vicinal_models.compute.stopwatch import Stopwatch
from vicinal_models.core.context import Context
from vicinal_models.core.errors import DataWarning, Diverged, InputError
from vicinal_models.core.failures import Failure
from vicinal_models.core.table import Table
from vicinal_models.core.target import Estimate, Target
from vicinal_models.evaluation.classification_objective import ClassificationObjective
from vicinal_models.training.automl.candidates import FAVOURITES, NOT_TRIED, Candidate, TrialResult
from vicinal_models.training.automl.rounds import Round, plan_rounds
from vicinal_models.training.automl.trials import OutOfTime, Trial, run_trial

_FEWEST_KEPT = 4

# These are fractions of the budget.
_FIRST_TRIAL_OF_FAVOURITE = 1 / 8
_FIRST_TRIAL_OF_OTHERS = 1 / 40
_LEFT_AFTER_FIRST_ROUND = 0.45
# The budget may be overrun by this much, rather than the winner lost.
_ALLOWED_OVERRUN = 0.1

# While the samples still grow, later rounds need most of the time, so a round gets this fraction of what is left.
_SAMPLE_ROUND_FRACTION = 0.35
# Fit time is assumed to grow as the rows to this power, where assuming more would drop a candidate unmeasured.
_HOPEFUL_EXPONENT = 0.5
_FIT_TIME_MARGIN = 1.1


class SuccessiveHalving:
    """One search for the best candidate, within `seconds`.

    It leaves time for the winner to be fitted on this table, for its metrics, and then on `all_rows` rows. Its clock
    stands still while kernels compile, so a new installation runs the same search as a warm one.
    """

    def __init__(self, table: Table, target: Target, all_rows: int, seconds: float) -> None:
        self._table = table
        self._target = target
        self._all_rows = all_rows
        self._budget = seconds
        self._clock = Stopwatch()
        # In seconds on `_clock`.
        self._end = seconds
        # The folds that the remaining candidates have been scored on.
        self._scored_folds: list[Array] = []

    def run(self, candidates: list[Candidate], context: Context) -> tuple[Candidate, list[dict[str, Any]]]:
        """Return the winner, and the leaderboard with the winner first."""
        rounds = plan_rounds(self._table, self._target, context.seed)
        remaining = self._run_first_round(next(rounds), candidates, context)
        for coming in rounds:
            trials = self._plan_trials(remaining, coming) if remaining else []
            if len(trials) < 2:
                break
            finished = self._run_round(coming, trials, context)
            remaining = finished or [candidate for candidate in remaining if candidate.failure is None]

        ranked = sorted(candidates, key=_rank)
        winner = self._choose_winner(ranked)
        context.warnings += _warnings_about(candidates)
        others = [candidate for candidate in ranked if candidate is not winner]
        return winner, [candidate.leaderboard_entry() for candidate in [winner, *others]]

    def _seconds_left(self) -> float:
        return self._end - self._clock.seconds()

    def _seconds_to_win(self, candidate: Candidate, default_exponent: float = 1) -> float:
        """Estimate the time that the rest of the training would take if this candidate won."""
        rows = len(self._table)
        validation_fit = candidate.seconds_to_fit(rows, default_exponent)
        final_fit = candidate.seconds_to_fit(self._all_rows, default_exponent)
        return _FIT_TIME_MARGIN * (validation_fit + final_fit) + candidate.predict_seconds * (self._all_rows - rows)

    def _run_first_round(self, first: Round, candidates: list[Candidate], context: Context) -> list[Candidate]:
        """Run the first round, and return those who finished it. One must, however small the budget."""
        waiting = candidates
        while waiting:
            deadline = self._seconds_left() - _LEFT_AFTER_FIRST_ROUND * self._budget
            trials = [Trial(waiting[0], math.inf, math.inf)]
            for candidate in waiting[1:]:
                fraction = _FIRST_TRIAL_OF_FAVOURITE if candidate.is_favourite else _FIRST_TRIAL_OF_OTHERS
                trials.append(Trial(candidate, fraction * self._budget, deadline))
            finished = self._run_round(first, trials, context)
            if finished:
                return finished
            waiting = [candidate for candidate in waiting if candidate.failure is None]
        return []

    def _plan_trials(self, remaining: list[Candidate], coming: Round) -> list[Trial]:
        """Choose the better half, as far as there is time for them and then for the slowest of them to win."""
        kept = _better_half(remaining)
        seconds_left = self._seconds_left()
        round_seconds = _SAMPLE_ROUND_FRACTION * seconds_left if coming.is_sample else seconds_left
        reserved_for_winner = 0.0
        chosen: list[Candidate] = []
        for candidate in kept:
            fitting = len(coming.splits) * candidate.seconds_to_fit(coming.fitted_rows, _HOPEFUL_EXPONENT)
            cost = fitting + coming.held_out_rows * candidate.predict_seconds
            reserve = max(reserved_for_winner, self._seconds_to_win(candidate, _HOPEFUL_EXPONENT))
            fits_in_round = cost <= round_seconds or len(chosen) < 2
            if cost + reserve <= seconds_left and fits_in_round:
                chosen.append(candidate)
                seconds_left -= cost
                round_seconds -= cost
                reserved_for_winner = reserve
            elif candidate is kept[0] and self._seconds_to_win(candidate) <= seconds_left:
                # The leader can still win, but not if the search goes on without it.
                return []
        return [Trial(candidate, math.inf, self._seconds_left() - reserved_for_winner) for candidate in chosen]

    def _run_round(self, coming: Round, trials: list[Trial], context: Context) -> list[Candidate]:
        """Run a round, and return those who finished it. If the leader runs out of time, the round does not count."""
        progress = min(max(1 - self._seconds_left() / self._budget, 0), 1)
        round_clock = Stopwatch()
        work = partial(run_trial, self._table, self._target, coming.splits, round_clock)
        reports = context.part(progress, progress).map(work, trials)
        # The clock has left out this process's compiling, but not that of a cluster's workers.
        longest_compiling = max(report.compile_seconds for report in reports)
        self._end += max(longest_compiling - round_clock.compile_seconds(), 0)

        outcomes = [(trial.candidate, report.outcome) for trial, report in zip(trials, reports, strict=True)]
        for candidate, outcome in outcomes:
            if isinstance(outcome, Failure):
                candidate.failure = outcome
                candidate.note = outcome.reason
        leader, leader_outcome = outcomes[0]
        if isinstance(leader_outcome, OutOfTime):
            self._end = min(self._end, self._clock.seconds() + self._seconds_to_win(leader))
            return []

        folds = [split.held_out for split in coming.splits]
        truth = self._target.take(np.concatenate(self._scored_folds + folds))
        finished = []
        for candidate, outcome in outcomes:
            if isinstance(outcome, TrialResult):
                candidate.add_result(outcome, truth, coming.fitted_rows, coming.held_out_rows)
                finished.append(candidate)
            elif isinstance(outcome, OutOfTime) and (outcome.has_started or candidate.rounds):
                candidate.note = "out of time"
        if finished and not coming.is_sample:
            self._scored_folds += folds
        return finished

    def _choose_winner(self, ranked: list[Candidate]) -> Candidate:
        """Choose among the candidates that there is still time to train on all the rows."""
        finished = [candidate for candidate in ranked if candidate.rounds and candidate.failure is None]
        if not finished:
            raise InputError("No algorithm could learn from this table in time. Name one, to be told why.")
        quickest = min(self._seconds_to_win(candidate) for candidate in finished)
        allowed = max(self._seconds_left() + _ALLOWED_OVERRUN * self._budget, quickest)
        affordable = [candidate for candidate in finished if self._seconds_to_win(candidate) <= allowed]
        best = affordable[0]
        for candidate in finished[: finished.index(best)]:
            candidate.note = "too slow to train on all the rows"
        if not isinstance(best.objective, ClassificationObjective) or best.objective.has_costs:
            return best
        # The best of many is partly lucky, so a favourite within one standard error of it wins instead.
        for rival in affordable:
            is_comparable = rival.is_favourite and rival.rounds == best.rounds
            if is_comparable and rival.loss <= best.loss + self._standard_error(rival, best):
                return rival
        return best

    def _standard_error(self, first: Candidate, second: Candidate) -> float:
        """Return the standard error of the difference between two classifiers' losses on the same rows."""
        truth = first.truth
        assert truth is not None
        first_losses, weights = _loss_by_row(first, truth)
        second_losses, _ = _loss_by_row(second, truth)
        if not weights.any():
            return 0.0
        differences = first_losses - second_losses
        mean = np.average(differences, weights=weights)
        variance = np.average((differences - mean) ** 2, weights=weights)
        # Repeated cross-validation scores the same records again, which is no new evidence.
        independent_rows = min(truth.record_count(), self._target.record_count())
        return math.sqrt(variance / independent_rows)


def _rank(candidate: Candidate) -> tuple[bool, int, float]:
    """Sort failures last, and otherwise by the most rounds and then the lowest loss."""
    return candidate.failure is not None, -candidate.rounds, candidate.loss


def _better_half(remaining: list[Candidate]) -> list[Candidate]:
    """Return those who may go on: the leader, then the best of each favourite algorithm, then the rest by loss."""
    ranked = sorted(remaining, key=lambda candidate: candidate.loss)
    best_by_algorithm: dict[str, Candidate] = {}
    for candidate in ranked:
        best_by_algorithm.setdefault(candidate.algorithm.name, candidate)
    protected = [best_by_algorithm[name] for name in FAVOURITES if name in best_by_algorithm]
    leader, *followers = ranked
    followers.sort(key=lambda candidate: candidate not in protected)
    return [leader, *followers][: max(len(ranked) // 2, _FEWEST_KEPT)]


def _loss_by_row(candidate: Candidate, truth: Target) -> tuple[Array, Array]:
    assert isinstance(candidate.objective, ClassificationObjective)
    return candidate.objective.loss_by_row(truth, Estimate.concatenate(candidate.estimates))


def _warnings_about(candidates: list[Candidate]) -> list[DataWarning]:
    warnings = []
    for candidate in candidates:
        failure = candidate.failure
        # It is usual for some algorithms not to suit a table, so that is only noted on the leaderboard.
        if failure is not None and (failure.is_unexpected or isinstance(failure.error, Diverged)):
            warnings.append(failure.to_warning(candidate.name))
    untried = [candidate for candidate in candidates if candidate.note == NOT_TRIED]
    if untried:
        message = f"The time ran out before {len(untried)} of {len(candidates)} candidates were tried."
        warnings.append(DataWarning("short_budget", f"{message} Raise `budget_seconds`."))
    return warnings
