"""The Python examples of the README and docs run, and their links lead somewhere."""

import re
import shutil

import pytest

from tests.support.data import PENGUINS, ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page, server, remote, tmp_path, monkeypatch):
    shutil.copy(PENGUINS, tmp_path)
    (tmp_path / "client").symlink_to(ROOT / "client")
    monkeypatch.chdir(tmp_path)
    text = page.read_text()
    for example in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(example.replace("localhost:50051", server.address), {"client": remote})
    assert [link for link in re.findall(r"\]\(([^)#]+)", text) if not (page.parent / link).exists()] == []
