"""docs/api says what the headers and the docstrings say."""

import runpy

from manual.pages import ROOT

TOOL = runpy.run_path(str(ROOT / "tools/write_reference.py"))


def test_the_reference_is_current():
    written = {path: path.read_text() for path in (ROOT / "docs/api").iterdir()}
    assert written == TOOL["pages"](), "run tools/write_reference.py"


def test_only_bodies_are_left_out():
    code = """
struct Pair {
  Pair(int one, Options options = {}) : first_{one}, second_({one, 2}) { check("}"); }
  /// Is {1, 2} (at first).
  Ints both = {1, 2};
  bool operator==(Pair other) const {
    if (other.empty()) { return false; }
  }
};
concept Tied = requires(T node) { node.tie(); };
"""
    declarations = """
struct Pair {
  Pair(int one, Options options = {});
  /// Is {1, 2} (at first).
  Ints both = {1, 2};
  bool operator==(Pair other) const;
};
concept Tied = requires(T node) { node.tie(); };
"""
    assert TOOL["without_bodies"](code) == declarations
