"""The Vicinal SDK: train models on a server, or in a folder, and get their predictions."""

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
    from vicinal._async import AsyncClient, AsyncJob
    from vicinal._client import Client
    from vicinal._evaluations import Comparison, Evaluation
    from vicinal._explanations import Explanation
    from vicinal._jobs import Job
    from vicinal._model import Column, Model
    from vicinal._neighbors import Neighbors
    from vicinal._predictions import Prediction
    from vicinal._records import Algorithm, AliasMove, Key, Parameter
    from vicinal._warnings import DataWarning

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

# The module of each name that is imported on first use. NumPy, Arrow and gRPC load only then, which keeps
# `import vicinal` and `vicinal --help` quick.
_LAZY_NAMES = {
    "Algorithm": "vicinal._records",
    "AliasMove": "vicinal._records",
    "AsyncClient": "vicinal._async",
    "AsyncJob": "vicinal._async",
    "Client": "vicinal._client",
    "Column": "vicinal._model",
    "Comparison": "vicinal._evaluations",
    "DataWarning": "vicinal._warnings",
    "Evaluation": "vicinal._evaluations",
    "Explanation": "vicinal._explanations",
    "Job": "vicinal._jobs",
    "Key": "vicinal._records",
    "Model": "vicinal._model",
    "Neighbors": "vicinal._neighbors",
    "Parameter": "vicinal._records",
    "Prediction": "vicinal._predictions",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_NAMES:
        raise AttributeError(f"module 'vicinal' has no attribute {name!r}")
    value = getattr(import_module(_LAZY_NAMES[name]), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return __all__
