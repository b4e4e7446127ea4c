"""The SDK's only way to the server's code, which needs the `server` extra."""

from importlib import import_module
from types import ModuleType

from vicinal.errors import FailedPrecondition


def server_module(name: str) -> ModuleType:
    try:
        return import_module(f"vicinal_server.{name}")
    except ModuleNotFoundError as error:
        raise FailedPrecondition(
            f"This needs Vicinal's server extra ({error.name} is missing). "
            'In a clone of Vicinal, run: pip install ".[server]"'
        ) from None
