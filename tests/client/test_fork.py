"""`Client.local` keeps working in a process that forks, as under gunicorn's preload."""

import os
import subprocess
import sys
import textwrap

import psutil
import pytest

from tests.support.data import ROOT
from tests.support.servers import has_ended, wait_for

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")

START = """
import os, sys, threading
import vicinal
from tests.support.data import PENGUINS
from tests.support.servers import wait_for

client = vicinal.Client.local(sys.argv[1])
for label in ("old", "new"):
    client.train("m", {"x": [0.0, 1], "y": [label] * 2}, "y")
client.set_alias("m:1", "live")

def answer(ref):
    try:
        return client.predict(ref, [[0]]).values[0]
    except vicinal.NotFound:
        return None

def succeeded(child):
    return os.waitpid(child, 0)[1] == 0

assert answer("m@live") == answer("m:1") == "old"
"""


def run(script, folder):
    command = [sys.executable, "-c", START + textwrap.dedent(script), folder]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("calls_first", [False, True])
def test_a_child_sees_the_parents_alias_moves_and_deletions(tmp_path, calls_first):
    script = f"""
    asked, tell_asked = os.pipe()
    moved, tell_moved = os.pipe()
    child = os.fork()
    if child == 0:
        if {calls_first}:
            assert answer("m@live") == answer("m:1") == "old"
        os.write(tell_asked, b".")
        os.read(moved, 1)
        if {calls_first}:
            wait_for(lambda: answer("m:1") is None and answer("m@live") == "new")
        assert (answer("m:1"), answer("m@live")) == (None, "new")
        sys.exit()
    os.close(tell_asked)
    os.read(asked, 1)
    client.set_alias("m:2", "live")
    client.delete_model("m:1", force=True)
    os.write(tell_moved, b".")
    assert succeeded(child)
    """
    run(script, tmp_path)


@pytest.mark.slow
def test_a_child_shares_loaded_models_and_can_train_and_exit_without_harming_the_parent(tmp_path):
    script = """
    client.train("birds", PENGUINS, "species")
    loaded = client._transport._service.routes.find("m:1")
    parents_jobs = client._transport._service.runner
    parents_jobs._accepting = False
    child = os.fork()
    if child == 0:
        assert client.train("birds", PENGUINS, "species").version == 2
        assert client._transport._service.routes.find("m:1") is loaded
        client.close()
        sys.exit()
    assert succeeded(child)
    parents_jobs._accepting = True
    assert client.train("birds", PENGUINS, "species").version == 3
    """
    run(script, tmp_path)


@pytest.mark.slow
def test_a_child_can_write_though_the_parent_was_reading(tmp_path):
    script = """
    stop = threading.Event()

    def read():
        while not stop.is_set():
            client.get_model("m")

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    for number in range(8):
        child = os.fork()
        if child == 0:
            client.set_alias("m:1", f"alias{number}")
            sys.exit()
        assert succeeded(child)
    stop.set()
    reader.join()
    """
    run(script, tmp_path)


@pytest.mark.slow
def test_a_child_does_not_keep_its_dead_parents_workers_alive(tmp_path):
    script = """
    if os.fork() == 0:
        print(os.getpid(), flush=True)
    sys.stdin.read()
    """
    command = [sys.executable, "-c", START + textwrap.dedent(script), tmp_path]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        child = int(parent.stdout.readline())
        workers = [each for each in psutil.Process(parent.pid).children() if each.pid != child]
        parent.kill()
        assert workers
        wait_for(lambda: all(map(has_ended, workers)))
