"""The log: one JSON object a line. Messages may quote a caller's values, so those of errors stay out of it."""

import json
import logging
import traceback
from datetime import UTC, datetime
from typing import Any

log = logging.getLogger("vicinal")


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        if record.exc_info and record.exc_info[1]:
            line["trace"] = trace_of(record.exc_info[1])
        return json.dumps(line | getattr(record, "facts", {}), default=str)


def write_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)


def event(message: str, level: int = logging.INFO, **facts: Any) -> None:
    log.log(level, message, extra={"facts": {name: fact for name, fact in facts.items() if fact not in (None, "")}})


def trace_of(error: BaseException) -> str:
    """Where it was raised, and its type, without its message."""
    return "".join([*traceback.format_tb(error.__traceback__), type(error).__name__])
