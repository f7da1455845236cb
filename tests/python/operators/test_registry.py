"""What all operators share."""

import pytest

import plait


def doubles(values):
    return plait.tensor(values, dtype=plait.float64)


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


def test_indexing_and_products_make_plain_graphs():
    table, rows = plait.zeros(50, 4), plait.tensor([1, 2])
    assert "contract" not in plait.trace(plait.grad(lambda x, i: x[i].sum()), table, rows)
    assert plait.trace(plait.matmul, plait.zeros(3, 1, 2, 4), plait.zeros(5, 4, 2)).count("contract") == 1
