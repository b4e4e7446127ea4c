"""The Vicinal SDK: train models on a server, or in a folder, and ask them for answers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from vicinal.errors import (
    Aborted,
    Cancelled,
    DataLoss,
    DeadlineExceeded,
    FailedPrecondition,
    Internal,
    InvalidArgument,
    NotFound,
    Overloaded,
    PermissionDenied,
    ResourceExhausted,
    Unauthenticated,
    Unavailable,
    VicinalError,
)
from vicinal.files.options import File

if TYPE_CHECKING:
    from vicinal._answers import Neighbors, Prediction
    from vicinal._async import AsyncClient, AsyncJob
    from vicinal._client import Client
    from vicinal._evaluations import Comparison, Evaluation
    from vicinal._explanations import Explanation
    from vicinal._jobs import Job
    from vicinal._records import Algorithm, AliasMove, Column, DataWarning, Key, Model, Parameter

__version__ = "0.1.0"

__all__ = [
    "Aborted",
    "Algorithm",
    "AliasMove",
    "AsyncClient",
    "AsyncJob",
    "Cancelled",
    "Client",
    "Column",
    "Comparison",
    "DataLoss",
    "DataWarning",
    "DeadlineExceeded",
    "Evaluation",
    "Explanation",
    "FailedPrecondition",
    "File",
    "Internal",
    "InvalidArgument",
    "Job",
    "Key",
    "Model",
    "Neighbors",
    "NotFound",
    "Overloaded",
    "Parameter",
    "PermissionDenied",
    "Prediction",
    "ResourceExhausted",
    "Unauthenticated",
    "Unavailable",
    "VicinalError",
]
_HOMES = {
    **dict.fromkeys(("AsyncClient", "AsyncJob"), "_async"),
    **dict.fromkeys(("Comparison", "Evaluation"), "_evaluations"),
    **dict.fromkeys(("Neighbors", "Prediction"), "_answers"),
    "Client": "_client",
    "Explanation": "_explanations",
    "Job": "_jobs",
}


def __getattr__(name: str) -> Any:
    # NumPy, Arrow and gRPC load on first use, which keeps `vicinal --help` quick.
    if name not in __all__:
        raise AttributeError(f"module 'vicinal' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"vicinal.{_HOMES.get(name, '_records')}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
