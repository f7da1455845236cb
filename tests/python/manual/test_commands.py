"""The commands in the manual work. Those of docs/install.md compile all of plait, so tests/packages runs them."""

import re
import sys

import pytest
from packages.built import BUILD
from packages.commands import run

from manual.pages import PAGES, ROOT, prose, snippets

GUIDE = ROOT / "docs/cpp.md"
IN_THE_CHECKOUT = [
    block for page in PAGES if page not in (GUIDE, ROOT / "docs/install.md") for block in snippets(page, "sh")
]


@pytest.fixture
def rehearse(tmp_path):
    """Runs commands in a checkout that has been built, where make only prints and pytest only collects."""
    for entry in ROOT.iterdir():
        if entry.name != "build" and not entry.name.startswith("."):
            (tmp_path / entry.name).symlink_to(entry)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    (tmp_path / "build").mkdir()
    for preset in "dev", "release":
        (tmp_path / "build" / preset).symlink_to(BUILD)

    def rehearsed(commands):
        printed = run("bash", "-ec", commands, cwd=tmp_path, MAKEFLAGS="--dry-run", PYTEST_ADDOPTS="--collect-only")
        assert "Running 0 tests" not in printed
        for script, arguments in re.findall(r"python (\S+\.py)(.*)", printed):
            source = (ROOT / script).read_text()
            assert [option for option in re.findall(r"--[\w-]+", arguments) if f'"{option}"' not in source] == []

    return rehearsed


@pytest.mark.parametrize("block", IN_THE_CHECKOUT, ids=str)
def test_a_block_of_commands(block, rehearse):
    rehearse(block.code)


def test_the_calls_of_make_in_the_text(rehearse):
    calls = {call for page in PAGES for call in re.findall(r"`(make [^`]+)`", prose(page))}
    assert "make test" in calls
    rehearse("\n".join(sorted(calls)))


def test_the_project_of_the_cpp_guide_builds_on_an_installed_package(tmp_path):
    program, (project,), (commands,) = snippets(GUIDE, "cpp")[0], snippets(GUIDE, "cmake"), snippets(GUIDE, "sh")
    run("cmake", "--install", BUILD, "--prefix", tmp_path / ".local")
    folder = tmp_path / "app"
    folder.mkdir()
    (folder / "app.cpp").write_text(program.code)
    (folder / "CMakeLists.txt").write_text(project.code)
    assert run("bash", "-ec", commands.code, cwd=folder, HOME=tmp_path, MAKEFLAGS="").endswith(program.output)
