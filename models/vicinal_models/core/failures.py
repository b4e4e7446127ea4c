"""Trying one candidate among several, so that its failure does not end the job."""

import logging
import traceback
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from vicinal_models.core.context import Context
from vicinal_models.core.errors import DataWarning, Diverged, InputError, TooFewRows


class Failure(NamedTuple):
    """The error with which a candidate dropped out."""

    error: Exception

    @property
    def is_unexpected(self) -> bool:
        return not isinstance(self.error, InputError)

    @property
    def reason(self) -> str:
        """The cause, in a few words for the caller. An unexpected error's own text is not for callers."""
        if isinstance(self.error, Diverged):
            return "diverged"
        if isinstance(self.error, TooFewRows):
            return "needs more rows"
        if isinstance(self.error, InputError):
            return "does not suit the table"
        if isinstance(self.error, MemoryError):
            return "ran out of memory"
        return f"failed unexpectedly ({type(self.error).__name__})"

    def to_warning(self, candidate: str) -> DataWarning:
        """Word the failure for the caller. `candidate` names what failed."""
        return DataWarning("candidate_failed", f"The candidate {candidate} {self.reason}, and dropped out.")


def attempt[T](work: Callable[[Context], T], context: Context) -> T | Failure:
    """Return the result of `work(context)`, or its failure.

    An exception from `context.report` is how a job is stopped, so it is passed on.
    """
    stops: list[Exception] = []

    def report(fraction: float) -> None:
        try:
            context.report(fraction)
        except Exception as stop:
            stops.append(stop)
            raise

    try:
        return work(replace(context, report=report))
    except Exception as error:
        if stops:
            raise
        if not isinstance(error, InputError):
            # Without its message, which may quote the caller's values.
            trace = "".join(traceback.format_tb(error.__traceback__))
            logging.getLogger("vicinal").error("A candidate failed at\n%s%s", trace, type(error).__name__)
        # The frames would keep the failed fit's arrays alive.
        traceback.clear_frames(error.__traceback__)
        return Failure(error)
