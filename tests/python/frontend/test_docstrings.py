"""`help` says something about every public name."""

import inspect
import pydoc

import pytest

import plait
import plait.torch
from plait._tensor import OPERATORS


def test_every_operator_is_described():
    for_users = [name for name in OPERATORS if not name.startswith(("aten.", "_"))]
    assert [name for name in for_users if "its dispatcher" in OPERATORS[name].__doc__] == []
    texts = {name: OPERATORS[name].__doc__.split("\n\n")[1] for name in ("sin", "arcsin", "asin", "cos")}
    assert texts["arcsin"] == texts["asin"] and len({*texts.values()}) == 3


@pytest.mark.parametrize(
    ("subject", "words"),
    [
        (plait.expm1, "exp(input) - 1, accurate near 0."),
        (plait.ones(1).mul_, "`mul`, in place"),
        (plait.conv2d, "[out, channels / groups, kernel...]"),
        (plait.fft.rfft, "that are not negative"),
        (plait.linalg.solve, "linalg.solve(A, B"),
    ],
)
def test_help_shows_the_signature_and_the_description(subject, words):
    assert words in pydoc.render_doc(subject, renderer=pydoc.plaintext)


@pytest.mark.parametrize("owner", [plait, plait.torch, plait.tree, plait.autograd, plait.Tensor, plait.Symbol])
def test_every_other_public_name_has_a_docstring(owner):
    def prose(name):
        """What is left without the signatures that the extension puts first."""
        lines = (inspect.getdoc(getattr(owner, name)) or "").splitlines()
        return [line for line in lines if line and not line.startswith((f"{name}(", "(self)"))]

    names = getattr(owner, "__all__", [name for name in vars(owner) if not name.startswith("_")])
    assert [name for name in names if not prose(name)] == []
