"""This module is the SDK's only way to the server's code, which need not be installed."""

from importlib import import_module
from types import ModuleType

from vicinal.support.extras import require_extra


def server_module(name: str) -> ModuleType:
    """Import one of the server's entry points, or say how to install the server."""
    require_extra("server")
    return import_module(f"vicinal_server.entry_points.{name}")
