"""Child processes."""

import os
import subprocess
import sys

CHILD = """
from vicinal_server.process.children import Parent

parent = Parent()
parent.send("found")
parent.messages.get()
"""
PARENT = """
from vicinal_server.process.children import Child

print(Child("only_on_the_path").replies.get(timeout=60))
"""


def test_a_child_of_a_child_gets_the_whole_search_path(tmp_path):
    """A child runs with -P, so its path does not begin with a script's folder. With --workers, it has children too."""
    (tmp_path / "only_on_the_path.py").write_text(CHILD)
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    parent = subprocess.run([sys.executable, "-P", "-c", PARENT], env=env, capture_output=True, text=True, timeout=120)
    assert parent.stdout.strip() == "found", parent.stderr
