"""The examples in the docs print what is shown, the links lead somewhere, and the references are fresh."""

import re

import pytest

from scripts.reference import pages
from tests.support.data import ROOT
from tests.support.examples import Example, find_examples, run_examples

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def anchors(page):
    """Return the anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)$", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            assert anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.slow
@every_page
def test_examples_print_what_the_page_shows(page, tmp_path, request):
    run_examples(page.read_text(), tmp_path, request)


def test_only_a_text_block_right_after_an_example_is_its_output():
    page = "```sh\necho a\n```\n\n```text\na\n```\n\n```python\nprint(1)\n```\n\nA formula:\n\n```text\nx + y\n```\n"
    assert find_examples(page) == [Example("sh", "echo a\n", "a\n"), Example("python", "print(1)\n", None)]


def test_an_output_may_differ_only_in_white_space_and_elisions():
    example = Example("sh", "train\n", "accuracy 0.98 in ... s\n")
    example.check_output("accuracy   0.98\nin 1.5 s\n")
    with pytest.raises(AssertionError, match="but printed"):
        example.check_output("accuracy 0.97 in 1.5 s\n")


def test_the_references_are_as_the_code_says():
    assert [path.name for path, content in pages().items() if path.read_text() != content] == [], "run: make reference"


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_the_source_files_that_a_page_names_exist(page):
    folders = ("client", "server", "models", "formats", "tests")
    files = [path.as_posix() for folder in folders for path in (ROOT / folder).rglob("*.py")]
    for name in re.findall(r"`([\w/]+\.py)`", (ROOT / page).read_text()):
        assert any(path.endswith(f"/{name}") for path in files), name
