"""The server's log, which has one JSON object on each line.

An error's message may quote a caller's values, so the log has only where the error was raised, and its type.
"""

import json
import logging
import traceback
from datetime import UTC, datetime
from typing import Any

log = logging.getLogger("vicinal")


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        if record.exc_info and record.exc_info[1]:
            line["trace"] = trace_of(record.exc_info[1])
        return json.dumps(line | getattr(record, "facts", {}), default=str)


def write_to_stderr() -> None:
    """Send this process's log and warnings to standard error, as JSON. Only a process of Vicinal's own calls it."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)


def event(message: str, level: int = logging.INFO, **facts: Any) -> None:
    """Log a message, with a JSON field for each of the facts that is neither None nor empty text."""
    present = {name: fact for name, fact in facts.items() if fact not in (None, "")}
    log.log(level, message, extra={"facts": present})


def trace_of(error: BaseException) -> str:
    """Return an error's traceback and type, without its message."""
    return "".join([*traceback.format_tb(error.__traceback__), type(error).__name__])
