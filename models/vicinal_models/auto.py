"""`algorithm="auto"`, as it is asked for and listed. `race.py` does the work, and what is stored is its winner."""

from pydantic import Field

from vicinal_models.base import Algorithm, Parameters


class AutoParameters(Parameters):
    budget_seconds: float = Field(30, gt=0, le=86_400, description="The time for the race and the winner's training.")


class Auto(Algorithm[AutoParameters]):
    """Races the other algorithms, and keeps the best."""

    name = "auto"
    tasks = ("classification", "regression")
    capabilities = ("weights", "sequences")
    Params = AutoParameters
