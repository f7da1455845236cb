"""What all operators share, and what the table cannot compare with PyTorch."""

import math
import runpy
from pathlib import Path

import pytest

import plait

ROOT = Path(__file__).parents[3]


def doubles(values):
    return plait.tensor(values, dtype=plait.float64)


def test_the_list_of_operators_is_current():
    document = runpy.run_path(str(ROOT / "tools/list_operators.py"))["document"]()
    assert (ROOT / "docs/operators.md").read_text() == document, "run tools/list_operators.py > docs/operators.md"


def test_out_writes_through_a_view_and_converts():
    grid = plait.zeros(2, 2, dtype=plait.float64)
    column = grid[:, 1]
    assert plait.add(plait.tensor([1, 2]), 3, out=column) is column
    assert grid.tolist() == [[0, 4], [0, 5]]


def test_out_takes_a_tuple_and_may_be_an_input():
    x, positions = doubles([3, 1, 2]), plait.zeros(3, dtype=plait.int64)
    plait.sort(x, out=(x, positions))
    assert (x.tolist(), positions.tolist()) == ([1, 2, 3], [1, 2, 0])


def test_an_empty_out_is_resized():
    out = plait.empty(0, dtype=plait.float64), plait.zeros(3, dtype=plait.int64)
    assert plait.sort(plait.tensor([3.0, 1, 2]), out=out) is out
    assert (out[0].dtype, out[0].tolist(), out[1].tolist()) == (plait.float64, [1, 2, 3], [1, 2, 0])

    def through_buffer(x):
        buffer = x.new_empty(0)
        plait.mul(x, x, out=buffer)
        return buffer.sum()

    assert plait.vmap(plait.grad(through_buffer))(doubles([[1, 2]])).tolist() == [[2, 4]]
    with pytest.raises(plait.ShapeError, match="neg"):
        plait.vmap(lambda x, buffer: plait.neg(x, out=buffer))(doubles([[1, 2]]), doubles([[]]))


def test_out_is_batched_and_differentiated():
    def through_buffer(x):
        buffer = plait.zeros(2, dtype=plait.float64)
        plait.mul(x, x, out=buffer)
        return buffer.sum()

    assert plait.vmap(plait.grad(through_buffer))(doubles([[1, 2], [3, 4]])).tolist() == [[2, 4], [6, 8]]


@pytest.mark.parametrize(
    ("positions", "error"),
    [
        (lambda: plait.zeros(2, dtype=plait.int64), plait.ShapeError),
        (lambda: plait.zeros(3, dtype=plait.bool), plait.TypeError),
        (lambda: 3, plait.TypeError),
    ],
)
def test_a_failed_out_writes_nothing(positions, error):
    values = doubles([0, 0, 0])
    with pytest.raises(error, match="sort"):
        plait.sort(doubles([3, 1, 2]), out=(values, positions()))
    assert values.tolist() == [0, 0, 0]


def test_a_failed_write_changes_nothing():
    x = doubles([1, 2])
    with pytest.raises(plait.IndexError):
        x[plait.tensor([0, 2])] = 5
    assert x.tolist() == [1, 2]


def test_a_floating_tensor_does_not_pass_for_a_number():
    x = doubles([1, 2])
    with pytest.raises(plait.TypeError, match="alpha"):
        plait.add(x, x, alpha=x[0])


def test_the_last_of_repeated_writes_wins_and_takes_the_derivative():
    written = lambda values: plait.zeros(2, dtype=plait.float64).index_put((plait.tensor([1, 1]),), values)
    assert written(doubles([3, 4])).tolist() == [0, 4]
    assert plait.jacrev(written)(doubles([3, 4])).tolist() == [[0, 0], [0, 1]]


@pytest.mark.parametrize("jacobian", [plait.jacfwd, plait.jacrev])
def test_a_fully_masked_logsumexp_has_gradient_zero(jacobian):
    assert jacobian(lambda x: x.logsumexp(0))(doubles([-math.inf] * 2)).tolist() == [0, 0]


@pytest.mark.parametrize("outer", [plait.jacfwd, plait.jacrev])
@pytest.mark.parametrize("inner", [plait.jacfwd, plait.jacrev])
def test_a_norm_at_zero_has_a_subgradient_but_no_second_derivative(outer, inner):
    origin = doubles([0, 0])
    assert inner(plait.norm)(origin).tolist() == [0, 0]
    assert not outer(inner(lambda x: x.norm() ** 2))(origin).isfinite().any()


def test_differences_of_a_norms_gradient_diverge_at_zero():
    """So the 0 that PyTorch's forward-over-reverse gives there is no second derivative."""
    gradient = plait.grad(plait.linalg.vector_norm)
    for step in (1e-3, 1e-6):
        quotient = (gradient(doubles([step, 0])) - gradient(doubles([-step, 0]))) / (2 * step)
        assert quotient[0].item() == pytest.approx(1 / step)
    assert plait.jacfwd(gradient)(doubles([0, 0])).isnan().all()


@pytest.mark.parametrize("power", [1, 3.5])
def test_a_higher_norm_at_zero_has_pytorchs_second_derivative(power):
    """That is a convention for the norm itself, and right for each power of it that has a Hessian there."""
    hessian = plait.hessian(lambda x: plait.linalg.vector_norm(x, 3.5) ** power)
    assert hessian(doubles([0, 0])).tolist() == [[0, 0], [0, 0]]


def test_the_distance_from_a_point_to_itself_is_smooth():
    points = doubles([[0], [2]])
    hessian = plait.hessian(lambda x: plait.cdist(x, x).square().sum())(points)
    assert hessian.flatten().tolist() == pytest.approx([4, -4, -4, 4])


def test_indexing_and_products_make_plain_graphs():
    table, rows = plait.zeros(50, 4), plait.tensor([1, 2])
    assert "contract" not in plait.trace(plait.grad(lambda x, i: x[i].sum()), table, rows)
    assert plait.trace(plait.matmul, plait.zeros(3, 1, 2, 4), plait.zeros(5, 4, 2)).count("contract") == 1
