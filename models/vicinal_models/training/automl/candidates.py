"""The candidates of `auto`: every algorithm that suits the table, some with several sets of parameters."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vicinal_models.algorithms.base import Algorithm
from vicinal_models.algorithms.capabilities import AcceptsSequences, AcceptsWeights
from vicinal_models.algorithms.catalogue import ALGORITHMS
from vicinal_models.core.failures import Failure
from vicinal_models.core.objective import Objective, Score
from vicinal_models.core.parameters import Parameters
from vicinal_models.core.table import RawTable, SequenceBlock, Table
from vicinal_models.core.target import Estimate, Target
from vicinal_models.core.task import Task
from vicinal_models.data.encoding import Encoder
from vicinal_models.evaluation.classification_objective import decision_rule_of

# These are most often the best, and gain most from more rows. So they start first, and outlast a weak start.
FAVOURITES = ("random_forest", "boosting", "svm")
NOT_TRIED = "not tried: out of time"

# The exponent by which fit time grows with the rows is measured once they have grown so much, within these bounds.
_ROW_GROWTH_TO_MEASURE = 1.5
_LOWEST_EXPONENT = 0.7
_HIGHEST_EXPONENT = 2.2


class TrialResult(NamedTuple):
    """A candidate's answers for each split of one round, and its total times, which leave compiling out."""

    estimates: list[Estimate]
    fit_seconds: float
    predict_seconds: float


@dataclass(eq=False)
class Candidate:
    """An algorithm with some parameters, and what its trials have shown so far."""

    algorithm: type[Algorithm[Any]]
    params: dict[str, Any]
    objective: Objective
    # The rounds that it has finished. The fields below are as of the last of them.
    rounds: int = 0
    score: Score = field(default_factory=lambda: Score(math.inf))
    fitted_rows: int = 0
    # For one fit, and for one predicted row.
    fit_seconds: float = 0
    predict_seconds: float = 0
    # Its fit time grows as the rows to this power, once that has been measured.
    time_exponent: float | None = None
    # The held-out answers that `score` is of, and their truth.
    estimates: list[Estimate] = field(default_factory=list)
    truth: Target | None = None
    # For the leaderboard: why it did not go on.
    note: str | None = NOT_TRIED
    failure: Failure | None = None

    @property
    def loss(self) -> float:
        return self.score.loss

    @property
    def is_favourite(self) -> bool:
        return self.algorithm.name in FAVOURITES

    @property
    def name(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.params.items())
        return f"{self.algorithm.name} ({settings})" if settings else self.algorithm.name

    def prepare(self, table: Table, task: Task) -> tuple[Parameters, Table]:
        """Return its parameters and the table, as they would be if the caller had named its algorithm."""
        params = self.algorithm.Params.parse(self.params)
        params, columns = self.algorithm.prepare(params, list(table.columns), task)
        if columns != table.columns:
            table, _ = Encoder(columns).encode(RawTable(None, table.values))
        self.algorithm.check_values(params, table)
        return params, table

    def seconds_to_fit(self, rows: int, default_exponent: float = 1) -> float:
        """Extrapolate its fit time to so many rows."""
        exponent = self.time_exponent or default_exponent
        return self.fit_seconds * (rows / max(self.fitted_rows, 1)) ** exponent

    def add_result(self, result: TrialResult, truth: Target, fitted_rows: int, held_out_rows: int) -> None:
        """Take in a finished round, which held out `held_out_rows` rows.

        `truth` is of those rows; or, if the round adds folds to earlier ones, of the earlier rows and then those.
        """
        fit_seconds = max(result.fit_seconds / len(result.estimates), 1e-6)
        if self.fitted_rows and fitted_rows > _ROW_GROWTH_TO_MEASURE * self.fitted_rows:
            exponent = math.log(fit_seconds / self.fit_seconds, fitted_rows / self.fitted_rows)
            self.time_exponent = min(max(exponent, _LOWEST_EXPONENT), _HIGHEST_EXPONENT)
        replaces_earlier_rounds = len(truth.values) == held_out_rows
        if replaces_earlier_rounds:
            self.estimates.clear()
        self.estimates.extend(result.estimates)
        self.truth = truth
        self.score = self.objective.score(truth, Estimate.concatenate(self.estimates))
        self.rounds += 1
        self.fitted_rows = fitted_rows
        self.fit_seconds = fit_seconds
        self.predict_seconds = result.predict_seconds / held_out_rows
        self.note = None

    def leaderboard_entry(self) -> dict[str, Any]:
        entry: dict[str, Any] = {"algorithm": self.algorithm.name, "params": self.params}
        if self.truth is not None:
            entry[self.objective.error_name(self.truth)] = self.score.error
            if self.score.brier is not None:
                entry["brier"] = self.score.brier
            entry["fitted_rows"] = self.fitted_rows
            entry["judged_rows"] = len(self.truth.values)
            entry["fit_seconds"] = self.fit_seconds
            entry["predict_microseconds"] = 1e6 * self.predict_seconds
        if self.note:
            entry["note"] = self.note
        return entry


def list_candidates(
    table: Table, target: Target, objective: Objective, calibrate: bool | None, is_weighted: bool
) -> list[Candidate]:
    """List the candidates in the order in which they start."""
    parameter_sets = _parameter_sets(target)
    needs_own_probabilities = calibrate is False and decision_rule_of(objective) is not None
    candidates = []
    for name in dict.fromkeys([*parameter_sets, *ALGORITHMS]):
        algorithm = ALGORITHMS[name]
        if target.task.name not in algorithm.tasks or not _can_read(algorithm, table):
            continue
        if is_weighted and not issubclass(algorithm, AcceptsWeights):
            continue
        if needs_own_probabilities and not algorithm.has_probabilities:
            continue
        own_objective = objective.for_algorithm(algorithm.has_probabilities, calibrate)
        candidates += [Candidate(algorithm, params, own_objective) for params in parameter_sets.get(name, [{}])]
    return candidates


def _can_read(algorithm: type[Algorithm[Any]], table: Table) -> bool:
    """Those that need an extra take seconds to start, so they run only on tables that no other can read."""
    if table.block(SequenceBlock) is None:
        return algorithm.extra is None
    return issubclass(algorithm, AcceptsSequences) and algorithm.unavailable() is None


def _parameter_sets(target: Target) -> dict[str, list[dict[str, Any]]]:
    """Return the parameters to try for each algorithm. One that is not named here runs with its defaults."""
    # A regression SVM's `c` is in the target's units.
    target_unit = 1 if target.task.has_classes else float(target.values.std()) or 1
    c = 10 * target_unit
    return {
        "random_forest": [{"trees": 300}, {"trees": 300, "min_rows": 3, "columns": "third"}],
        "boosting": [{}, {"leaves": 6, "learning_rate": 0.1}],
        "svm": [{}, {"c": c}, {"c": c, "scale": "minmax"}, {"scale": "none"}],
        "logistic": [{}],
        "linear": [{"l2": "cv"}],
        "knn": [{"k": "auto"}, {"k": "auto", "weights": "distance", "scale": "minmax"}],
        "mlp": [{}],
        "polynomial": [{"l2": "cv"}],
    }
