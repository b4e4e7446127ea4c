"""The one place where an exception becomes what a caller is told."""

import logging

from vicinal import errors
from vicinal_models.problems import InputError

log = logging.getLogger("vicinal")

# gRPC carries the text as metadata, and loses the status when that grows large.
_LONGEST = 1200


def for_caller(error: Exception) -> errors.VicinalError:
    if isinstance(error, errors.VicinalError | InputError):
        code = getattr(error, "code", errors.InvalidArgument.code)
        message = str(error).encode(errors="replace")[:_LONGEST].decode(errors="ignore")
        return errors.error_for(code, message, error.column and error.column[:200], error.row)
    if isinstance(error, MemoryError):
        return errors.ResourceExhausted("The server ran out of memory.")
    log.error("Unexpected failure", exc_info=error)
    return errors.Internal(f"Vicinal failed unexpectedly ({type(error).__name__}). Its log has the cause.")
