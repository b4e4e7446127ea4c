"""This module is the SDK's only way into the server's package, which is an optional install.

`Client.local`, `vicinal serve` and `vicinal compile` run the server's code in the caller's process. Everything else in
the SDK works without it.
"""

from importlib import import_module
from types import ModuleType

from vicinal.support.extras import require_extra


def server_module(name: str) -> ModuleType:
    """Import a module of `vicinal_server.entry_points`, or raise an error that says how to install the server."""
    require_extra("server")
    return import_module(f"vicinal_server.entry_points.{name}")
