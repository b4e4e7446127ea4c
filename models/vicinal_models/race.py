"""Successive halving (Jamieson and Talwalkar, 2016): each round has more rows or folds, and half the entrants."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.base import Context
from vicinal_models.entrants import FAVOURITES, NOT_TRIED, Entrant, Outcome, Trial, Turn, entrants, try_out
from vicinal_models.failures import Failure
from vicinal_models.kernels import Array
from vicinal_models.problems import Diverged, InputError, Notice
from vicinal_models.sampling import evenly
from vicinal_models.schema import Estimate, Table, Target, Task
from vicinal_models.stopwatch import Stopwatch
from vicinal_models.validation import parts_for_choosing, rest_of, stratified

_FIRST_ROWS = 500
_JUDGED_IN_SAMPLES = 2000
_FEWEST_JUDGED = 500
# Folds are dealt again, up to three times, until so many answers have been judged.
_ENOUGH_JUDGED = 5000
_FINALISTS = 4


class Round(NamedTuple):
    splits: list[tuple[Array, Array]]
    # Otherwise it fits on a sample, and its result replaces the last.
    is_whole: bool


def _rounds(table: Table, target: Target, seed: int) -> Iterator[Round]:
    parts = parts_for_choosing(table, target, seed)
    rest, size = rest_of(target, parts[-1]), _FIRST_ROWS
    order = rest[stratified(table.take(rest), target.take(rest), seed)]
    while 2 * size <= len(rest):
        yield Round([(np.sort(evenly(order, size)), evenly(parts[-1], _JUDGED_IN_SAMPLES))], is_whole=False)
        size *= 4
    size = math.ceil(_FEWEST_JUDGED / len(parts[-1]))
    groups = [parts[-size:], parts[-size - 2 : -size], parts[: -size - 2]]
    if target.groups is None and target.times is None:
        repeats = min(_ENOUGH_JUDGED // len(target.values), 3)
        groups += [parts_for_choosing(table, target, seed ^ turn << 1) for turn in range(1, 1 + repeats)]
    yield from (Round([(rest_of(target, part), part) for part in group], is_whole=True) for group in groups if group)


class Race:
    """It leaves time for the winner to be fitted on these rows, for its metrics, and then on `all_rows`.

    Its clock stands still while kernels compile, so a new install runs the same race as a warm one.
    """

    def __init__(self, table: Table, target: Target, task: Task, all_rows: int, seconds: float) -> None:
        self._table, self._target, self._task, self._all_rows = table, target, task, all_rows
        # `_end` is in seconds on `_clock`.
        self._seconds, self._clock, self._end = seconds, Stopwatch(), seconds
        self._judged: list[Array] = []

    def run(self, calibrate: bool | None, context: Context) -> tuple[Entrant, list[dict[str, Any]]]:
        """The winner, and the leaderboard."""
        everyone = running = list(entrants(self._table, self._target, self._task, context.judge, calibrate))
        for number, each in enumerate(_rounds(self._table, self._target, context.seed)):
            if number == 0:
                running = self._play_first(each, everyone, context)
                continue
            if not running or len(turns := self._turns(running, each)) < 2:
                break
            running = self._play(each, turns, context) or [entrant for entrant in running if not entrant.failure]
        ranked = sorted(everyone, key=lambda entrant: (entrant.failure is not None, -entrant.rounds, entrant.loss))
        if not (finished := [entrant for entrant in ranked if entrant.rounds and not entrant.failure]):
            raise InputError("No algorithm could learn from this table in time. Name one, to be told why.")
        # The budget may be overrun by a little, rather than the winner lost.
        left = max(self._left() + 0.1 * self._seconds, min(map(self._finish, finished)))
        able = [entrant for entrant in finished if self._finish(entrant) <= left]
        for entrant in finished[: finished.index(able[0])]:
            entrant.note = "too slow to train on all the rows"
        self._warn(everyone, context)
        rule = context.judge.rule
        error = "rmse" if not self._target.classes else "expected_cost" if rule and rule.has_risk else "error_rate"
        winner = self._steadiest(able) if error == "error_rate" else able[0]
        return winner, [entrant.entry(error) for entrant in sorted(ranked, key=lambda entrant: entrant is not winner)]

    def _left(self) -> float:
        return self._end - self._clock.seconds()

    def _steadiest(self, ranked: list[Entrant]) -> Entrant:
        """The best of many is partly lucky, so a favourite within one standard error of it wins instead."""
        best = ranked[0]
        rivals = (each for each in ranked if each.rounds == best.rounds and each.algorithm.name in FAVOURITES)
        return next((each for each in rivals if each.loss <= best.loss + self._standard_error(each, best)), best)

    def _standard_error(self, first: Entrant, second: Entrant) -> float:
        """Of the difference between two classifiers' losses on the same rows."""
        assert first.truth is not None
        (losses, weights), (others, _) = (
            each.judge.loss_by_row(first.truth, Estimate.joined(each.estimates)) for each in (first, second)
        )
        if not weights.any():
            return 0.0
        differences = losses - others
        variance = np.average((differences - np.average(differences, weights=weights)) ** 2, weights=weights)
        # Folds that were dealt again judge the same records again.
        return math.sqrt(variance / min(first.truth.record_count(), self._target.record_count()))

    def _finish(self, entrant: Entrant, unknown_growth: float = 1) -> float:
        """The seconds that it would need if it won."""
        fits = sum(entrant.seconds_to_fit(rows, unknown_growth) for rows in (len(self._target.values), self._all_rows))
        return 1.1 * fits + entrant.predict_seconds * (self._all_rows - len(self._target.values))

    def _play_first(self, first: Round, everyone: list[Entrant], context: Context) -> list[Entrant]:
        """The first round. One entrant must finish it, however small the budget."""
        waiting = everyone
        while waiting:
            deadline = self._left() - 0.45 * self._seconds
            turns = [Turn(waiting[0], math.inf, math.inf)]
            for each in waiting[1:]:
                turns.append(Turn(each, self._seconds / (8 if each.algorithm.name in FAVOURITES else 40), deadline))
            if finished := self._play(first, turns, context):
                return finished
            waiting = [each for each in waiting if not each.failure]
        return []

    def _turns(self, running: list[Entrant], coming: Round) -> list[Turn]:
        """The better half, as far as there is time for them, and then for the slowest of them to win."""
        ranked = sorted(running, key=lambda entrant: entrant.loss)
        rows, judged = len(coming.splits[0][0]), sum(len(part) for _, part in coming.splits)
        best_of = {entrant.algorithm.name: entrant for entrant in reversed(ranked)}
        spared = [best_of[name] for name in FAVOURITES if name in best_of]
        count = max(len(ranked) // 2, _FINALISTS)
        ranked[1:] = sorted(ranked[1:], key=lambda entrant: entrant not in spared)
        left, chosen, reserve = self._left(), list[Entrant](), 0.0
        # While the rows still grow, later rounds need most of the time.
        share = left * (1 if coming.is_whole else 0.35)
        for entrant in ranked[:count]:
            cost = len(coming.splits) * entrant.seconds_to_fit(rows, 0.5) + judged * entrant.predict_seconds
            finish = max(reserve, self._finish(entrant, 0.5))
            if cost + finish <= left and (cost <= share or len(chosen) < 2):
                chosen.append(entrant)
                left, share, reserve = left - cost, share - cost, finish
            elif entrant is ranked[0] and self._finish(entrant) <= left:
                # The leader can still win, but not if the race goes on without it.
                return []
        return [Turn(entrant, math.inf, self._left() - reserve) for entrant in chosen]

    def _play(self, coming: Round, turns: list[Turn], context: Context) -> list[Entrant]:
        """Gives those who finished the round. If the leader ran out of time, the round does not count."""
        progress, round_clock = min(max(1 - self._left() / self._seconds, 0), 1), Stopwatch()
        outcomes: list[Outcome] = context.part(progress, progress).map(
            partial(try_out, self._table, self._target, self._task, coming.splits, round_clock), turns
        )
        # The clock has left out this process's compiling, but not that of a cluster's workers.
        self._end += max(max(each.compile_seconds for each in outcomes) - round_clock.compile_seconds(), 0)
        for turn, outcome in zip(turns, outcomes, strict=True):
            if isinstance(outcome.result, Failure):
                turn.entrant.failure, turn.entrant.note = outcome.result, outcome.result.reason
        if outcomes[0].result is None:
            self._end = min(self._end, self._clock.seconds() + self._finish(turns[0].entrant))
            return []
        parts = [part for _, part in coming.splits]
        truth, finished = self._target.take(np.concatenate(self._judged + parts)), []
        for (entrant, *_), (result, has_started, _) in zip(turns, outcomes, strict=True):
            if isinstance(result, Trial):
                entrant.record(result, truth, len(coming.splits[0][0]), sum(map(len, parts)))
                finished.append(entrant)
            elif result is None and (has_started or entrant.rounds):
                entrant.note = "out of time"
        if finished and coming.is_whole:
            self._judged += parts
        return finished

    def _warn(self, everyone: list[Entrant], context: Context) -> None:
        for entrant in everyone:
            # It is usual for some algorithms not to suit a table, so that is only noted on the leaderboard.
            if (failure := entrant.failure) and (failure.is_unexpected or isinstance(failure.error, Diverged)):
                context.notices.append(failure.notice(entrant.name))
        if untried := sum(entrant.note == NOT_TRIED for entrant in everyone):
            message = f"The time ran out before {untried} of {len(everyone)} entrants were tried."
            context.notices.append(Notice("short_budget", f"{message} Raise `budget_seconds`."))
