"""The code in the pages about the Python packages runs as it is written."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["python.md", "pytorch.md"])
def test_the_snippets_run(page):
    snippets = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    assert snippets
    namespace = {"__name__": page}
    for snippet in snippets:
        exec(snippet, namespace)
