"""This module escapes output to a terminal, which would obey the control characters in a label or a cell."""

import io
import re
import sys
from typing import Any, BinaryIO, TextIO, cast

# The C0 and C1 controls but tab and newline, and the marks that reorder the text after them.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_END_OF_C0 = 0x20


def escape_controls(text: str) -> str:
    """Return the text with each control character spelt out as an escape sequence."""
    return _CONTROL.sub(_escape_sequence, text)


def _escape_sequence(control: re.Match[str]) -> str:
    # JSON has escaped the C0 controls already, and stays valid with the others in this form.
    code = ord(control[0])
    return f"\\x{code:02x}" if code < _END_OF_C0 else f"\\u{code:04x}"


class _EscapingFile(io.BufferedIOBase):
    """A binary file that escapes the control characters in what it passes on to a terminal."""

    def __init__(self, terminal: BinaryIO, encoding: str) -> None:
        self._terminal = terminal
        self._encoding = encoding

    def write(self, data: Any) -> int:
        content = bytes(data)
        text = content.decode(self._encoding, "backslashreplace")
        self._terminal.write(escape_controls(text).encode(self._encoding))
        self._terminal.flush()
        return len(content)

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._terminal.fileno()


class _EscapingStream(io.TextIOWrapper):
    """A text stream over an `_EscapingFile`, which can stand in for standard output or standard error."""

    def __init__(self, terminal: TextIO) -> None:
        file: Any = _EscapingFile(terminal.buffer, terminal.encoding)
        super().__init__(file, terminal.encoding, terminal.errors, newline="\n", line_buffering=True)
        self.terminal = terminal


def escape_if_terminal(file: BinaryIO) -> BinaryIO:
    """Return a file to write UTF-8 to: `file` itself or, if it is a terminal, a wrapper that escapes."""
    is_terminal = isinstance(file, io.IOBase) and file.isatty()
    return cast(BinaryIO, _EscapingFile(file, "utf-8")) if is_terminal else file


def escape_standard_streams() -> None:
    """Escape all that this process prints to a terminal. Call it only in a process that is Vicinal's own."""
    if sys.stdout and sys.stdout.isatty():
        sys.stdout = _EscapingStream(sys.stdout)
    if sys.stderr and sys.stderr.isatty():
        sys.stderr = _EscapingStream(sys.stderr)


def raw_stream(stream: TextIO) -> TextIO:
    """Return the terminal behind a standard stream, for output that has to move the cursor."""
    return stream.terminal if isinstance(stream, _EscapingStream) else stream
