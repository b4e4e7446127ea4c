"""This module writes a file so that a reader finds either all of it, or what was there before."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from vicinal._terminal import escape_if_terminal
from vicinal.errors import InvalidArgument


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file to write to, which appears at `path` only if the block ends without an error."""
    target = Path(path).expanduser()
    try:
        # A device or a pipe is written to, and not replaced.
        if target.exists() and not target.is_file():
            with target.open("wb") as file:
                yield escape_if_terminal(file)
            return
        # A rename is atomic only within one file system, so the partial file lies beside the target.
        with TemporaryDirectory(prefix=".vicinal-", dir=target.resolve().parent) as folder:
            partial = Path(folder, "partial")
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target.resolve())
    except OSError as error:
        raise InvalidArgument(f"Cannot write {target}: {error.strerror}.") from None
