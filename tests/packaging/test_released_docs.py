"""The examples of the released docs still run, so code that was copied from them still works.

`released_examples/` has the example blocks of the README and docs of 0.1.0, one file for each page. Never edit them: a
failure here means that a change has broken the public interface.
"""

from pathlib import Path

import pytest

from tests.support.examples import find_examples, run_examples

pytestmark = pytest.mark.slow

PAGES = sorted((Path(__file__).parent / "released_examples").glob("*.md"))


def test_no_released_example_is_missing():
    assert sum(len(find_examples(page.read_text())) for page in PAGES) == 36


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_released_examples_run_unchanged(page, tmp_path, request):
    run_examples(page.read_text(), tmp_path, request)
