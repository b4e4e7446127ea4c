"""This module is the SDK's only way to the server's code, which need not be installed."""

from importlib import import_module
from types import ModuleType

from vicinal.support.extras import require_extra


def server_module(name: str) -> ModuleType:
    """Import a module of the server's package, or say how to install the server."""
    require_extra("server")
    return import_module(f"vicinal_server.{name}")
