"""The disk cache that keeps compiled kernels between processes.

Numba's own cache goes by a kernel's file alone, so it would run old code after a helper in another file has changed.
It also lives beside the package, and so is lost with each virtual environment. This one lives in the user's cache
folder, and names each kernel by a hash of all the source that it could use, and of the processor that it is for.
"""

import hashlib
import pickle
import re
import sys
import time
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, config, serialize
from platformdirs import user_cache_path

from vicinal_models.compute.source_digest import has_source, source_digest

# Kernels of other releases and other processors are deleted once they have not been used for 60 days.
_MAX_UNUSED_SECONDS = 60 * 24 * 3600


def cache_folder() -> Path:
    """Return the cache's folder, which is under NUMBA_CACHE_DIR if that is set."""
    if config.CACHE_DIR:
        return Path(config.CACHE_DIR) / "vicinal"
    return user_cache_path("vicinal") / "kernels"


def is_cacheable(function: Any) -> bool:
    """Return whether a function's source is Vicinal's own, so that a change to it would be noticed."""
    return has_source(function.__module__)


class KernelCache(caching.Cache):  # type: ignore[misc]
    """One kernel's cache. Each of its signatures has a file of its own, so processes share no index to race for."""

    def __init__(self, function: Any) -> None:
        # Numba's own constructor would look for a folder beside the source, so its attributes are set here.
        self._py_func = function
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._cache_path = str(cache_folder())
        self._impl = _KernelSerializer(function)
        self._cache_file = _KernelFiles(function.__module__, self._name, function.__code__.co_firstlineno)
        self.enable()


class _KernelSerializer(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Numba's way of turning compiled code into data and back, without its way of finding a folder."""

    def __init__(self, function: Any) -> None:
        self._lineno = function.__code__.co_firstlineno
        self._py_file = function.__code__.co_filename
        # Numba asks its locator only for `_py_file` and `ensure_cache_path`, so this object can be its own.
        self._locator = self

    def ensure_cache_path(self) -> None:
        """Do nothing, since `_KernelFiles.save` makes the folder."""


class _KernelFiles:
    """The files of one kernel. Where the folder cannot be written, each process compiles for itself.

    A `key` is Numba's: the signature, the target processor, and hashes of the bytecode and the closure.
    """

    def __init__(self, module: str, name: str, line: int) -> None:
        self._module = module
        self._name = name
        self._line = line

    def load(self, key: Any) -> Any:
        """Return the compiled code, or None if its file is absent or damaged."""
        path = self._path(key)
        try:
            # Only this user's own Vicinal writes here: nothing in it comes from a caller or from the registry.
            compiled = pickle.loads(path.read_bytes())
        except OSError, EOFError, pickle.UnpicklingError:
            return None
        # The modification time records the last use.
        with suppress(OSError):
            path.touch()
        return compiled

    def save(self, key: Any, compiled: Any) -> None:
        """Write the compiled code atomically, so that no other process reads half of it."""
        path = self._path(key)
        temporary = path.with_suffix(f".{uuid.uuid4().hex}.partial")
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            temporary.write_bytes(serialize.dumps(compiled))
            temporary.replace(path)
            _delete_unused_files()

    def _path(self, key: Any) -> Path:
        toolchain = (sys.version, numba.__version__, llvmlite.__version__, np.__version__, config.BOUNDSCHECK)
        identity = (self._name, self._line, key, toolchain, source_digest(self._module))
        digest = hashlib.sha256(repr(identity).encode()).hexdigest()
        safe_name = re.sub(r"[^A-Za-z0-9_.]", "", self._name)
        return cache_folder() / f"{safe_name}-{digest[:32]}.kernel"


@cache
def _delete_unused_files() -> None:
    """Delete the kernels that have long been unused. `cache` makes this run only once in a process."""
    oldest_kept = time.time() - _MAX_UNUSED_SECONDS
    for path in cache_folder().iterdir():
        with suppress(OSError):
            if path.suffix in (".kernel", ".partial") and path.stat().st_mtime < oldest_kept:
                path.unlink()
