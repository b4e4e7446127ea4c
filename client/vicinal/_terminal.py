"""Output to a terminal, which would obey the control characters in a label or a cell. They are spelt out instead."""

import io
import re
import sys
from typing import Any, BinaryIO, TextIO, cast

# The C0 and C1 controls but tab and newline, and the marks that reorder the text after them.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escaped(text: str) -> str:
    return _CONTROL.sub(_spelling, text)


def _spelling(found: re.Match[str]) -> str:
    # JSON has escaped the C0 controls already, and stays valid with the others in this form.
    code = ord(found[0])
    return f"\\x{code:02x}" if code < 0x20 else f"\\u{code:04x}"


class _EscapingFile(io.BufferedIOBase):
    def __init__(self, terminal: BinaryIO, encoding: str) -> None:
        self._terminal, self._encoding = terminal, encoding

    def write(self, data: Any) -> int:
        given = bytes(data)
        self._terminal.write(escaped(given.decode(self._encoding, "backslashreplace")).encode(self._encoding))
        self._terminal.flush()
        return len(given)

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._terminal.fileno()


class _EscapingStream(io.TextIOWrapper):
    def __init__(self, terminal: TextIO) -> None:
        file: Any = _EscapingFile(terminal.buffer, terminal.encoding)
        super().__init__(file, terminal.encoding, terminal.errors, newline="\n", line_buffering=True)
        self.terminal = terminal


def guarded(file: BinaryIO) -> BinaryIO:
    """A file to write UTF-8 to: `file` itself, unless it is a terminal."""
    is_terminal = isinstance(file, io.IOBase) and file.isatty()
    return cast(BinaryIO, _EscapingFile(file, "utf-8")) if is_terminal else file


def guard_standard_streams() -> None:
    """Escape all that this process prints to a terminal. Only for a process that is Vicinal's own."""
    if sys.stdout and sys.stdout.isatty():
        sys.stdout = _EscapingStream(sys.stdout)
    if sys.stderr and sys.stderr.isatty():
        sys.stderr = _EscapingStream(sys.stderr)


def unguarded(stream: TextIO) -> TextIO:
    """The terminal behind a standard stream, for what has to move the cursor."""
    return stream.terminal if isinstance(stream, _EscapingStream) else stream
