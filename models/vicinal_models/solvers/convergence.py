"""Telling the user whether an iterative solver converged."""

from typing import Any

from vicinal_models.core.context import Context
from vicinal_models.core.errors import DataWarning


def report_convergence(converged: bool, context: Context, advice: str = "Raise `epochs`.") -> dict[str, Any]:
    """Warn if a fit did not converge, and return the entry for the model's details."""
    if not converged:
        context.warnings.append(DataWarning("not_converged", f"The fit did not converge. {advice}"))
    return {"converged": converged}
