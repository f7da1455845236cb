"""No link in the manual is dead."""

import re

import pytest

from manual.pages import PAGES, ROOT, name, prose


def links(page):
    """The file and the anchor of each link within the repository."""
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_each_link_has_its_target(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_each_path_in_the_text_exists(page):
    paths = re.findall(
        r"`(?:\w+ )?((?:bench|conformance|docs|examples|include|python|src|tests|tools)/[\w./]*)", prose(page)
    )
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_index_leads_to_every_page():
    index = ROOT / "docs/README.md"
    assert {page for page in PAGES if index.parent in page.parents} - {file for file, _ in links(index)} == {index}
