"""The one place where an exception becomes the error that a caller is told."""

from vicinal import errors
from vicinal_models.core.errors import InputError
from vicinal_server.process.logs import log, trace_of

# gRPC carries an error's text as metadata, and loses the status when that grows large.
_MAX_MESSAGE_BYTES = 1200
_MAX_COLUMN_LENGTH = 200


def for_caller(error: Exception) -> errors.VicinalError:
    """Translate any exception for the caller. An unexpected one is logged, and its own text is not passed on."""
    if isinstance(error, errors.Overloaded):
        return error
    if isinstance(error, errors.VicinalError | InputError):
        code = error.code if isinstance(error, errors.VicinalError) else errors.InvalidArgument.code
        message = str(error).encode(errors="replace")[:_MAX_MESSAGE_BYTES].decode(errors="ignore")
        column = None if error.column is None else error.column[:_MAX_COLUMN_LENGTH]
        return errors.error_for(code, message, column, error.row)
    if isinstance(error, MemoryError):
        return errors.ResourceExhausted("The server ran out of memory.")
    log.error("Unexpected failure at\n%s", trace_of(error))
    return errors.Internal(f"Vicinal failed unexpectedly ({type(error).__name__}). Its log has the cause.")
