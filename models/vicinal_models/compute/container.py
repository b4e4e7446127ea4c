"""The cores and memory that this process may use, within the limits of its Linux control groups (cgroups v1 or v2)."""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_ROOT = Path("/")


def cores(root: Path = _ROOT) -> int:
    """Return the number of cores that this process may run on, or its CPU quota rounded up if that is less."""
    limits = [_schedulable_cores()]
    for cgroup in _cgroup_folders("cpu", root):
        v2_limit = _read_integers(cgroup / "cpu.max")
        v1_limit = _read_integers(cgroup / "cpu.cfs_quota_us", cgroup / "cpu.cfs_period_us")
        # With no quota, v2 says "max" and v1 says -1.
        match v2_limit or v1_limit:
            case [quota, period] if quota > 0:
                limits.append(math.ceil(quota / period))
    return min(limits)


def memory_bytes(installed: int, root: Path = _ROOT) -> int:
    """Return the machine's `installed` memory, or this process's memory limit if that is less."""
    limits = [installed]
    for cgroup in _cgroup_folders("memory", root):
        v2_limit = _read_integers(cgroup / "memory.max")
        v1_limit = _read_integers(cgroup / "memory.limit_in_bytes")
        limits += v2_limit or v1_limit
    return min(limits)


def _schedulable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _cgroup_folders(controller: str, root: Path) -> Iterator[Path]:
    """Yield the folders of this process's cgroup and of those above it, whose limits also bind it.

    A container may see its own cgroup at the top of the mount, so some of these folders need not exist.
    """
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers:
            # cgroups v2 has one hierarchy for every controller.
            mount = root / "sys/fs/cgroup"
        elif controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / controller
        else:
            continue
        own_cgroup = PurePosixPath(path.lstrip("/"))
        for cgroup in (own_cgroup, *own_cgroup.parents):
            yield mount / cgroup


def _read_integers(*files: Path) -> list[int]:
    """Return the integers in these files, or none if any file is absent or holds a word."""
    try:
        return [int(word) for file in files for word in file.read_text().split()]
    except OSError, ValueError:
        return []
