"""This module translates the database drivers' errors into errors that a caller can act on."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import exc

from vicinal.errors import DataLoss, FailedPrecondition, ResourceExhausted, Unavailable, VicinalError

_GRANT_ADVICE = (
    "Make Vicinal's role the database's owner, or grant it USAGE and CREATE on the schema and use of its tables."
)
# These SQLSTATEs point at a mistake in how PostgreSQL was set up.
_SETUP_ADVICE = {
    "42501": _GRANT_ADVICE,  # insufficient_privilege
    "3F000": _GRANT_ADVICE,  # invalid_schema_name
    "22P05": "Use a database that was created with ENCODING 'UTF8'.",  # untranslatable_character
}
_DISK_FULL_CODES = ("SQLITE_FULL", "53100")
# These are prefixes, since SQLite extends its codes, as in SQLITE_CORRUPT_INDEX.
_CORRUPTION_CODES = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "XX001", "XX002")


@contextmanager
def translated_errors() -> Iterator[None]:
    """Raise a `VicinalError` for a fault of the database. A fault in a statement is a bug, and passes unchanged."""
    try:
        yield
    except (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError) as error:
        raise _translate(error) from None
    except exc.DatabaseError as error:
        # SQLite reports a corrupt file with the base class.
        is_unclassified = type(error) is exc.DatabaseError
        is_bad_setup = _error_code(error) in _SETUP_ADVICE
        is_bad_url = isinstance(error, exc.ProgrammingError) and error.statement is None
        if is_unclassified or is_bad_setup or is_bad_url:
            raise _translate(error) from None
        raise


def _translate(error: Exception) -> VicinalError:
    code = _error_code(error)
    reason = str(_driver_error(error)).partition("\n")[0]
    if code in _SETUP_ADVICE:
        return FailedPrecondition(f"The database refused: {reason}. {_SETUP_ADVICE[code]}")
    if code in _DISK_FULL_CODES or "No space left" in reason:
        return ResourceExhausted("The database's disk is full. Nothing was changed. Free some space.")
    if code.startswith(_CORRUPTION_CODES):
        return DataLoss(f"The database is damaged: {reason}.")
    return Unavailable(f"The database is unavailable: {reason}")


def _driver_error(error: Exception) -> object:
    return getattr(error, "orig", error)


def _error_code(error: Exception) -> str:
    """Return SQLite's name for the error or PostgreSQL's SQLSTATE, or "" if it has neither."""
    cause = _driver_error(error)
    return getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None) or ""
