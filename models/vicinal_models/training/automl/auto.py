"""`algorithm="auto"`: the search strategy that chooses the algorithm too. What is stored is its winner."""

from pydantic import Field

from vicinal_models.core.context import Context
from vicinal_models.core.errors import InputError
from vicinal_models.core.parameters import Parameters
from vicinal_models.evaluation.splitters import Validation, default_fraction, held_out_folds, training_rows
from vicinal_models.training.automl.candidates import list_candidates
from vicinal_models.training.automl.successive_halving import SuccessiveHalving
from vicinal_models.training.strategy import Offer, Plan, Problem, SearchStrategy

_FEWEST_ROWS = 5
_SHORTEST_BUDGET_SECONDS = 1e-3
# Where the job's progress stands when the search starts, and when the winner's own training does.
_SEARCH_PROGRESS = 0.2
_WINNER_PROGRESS = 0.8


class AutoParameters(Parameters):
    budget_seconds: float = Field(
        30, gt=0, le=86_400, description="The time for comparing the candidates and training the winner."
    )


AUTO = Offer(
    name="auto",
    summary="Compares the other algorithms by successive halving, and keeps the best.",
    tasks=("classification", "regression"),
    Params=AutoParameters,
    capabilities=("weights", "sequences"),
)


class Auto(SearchStrategy):
    """The strategy that tries every algorithm that suits the table, within a time budget."""

    def check(self, validation: Validation) -> None:
        if self.has_choices or isinstance(validation, int):
            raise InputError(
                "auto takes one `budget_seconds`, selects no features, and holds out one part of the rows: "
                "as `validation`, give a fraction or none."
            )

    def plan(self, problem: Problem, context: Context) -> Plan:
        """Choose the winner. The search never sees the rows that the plan's validation holds out."""
        (params,) = self.candidates
        assert isinstance(params, AutoParameters)
        seconds = max(params.budget_seconds - problem.clock.seconds(), _SHORTEST_BUDGET_SECONDS)
        table = problem.table
        target = problem.target
        if len(table) < _FEWEST_ROWS:
            raise InputError(f"auto needs at least {_FEWEST_ROWS} rows to choose by. Name an algorithm.")
        validation = default_fraction(len(table)) if problem.validation == "auto" else problem.validation
        if validation is not None:
            folds, _ = held_out_folds(table, target, validation, context.seed)
            rows = training_rows(target, folds[0])
            table = table.take(rows)
            target = target.take(rows)

        searching = context.part(_SEARCH_PROGRESS, 1)
        search = SuccessiveHalving(table, target, len(problem.table), seconds)
        candidates = list_candidates(table, target, context.objective, problem.calibrate, problem.is_weighted)
        winner, leaderboard = search.run(candidates, searching)
        winner_params, whole_table = winner.prepare(problem.table, target.task)
        return Plan(
            algorithm=winner.algorithm,
            candidates=[winner_params],
            select_features=False,
            table=whole_table,
            objective=winner.objective,
            validation=validation,
            details={"leaderboard": leaderboard},
            warnings=searching.warnings,
            progress=_WINNER_PROGRESS,
            is_auto=True,
        )
