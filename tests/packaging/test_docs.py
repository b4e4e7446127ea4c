"""The examples of the README and docs run, their links lead somewhere, and the references are fresh."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from scripts.reference import pages
from tests.support.data import PENGUINS, ROOT
from tests.support.grpc_client import call
from tests.support.servers import Server

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
FILES = {
    "credit": ("credit_g", "risk"),
    "cities": ("geonames_cities", "country"),
    "houses": ("california_housing", "price"),
}
# These install or start things, which test_install.py, test_compose.py and test_cluster.py do.
ELSEWHERE = re.compile(r"(?m)^(make|pip|dask|vicinal serve|.*docker compose|.*\| dot)\b.*\n")


def run_shell(text, server):
    text = ELSEWHERE.sub("", text)
    if not text.startswith("grpcurl"):
        env = {"VICINAL_SERVER": server.address, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
        done = subprocess.run(["bash", "-ec", text], env=os.environ | env, capture_output=True, text=True)
        assert not done.returncode, done.stderr
        return
    with grpc.insecure_channel(server.address) as channel:
        for command in text.replace("\\\n", "").split("grpcurl")[1:]:
            *_, body, _, method = shlex.split(command)
            if method.endswith("Health/Check"):
                health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(**json.loads(body)))
            else:
                call(channel, method.rpartition("/")[2], **json.loads(body))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page(page, request, tmp_path, monkeypatch):
    text = page.read_text()
    for link, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (link or page.name)
        assert target.exists() and (not heading or f"# {heading.replace('-', ' ')}\n" in target.read_text().lower()), (
            link
        )
    if not (examples := re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL)):
        return
    monkeypatch.chdir(tmp_path)
    shutil.copy(PENGUINS, tmp_path)
    (tmp_path / "client").symlink_to(ROOT / "client")
    for name, (source, target) in FILES.items():
        if f"{name}.csv" in text:
            table = request.getfixturevalue("public")(source).to_pandas()
            table.rename(columns={"target": target}).to_csv(f"{name}.csv", index=False)
    with Server("sqlite:///docs.db") as server, server.client() as client:
        for language, example in examples:
            # The race is tested elsewhere, and needs no 30 s to show that its example runs.
            example = example.replace("localhost:50051", server.address).replace(
                "--algorithm auto", "--algorithm auto --param budget_seconds=1"
            )
            exec(example, {"client": client}) if language == "python" else run_shell(example, server)


def test_the_references_are_as_the_code_says():
    assert [path.name for path, content in pages().items() if path.read_text() != content] == [], "run: make reference"
