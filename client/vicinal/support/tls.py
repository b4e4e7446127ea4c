"""This module reads the certificates and private keys that TLS needs."""

import os
from pathlib import Path

from vicinal.errors import InvalidArgument


def read_pem(path: str | os.PathLike[str] | None) -> bytes | None:
    """Return the content of a PEM file, or None if no path is given."""
    if path is None:
        return None
    try:
        content = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise InvalidArgument(f"Cannot read {path}: {error.strerror}.") from None
    if b"-----BEGIN" not in content:
        raise InvalidArgument(f"{path} is not a PEM file.")
    return content
