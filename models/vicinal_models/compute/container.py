"""The cores and memory that this process may use, within the limits of its control groups (v1 or v2)."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_ROOT = Path("/")


def cores(root: Path = _ROOT) -> int:
    """The cores that it may run on, or its CPU quota rounded up if that is less."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _groups("cpu", root):
        # With no quota, v2 says "max" and v1 says -1.
        match _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            case [quota, period] if quota > 0:
                limits.append(math.ceil(quota / period))
    return min(limits)


def memory_bytes(installed: int, root: Path = _ROOT) -> int:
    """The machine's `installed` memory, or its limit if that is less."""
    limits = [installed]
    for group in _groups("memory", root):
        limits += _numbers(group / "memory.max") or _numbers(group / "memory.limit_in_bytes")
    return min(limits)


def _groups(controller: str, root: Path) -> Iterator[Path]:
    """The folders of this process's group and of those above it, whose limits also bind it.

    A container may see its own group at the top of the mount, so some of these folders need not exist.
    """
    lines = []
    with suppress(OSError):
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers:
            mount = root / "sys/fs/cgroup"
        elif controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / controller
        else:
            continue
        own = PurePosixPath(path.lstrip("/"))
        yield from (mount / group for group in (own, *own.parents))


def _numbers(*files: Path) -> list[int]:
    """The integers in these files, or none if a file is absent or holds a word."""
    try:
        return [int(word) for file in files for word in file.read_text().split()]
    except (OSError, ValueError):
        return []
