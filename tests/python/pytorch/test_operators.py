"""How PyTorch's less common operators are served, and what the operator table cannot show."""

import warnings

import pytest
import torch
from torch.testing import assert_close

import plait
import plait.torch as func


@pytest.fixture(autouse=True)
def _no_host_callbacks():
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "plait.torch runs")
        yield


def autograd(function, x):
    x = x.clone().requires_grad_()
    return torch.autograd.grad(function(x), x)[0]


def foreach(x):
    halves = [half.clone() for half in x.chunk(2)]
    torch._foreach_mul_(halves, [2.0, -3.0])
    torch._foreach_addcmul_(halves, torch._foreach_sin(x.chunk(2)), torch._foreach_exp(x.chunk(2)), 0.1)
    return torch.stack(torch._foreach_norm(halves))


def resized(x):
    y = x.detach().clone()
    return x[:6] * y.resize_(2, 3).flatten()


LONG_TAIL = {
    "foreach": foreach,
    "stft": lambda x: torch.stft(x, 4, 2, window=torch.hamming_window(4), normalized=True, return_complex=True).abs(),
    "istft": lambda x: torch.istft(torch.view_as_complex(x.view(3, 2, 2)), 4, 2, window=torch.kaiser_window(4)),
    "combinations": torch.combinations,
    "tensorinv": lambda x: torch.linalg.tensorinv(x[:4].view(2, 2), 1),
    "corrcoef": lambda x: torch.corrcoef(x.view(3, 4)),
    "as_strided_scatter": lambda x: torch.as_strided_scatter(x.detach(), x[:4].view(2, 2).exp(), (2, 2), (1, 3), 2),
    "select_copy": lambda x: torch.select_copy(x.view(3, 4), 1, 2),
    "conv_tbc": lambda x: torch.conv_tbc(x.view(3, 2, 2), x[:8].view(2, 2, 2), x[:2]),
    "resize_": resized,
    "exponent_bits": lambda x: x * (x.detach().view(torch.int64) >> 52 & 7),
}


@pytest.mark.parametrize("name", LONG_TAIL)
def test_per_example_gradients_need_no_callback(name, finish):
    loss, xs = lambda x: LONG_TAIL[name](x).sin().sum(), torch.randn(2, 12)
    assert_close(finish(func.vmap(func.grad(loss)))(xs), torch.stack([autograd(loss, x) for x in xs]))


DATA_DEPENDENT = {
    "nonzero": lambda x: x[torch.nonzero(x > 0)[:, 0]],
    "mask": lambda x: x[x > 0],
    "where": lambda x: x[torch.where(x > 0)],
    "masked_select": lambda x: x.masked_select(x < 1),
    "unique": torch.unique,
    "unique of rows": lambda x: x.view(4, 2).unique(dim=0),
    "counts": lambda x: x.sum() / x.sign().unique(return_counts=True)[1],
    "unique_consecutive": lambda x: x * x.sign().unique_consecutive(return_inverse=True)[1],
    "repeat_interleave": lambda x: x.repeat_interleave((x > 0) + 1),
    "bincount": lambda x: torch.bincount((x > 0).long(), x),
}


@pytest.mark.parametrize("autocast", [False, True])
@pytest.mark.parametrize("name", DATA_DEPENDENT)
def test_shapes_that_depend_on_data(name, autocast):
    loss, (x, v), step = lambda x: DATA_DEPENDENT[name](x).sin().sum(), torch.randn(2, 8), 1e-6
    expected = (loss(x + step * v) - loss(x - step * v)) / (2 * step)
    with torch.autocast("cpu", enabled=autocast):
        gradient, tangent = func.grad(loss)(x), func.jvp(loss, (x,), (v,))[1]
    assert_close((gradient @ v, tangent), (expected, expected))


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("stable", [False, True])
def test_ties_are_sorted_as_outside(descending, stable, finish):
    rows = torch.randint(5, (3, 200)).double()
    function = lambda x: (*x.sort(stable=stable, descending=descending), x.argsort(-1), *x.mode())
    assert_close(finish(func.vmap(function))(rows), function(rows))


def test_plaits_own_sort_is_stable():
    rows = torch.randint(5, (200,)).double()
    assert plait.argsort(plait.from_dlpack(rows)).tolist() == rows.argsort(stable=True).tolist()


VECTORS = {
    "eig": lambda a: torch.linalg.eig(a)[1],
    "eigh": lambda a: torch.linalg.eigh(a + a.mH)[1],
    "svd, left": lambda a: torch.linalg.svd(a)[0],
    "svd, right": lambda a: torch.linalg.svd(a)[2],
}


@pytest.mark.parametrize("name", VECTORS)
def test_a_loss_that_depends_on_a_phase_has_no_gradient(name, finish):
    matrices = torch.randn(2, 3, 3, dtype=torch.complex128)
    by_phase, by_magnitude = lambda a: VECTORS[name](a).imag.sum(), lambda a: VECTORS[name](a).abs().sum()
    with pytest.raises(RuntimeError, match="ill-defined"):
        autograd(by_phase, matrices[0])
    with pytest.raises(RuntimeError, match="phase"):
        finish(func.vmap(func.grad(by_phase)))(matrices)
    assert_close(finish(func.grad(by_magnitude))(matrices[0]), autograd(by_magnitude, matrices[0]))


def test_a_library_operator_runs_in_pytorch_with_its_derivative(finish, request):
    name = f"square_{request.node.callspec.id}"

    @torch.library.custom_op(f"plait_tests::{name}", mutates_args=())
    def square(z: torch.Tensor) -> torch.Tensor:
        return z * z.conj()

    square.register_autograd(
        lambda ctx, gradient: 2 * gradient.real * ctx.saved_tensors[0],
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )
    zs, vs = torch.randn(2, 4, 3, dtype=torch.complex128)
    with pytest.warns(UserWarning, match=f"plait_tests.{name}") as caught:
        gradients = finish(func.vmap(func.grad(lambda z: square(z).real.sum())))(zs)
        values, tangents = finish(lambda z, v: func.jvp(square, (z,), (v,)))(zs, vs)
    assert [each.filename for each in caught if name in str(each.message)] == [__file__]
    assert_close((gradients, values, tangents), (2 * zs, zs * zs.conj(), 2 * (zs.conj() * vs).real + 0j))


def test_a_missing_dtype_is_named():
    with pytest.raises(plait.TypeError, match=r"no dtype for torch\.complex32"):
        func.vmap(torch.Tensor.chalf)(torch.ones(2))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("other", [torch.float32, torch.int64])
@pytest.mark.parametrize(
    "product",
    [
        lambda x, w: w @ x[0],
        lambda x, w: x @ w,
        lambda x, w: x[0].dot(w[0]),
        lambda x, w: torch.addmm(w, x, w),
        lambda x, w: torch.nn.functional.linear(x, w),
        lambda x, w: torch.nn.functional.linear(x, w, w[0]),
        lambda x, w: torch.nn.functional.conv1d(x, w[None]),
        lambda x, w: torch.linalg.solve(x, w),
    ],
)
def test_a_product_of_two_dtypes_is_refused_as_in_pytorch(product, other):
    xs, w = torch.randn(2, 3, 3), torch.ones(3, 3, dtype=other)
    with pytest.raises(RuntimeError):
        product(xs[0], w)
    with pytest.raises(RuntimeError, match="dtype"):
        func.vmap(product, (0, None))(xs, w)
