"""Laplacians and Hessians take their cheap form however they are spelled, and keep their values."""

import torch
import torch.nn.functional as F

import plait.torch as func

from .support import check, layers, mlp, normal, spellings

POINTS, INPUTS, HIDDEN = 48, 4, 64
# The forward Laplacian takes one product for the value, one for each direction and one for the second order.
FORWARD_LAPLACIAN = (INPUTS + 2) * POINTS * 2 * HIDDEN**2


def second_along(transforms, f, x, v):
    return transforms.jvp(lambda x: transforms.jvp(f, (x,), (v,))[1], (x,), (v,))[1]


def eye(x):
    return torch.eye(len(x), dtype=x.dtype)


laplacians = spellings(
    trace=lambda t, f, x: torch.trace(t.hessian(f)(x)),
    diagonal=lambda t, f, x: t.hessian(f)(x).diagonal().sum(),
    einsum=lambda t, f, x: torch.einsum("ii", t.jacfwd(t.grad(f))(x)),
    masked=lambda t, f, x: (t.hessian(f)(x) * eye(x)).sum(),
    weighted=lambda t, f, x: torch.diag(t.hessian(f)(x)) @ x,
    entries=lambda t, f, x: (lambda h: sum(h[i, i] for i in range(INPUTS)))(t.hessian(f)(x)),
    block=lambda t, f, x: t.hessian(f)(x)[1:, 1:].trace(),
    reverse=lambda t, f, x: t.jacrev(t.jacrev(f))(x).trace(),
    forward=lambda t, f, x: t.jacfwd(t.jacfwd(f))(x).trace(),
    reverse_over_forward=lambda t, f, x: t.jacrev(t.jacfwd(f))(x).trace(),
    nested_grad=lambda t, f, x: sum(t.grad(lambda x, i=i: t.grad(f)(x)[i])(x)[i] for i in range(INPUTS)),
    products=lambda t, f, x: t.vmap(lambda v: t.jvp(t.grad(f), (x,), (v,))[1] @ v)(eye(x)).sum(),
    product_loop=lambda t, f, x: sum(t.jvp(t.grad(f), (x,), (eye(x)[i],))[1][i] for i in range(INPUTS)),
    directions=lambda t, f, x: t.vmap(lambda v: second_along(t, f, x, v))(eye(x)).sum(),
    builtin=lambda t, f, x: t.laplacian(f)(x) if t is func else t.hessian(f)(x).trace(),
)


def field(transforms, laplacian, model=mlp):
    return transforms.vmap(lambda params, x: laplacian(transforms, lambda x: model(params, x)[0], x), (None, 0))


def network():
    return layers(INPUTS, HIDDEN, HIDDEN, HIDDEN, 1), normal(POINTS, INPUTS)


@laplacians
def test_a_laplacian_takes_one_pass(spelling):
    assert check(lambda transforms: field(transforms, spelling), *network()).multiply_adds <= 1.1 * FORWARD_LAPLACIAN


@laplacians
def test_a_laplacian_collapses_before_an_outer_gradient(spelling):
    def build(transforms):
        return transforms.grad(lambda params, xs: field(transforms, spelling)(params, xs).square().mean())

    assert check(build, *network()).multiply_adds <= 3.3 * FORWARD_LAPLACIAN


@spellings(
    whole=lambda t, f, x: t.hessian(f)(x),
    reverse=lambda t, f, x: t.jacrev(t.jacrev(f))(x),
    total=lambda t, f, x: t.hessian(f)(x).sum(),
    column_sums=lambda t, f, x: t.hessian(f)(x).sum(0),
    weighted=lambda t, f, x: torch.trace(torch.outer(x, x).cos() @ t.hessian(f)(x)),
)
def test_a_hessian_needs_only_the_forward_tangents(spelling):
    assert check(lambda transforms: field(transforms, spelling), *network()).multiply_adds <= 1.15 * FORWARD_LAPLACIAN


def test_a_biharmonic_needs_no_fourth_derivative_whole():
    def nested(t, f, x):
        return t.hessian(lambda x: t.hessian(f)(x).trace())(x).trace()

    def whole(t, f, x):
        return torch.einsum("iijj", t.hessian(t.hessian(f))(x))

    least = check(lambda transforms: field(transforms, nested), *network()).multiply_adds
    assert least <= 1.1 * (INPUTS + 2) * FORWARD_LAPLACIAN
    assert check(lambda transforms: field(transforms, whole), *network()).multiply_adds <= 2.5 * least


def test_the_tangents_of_one_particle_stay_out_of_the_others():
    def energy(params, x):
        return mlp(params, x.reshape(-1, INPUTS)).sum(0).sin()

    params, xs = network()
    done = check(
        lambda t: field(t, lambda t, f, x: t.hessian(f)(x).trace(), energy), params, xs.reshape(-1, 8 * INPUTS)
    )
    assert done.multiply_adds <= 1.5 * FORWARD_LAPLACIAN


def residual(params, x):
    x = F.linear(x, *params[0]).tanh()
    for layer in params[1:-1]:
        x = x + F.linear(x, *layer).tanh()
    return F.linear(x, *params[-1])


def fourier_features(params, x):
    phase = F.linear(x, params[0][0][: HIDDEN // 2])
    return mlp(params[1:], torch.cat([phase.sin(), phase.cos()]))


@spellings(
    sin=lambda params, x: mlp(params, x, lambda z: torch.sin(3 * z)),
    silu=lambda params, x: mlp(params, x, F.silu),
    gelu=lambda params, x: mlp(params, x, F.gelu),
    elu=lambda params, x: mlp(params, x, F.elu),
    softplus=lambda params, x: mlp(params, x, F.softplus),
    layer_norm=lambda params, x: mlp(params, x, lambda z: F.layer_norm(z, z.shape).tanh()),
    softmax=lambda params, x: mlp(params, x, lambda z: 8 * z.softmax(0)),
    gated=lambda params, x: mlp(params, x, lambda z: z.sigmoid() * z.tanh()),
    envelope=lambda params, x: mlp(params, x).exp() * torch.exp(-x.square().sum()),
    residual=residual,
    fourier_features=fourier_features,
)
def test_a_laplacian_collapses_through(spelling):
    def build(transforms):
        return field(transforms, lambda t, f, x: t.hessian(f)(x).trace(), spelling)

    assert check(build, *network()).multiply_adds <= 1.1 * FORWARD_LAPLACIAN


def test_a_collapsed_laplacian_serves_any_number_of_points():
    def build(transforms):
        laplacians = field(transforms, lambda t, f, x: t.hessian(f)(x).trace())
        return transforms.grad(lambda params, xs: laplacians(params, xs).square().sum())

    params, xs = network()
    compiled = func.compile(build(func), dynamic_shapes=(None, {0: "n"}))
    for count in (POINTS, 5):
        torch.testing.assert_close(
            compiled(params, xs[:count]), build(torch.func)(params, xs[:count]), rtol=1e-4, atol=1e-4
        )
