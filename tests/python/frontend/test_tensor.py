"""`plait.Tensor` as a Python object."""

import copy
import gc
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import plait


def test_literals_take_pytorchs_dtypes():
    assert [plait.tensor(x).dtype for x in (True, 1, 1.0, 1j)] == [
        plait.bool,
        plait.int64,
        plait.float32,
        plait.complex64,
    ]
    assert plait.tensor([[1, 2.5]], plait.float64).tolist() == [[1.0, 2.5]]
    assert plait.tensor(np.float64(2)).dtype == plait.float64


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int32", "int64", "float16", "float64", "complex64"])
def test_numpy_shares_memory_both_ways(dtype):
    array = np.arange(12).astype(dtype).reshape(3, 4)[::-1, ::2]
    tensor = plait.as_tensor(array)
    assert tensor.dtype == getattr(plait, dtype)
    assert np.shares_memory(tensor.numpy(), array)
    assert np.shares_memory(np.from_dlpack(tensor), array)
    assert_array_equal(tensor.clone().numpy(), array)
    assert not np.shares_memory(plait.tensor(array).numpy(), array)


def test_a_write_reaches_the_array_and_a_read_only_array_is_refused():
    array = np.zeros(3)
    plait.from_dlpack(array)[1:] += 2
    assert array.tolist() == [0, 2, 2]
    array.flags.writeable = False
    shared = plait.as_tensor(array)
    assert np.shares_memory(shared[1:].numpy(), array)
    assert not shared[1:].numpy().flags.writeable
    clear = lambda x: x[1:].zero_().sum()
    for write in (plait.zero_, plait.compile(clear), plait.grad(clear), plait.vmap(plait.zero_)):
        with pytest.raises(plait.ValueError, match="read-only"):
            write(array)
    assert array.tolist() == [0, 2, 2]


def test_memory_outlives_its_lender():
    tensor = plait.as_tensor(np.arange(1000.0))
    array = (tensor + 1).numpy()
    del tensor
    gc.collect()
    plait.ones(1000, dtype=plait.float64)
    assert_array_equal(array, np.arange(1000.0) + 1)


@pytest.mark.parametrize(
    "expression",
    [
        lambda x, y: (x + y) * 2 - 1 / y,
        lambda x, y: (-x) ** 2 // y + 7 % y + 2**x,
        lambda x, y: abs(x - 3) @ y.T,
        lambda x, y: ((x > 2) & ~(y <= 8)) | (x == 0),
        lambda x, y: x[1, ::2] + y[..., None][0, :2, 0],
        lambda x, y: x[[1, 0], [2, 1]] + x[x > 3],
        lambda x, y: np.ones(3) + x * np.float64(2),
    ],
)
def test_python_operators_agree_with_numpy(expression):
    x = np.arange(6.0).reshape(2, 3)
    assert_allclose(expression(plait.tensor(x), plait.tensor(x + 5)).numpy(), expression(x, x + 5))


def test_python_protocols():
    x = plait.tensor([[1.0, 2.0], [3.0, 4.5]])
    assert (len(x), x.shape, x.size(-1), x.numel(), x.T.stride()) == (2, (2, 2), 2, 4, (1, 2))
    assert [row.tolist() for row in x] == x.tolist()
    assert (float(x[1, 1]), int(x[1, 1]), bool(x[0, 0]), f"{x[1, 1]:.2f}") == (4.5, 4, True, "4.50")
    assert "abc"[plait.tensor(1)] == "b"
    assert "4.5" in repr(x)
    assert pickle.loads(pickle.dumps(x)).tolist() == x.tolist()
    assert x.max(1).indices.tolist() == [1, 1]
    assert x.add_(1) is x


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: plait.ones(2) + plait.ones(3), plait.ShapeError, "add"),
        (lambda: plait.ones(2).sum(3), IndexError, "sum"),
        (lambda: plait.ones(2)[5], IndexError, "5"),
        (lambda: plait.ones(2)[plait.tensor([5])], IndexError, "5"),
        (lambda: plait.tensor([1]) // 0, ZeroDivisionError, "zero"),
        (lambda: plait.sin("text"), TypeError, "sin"),
        (lambda: plait.sin(object()), TypeError, "sin.*object"),
        (lambda: plait.tensor([[1], [2, 3]]), ValueError, "tensor"),
        (lambda: plait.as_tensor(np.zeros(2, np.uint32)), TypeError, "dtype"),
        (lambda: len(plait.tensor(1.0)), TypeError, "0-d"),
        (lambda: plait.Tensor(), TypeError, "constructor"),
    ],
)
def test_bad_input_raises_a_typed_error(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_list_that_holds_itself_is_an_error():
    loop = []
    loop.append(loop)
    with pytest.raises(RecursionError):
        plait.tensor(loop)


def test_pytorchs_names_for_dtypes():
    assert plait.ones(1, dtype=plait.double).dtype is plait.float64
    assert plait.ones(1).long().dtype is plait.long is plait.int64


def test_a_model_that_holds_an_operator_can_be_copied_and_pickled():
    model = {"activation": plait.relu, "solver": plait.linalg.solve, "weight": plait.ones(2)}
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert other["activation"] is plait.relu and other["solver"] is plait.linalg.solve
        other["weight"] += 1
        assert model["weight"].tolist() == [1, 1]


def test_no_derivative_is_lost_on_the_way_to_numpy():
    x = plait.tensor([1.0, 2.0])
    for export in (plait.Tensor.numpy, np.asarray, np.from_dlpack):
        with pytest.raises(plait.TraceError, match="detach"):
            plait.grad(lambda x, export=export: plait.tensor(export(x)).sum())(x)
    assert plait.grad(lambda x: (x * x.detach().numpy()).sum())(x).tolist() == [1, 2]
    assert plait.grad(lambda x: copy.deepcopy(x).sum())(x).tolist() == [1, 1]


def test_a_stride_out_of_range():
    with pytest.raises(plait.IndexError, match=r"stride: dimension 2 .* \[2, 3\]"):
        plait.ones(2, 3).stride(2)


def test_arguments_that_the_engine_cannot_hold_are_refused():
    x = plait.ones(2)
    with pytest.raises(plait.OverflowError, match=r"add: .* 71 bits"):
        x + 2**70
    with pytest.raises(plait.TypeError, match=r"zeros: .*numpy.float32.*plait.float32"):
        plait.zeros(2, dtype=np.float32)
    with pytest.raises(UnicodeEncodeError):
        plait.sum(x, **{"\ud800": 1})
    with pytest.raises(plait.ValueError, match="floor"):
        plait.div(x, x, rounding_mode="floor\0")


def test_a_seed_is_any_integer_of_64_bits():
    draw = lambda seed: plait.manual_seed(seed) or plait.rand(3).tolist()
    assert draw(-1) == draw(2**64 - 1) != draw(np.int32(1))
    for seed, error in ((2**64, plait.ValueError), (-(2**63) - 1, plait.ValueError), (1.5, plait.TypeError)):
        with pytest.raises(error, match="manual_seed"):
            plait.manual_seed(seed)
