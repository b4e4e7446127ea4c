"""The exceptions that a call can raise. Each class stands for one gRPC status code."""


class VicinalError(Exception):
    """The base of all these errors. If the fault is in a table, `column` and `row` (from 0) say where it is."""

    code = "UNKNOWN"

    def __init__(self, message: str, column: str | None = None, row: int | None = None) -> None:
        super().__init__(message)
        self.column = column
        self.row = row


class InvalidArgument(VicinalError):
    """The table or an argument is at fault."""

    code = "INVALID_ARGUMENT"


class NotFound(VicinalError):
    """There is no such model, version, alias or job."""

    code = "NOT_FOUND"


class FailedPrecondition(VicinalError):
    """The registry's state forbids the call, as when deleting a version that an alias points at."""

    code = "FAILED_PRECONDITION"


class Aborted(VicinalError):
    """Someone else changed the same thing first, or a job was interrupted too often."""

    code = "ABORTED"


class ResourceExhausted(VicinalError):
    """A limit of size, memory or disk was reached."""

    code = "RESOURCE_EXHAUSTED"


class Cancelled(VicinalError):
    """The job or the call was cancelled."""

    code = "CANCELLED"


class DeadlineExceeded(VicinalError):
    """The call or the job ran out of time."""

    code = "DEADLINE_EXCEEDED"


class Unavailable(VicinalError):
    """The server or its database cannot be reached. It is safe to try again."""

    code = "UNAVAILABLE"


class Overloaded(Unavailable):
    """The server had no room for the call, and did not begin it."""


class Unauthenticated(VicinalError):
    """The server needs a key, and got none that it knows."""

    code = "UNAUTHENTICATED"


class PermissionDenied(VicinalError):
    """The key does not allow this call, or is not for this model."""

    code = "PERMISSION_DENIED"


class DataLoss(VicinalError):
    """What was stored is damaged."""

    code = "DATA_LOSS"


class Internal(VicinalError):
    """Vicinal itself is at fault. The server's log has the cause."""

    code = "INTERNAL"


def error_for(code: str, message: str, column: str | None = None, row: int | None = None) -> VicinalError:
    """Return the exception for the name of a gRPC status code. An unknown code gives a plain `VicinalError`."""
    matching = (subclass for subclass in VicinalError.__subclasses__() if subclass.code == code)
    error_class = next(matching, VicinalError)
    error = error_class(message, column, row)
    error.code = code
    return error
