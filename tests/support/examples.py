"""Find the examples of a Markdown page, and run them as a reader would.

An example is a `python` or `sh` block. A `text` block that follows it, with only blank lines between, is its standard
output. There, `...` stands for any text, and any run of white space matches any other, as in a doctest.

A page's examples run in order, in one folder and against one new server. Python examples see a connected `client`, and
the names that earlier examples on the page defined.
"""

import contextlib
import doctest
import io
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import grpc
from google.protobuf import json_format
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.support.data import PENGUINS, ROOT
from tests.support.grpc_client import call
from tests.support.servers import Server

EXAMPLE = re.compile(
    r"""
    ```(?P<language>python|sh)\n (?P<code>.*?) ```
    (?: \s* ```text\n (?P<output>.*?) ``` )?
    """,
    re.DOTALL | re.VERBOSE,
)
# These commands install or start things, which test_install.py, test_compose.py and test_cluster.py do.
TESTED_ELSEWHERE = re.compile(r"(?m)^(make|pip|dask|vicinal serve|.*docker compose|.*\| dot)\b.*\n")
# For each file that examples may name: the public data set behind it, and what its target column is called there.
PUBLIC_FILES = {
    "credit.csv": ("credit_g", "risk"),
    "cities.csv": ("geonames_cities", "country"),
    "houses.csv": ("california_housing", "price"),
}


@dataclass(frozen=True)
class Example:
    """A block of code, and the output that the page shows for it (None if it shows none)."""

    language: str
    code: str
    output: str | None

    def check_output(self, printed):
        """Fail unless `printed` matches the output that the page shows."""
        if self.output is None:
            return
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        matches = doctest.OutputChecker().check_output(self.output, printed, flags)
        assert matches, f"This example:\n{self.code}\nshould print:\n{self.output}\nbut printed:\n{printed}"


def find_examples(text):
    return [Example(**match.groupdict()) for match in EXAMPLE.finditer(text)]


def run_examples(text, folder, request):
    """Run a page's examples in the empty `folder`, and check their outputs. `request` is pytest's fixture."""
    examples = find_examples(text)
    if not examples:
        return
    write_inputs(text, folder, request)
    with contextlib.chdir(folder), Server("sqlite:///docs.db") as server, server.client() as client:
        namespace = {}
        for example in examples:
            code = example.code.replace("localhost:50051", server.address)
            # The search is tested elsewhere, and needs no 30 s to show that its example runs.
            code = code.replace("--algorithm auto", "--algorithm auto --param budget_seconds=1")
            if example.language == "python":
                # An earlier example may have bound this name to a client of its own, and closed it.
                namespace["client"] = client
                printed = run_python(code, namespace)
            else:
                printed = run_shell(code, server)
            example.check_output(printed)


def write_inputs(text, folder, request):
    """Put the files that a page's examples read into `folder`."""
    shutil.copy(PENGUINS, folder)
    (folder / "client").symlink_to(ROOT / "client")
    for name, (source, target) in PUBLIC_FILES.items():
        if name in text:
            # Asked for only here, so that other pages are tested on a machine without the public data sets.
            public_table = request.getfixturevalue("public")
            table = public_table(source).to_pandas().rename(columns={"target": target})
            table.to_csv(folder / name, index=False)


def run_python(code, namespace):
    """Run Python code, and return what it printed."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, namespace)
    return printed.getvalue()


def run_shell(script, server):
    """Run shell commands against `server`, and return their standard output."""
    script = TESTED_ELSEWHERE.sub("", script)
    if script.startswith("grpcurl"):
        return imitate_grpcurl(script, server)
    env = {"VICINAL_SERVER": server.address, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-ec", script], env=os.environ | env, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return done.stdout


def imitate_grpcurl(script, server):
    """Make the calls of some `grpcurl` commands without that program, and return the replies as JSON."""
    replies = []
    with grpc.insecure_channel(server.address) as channel:
        for command in script.replace("\\\n", "").split("grpcurl")[1:]:
            *_, body, _address, method = shlex.split(command)
            fields = json.loads(body)
            if method.endswith("Health/Check"):
                reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(**fields))
            else:
                reply = call(channel, method.rpartition("/")[2], **fields)
            replies.append(json_format.MessageToJson(reply) + "\n")
    return "".join(replies)
