"""Points where derivative formulas tend to break, and code that a tracer tends to get wrong."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._pytree import tree_leaves

import plait.torch as func

from .oracles import close, detached_parameters, jacobian, loop, network, parameter_gradients


def differences(f, x, step=1e-6):
    """Central ones, in the shape of a Jacobian."""
    columns = [(f(x + h) - f(x - h)) / (2 * step) for h in step * torch.eye(x.numel()).view(-1, *x.shape)]
    return torch.stack(columns, -1).view(columns[0].shape + x.shape)


def ramp(*shape):
    return torch.arange(math.prod(shape)).view(shape).add(0.5).sin().double()


def masked(x, count):
    """With -inf in its first `count` entries."""
    return x + torch.where(torch.arange(len(x)) < count, -math.inf, 0).view(-1, *[1] * (x.ndim - 1))


def attention(x, **options):
    return F.scaled_dot_product_attention(*[x[None, None]] * 3, **options)


SINGULAR = [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
POINT = [[0.3, -0.7], [0.6, 0.1]]
# Each is smooth at its point.
FUNCTIONS = {
    "det of rank 2": (torch.det, SINGULAR),
    "det of rank 1": (torch.det, [[1, -1, 2], [2, -2, 4], [3, -3, 6]]),
    "det of zeros": (torch.det, [[0, 0], [0, 0]]),
    "det of the identity": (torch.det, [[1, 0, 0], [0, 1, 0], [0, 0, 1]]),
    "prod with zeros": (lambda x: x.prod(1), [[0, 5, 0], [0, 2, 3]]),
    "cumprod with zeros": (lambda x: x.cumprod(0), [0, 2, 0, 3]),
    "powers of zero": (lambda x: x ** torch.arange(4.0), [0]),
    "logsumexp of a masked row": (lambda x: masked(x, 1).logsumexp(1).logsumexp(0), POINT),
    "logcumsumexp of masked entries": (lambda x: masked(x, 2).logcumsumexp(0)[2:], [1, 2, 3, 4]),
    "entropy with a masked class": (
        lambda x: torch.distributions.Categorical(logits=masked(x, 1)).entropy(),
        [1, 2, 3],
    ),
    "attention with a masked row": (lambda x: attention(x, attn_mask=torch.tensor([[False], [True]])), POINT),
    "causal attention": (lambda x: attention(x, is_causal=True), POINT),
    "discarded root": (lambda x: torch.where(x > 1, x.sqrt(), x**3), [-3, 0, 4]),
    "discarded overflow": (lambda x: torch.where(x > 20, x, x.exp().log1p()), [750, 1]),
    "discarded logarithm": (lambda x: x.log().masked_fill(x < 0, 0), [-1, 2]),
    "logistic losses at zero": (lambda x: F.logsigmoid(x) + F.binary_cross_entropy_with_logits(x, x * 0 + 1), [0]),
    "layer norm": (lambda x: F.layer_norm(x.flatten(), (4,)), POINT),
    "group norm": (lambda x: F.group_norm(x[None], 1), POINT),
    "batch norm": (lambda x: F.batch_norm(x.view(4, 1), None, None, training=True), POINT),
    "grid sample": (lambda x: F.grid_sample(ramp(1, 2, 3, 3), x[None, None], align_corners=True), POINT),
    "distances to itself": (lambda x: torch.cdist(x, x).square().neg().exp(), POINT),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_first_and_second_derivatives_equal_differences_in_every_mode(name):
    f, point = FUNCTIONS[name]
    x, modes = torch.tensor(point, dtype=torch.float64), (func.jacrev, func.jacfwd)
    for mode in modes:
        close(mode(f)(x), differences(f, x), atol=1e-6)
    second = differences(lambda y: differences(f, y, 2e-4), x, 2e-4)
    for outer, inner in itertools.product(modes, modes):
        close(outer(inner(f))(x), second, atol=1e-5)


def test_the_gradient_of_a_laplacian_through_layer_norm():
    def laplacian(w, normalize, hessian):
        return hessian(lambda p: normalize(w @ p) @ ramp(4))(ramp(2)).trace()

    written_out = lambda y: (y - y.mean()) / (y.var(correction=0) + 1e-5).sqrt()
    by_autograd = lambda f: lambda x: torch.autograd.functional.hessian(f, x, create_graph=True)
    w = torch.randn(4, 2)
    want = jacobian(lambda m: laplacian(m, written_out, by_autograd), w)
    close(func.grad(laplacian)(w, lambda y: F.layer_norm(y, (4,)), func.hessian), want)


def test_nested_derivatives_by_one_tensor_stay_apart():
    x = torch.tensor(3.0)
    for outer, inner in itertools.product((func.grad, func.jacfwd), repeat=2):
        assert outer(lambda a, inner=inner: a * inner(lambda b: a * b * b)(a))(x) == 54
    assert func.grad(lambda a, b: a * b * b)(x, x) == 9


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_numbers_and_0d_tensors_do_not_widen_a_derivative(dtype):
    f = lambda s: torch.stack([0.25 * s[1], s[0] + 1.5, torch.where(s[0] > 0, s[1], 0.0), (s * torch.tensor(3.0))[0]])
    want = torch.tensor([[0, 0.25], [1, 0], [0, 1], [3, 0]], dtype=dtype)
    close([mode(f)(torch.ones(2, dtype=dtype)) for mode in (func.jacfwd, func.jacrev)], [want, want])


@pytest.mark.parametrize("size", [1, 2])
def test_an_example_does_not_see_the_batch(size):
    f = lambda m, s: m.squeeze().float() * len(m) + torch.ones(2, dtype=torch.float32) * s
    m, s = torch.randn(2, size, 1), torch.randn(size)
    torch.testing.assert_close(func.vmap(f, (1, 0))(m, s), loop(f, m.unbind(1), s))


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Sequential(nn.Conv2d(1, 2, 2), nn.GroupNorm(1, 2), nn.MaxPool2d(2)), (1, 1, 4, 4)),
        (lambda: nn.GRU(2, 2), (3, 2)),
        (lambda: nn.TransformerEncoderLayer(4, 2, 4, 0.0), (3, 1, 4)),
    ],
)
def test_an_empty_batch_has_empty_gradients(make, shape, finish):
    net = make()
    f = func.vmap(func.grad(lambda p, x: tree_leaves(func.functional_call(net, p, x))[0].sum()), (None, 0))
    parameters = detached_parameters(net)
    close(finish(f)(parameters, torch.ones(0, *shape)), {name: p[None][:0] for name, p in parameters.items()})


def test_chunks_need_not_divide_the_batch_or_the_rows():
    net, xs = network(2, 3), torch.randn(5, 2)
    rows = func.jacrev(lambda p, x: func.functional_call(net, p, x), chunk_size=2)
    want = loop(lambda x: loop(lambda i: parameter_gradients(net, net(x)[i]), range(3)), xs)
    close(func.vmap(rows, (None, 0), chunk_size=2)(detached_parameters(net), xs), want)


def test_an_ensemble_of_embedding_bags():
    bags, ids = [nn.EmbeddingBag(7, 3) for _ in range(3)], torch.randint(7, (2, 4))
    got = func.vmap(lambda p: func.functional_call(bags[0], p, ids))(func.stack_module_state(bags)[0])
    close(got, loop(lambda bag: bag.weight[ids].mean(1), bags))


def test_python_branches_are_taken_afresh_on_each_call():
    def f(t):
        if t < 0:
            return t * t.item()
        while t < 10:
            t = 3 * t
        return t

    assert loop(func.grad(f), torch.tensor([-2.0, 1, 4, -5, 11])).tolist() == [-2, 27, 3, -5, 1]


@pytest.mark.parametrize(
    "function",
    [
        lambda t: t[t > 0],
        torch.unique,
        lambda t: torch.zeros((t > 0).sum()),
        lambda t: max(t[0], t[1]),
        lambda t: t * math.sin(t[0]),
        lambda t: torch.from_numpy(t.numpy()),
        lambda t: t.clone().apply_(abs),
        lambda t: t.clone().map_(t, max),
    ],
)
def test_what_needs_one_examples_values_raises(function):
    with pytest.raises(RuntimeError):
        func.vmap(function)(torch.tensor([[1.0, -1.0], [2.0, 2.0]]))


def test_results_share_no_memory_that_they_should_not(finish):
    x = torch.randn(3)
    f = finish(
        lambda t: (*func.grad(lambda a, b: (a + b).sum(), (0, 1))(t, t), *func.vmap(lambda a: (a * 1, a * 1))(t))
    )
    for _ in range(2):
        first, second, third, fourth = f(x)
        first.zero_(), third.zero_()
        close((second, fourth), (torch.ones(3), x))
        assert x.all()


def filling(x):
    table, running = x.new_zeros(3, 3), torch.empty(3)
    table.diagonal().copy_(x)
    table[[0, 0], [1, 2]] = x[:2]
    table[table > 0.5] = 1
    for i in range(3):
        running[i] = x[i] * (running[i - 1].clone() if i else 1)
    return table.sin().sum() + running @ torch.zeros(3).scatter_(0, x.argmax()[None], 1.0)


def hooks_around_a_write(x):
    y = x * 2
    y.register_hook(lambda g: g * 3)
    y.mul_(5).register_hook(lambda g: g + 1)
    return y.sin().sum()


def pytorchs_own_branch(x):
    return torch.cond(x.sum() > 0, lambda t: t.sin().sum(), lambda t: t.cos().sum(), (x,))


@pytest.mark.parametrize("function", [filling, hooks_around_a_write])
def test_gradients_match_autograd(function, finish):
    xs = torch.randn(2, 3)
    close(finish(func.vmap(func.grad(function)))(xs), loop(lambda x: jacobian(function, x), xs))


def test_pytorchs_own_branch(finish, monkeypatch):
    monkeypatch.setattr(torch.distributions.Distribution, "_validate_args", True)  # Dynamo turns it off for good.
    xs = torch.tensor([[1.0, 2.0], [-1.0, -2.0]])
    close(finish(func.vmap(func.grad(pytorchs_own_branch)))(xs), torch.stack([xs[0].cos(), -xs[1].sin()]))
