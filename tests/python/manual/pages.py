"""Reads the Markdown pages of the manual."""

import itertools
import re
from dataclasses import dataclass
from pathlib import Path

from packages.commands import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCE = re.compile(r"^```(?P<language>\S*) ?(?P<source>\S*)\n(?P<code>.*?)^```$", re.DOTALL | re.MULTILINE)


@dataclass
class Block:
    page: Path
    line: int  # Of the first line of code.
    language: str
    code: str
    source: str  # The file that it quotes, if any.
    output: str | None  # The text block right below it.

    def __str__(self):
        return f"{name(self.page)}:{self.line}"


def name(page):
    return page.relative_to(ROOT).as_posix()


def blocks(page):
    text = page.read_text()
    for fence, below in itertools.pairwise([*FENCE.finditer(text), None]):
        is_output = below and below["language"] == "text" and not text[fence.end() : below.start()].strip()
        line = text.count("\n", 0, fence.start("code")) + 1
        output = below["code"] if is_output else None
        yield Block(page, line, fence["language"], fence["code"], fence["source"], output)


def snippets(page, language):
    """The blocks that are to be run. The reference holds declarations instead."""
    if page.parent.name == "api":
        return []
    return [block for block in blocks(page) if block.language == language and not block.source]


def prose(page):
    return FENCE.sub("", page.read_text())
