"""A terminal is shown control characters, and never sent them. Files and pipes get the exact value."""

import csv
import io
import json
import os
import pty
import re
import subprocess
import sys
import tty
from contextlib import suppress

import pytest

LABEL = "é\x1b]0;title\x07\x9b2J\r\u202eend"
COLUMN = "x\x1b[31m"
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


@pytest.fixture(scope="module")
def folder(remote, tmp_path_factory):
    table = {COLUMN: [0.0, 1, 8, 9], "kind": list("aabb"), "y": [LABEL, LABEL, "plain", "plain"]}
    remote.train("escapes", table, "y", params={"k": 1})
    folder = tmp_path_factory.mktemp("escapes")
    for name, first in [("rows.csv", 0), ("bad.csv", LABEL)]:
        with (folder / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([[COLUMN, "kind", "y"], [first, LABEL, LABEL], [9, "b", "plain"]])
    return folder


@pytest.fixture
def start(server, folder):
    def start(arguments, **streams):
        command = [sys.executable, "-m", "vicinal", *arguments.split(), "--server", server.address]
        return subprocess.Popen(command, cwd=folder, env=os.environ | {"TERM": "dumb"}, **streams)

    return start


def on_a_terminal(start, arguments):
    screen, terminal = pty.openpty()
    tty.setraw(terminal)
    shown = b""
    with start(arguments, stdout=terminal, stderr=terminal):
        os.close(terminal)
        # Linux reports a terminal that has been closed as an error.
        with suppress(OSError):
            for part in iter(lambda: os.read(screen, 4096), b""):
                shown += part
    os.close(screen)
    return shown.decode()


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        "predict escapes rows.csv --probabilities --carry *",
        "predict escapes rows.csv --format jsonl",
        "predict escapes rows.csv --output /dev/stdout",
        "predict escapes bad.csv",
        "neighbors escapes rows.csv --rows",
        "explain escapes rows.csv",
        "evaluate escapes rows.csv",
        "show escapes",
    ],
)
def test_no_control_character_reaches_a_terminal(start, arguments):
    shown = on_a_terminal(start, arguments)
    assert "]0;title" in shown and not CONTROL.search(shown) and "Traceback" not in shown


def test_json_on_a_terminal_still_has_the_exact_value(start):
    shown = on_a_terminal(start, "show escapes --json")
    assert not CONTROL.search(shown) and LABEL in json.loads(shown[shown.index("{\n") :])["classes"]


def test_a_pipe_gets_the_exact_value(start):
    printed = start("predict escapes rows.csv", stdout=subprocess.PIPE).communicate()[0].decode()
    assert next(csv.DictReader(io.StringIO(printed, newline="")))["prediction"] == LABEL
