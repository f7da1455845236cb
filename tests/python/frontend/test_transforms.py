"""The transforms' options and trees, against closed forms."""

import subprocess
import sys
from collections import OrderedDict, namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import plait

Pair = namedtuple("Pair", "first second")


@dataclass(frozen=True)
class Layer:
    weight: plait.Tensor
    name: str


def draw(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def test_plait_does_not_import_pytorch():
    script = """
import sys, plait
print(plait.vmap(plait.grad(lambda x: plait.sin(x).sum()))(plait.tensor([[0.0]])).item(), "torch" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["1.0", "False"]


def test_a_gradient_has_the_structure_of_its_argument():
    x = draw(3)
    tree = {"pair": Pair(x, [2 * x]), "layer": Layer(3 * x, "dense"), "ordered": OrderedDict(a=4 * x), "none": None}
    gradient = plait.grad(lambda t: sum((leaf * leaf).sum() for leaf in plait.tree.leaves(t)) / 2)(tree)
    assert (type(gradient["pair"]), gradient["layer"].name, gradient["none"]) == (Pair, "dense", None)
    assert type(gradient["ordered"]) is OrderedDict
    assert_allclose(plait.tree.leaves(gradient), [x, 2 * x, 3 * x, 4 * x])


def test_argnums_and_aux():
    x, y = draw(3), draw(1, 3)[0]
    f = lambda a, scale, b: (scale * (a * b).sum(), {"sum": a + b, "label": "text"})
    (by_y, by_x), (value, aux) = plait.grad_and_value(f, (-1, 0), has_aux=True)(x, 2, y)
    assert_allclose([by_x, by_y, aux["sum"]], [2 * y, 2 * x, x + y])
    assert (value.item(), aux["label"]) == (pytest.approx(2 * x @ y), "text")


@pytest.mark.parametrize("chunk_size", [None, 2])
def test_vmap_follows_trees_of_dims(chunk_size):
    a, b, c = draw(5, 2), draw(2, 5), draw(2)
    f = lambda tree, scale: (tree["a"] * tree["b"][0] * scale, {"same": tree["b"][1]})
    mapped = plait.vmap(f, ({"b": (-1, None), "a": 0}, None), (1, None), chunk_size=chunk_size)
    product, rest = mapped({"a": a, "b": (b, c)}, 3)
    assert_allclose(product, 3 * a.T * b)
    assert_allclose(rest["same"], c)


def test_jacobians_products_and_hessian():
    w, x, v, u = draw(2, 3), draw(3), draw(1, 3)[0], draw(2)
    f = lambda x: plait.sin(plait.as_tensor(w) @ x)
    jacobian = np.cos(w @ x)[:, None] * w
    for transform in (plait.jacrev(f), plait.jacrev(f, chunk_size=1), plait.jacfwd(f)):
        assert_allclose(transform(x), jacobian)
    assert_allclose(plait.jvp(f, (x,), (v,)), [np.sin(w @ x), jacobian @ v])
    assert_allclose(plait.linearize(f, x)[1](v), jacobian @ v)
    assert_allclose(plait.vjp(f, x)[1](u)[0], u @ jacobian)
    hessian = -np.einsum("i,ij,ik->ijk", np.sin(w @ x), w, w)
    assert_allclose(plait.hessian(f)(x), hessian)
    assert_allclose(plait.laplacian(lambda x: f(x).sum())(x), np.einsum("ijj", hessian).sum())


def test_a_jacobian_is_a_tree_of_results_over_a_tree_of_arguments():
    blocks = plait.jacrev(lambda a, b: {"sum": a.sum() + b, "twice": 2 * a}, (0, 1))(draw(3), draw(2))
    assert plait.tree.map(lambda block: block.shape, blocks) == {"sum": ((2, 3), (2, 2)), "twice": ((3, 3), (3, 2))}
    assert_allclose(blocks["twice"][0], 2 * np.eye(3))


def test_inner_functions_capture_outer_tensors():
    xs = draw(4)
    f = lambda a: a * plait.grad(lambda b: a * b * b)(a)
    assert_allclose(plait.vmap(plait.grad(f))(xs), 6 * xs**2)


def test_functionalize_writes_back_and_traces_a_pure_graph():
    def f(x):
        x[1:].mul_(2)
        return x.sum()

    x = plait.ones(3)
    assert "mul" in plait.trace(plait.functionalize(f), x)
    assert x.tolist() == [1, 1, 1]
    assert (plait.functionalize(f)(x).item(), x.tolist()) == (5, [1, 2, 2])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: plait.grad(plait.sin)(x), plait.Error, "grad"),
        (lambda x: plait.grad(plait.sum)(x.long()), ValueError, "int64"),
        (lambda x: plait.jvp(plait.sum, (x.long(),), (x.long(),)), ValueError, "int64"),
        (lambda x: plait.grad(plait.sum)(1.0), ValueError, "must be tensors"),
        (lambda x: plait.grad(plait.sum, 1)(x), ValueError, "argnums=1"),
        (lambda x: plait.grad(plait.sum, has_aux=True)(x), TypeError, "has_aux"),
        (lambda x: plait.vmap(plait.add)(x, x[:2]), ValueError, "3.*2"),
        (lambda x: plait.vmap(plait.add, (0,))(x, x), ValueError, "in_dims"),
        (lambda x: plait.vmap(plait.sin, 1)(x), plait.Error, "vmap"),
        (lambda x: plait.vmap(plait.add)(x, 1), ValueError, "int"),
        (lambda x: plait.vmap(plait.sin, randomness="any"), ValueError, "randomness"),
        (lambda x: plait.vmap(lambda y: y if y > 0 else -y)(x), plait.TraceError, "where"),
        (lambda x: plait.jvp(plait.sin, (x,), ([x],)), ValueError, "same structure"),
        (lambda x: plait.jvp(plait.sin, (x,), (x[:2],)), plait.Error, "jvp"),
        (lambda x: plait.jvp(lambda y: plait.ones(1), (x,), (x,), strict=True), plait.Error, "strict"),
    ],
)
def test_bad_input_raises_a_typed_error(call, error, message):
    with pytest.raises(error, match=message):
        call(plait.ones(3))


@pytest.mark.parametrize("transform", [plait.grad, plait.vmap, plait.hessian, plait.compile, plait.checkpoint])
def test_a_result_in_the_place_of_a_function_is_refused_at_once(transform):
    with pytest.raises(plait.TypeError, match="expected a function to transform, but got Tensor"):
        transform(plait.ones(3))


@pytest.mark.parametrize("options", [{"chunk_size": 1.5}, {"chunk_size": "1"}, {"in_dims": 2**70}, {"randomness": []}])
def test_an_option_of_the_wrong_kind_is_named(options):
    with pytest.raises(plait.ValueError, match=f"vmap: {next(iter(options))}"):
        plait.vmap(plait.sin, **options)(plait.ones(3))
