"""The SDK's only way to the server's code, which needs the `server` extra."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from vicinal.errors import FailedPrecondition

_SERVER_NEEDS = (
    "numba",
    "scipy",
    "lightgbm",
    "sqlalchemy",
    "alembic",
    "pydantic",
    "psutil",
    "safetensors",
    "grpc_health",
    "grpc_reflection",
)


def server_module(name: str) -> ModuleType:
    require_server()
    return import_module(f"vicinal_server.{name}")


def require_server() -> None:
    if missing := [module for module in _SERVER_NEEDS if find_spec(module) is None]:
        raise FailedPrecondition(
            f"This needs Vicinal's server extra ({missing[0]} is missing). "
            'In a clone of Vicinal, run: pip install ".[server]"'
        )
