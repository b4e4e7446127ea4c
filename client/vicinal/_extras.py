"""The parts of Vicinal that need an extra, and the SDK's only way to the server's code."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from vicinal.errors import FailedPrecondition

_NEEDS = {
    "server": "numba scipy lightgbm sqlalchemy alembic pydantic psutil safetensors grpc_health prometheus_client babel"
    " platformdirs",
    "cluster": "distributed",
    "report": "matplotlib jinja2",
}


def server_module(name: str) -> ModuleType:
    require_extra("server")
    return import_module(f"vicinal_server.{name}")


def require_extra(extra: str) -> None:
    if missing := [module for module in _NEEDS[extra].split() if find_spec(module) is None]:
        raise FailedPrecondition(
            f"This needs Vicinal's {extra} extra ({missing[0]} is missing). "
            f'In a clone of Vicinal, run: pip install ".[{extra}]"'
        )
