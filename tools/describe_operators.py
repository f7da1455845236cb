"""Write each operator's docstring into the JSON file that is the only argument.

An operator is described where it is declared: by its own comment, that of its paragraph, and that of its header.
"""

import json
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

DECLARATION = re.compile(r"(?:\[\[.*\]\] )?\w[\w:<>, ]+ (\w+)\(")
CONVERSIONS = {
    "bool": "bool",
    "byte": "uint8",
    "char": "int8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "half": "float16",
    "bfloat16": "bfloat16",
    "float": "float32",
    "double": "float64",
    "cfloat": "complex64",
    "cdouble": "complex128",
}
# The names that have no function of their own in C++.
IN_PYTHON_ONLY = {
    **{name: f"`input` converted to {dtype}." for name, dtype in CONVERSIONS.items()},
    **{
        f"fft.{kind}2": f"`{kind}n` along two dimensions, by default the last."
        for kind in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
    },
    **{
        f"dropout{rank}d": f"As `dropout`, for whole channels of {rank}-dimensional signals, with or without a batch."
        for rank in (1, 2, 3)
    },
    "H": "The conjugate transpose of a matrix.",
    "T": "A view with the dimensions in reverse order.",
    "aminmax": "`amin` and `amax`.",
    "argwhere": "The positions [count, rank] of the elements that are not zero, as from `nonzero`.",
    "bucketize": "For each element, how many of the sorted `boundaries` are below it, or not above it if `right`.",
    "conj_physical": "The complex conjugate, as a copy.",
    "expand_as": "`expand` to the shape of `other`.",
    "histogram": "The counts of the elements in `bins`, a number of equal parts or their edges; and those edges.",
    "isreal": "Whether the imaginary part of each element is 0.",
    "linalg.cross": "The cross product along `dim`, by default the last.",
    "linalg.diagonal": "`diagonal`, by default of the last two dimensions.",
    "linalg.vecdot": "The inner products along `dim`, with the first factor conjugated.",
    "lu": "`linalg.lu_factor`, and its info if `get_infos`.",
    "lu_solve": "`linalg.lu_solve`, with the right-hand side first.",
    "pinverse": "`linalg.pinv`, with `rcond` as its `rtol`.",
    "positive": "`input` itself.",
    "ravel": "The elements as a contiguous vector.",
    "reshape_as": "`reshape` to the shape of `other`.",
    "resolve_conj": "`input` with its conjugation carried out. Its elements are the same.",
    "special.xlog1py": "input * log1p(other), and 0 where `input` is 0 and `other` is not NaN.",
    "svd": "U, S and V with input = U diag(S) Vᴴ. `linalg.svd` gives Vᴴ instead.",
    "swapaxes": "Swaps two dimensions, as `transpose` does.",
    "triangular_solve": "X with A X = input for a triangular A, and a copy of A. See `linalg.solve_triangular`.",
    "true_divide": "input / other.",
    "view": "As `reshape`, but raises instead of copying. Given a dtype, the same bits as elements of that.",
    "view_as": "`view` with the shape of `other`.",
}
# Those whose function has another name.
DECLARED_AS = {
    **{f"special.{name}": name for name in ("digamma", "erf", "erfc", "erfinv", "i0", "logit", "logsumexp", "xlogy")},
    "special.expit": "sigmoid",
    "special.gammaln": "lgamma",
    "__getitem__": "index",
    "__setitem__": "index_put_",
}


def declarations(header: Path) -> Iterator[tuple[str, str, list[str]]]:
    """For each function: its name, its own comment, and those of its surroundings."""
    namespaces: list[str] = []
    own, paragraph, overview = [], [], []
    for line in header.read_text().splitlines():
        if line.startswith("///"):
            own.append(line.removeprefix("///").strip())
            continue
        if line.startswith("//"):
            (paragraph if namespaces else overview).append(line.removeprefix("//").strip())
        elif not line:
            paragraph = []
        elif opened := re.match(r"namespace (\S+) \{", line):
            namespaces.append(opened[1].replace("::", "."))
        elif line.startswith("}  // namespace"):
            namespaces.pop()
        elif declared := DECLARATION.match(line):
            name = ".".join([*namespaces, declared[1]]).removeprefix("plait.")
            yield name, " ".join(own), [" ".join(paragraph), " ".join(overview)]
        if not line.startswith("template"):
            own = []


def aliases() -> Iterator[tuple[str, str]]:
    """Each further name in the registry's definitions, with the first."""
    for source in sorted((ROOT / "src/ops").rglob("*.cpp")):
        for first, others in re.findall(r'"([\w.]+)\|([\w.|]+)\(', source.read_text()):
            yield from ((alias, first) for alias in others.split("|"))


def descriptions() -> dict[str, str]:
    comments: dict[str, tuple[list[str], list[str]]] = {}
    for header in sorted((ROOT / "include/plait/ops").rglob("*.h")):
        for name, own, surroundings in declarations(header):
            comments.setdefault(name, ([], surroundings))[0].append(own)
    texts = {name: "\n\n".join(filter(None, [*own, *shared])) for name, (own, shared) in comments.items()}
    texts = {name: text.replace("throws", "raises").replace("Throws", "Raises") for name, text in texts.items()}
    texts |= IN_PYTHON_ONLY
    for name, original in (*DECLARED_AS.items(), *aliases()):
        if original in texts:
            texts.setdefault(name, texts[original])
    return {name: "\n".join(textwrap.fill(line, 100) for line in text.split("\n")) for name, text in texts.items()}


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(descriptions(), indent=0))
