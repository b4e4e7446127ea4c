"""The one place where an exception becomes what a caller is told."""

from vicinal import errors
from vicinal_models.core.errors import InputError
from vicinal_server.process.logs import log, trace_of

# gRPC carries the text as metadata, and loses the status when that grows large.
_LONGEST = 1200


def for_caller(error: Exception) -> errors.VicinalError:
    if isinstance(error, errors.Overloaded):
        return error
    if isinstance(error, errors.VicinalError | InputError):
        code = getattr(error, "code", errors.InvalidArgument.code)
        message = str(error).encode(errors="replace")[:_LONGEST].decode(errors="ignore")
        return errors.error_for(code, message, error.column and error.column[:200], error.row)
    if isinstance(error, MemoryError):
        return errors.ResourceExhausted("The server ran out of memory.")
    log.error("Unexpected failure at\n%s", trace_of(error))
    return errors.Internal(f"Vicinal failed unexpectedly ({type(error).__name__}). Its log has the cause.")
