"""Vicinal as a user installs it, outside the checkout."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.conftest import unavailable
from tests.support.data import ROOT

pytestmark = pytest.mark.slow


def run(*command, cwd, fails=False):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert bool(done.returncode) == fails, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_wheel_installs_and_runs_the_demo(tmp_path):
    run(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    install = ["env/bin/pip", "install", "--no-compile", "--constraint", ROOT / "constraints.txt"]

    run(*install, wheel, cwd=tmp_path)
    for command in (["demo"], ["serve"], ["models", "--local", "folder"]):
        refusal = run("env/bin/vicinal", *command, cwd=tmp_path, fails=True)
        assert 'pip install ".[server]"' in refusal and "Traceback" not in refusal

    run(*install, f"{wheel}[server]", cwd=tmp_path)
    shown = run("env/bin/vicinal", "demo", cwd=tmp_path)
    assert shown.count("says version 1") == 2 and "The same answer" in shown


def test_a_node_caller_trains_and_predicts_from_the_protos(server, tmp_path):
    if not shutil.which("npm"):
        unavailable("Node.js is not installed")
    for folder in ("protos", "examples/node"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("node_modules"))
    run("npm", "install", "--no-audit", "--no-fund", cwd=tmp_path / "examples/node")
    shown = run("node", "caller.js", server.address, cwd=tmp_path / "examples/node")
    assert "Rows: apple [ 1, 0 ]" in shown and "Matrix: plum, apple" in shown


def test_the_land_cover_example_draws_its_picture(tmp_path):
    shown = run(sys.executable, ROOT / "examples/land_cover.py", "map.png", cwd=tmp_path)
    alone, together = map(float, re.findall(r"([\d.]+)% wrong", shown))
    assert together < alone / 3 and (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
