"""Where compiled kernels are kept between processes.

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
from importlib import import_module
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, config, serialize
from platformdirs import user_cache_path

# Kernels of other releases and other processors go once they have not been used for so long.
_UNUSED_SECONDS = 60 * 24 * 3600
_IMPORTS = re.compile(r"^\s*(?:from (vicinal_[\w.]+) import (\([^)]*\)|.*)|import (vicinal_[\w.]+))", re.MULTILINE)


def folder() -> Path:
    return Path(config.CACHE_DIR) / "vicinal" if config.CACHE_DIR else user_cache_path("vicinal") / "kernels"


class KernelCache(caching.Cache):  # type: ignore[misc]
    """One kernel's cache. Each of its signatures has a file of its own, so processes share no index to race for."""

    def __init__(self, function: Any) -> None:
        # Numba's own constructor would look for a folder beside the source.
        self._py_func, self._name = function, f"{function.__module__}.{function.__qualname__}"
        self._cache_path = str(folder())
        self._impl = _Serializer(function)
        self._cache_file = _Files(function.__module__, self._name, function.__code__.co_firstlineno)
        self.enable()


class _Serializer(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Numba's way of turning compiled code into data and back, without its way of finding a folder."""

    def __init__(self, function: Any) -> None:
        self._lineno, self._locator = function.__code__.co_firstlineno, self
        self._py_file = function.__code__.co_filename

    def ensure_cache_path(self) -> None:
        """`_Files.save` makes the folder."""


class _Files:
    """Where no folder is writable, each process compiles for itself."""

    def __init__(self, module: str, name: str, line: int) -> None:
        self._module, self._name, self._line = module, name, line

    def _path(self, key: Any) -> Path:
        """`key` is Numba's: the signature, the target processor, and hashes of the bytecode and the closure."""
        tools = sys.version, numba.__version__, llvmlite.__version__, np.__version__, config.BOUNDSCHECK
        digest = hashlib.sha256(repr((self._name, self._line, key, tools, _source_digest(self._module))).encode())
        return folder() / f"{re.sub(r'[^A-Za-z0-9_.]', '', self._name)}-{digest.hexdigest()[:32]}.kernel"

    def load(self, key: Any) -> Any:
        path = self._path(key)
        try:
            # Only this user's own Vicinal writes here: nothing in it comes from a caller or from the registry.
            compiled = pickle.loads(path.read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        with suppress(OSError):
            path.touch()
        return compiled

    def save(self, key: Any, compiled: Any) -> None:
        path = self._path(key)
        partial = path.with_suffix(f".{uuid.uuid4().hex}.partial")
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            partial.write_bytes(serialize.dumps(compiled))
            partial.replace(path)
            _delete_unused()


@cache
def _delete_unused() -> None:
    """Once in a process."""
    for path in folder().iterdir():
        with suppress(OSError):
            if path.suffix in (".kernel", ".partial") and path.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                path.unlink()


def _read_sources() -> dict[str, str]:
    """Each module's text, by its name. It is read once, at import, since an upgrade may replace the files later."""
    sources = {}
    for package in ("vicinal_formats", "vicinal_models"):
        root = Path(import_module(package).__file__ or "").parent
        for path in root.rglob("*.py"):
            parts = path.relative_to(root).with_suffix("").parts
            sources[".".join([package, *parts]).removesuffix(".__init__")] = path.read_text(encoding="utf-8")
    return sources


_SOURCES = _read_sources()


@cache
def _source_digest(module: str) -> str:
    """Of a module and all of Vicinal's that it imports, directly or not. Its kernels can use nothing else."""
    found, waiting = set(), [module]
    while waiting:
        name = waiting.pop()
        if name in _SOURCES and name not in found:
            found.add(name)
            waiting += _imported_by(name)
    return hashlib.sha256("".join(_SOURCES[name] for name in sorted(found)).encode()).hexdigest()


@cache
def _imported_by(module: str) -> list[str]:
    """What may be modules. `from a import b` can name the module a.b."""
    names = []
    for package, members, plain in _IMPORTS.findall(_SOURCES[module]):
        names += [plain, package, *(f"{package}.{member}" for member in re.findall(r"\w+", members))]
    return names


def is_cacheable(function: Any) -> bool:
    """Whether its source is Vicinal's own, so that a change to it would be noticed."""
    return function.__module__ in _SOURCES
