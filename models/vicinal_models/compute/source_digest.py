"""Hashes of Vicinal's own source, by which the kernel cache tells that compiled code is out of date."""

import hashlib
import re
from functools import cache
from importlib import import_module
from pathlib import Path

_PACKAGES = ("vicinal_formats", "vicinal_models")

# A pattern is used because parsing every module would slow each process's start.
_IMPORT_STATEMENT = re.compile(
    r"""
    ^\s*(?:
        from\ (?P<package>vicinal_[\w.]+)\ import\ (?P<members>\([^)]*\)|.*)
        | import\ (?P<module>vicinal_[\w.]+)
    )
    """,
    re.MULTILINE | re.VERBOSE,
)


def _read_sources() -> dict[str, str]:
    """Return each module's text, by the module's name."""
    sources = {}
    for package in _PACKAGES:
        root = Path(import_module(package).__file__ or "").parent
        for path in root.rglob("*.py"):
            parts = path.relative_to(root).with_suffix("").parts
            module = ".".join([package, *parts]).removesuffix(".__init__")
            sources[module] = path.read_text(encoding="utf-8")
    return sources


# They are read at import, since an upgrade may replace the files while this process runs the old code.
_SOURCES = _read_sources()


def has_source(module: str) -> bool:
    """Return whether a module is one of Vicinal's own, whose source is hashed."""
    return module in _SOURCES


@cache
def source_digest(module: str) -> str:
    """Hash a module's source with that of all of Vicinal's modules that it imports, directly or not."""
    reached = set()
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name in _SOURCES and name not in reached:
            reached.add(name)
            waiting += _imported_names(name)
    text = "".join(_SOURCES[name] for name in sorted(reached))
    return hashlib.sha256(text.encode()).hexdigest()


@cache
def _imported_names(module: str) -> list[str]:
    """Return the dotted names that a module imports. `from a import b` gives both a and a.b, which may be a module."""
    names = []
    for statement in _IMPORT_STATEMENT.finditer(_SOURCES[module]):
        if statement["module"]:
            names.append(statement["module"])
            continue
        package = statement["package"]
        names.append(package)
        names += [f"{package}.{member}" for member in re.findall(r"\w+", statement["members"])]
    return names
