"""The generated pages say what the headers, the docstrings and the registry say."""

import runpy

import plait
from manual.pages import ROOT

TOOL = runpy.run_path(str(ROOT / "tools/write_reference.py"))


def test_the_reference_is_current():
    written = {path: path.read_text() for path in (ROOT / "docs/api").iterdir()}
    assert written == TOOL["pages"](), "run tools/write_reference.py"


def test_no_function_or_class_is_missing():
    page = TOOL["python_page"]()
    public = [name for name, member in vars(plait).items() if not name.startswith("_") and callable(member)]
    described = {"Any", *(operator.name for operator in plait._core.operators())}
    assert not [name for name in public if name not in described and f"### `{name}`" not in page], "add to __all__"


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


def test_the_list_of_operators_is_current():
    document = runpy.run_path(str(ROOT / "tools/list_operators.py"))["document"]()
    assert (ROOT / "docs/operators.md").read_text() == document, "run tools/list_operators.py > docs/operators.md"
