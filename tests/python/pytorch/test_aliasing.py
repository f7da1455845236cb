"""Which tensors a write reaches, and which writes are refused."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import plait
import plait.torch as func

from .oracles import close, jacobian, loop

LAYOUTS = {
    "row-major": lambda x: x,
    "channels last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.mT.contiguous().mT,
    "reversed, with gaps": lambda x: torch.cat([x, x]).permute(3, 2, 1, 0).contiguous().permute(3, 2, 1, 0)[:2],
}
KNOWN = {
    "unary": torch.sin,
    "binary": lambda x: torch.ones(4) * x + torch.ones(2, 3, 4, 4),
    "row-major first": lambda x: torch.ones(2, 3, 4, 4) + x,
    "choice": lambda x: torch.where(x > 0, x, 2.0),
    "conversion": lambda x: x.float().double(),
    "like": lambda x: torch.ones_like(x).mul_(x),
    "clone": lambda x: x.clone(memory_format=torch.contiguous_format),
    "to channels last": lambda x: (x * 2).to(memory_format=torch.channels_last),
    "to row-major": lambda x: (
        (x * 2).contiguous(memory_format=torch.channels_last).to(memory_format=torch.contiguous_format)
    ),
    "softmax": lambda x: x.softmax(1),
    "activation": F.gelu,
}
IMAGE = {
    "convolution": lambda x: F.conv2d(x, torch.ones(5, 3, 2, 2)),
    "pooling": lambda x: F.max_pool2d(x, 2),
    "normalization": lambda x: F.batch_norm(x, None, None, training=True),
    "resampling": lambda x: F.interpolate(x, scale_factor=2),
}
UNSURE = {
    "sum": lambda x: x.sum(0),
    "cat": lambda x: torch.cat([x, x]),
    "inverse": lambda x: torch.linalg.inv(x) + 1,
    "einsum": lambda x: torch.einsum("abcd,abed->eacb", x, x),
    "fft": lambda x: torch.fft.fft(x, dim=1).abs(),
    "attention": lambda x: F.scaled_dot_product_attention(x, x, x),
}


def with_writes(operator):
    def function(x):
        y, z = operator(x), operator(x)
        y.flatten()[::2] = 0
        z.contiguous().neg_()
        return y, z

    return function


@pytest.mark.parametrize("layout", LAYOUTS)
def test_results_have_pytorchs_strides(layout):
    x = LAYOUTS[layout](torch.randn(2, 3, 4, 4))
    for name, operator in (KNOWN | (IMAGE if layout in ("row-major", "channels last") else {})).items():
        assert func.functionalize(lambda t, f=operator: f(t).stride())(x) == operator(x).stride(), name
        close(func.functionalize(with_writes(operator))(x), with_writes(operator)(x), rtol=1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_write_through_a_reshape_is_right_or_an_error(layout):
    x = LAYOUTS[layout](torch.randn(2, 3, 4, 4))
    for operator in (UNSURE | IMAGE).values():
        only_the_reshape = lambda t, f=operator: f(t).flatten().relu_()
        close(func.functionalize(only_the_reshape)(x), only_the_reshape(x))
        try:
            got = func.functionalize(with_writes(operator))(x)
        except plait.TraceError as error:
            assert "view() for a view" in str(error)
        else:
            close(got, with_writes(operator)(x))


def test_one_compiled_function_serves_each_layout():
    f, x = func.compile(with_writes(torch.sin)), torch.randn(2, 3, 4, 4)
    for layout in LAYOUTS.values():
        close(f(layout(x)), with_writes(torch.sin)(layout(x)))


def test_a_draw_follows_the_strides_of_its_tensor():
    x, f = torch.randn(4, 6), lambda t: F.dropout(t.T * 2, 0.5).sum()
    close(torch.manual_seed(1) and func.grad(f)(x), torch.manual_seed(1) and jacobian(f, x))


def test_narrow_at_a_tensor_is_a_view(finish):
    def f(x, start):
        y = x.sin()
        part = y.narrow(1, start, 2)
        part.mul_(3)
        y += 1
        return (y * y).sum() + part.prod()

    xs, starts = torch.randn(3, 2, 5), torch.tensor([0, 3, -4])
    close(finish(func.vmap(func.grad(f)))(xs, starts), loop(lambda x, i: jacobian(lambda t: f(t, i), x), xs, starts))


@pytest.mark.parametrize(
    "write",
    [
        lambda w: w.mul_(2),
        lambda w: w.T[0].zero_(),
        lambda w: w.__setitem__(0, 1.0),
        lambda w: F.relu(w, inplace=True),
        lambda w: torch.add(w.detach(), 1, out=w),
    ],
)
def test_a_write_to_a_leaf_that_requires_grad_is_refused_as_in_pytorch(write, finish):
    w = nn.Parameter(-torch.ones(2, 2))
    captured = finish(func.grad(lambda x: (write(w), x.sum())[1]))
    passed = finish(func.vmap(lambda x, t: (write(t), x)[1], (0, None)))
    for call in lambda: write(w), lambda: captured(torch.ones(2)), lambda: passed(torch.ones(2), w):
        with pytest.raises(RuntimeError):
            call()
    assert w.equal(-torch.ones(2, 2))


def test_a_leaf_takes_writes_that_autograd_does_not_see(finish):
    def f(x):
        w.data.add_(1), w.detach()[0].add_(1), torch.no_grad()(w.mul_)(2)
        return (w * x).sum()

    w = nn.Parameter(torch.zeros(2))
    close(finish(func.grad(f))(torch.ones(2)), torch.tensor([4.0, 2.0]))


@pytest.mark.filterwarnings("ignore:plait.torch runs")
def test_the_strides_of_a_foreign_result_are_not_guessed():
    @torch.library.custom_op("plait_tests::column_major", mutates_args=())
    def column_major(x: torch.Tensor) -> torch.Tensor:
        return x.T.contiguous().T

    with pytest.raises(plait.TraceError, match="may or may not"):
        func.functionalize(with_writes(column_major))(torch.ones(2, 3))


@pytest.mark.parametrize(
    "read",
    [
        lambda x: x.as_strided((2, 2), (1, 2), 5),
        lambda x: x[1:].as_strided((3,), (2,), x.storage_offset() + 1),
        lambda x: torch.as_strided_scatter(x, x[:2].exp(), (2,), (3,), 6),
        lambda x: x.as_strided((3,), (2,)),
    ],
)
def test_an_offset_counts_from_the_start_of_the_storage(read, finish):
    numbers = torch.randn(14)
    transformed = finish(func.grad_and_value(lambda x: read(x).sin().sum()))
    for start in (0, 2, 3):
        x = numbers[start : start + 10]
        steps = 1e-6 * torch.eye(14)[start : start + 10]
        at = lambda moved: read(moved[start : start + 10]).sin().sum()  # noqa: B023
        differences = torch.stack([(at(numbers + step) - at(numbers - step)) / 2e-6 for step in steps])
        torch.testing.assert_close(transformed(x), (differences, at(numbers)))


def test_compile_follows_the_layout_that_as_strided_reads():
    first_two = lambda x: x.as_strided((2,), (1,)) * 1
    compiled, x = func.compile(first_two), torch.randn(3, 3)
    for each in (x, x.T):
        torch.testing.assert_close(compiled(each), first_two(each))
    native, numbers = plait.compile(lambda x: x.as_strided((2,), (1,), 3) * 1), plait.arange(9)
    assert [native(numbers[start : start + 5]).tolist() for start in (0, 2)] == [[3, 4], [3, 4]]


def test_only_a_function_that_reads_offsets_is_traced_for_each():
    compiled = func.compile(torch.sin)
    for row in torch.randn(3, 4):
        compiled(row)
    assert compiled.cache_size == 1
