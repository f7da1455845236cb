"""The code in the manual runs as it is written, and prints what the manual shows. See docs/development.md."""

import contextlib
import doctest
import io
import re
import subprocess
import sys
import types
from pathlib import Path

import pytest
from packages.built import BUILD

from manual.pages import PAGES, ROOT, blocks, name, snippets

LANGUAGES = {"python", "cpp", "text", "sh", "cmake", "mermaid"}
INCLUDE = re.compile(r"^#include .*$", re.MULTILINE)
ELISION = re.compile(r"^\s*(?://|#) \.\.\.$", re.MULTILINE)
SEPARATOR = "\f"


def run_python(page, monkeypatch):
    """What each snippet prints. They share one module, and a traceback gives the line of the page."""
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for snippet in snippets(page, "python"):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile("\n" * (snippet.line - 1) + snippet.code, page, "exec"), vars(module))
        yield snippet, printed.getvalue()


def cpp_program(found):
    """One `main` in which each snippet opens a scope, so that it sees the earlier ones' names and may hide them."""
    includes = ["#include <plait/plait.h>", "#include <iostream>"]
    definitions, statements = [], []
    for snippet in found:
        includes += INCLUDE.findall(snippet.code)
        code = f'\n#line {snippet.line} "{snippet.page}"\n{INCLUDE.sub("", snippet.code)}'
        if "int main()" in code:
            definitions.append(f"namespace line{snippet.line} {{{code.replace('int main()', 'void main()')}}}")
            code = f"line{snippet.line}::main();"
        statements.append(f"{{{code}std::cout << char({ord(SEPARATOR)});")
    return "\n".join([*includes, *definitions, "int main() {", *statements, "}" * len(statements), "}"])


def run_cpp(page):
    found = snippets(page, "cpp")
    if not found:
        return []
    Path("page.cpp").write_text(cpp_program(found))
    options = ["-std=c++20", "-Wall", "-Werror", "-Wno-unused", f"-I{ROOT}/include"]
    library = [f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lplait"]
    subprocess.run(["c++", *options, "page.cpp", *library, "-o", "page"], check=True)
    printed = subprocess.run(["./page"], stdout=subprocess.PIPE, text=True, check=True).stdout
    return zip(found, printed.split(SEPARATOR)[:-1], strict=True)


def shows(shown, printed):
    return doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)


def without_indentation(code):
    return "\n".join(line.strip() for line in code.strip().splitlines())


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page, "python") + snippets(page, "cpp")], ids=name)
def test_the_snippets_run_and_print_what_is_shown(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = [*run_python(page, monkeypatch), *run_cpp(page)]
    wrong = [f"{snippet} prints:\n{text}" for snippet, text in results if not shows(snippet.output or "", text)]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("block", [block for page in PAGES for block in blocks(page) if block.source], ids=str)
def test_a_quotation_is_in_its_file(block):
    source = without_indentation((ROOT / block.source).read_text())
    for part in ELISION.split(block.code):
        assert without_indentation(part) in source


def test_every_block_names_its_language():
    assert [str(block) for page in PAGES for block in blocks(page) if block.language not in LANGUAGES] == []
