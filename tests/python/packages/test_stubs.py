"""A user's code passes or fails mypy as it would run."""

import sys
from pathlib import Path

import plait
from packages.commands import run
from plait._tensor import OPERATORS

CONFIGURATION = """\
[mypy]
strict = True
[mypy-plait.*]
disable_error_code = overload-overlap, overload-cannot-match, override, misc, unused-ignore,
    no-any-return, redundant-cast
[mypy-torch.*,plait.torch.*]
follow_imports = skip
"""
PROGRAM = """\
from typing import assert_type

import numpy as np

import plait
import plait.linalg
from plait import Tensor

x = plait.ones(2, 2, dtype=plait.float64)
assert_type(x, Tensor)
assert_type(plait.zeros((2, 3)), Tensor)
assert_type((1 - x.T @ x // 2).sum(0, keepdim=True).reshape(-1).float(), Tensor)
assert_type(plait.sum(np.ones(3), axis=0), Tensor)
assert_type(x.max(), Tensor)
assert_type(x.max(0).indices, Tensor)
assert_type(plait.max(x, x), Tensor)
assert_type(x.split(1), tuple[Tensor, ...])
assert_type(plait.equal(x == 1, ~(x < 0)), bool)
assert_type(plait.linalg.svd(x).S, Tensor)
assert_type(plait.fft.fft(x[0]), Tensor)
assert_type(plait.cat([x, x.add_(1)], dim=1).is_contiguous(), bool)
assert_type(plait.einsum("ij,jk", x, x).dtype, plait.dtype)
assert_type(plait.__version__, str)
assert_type([row for row in x], list[Tensor])


def mistakes() -> None:
    plait.sine(x)  # type: ignore[attr-defined]
    x.sine()  # type: ignore[attr-defined]
    plait.sin("x")  # type: ignore[arg-type]
    x.cumsum()  # type: ignore[call-arg]
"""


def test_the_stubs_are_right_and_name_all_that_is_public(tmp_path):
    exec(PROGRAM, {})
    functions = [
        f"plait.{name}" for name in [*plait.__all__, *OPERATORS] if not name.rpartition(".")[2].startswith("_")
    ]
    methods = [f"x.{name}" for name in vars(plait.Tensor) if not name.startswith("_")]
    (tmp_path / "program.py").write_text(PROGRAM + "\n".join(functions + methods))
    (tmp_path / "mypy.ini").write_text(CONFIGURATION)
    run(
        sys.executable,
        "-m",
        "mypy",
        "program.py",
        cwd=tmp_path,
        PYTHONPATH="",
        MYPYPATH=Path(plait.__file__).parents[1],
    )


def test_the_stubs_carry_the_descriptions():
    package = Path(plait.__file__).parent
    assert "exp(input) - 1, accurate near 0." in (package / "__init__.pyi").read_text()
    assert "P, L and U with A = P L U." in (package / "linalg.pyi").read_text()
    assert plait.from_dlpack.__doc__.splitlines()[-1] in (package / "_core.pyi").read_text()
