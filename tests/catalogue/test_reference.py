import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["ops.md", "functions.md"])
def test_page_is_current(page):
    rendered = runpy.run_path(str(DOCS / "reference.py"))["render"](page)
    committed = (DOCS / page).read_text(encoding="utf-8")
    assert committed.splitlines() == rendered.splitlines(), "run `python docs/reference.py`"
