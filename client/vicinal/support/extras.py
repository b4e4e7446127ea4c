"""This module checks that an optional part of Vicinal, a pip extra, is installed."""

from importlib.util import find_spec

from vicinal.errors import FailedPrecondition

_MODULES_BY_EXTRA = {
    "server": (
        "numba",
        "scipy",
        "lightgbm",
        "sqlalchemy",
        "alembic",
        "pydantic",
        "psutil",
        "safetensors",
        "grpc_health",
        "prometheus_client",
        "babel",
        "platformdirs",
    ),
    "cluster": ("distributed",),
    "report": ("matplotlib", "jinja2"),
}


def require_extra(extra: str) -> None:
    """Raise `FailedPrecondition`, with the command to install it, unless the extra is installed."""
    for module in _MODULES_BY_EXTRA[extra]:
        if find_spec(module) is None:
            raise FailedPrecondition(
                f"This needs Vicinal's {extra} extra ({module} is missing). "
                f'In a clone of Vicinal, run: pip install ".[{extra}]"'
            )
