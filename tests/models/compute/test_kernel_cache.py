"""The kernel cache never gives code that was compiled from other source, or for another processor."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import vicinal_models

KERNEL = """
from vicinal_models import probe_helper
from vicinal_models.compute.jit import kernel
from vicinal_models.probe_constant import OFFSET

@kernel
def answer(x):
    return probe_helper.scaled(x) + OFFSET
"""
HELPER = "from vicinal_models.compute.jit import inline\n\n@inline\ndef scaled(x):\n    return {} * x\n"
# It prints the kernel's result, and how often it was found in the cache.
RUN = "from vicinal_models.probe import answer\nprint(answer(1), sum(answer.stats.cache_hits.values()))"


@pytest.fixture
def install(tmp_path):
    """Return a function that copies the package and a small kernel to a folder, and runs a script on that copy."""

    def run(folder, factor=2, offset=0, script=RUN, **variables):
        package = tmp_path / folder / "vicinal_models"
        if not package.exists():
            shutil.copytree(Path(vicinal_models.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
        (package / "probe.py").write_text(KERNEL)
        (package / "probe_helper.py").write_text(HELPER.format(factor))
        (package / "probe_constant.py").write_text(f"OFFSET = {offset}\n")
        env = os.environ | {"HOME": str(tmp_path), "XDG_CACHE_HOME": "", "NUMBA_CACHE_DIR": "", **variables}
        done = subprocess.run(
            [sys.executable, "-Bc", script], cwd=package.parent, env=env, capture_output=True, text=True
        )
        assert not done.returncode, done.stderr
        return tuple(map(int, done.stdout.split()))

    return run


@pytest.mark.slow
def test_an_upgrade_compiles_again_and_a_new_environment_does_not(install, tmp_path):
    assert [install("first"), install("first"), install("second")] == [(2, 0), (2, 1), (2, 1)]
    assert [install("first", factor=3), install("first", offset=5), install("first")] == [(3, 0), (7, 0), (2, 1)]
    assert not list(tmp_path.glob("first/**/*.nb?"))


@pytest.mark.slow
def test_another_processor_compiles_again_and_a_damaged_file_is_replaced(install, tmp_path):
    assert [install("first"), install("first", NUMBA_CPU_NAME="generic")] == [(2, 0), (2, 0)]
    for path in tmp_path.rglob("*.kernel"):
        path.write_bytes(path.read_bytes()[:100])
    assert [install("first"), install("first")] == [(2, 0), (2, 1)]


@pytest.mark.slow
def test_kernels_that_have_long_been_unused_are_deleted(install, tmp_path):
    install("first")
    (old,) = tmp_path.rglob("*.kernel")
    os.utime(old, (0, 0))
    install("first", factor=3)
    assert not old.exists() and len(list(tmp_path.rglob("*.kernel"))) == 1


def test_the_scans_tile_follows_the_target_and_not_the_host(install):
    script = "from vicinal_models.algorithms.neighbors.indexes.scan_tile import TILE_POINTS\nprint(TILE_POINTS)"
    assert install("first", script=script, NUMBA_CPU_NAME="generic") == (16,)
    assert install("first", script=script, NUMBA_CPU_NAME="skylake-avx512", NUMBA_CPU_FEATURES="+avx512f") == (32,)
