"""Check that each folder includes only the layers that it may build on."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Each may include itself and those before it.
LAYERS = ("core", "ir", "primitives", "rewrite", "transforms", "compiler", "cpu", "onnx", "tensor", "io", "ops", "func")
# Errors find the line of a C++ caller with these.
DEBUG_INFORMATION = ("llvm/DebugInfo/", "llvm/Object/")
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def layer_of(header: str) -> str:
    """The folder that a path below src/ or include/ starts with. The umbrella header counts as the last layer."""
    return LAYERS[-1] if header == "plait/plait.h" else header.removeprefix("plait/").partition("/")[0]


def violations(name: str, text: str) -> Iterator[str]:
    """What is wrong with the includes of the file `name`, a path below src/ or include/."""
    own = layer_of(name)
    if own not in LAYERS:
        yield f"{own} is not one of the layers {', '.join(LAYERS)}"
        return
    for header in INCLUDE.findall(text):
        layer = layer_of(header)
        if ".." in header:
            yield f"includes {header} by a relative path"
        elif header.startswith("llvm/") and own != "cpu" and not header.startswith(DEBUG_INFORMATION):
            yield f"includes {header}, but only cpu may know LLVM's compiler"
        elif layer in LAYERS and LAYERS.index(layer) > LAYERS.index(own):
            yield f"includes {header}, but {own} may not depend on {layer}"
        elif layer in LAYERS and name.startswith("plait/") and not header.startswith("plait/"):
            yield f"is public, but includes the private {header}"


def main() -> int:
    problems = [
        f"{file.relative_to(ROOT)}: {problem}"
        for folder in (ROOT / "include", ROOT / "src")
        for file in sorted([*folder.rglob("*.h"), *folder.rglob("*.cpp")])
        for problem in violations(file.relative_to(folder).as_posix(), file.read_text())
    ]
    print("\n".join(problems) or "All includes follow the layers.")
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
