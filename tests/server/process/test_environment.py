"""What surrounds a server: a container's limits, Kubernetes' variables, the system's libraries, and a checkout."""

import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import vicinal
from tests.support.data import ROOT
from tests.support.models import LINE
from tests.support.servers import Server
from vicinal_models.compute import container

GIB = 2**30
V1 = "4:memory:/pods/a\n2:cpu,cpuacct:/pods/a\n1:name=systemd:/\n0::/"
# Each case has the text of /proc/self/cgroup, the files that hold limits, and the expected cores and bytes.
CGROUPS = {
    "v2": ("0::/", {"cpu.max": "150000 100000", "memory.max": GIB}, 2, GIB),
    "v2, unlimited": ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, 8 * GIB),
    "v2, limited above": (
        "0::/a/b",
        {"a/cpu.max": "20000 100000", "a/b/cpu.max": "max 100000", "a/memory.max": GIB, "a/b/memory.max": 2 * GIB},
        1,
        GIB,
    ),
    "v1, mounted at its own group": (
        V1,
        {"cpu/cpu.cfs_quota_us": 300000, "cpu/cpu.cfs_period_us": 100000, "memory/memory.limit_in_bytes": GIB},
        3,
        GIB,
    ),
    "v1, seen from the host": (
        V1,
        {
            "cpu/pods/a/cpu.cfs_quota_us": -1,
            "cpu/pods/a/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 2**63 - 4096,
            "memory/pods/a/memory.limit_in_bytes": 2 * GIB,
        },
        64,
        2 * GIB,
    ),
    "none": (None, {}, 64, 8 * GIB),
}


@pytest.mark.parametrize("case", CGROUPS)
def test_a_containers_limits_are_respected(tmp_path, monkeypatch, case):
    membership, limits, cores, memory = CGROUPS[case]
    files = {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    if membership:
        files["proc/self/cgroup"] = membership
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (container.cores(tmp_path), container.memory_bytes(8 * GIB, tmp_path)) == (cores, memory)


def test_the_variables_of_a_kubernetes_service_are_not_taken_for_options(tmp_path):
    links = {
        "VICINAL_PORT": "tcp://127.0.0.1:1",
        "VICINAL_PORT_1_TCP": "tcp://127.0.0.1:1",
        "VICINAL_SERVICE_HOST": "127.0.0.1",
        "VICINAL_SERVICE_PORT": "1",
        "VICINAL_METRICS_PORT": "tcp://127.0.0.1:2",
    }
    with Server(f"sqlite:///{tmp_path}/v.db", env=os.environ | links) as server, server.client() as client:
        assert client.is_ready()
    # VICINAL_PORT counts only without --port. This fails after the options are read, and before it listens.
    command = [sys.executable, "-m", "vicinal", "serve", "--tls-key=absent"]
    assert "TLS needs both" in subprocess.run(command, env=os.environ | links, capture_output=True, text=True).stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it relies on the name of Linux's OpenMP library")
def test_boosting_without_openmp_says_what_to_install(tmp_path):
    """Some builds of Python bring their own OpenMP, so a copy of LightGBM is made to ask for one that is not there."""
    lightgbm = shutil.copytree(Path(find_spec("lightgbm").origin).parent, tmp_path / "lightgbm")
    library = lightgbm / "lib/lib_lightgbm.so"
    library.write_bytes(library.read_bytes().replace(b"libgomp.so.1", b"libgone.so.1"))
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    with Server(f"sqlite:///{tmp_path}/v.db", env=env) as server, server.client() as client:
        with pytest.raises(vicinal.InvalidArgument, match="apt-get install libgomp1"):
            client.train("m", LINE, "y", algorithm="boosting")
        assert client.train("m", LINE, "y").version == 1


@pytest.mark.skipif(not (shutil.which("git") and (ROOT / ".git").exists()), reason="this is no clone")
def test_a_checkout_with_autocrlf_has_the_committed_bytes(tmp_path):
    def checked_out(autocrlf):
        folder = tmp_path / autocrlf
        command = ["git", "-c", f"core.autocrlf={autocrlf}", "checkout-index", "--all", f"--prefix={folder}/"]
        subprocess.run(command, cwd=ROOT, check=True)
        return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    plain = checked_out("false")
    converted = checked_out("true")
    assert [path for path in plain if plain[path] != converted[path]] == []
