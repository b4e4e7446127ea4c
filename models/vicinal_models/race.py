"""Successive halving (Jamieson and Talwalkar, 2016): each round has more rows or folds, and half the entrants."""

import math
import time
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vicinal_models.base import Context
from vicinal_models.entrants import FAVOURITES, Entrant, entrants, try_out
from vicinal_models.kernels import Array
from vicinal_models.problems import InputError, Notice
from vicinal_models.sampling import evenly
from vicinal_models.schema import Table, Target, Task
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
    """It leaves time for the winner to be fitted on these rows, for its metrics, and then on `all_rows`."""

    def __init__(self, table: Table, target: Target, task: Task, all_rows: int, seconds: float) -> None:
        self._table, self._target, self._task, self._all_rows = table, target, task, all_rows
        self._seconds, self._end = seconds, time.time() + seconds
        self._judged: list[Array] = []
        self._compiling = 0.0

    def run(self, calibrate: bool | None, context: Context) -> tuple[Entrant, list[dict[str, Any]]]:
        """The winner, and the leaderboard."""
        everyone = running = list(entrants(self._table, self._target, self._task, context.judge, calibrate))
        for number, each in enumerate(_rounds(self._table, self._target, context.seed)):
            turns = self._turns(running, each) if number else self._first_turns(running)
            if number and len(turns) < 2:
                break
            running = self._play(each, turns, context) or running
        ranked = sorted(everyone, key=lambda entrant: (-entrant.rounds, entrant.loss))
        if not (finished := [entrant for entrant in ranked if entrant.rounds]):
            raise InputError("No algorithm could learn from this table in time. Name one, to be told why.")
        # The budget may be overrun by a little, rather than the winner lost.
        left = max(self._end - time.time() + 0.1 * self._seconds, min(map(self._finish, finished)))
        able = [entrant for entrant in finished if self._finish(entrant) <= left]
        for entrant in finished[: finished.index(able[0])]:
            entrant.note = "too slow to train on all the rows"
        self._warn(everyone, context)
        rule = context.judge.rule
        loss = "rmse" if not self._target.classes else "expected_cost" if rule and rule.has_risk else "error_rate"
        winner = self._steadiest(able) if loss == "error_rate" else able[0]
        return winner, [entrant.entry(loss) for entrant in sorted(ranked, key=lambda entrant: entrant is not winner)]

    def _steadiest(self, ranked: list[Entrant]) -> Entrant:
        """The best of many is partly lucky, so a favourite within one standard error of it wins instead."""
        best = ranked[0]
        error = math.sqrt(max(best.loss, 0.01) * (1 - best.loss) / min(best.judged, len(self._target.values)))
        close = (each for each in ranked if each.rounds == best.rounds and each.loss <= best.loss + error)
        return next((each for each in close if each.algorithm.name in FAVOURITES), best)

    def _finish(self, entrant: Entrant, unknown_growth: float = 1) -> float:
        """The seconds that it would need if it won."""
        fits = sum(entrant.seconds_to_fit(rows, unknown_growth) for rows in (len(self._target.values), self._all_rows))
        return 1.1 * fits + entrant.predict_seconds * (self._all_rows - len(self._target.values))

    def _first_turns(self, everyone: list[Entrant]) -> list[tuple[Entrant, float, float]]:
        deadline = self._end - 0.45 * self._seconds
        turns = [
            (each, self._seconds / (8 if each.algorithm.name in FAVOURITES else 40), deadline) for each in everyone
        ]
        # One must finish, however small the budget.
        return [(each, math.inf, math.inf) for each in everyone[:1]] + turns[1:]

    def _turns(self, running: list[Entrant], coming: Round) -> list[tuple[Entrant, float, float]]:
        """The better half, as far as there is time for them, and then for the slowest of them to win."""
        ranked = sorted(running, key=lambda entrant: entrant.loss)
        rows, judged = len(coming.splits[0][0]), sum(len(part) for _, part in coming.splits)
        best_of = {entrant.algorithm.name: entrant for entrant in reversed(ranked)}
        spared = [best_of[name] for name in FAVOURITES if name in best_of]
        count = max(len(ranked) // 2, _FINALISTS)
        ranked[1:] = sorted(ranked[1:], key=lambda entrant: entrant not in spared)
        left, chosen, reserve = self._end - time.time(), list[Entrant](), 0.0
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
        return [(entrant, math.inf, self._end - reserve) for entrant in chosen]

    def _play(self, coming: Round, turns: list[tuple[Entrant, float, float]], context: Context) -> list[Entrant]:
        """Gives those who finished the round. If the leader did not, it does not count."""
        now = min(max(1 - (self._end - time.time()) / self._seconds, 0), 1)
        trials = context.part(now, now).map(
            partial(try_out, self._table, self._target, self._task, coming.splits), turns
        )
        if trials[:1] == ["out of time"]:
            self._end = min(self._end, time.time() + self._finish(turns[0][0]))
            return []
        parts = [part for _, part in coming.splits]
        truth, finished = self._target.take(np.concatenate(self._judged + parts)), []
        for (entrant, *_), trial in zip(turns, trials, strict=True):
            if isinstance(trial, str):
                entrant.note = trial
                continue
            entrant.record(trial, truth, len(coming.splits[0][0]), sum(map(len, parts)))
            self._compiling += trial.compile_seconds
            finished.append(entrant)
        self._judged += parts * coming.is_whole
        return finished

    def _warn(self, everyone: list[Entrant], context: Context) -> None:
        if untried := sum(not entrant.rounds and (entrant.note or "").startswith("not tried") for entrant in everyone):
            advice = "Raise `budget_seconds`."
            if self._compiling > 0.2 * self._seconds:
                advice = f"Compiling took {self._compiling:.0f} s of it. Run `vicinal compile`, and train again."
            message = f"The time ran out before {untried} of {len(everyone)} entrants were tried. {advice}"
            context.notices.append(Notice("short_budget", message))
