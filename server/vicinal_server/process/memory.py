"""The memory that the server's budgets are fractions of."""

import psutil

from vicinal_models.compute import container


def total_memory() -> int:
    """Return the bytes that this process may use: the machine's memory, or its container's limit."""
    return container.memory_bytes(psutil.virtual_memory().total)
