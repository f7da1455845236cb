"""Per-example gradients stay factored however they are spelled, and their norms stay accurate."""

from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from torch.utils import _pytree as pytree

import plait.torch as func

from .support import check, layers, mlp, normal, spellings, work

EXAMPLES, WIDTHS = 40, (96, 80, 56, 5)


def per_example(transforms, params, xs, model=mlp):
    def loss(params, x):
        return model(params, x).logsumexp(-1).sum()

    return pytree.tree_leaves(transforms.vmap(transforms.grad(loss), (None, 0))(params, xs))


def flat(gradients):
    return torch.cat([g.flatten(1) for g in gradients], 1)


def rows(factors, g):
    return factors.reshape(-1, *[1] * (g.dim() - 1))


def norms(gradients):
    return sum(g.square().flatten(1).sum(1) for g in gradients).sqrt()


def assert_factored(build):
    done = check(build, layers(*WIDTHS), normal(EXAMPLES, WIDTHS[0]))
    weights = sum(p * q + q for p, q in pairwise(WIDTHS))
    assert done.largest <= weights
    assert done.multiply_adds <= 4.5 * EXAMPLES * weights


@spellings(
    square=norms,
    product=lambda gs: sum((g * g).sum(tuple(range(1, g.dim()))) for g in gs),
    power=lambda gs: sum((g.flatten(1) ** 2).mean(-1) for g in gs),
    absolute=lambda gs: sum(g.abs().pow(2.0).flatten(1).sum(1) for g in gs),
    axis_by_axis=lambda gs: (gs[0] ** 2).sum(-1).sum(-1),
    norm_of_norms=lambda gs: torch.stack([g.flatten(1).norm(2, dim=1) for g in gs], 1).norm(dim=1),
    matrix_norm=lambda gs: torch.linalg.matrix_norm(gs[2]),
    einsum=lambda gs: sum(torch.einsum("b...,b...->b", g, g) for g in gs),
    bmm=lambda gs: sum(g.flatten(1)[:, None] @ g.flatten(1)[:, :, None] for g in gs),
    concatenated=lambda gs: torch.linalg.vector_norm(flat(gs), dim=1),
    scaled=lambda gs: norms([g / 8 for g in gs]),
    manhattan=lambda gs: sum(g.abs().flatten(1).sum(1) for g in gs),
    row_norms=lambda gs: gs[0].norm(dim=2),
    second_moment=lambda gs: [(g**2).mean(0) for g in gs],
    variance=lambda gs: [g.var(0) for g in gs],
    mean=lambda gs: [g.mean(0) for g in gs],
    inner_products=lambda gs: flat(gs) @ flat(gs).T,
    inner_products_by_broadcast=lambda gs: (gs[0][:, None] * gs[0][None]).sum((2, 3)),
    train_against_test=lambda gs: flat(gs)[:30] @ flat(gs)[30:].T,
    cosines=lambda gs: F.normalize(flat(gs)) @ F.normalize(flat(gs)).T,
    cosine_to_mean=lambda gs: F.cosine_similarity(flat(gs), flat(gs).mean(0, keepdim=True)),
    widened=lambda gs: sum(g.double().square().flatten(1).sum(1) for g in gs),
    fourth_moment=lambda gs: [(g**4).mean(0) for g in gs],
    preconditioned=lambda gs: (gs[0].square() / (gs[0].square().mean(0) + 1e-3)).sum((1, 2)),
    microbatches=lambda gs: norms([g.unflatten(0, (-1, 2)).mean(1) for g in gs]),
    split_again=lambda gs: [part.sum(0) for part in F.normalize(flat(gs)).split([g[0].numel() for g in gs], 1)],
    fisher_product=lambda gs: flat(gs).T @ (flat(gs) @ flat(gs).sum(0)),
)
def test_statistics_of_gradients_stay_factored(spelling):
    assert_factored(lambda transforms: lambda params, xs: spelling(per_example(transforms, params, xs)))


@spellings(
    einsum=lambda g, norm: torch.einsum("b,b...->...", (1 / norm).clamp(max=1), g),
    tensordot=lambda g, norm: torch.tensordot((1 / norm).clamp(max=1), g, 1),
    matmul=lambda g, norm: (1 / norm).clamp(max=1) @ g.flatten(1),
    broadcast=lambda g, norm: (g * rows((1 / norm).clamp(max=1), g)).sum(0),
    quotient=lambda g, norm: (g / rows(norm.clamp(min=1), g)).mean(0),
    where=lambda g, norm: torch.where(rows(norm > 3, g), g / rows(norm, g) * 3, g).sum(0),
    dropped=lambda g, norm: torch.where(rows(norm < 3, g), g, 0).sum(0),
)
def test_weighted_sums_stay_factored(spelling):
    def build(transforms):
        def step(params, xs):
            gradients = per_example(transforms, params, xs)
            norm = norms(gradients)
            return [spelling(g, norm) for g in gradients]

        return step

    assert_factored(build)


def test_clipping_inside_the_vmap_stays_factored():
    def build(transforms):
        def clipped(params, x):
            gradients = pytree.tree_leaves(transforms.grad(lambda p: mlp(p, x).square().sum())(params))
            norm = torch.cat([g.ravel() for g in gradients]).norm()
            return [g * torch.clamp(1 / norm, max=1) for g in gradients]

        return lambda params, xs: [g.sum(0) for g in transforms.vmap(clipped, (None, 0))(params, xs)]

    assert_factored(build)


def from_vector(vector, like):
    leaves, structure = pytree.tree_flatten(like)
    parts = vector.split([leaf.numel() for leaf in leaves])
    return pytree.tree_unflatten([part.view_as(leaf) for part, leaf in zip(parts, leaves, strict=True)], structure)


def to_vector(params):
    return torch.cat([leaf.ravel() for leaf in pytree.tree_leaves(params)])


@spellings(
    losses=lambda t, params, xs: pytree.tree_leaves(
        t.jacrev(lambda p: F.cross_entropy(mlp(p, xs, F.relu), xs[:, :5].argmax(1), reduction="none"))(params)
    ),
    one_vector=lambda t, params, xs: [t.jacrev(lambda v: mlp(from_vector(v, params), xs)[:, 0])(to_vector(params))],
)
def test_a_jacobian_over_a_batch_is_taken_example_by_example(spelling):
    assert_factored(lambda transforms: lambda params, xs: norms(spelling(transforms, params, xs)))


def test_a_jacobian_over_a_batch_of_images_is_taken_image_by_image():
    def scores(params, images):
        for weight in params:
            images = F.max_pool2d(F.conv2d(images, weight, padding=1).relu(), 2)
        return images.flatten(1) @ torch.linspace(0, 1, 32, dtype=images.dtype)

    args = [normal(8, 3, 3, 3), normal(8, 8, 3, 3)], normal(20, 3, 8, 8)
    done = check(lambda transforms: transforms.jacrev(scores), *args)
    assert done.multiply_adds <= 3 * work(scores, *args).multiply_adds


def test_only_the_token_that_is_read_goes_through_the_last_layer():
    def classified(params, x):
        return mlp(params, F.layer_norm(x, x.shape[1:]), lambda z: F.layer_norm(z.relu(), z.shape[1:]))[0]

    done = check(lambda transforms: clipped_sum(transforms, classified), layers(*WIDTHS), normal(8, 12, WIDTHS[0]))
    assert done.multiply_adds <= 3 * 8 * sum(p * q for p, q in pairwise(WIDTHS))


def test_a_gradient_of_gradient_norms_stays_factored():
    def build(transforms):
        return transforms.grad(lambda params, xs: norms(per_example(transforms, params, xs)).mean())

    assert check(build, layers(*WIDTHS), normal(EXAMPLES, WIDTHS[0])).largest <= WIDTHS[0] * WIDTHS[1]


def clipped_sum(transforms, model):
    def step(params, xs):
        gradients = per_example(transforms, params, xs, model)
        factors = (1 / norms(gradients)).clamp(max=1)
        return [torch.einsum("b,b...->...", factors, g) for g in gradients]

    return step


@spellings(
    sequence=mlp,
    shared_weight=lambda params, x: mlp(params[:1] * 3, x[0]),
    recurrent=lambda params, x: mlp(params[:1] * 12, x[0]),
    convolution=lambda params, x: F.conv1d(x.T.reshape(1, 64, -1)[..., :6], params[0][0].reshape(256, 64, 4)).tanh(),
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_short_sums_of_outer_products_take_the_gram_form(spelling, dtype):
    args = pytree.tree_map(lambda x: x.to(dtype), (layers(256, 256, 8), normal(16, 4, 256)))
    done = check(lambda transforms: clipped_sum(transforms, spelling), *args)
    assert done.largest <= 256 * 256


@pytest.mark.parametrize("steps", [2, 5, 7, 10, 16])
def test_an_lstm_takes_the_gram_form(steps):
    def recurrence(weight, xs):
        state = cell = xs[0]
        for x in xs:
            keep, write, value, read = F.linear(state + x, weight).chunk(4)
            cell = keep.sigmoid() * cell + write.sigmoid() * value.tanh()
            state = read.sigmoid() * cell.tanh()
        return state

    weight = normal(512, 128) / 11
    done = check(lambda transforms: clipped_sum(transforms, recurrence), weight, normal(16, steps, 128))
    assert done.largest <= 2 * weight.numel()


def test_long_sequences_are_expanded():
    done = check(lambda transforms: clipped_sum(transforms, mlp), layers(16, 16), normal(8, 200, 16))
    assert done.multiply_adds < 2.1 * 8 * 200 * 16 * 16


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@spellings(
    embedding=lambda table, tokens: F.embedding(tokens, table).sin(), indexing=lambda table, tokens: table[tokens].sin()
)
def test_an_embedding_gradient_stays_sparse(spelling, dtype):
    tokens = (normal(16, 12) * 3).long() % 500
    done = check(lambda transforms: clipped_sum(transforms, spelling), normal(500, 24).to(dtype), tokens)
    assert done.largest <= 500 * 24


def clipping(transforms, layer):
    """Each example's norm, and the clipped sum, for a loss that is linear in the outputs of `layer`."""

    def step(weight, xs, ys):
        gradients = transforms.vmap(transforms.grad(lambda w, x, y: (layer(w, x) * y).sum()), (None, 0, 0))(
            weight, xs, ys
        )
        norm = norms([gradients])
        return norm, torch.einsum("b,b...->...", (1 / norm).clamp(max=1), gradients)

    return step


def dense(weight, x):
    return F.linear(x, weight)


def tied(weight, x):
    return torch.stack([F.linear(row, weight) for row in x])


def convolved(weight, x):
    return F.conv1d(x.reshape(1, -1), weight[:, None], stride=x.shape[1]).T


SIGNS = torch.tensor([1.0, -1.0, 0.5, -0.5])[:, None]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@spellings(dense=dense, tied=tied, convolved=convolved)
def test_cancelling_rows_do_not_break_the_clipping_bound(spelling, dtype):
    weight, eps = torch.zeros(200, 256, dtype=dtype), torch.finfo(dtype).eps
    compiled = func.compile(clipping(func, spelling))
    # Only the first example has a gradient, so the sum is its clipped gradient.
    ys = 1e3 / eps * normal(8, 1, 200).to(dtype) * SIGNS * (torch.arange(8) == 0)[:, None, None]
    for gap in 1, 0.3, 0.1, 1e-2, 1e-3, eps**0.5, 100 * eps, eps, 0:
        xs = normal(8, 1, 256).to(dtype) + gap * normal(8, 4, 256).to(dtype)
        norm, total = compiled(weight, xs, ys)
        assert total.double().norm() <= 1 + 200 * eps
        # Rows that are nearly equal subtract without rounding.
        differences = (xs[0, 0::2] - xs[0, 1::2]).double()
        exact = (ys[0, 0::2].double().T @ differences).norm()
        assert abs(norm[0] - exact) <= 200 * eps * exact + 4 * eps * ys[0].norm() * xs[0, 0].norm()
    assert work(clipping(func, spelling), weight, xs, ys).largest <= weight.numel()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@spellings(
    dense=(dense, normal(8, 4, 256)),
    once=(lambda table, tokens: table[tokens], torch.arange(32).reshape(8, 4)),
    twice=(
        lambda table, tokens: torch.cat([table[tokens[::2]], table[tokens[1::2]]])[[0, 2, 1, 3]],
        torch.arange(32).reshape(8, 4),
    ),
)
def test_an_example_that_cancels_leaves_the_others_alone(spelling, dtype):
    layer, xs = spelling
    xs = xs.to(dtype, copy=True) if xs.is_floating_point() else xs.clone()
    weight = torch.zeros(256, 256, dtype=dtype)
    ys = normal(8, 4, 256).to(dtype)
    # With powers of two the direct sum is exactly zero.
    xs[3], ys[3] = 1, 2.0**50 * SIGNS
    torch.testing.assert_close(
        func.compile(clipping(func, layer))(weight, xs, ys), clipping(torch.func, layer)(weight, xs, ys)
    )
    assert work(clipping(func, layer), weight, xs, ys).largest <= weight.numel()


def test_a_sum_is_weighted_as_it_was_rounded_for_its_weight():
    def step(weight, xs, ys):
        gradients = func.vmap(func.grad(lambda w, x, y: (dense(w, x) * y).sum()), (None, 0, 0))(weight, xs, ys)
        return torch.einsum("b,bij->ij", 1 / gradients.abs().amax((1, 2)).clamp(min=1), gradients)

    xs = normal(8, 1, 256) + 1e-7 * normal(8, 2, 256)
    ys = 1e9 * normal(8, 1, 200) * SIGNS[:2] * (torch.arange(8) == 0)[:, None, None]
    assert func.compile(step)(torch.zeros(200, 256), xs, ys).abs().max() <= 1 + 1e-6


@pytest.mark.parametrize("rows", [1, 4])
@pytest.mark.parametrize(("dtype", "scale"), [(torch.float32, 1e24), (torch.float64, 1e170)])
def test_factors_that_overflow_apart_are_multiplied_first(dtype, scale, rows):
    weight, xs, ys = (x.to(dtype) for x in (torch.zeros(200, 256), normal(8, rows, 256), normal(8, rows, 200)))
    compiled = func.compile(clipping(func, dense))
    for factor in scale, 1 / scale, 1:
        args = weight, xs * factor, ys / factor
        torch.testing.assert_close(compiled(*args), clipping(torch.func, dense)(*args))


def test_a_shortcut_in_a_loop_is_checked():
    def step(weight, xs, ys):
        def add(total, batch):
            norm, clipped = clipping(func, dense)(weight, *batch)
            return total + clipped, norm

        return func.scan(add, torch.zeros_like(weight), (xs, ys))

    weight, xs, ys = torch.zeros(200, 256), normal(3, 8, 4, 256), normal(3, 8, 4, 200)
    xs[1, 3], ys[1, 3] = 1, 2.0**50 * SIGNS
    norm, total = clipping(torch.func, dense)(weight, xs.flatten(0, 1), ys.flatten(0, 1))
    torch.testing.assert_close(func.compile(step)(weight, xs, ys), (total, norm.reshape(3, 8)))
    assert "sums cancel" in func.explain(step, weight, xs, ys)


def test_a_variance_far_below_the_mean_is_accurate():
    def variances(transforms):
        return lambda params, xs: [g.var(0) for g in per_example(transforms, params, xs)]

    params, xs = layers(*WIDTHS), normal(1, WIDTHS[0]) + 1e-3 * normal(EXAMPLES, WIDTHS[0])
    for ours, theirs in zip(func.compile(variances(func))(params, xs), variances(torch.func)(params, xs), strict=True):
        assert (ours - theirs).norm() <= 1e-3 * theirs.norm()


@spellings(
    einsum=lambda j: torch.einsum("naf,mbf->nmab", j, j),
    trace=lambda j: torch.einsum("naf,maf->nm", j, j),
    matmul=lambda j: j.flatten(0, 1) @ j.flatten(0, 1).T,
    diagonal=lambda j: j @ j.mT,
)
def test_a_tangent_kernel_stays_factored(spelling):
    def build(transforms):
        def kernel(params, xs):
            jacobians = pytree.tree_leaves(transforms.vmap(transforms.jacrev(mlp), (None, 0))(params, xs))
            return spelling(torch.cat([j.flatten(2) for j in jacobians], 2))

        return kernel

    assert check(build, layers(*WIDTHS), normal(20, WIDTHS[0])).largest <= 2 * (20 * WIDTHS[-1]) ** 2


def test_a_chain_of_products_is_reordered():
    done = check(
        lambda _: lambda a, b, c, x: a @ b @ c @ x, normal(90, 100), normal(100, 110), normal(110, 120), normal(120)
    )
    assert done.multiply_adds == 90 * 100 + 100 * 110 + 110 * 120


@pytest.mark.parametrize(("inputs", "outputs"), [(4, 32), (32, 4)])
@pytest.mark.parametrize("mode", ["jacrev", "jacfwd"])
def test_a_jacobian_is_multiplied_out_from_its_narrow_end(mode, inputs, outputs):
    def build(transforms):
        return transforms.vmap(getattr(transforms, mode)(mlp, 1), (None, 0))

    done = check(build, layers(inputs, 64, 64, 64, outputs), normal(256, inputs))
    assert done.multiply_adds <= 1.3 * 256 * 5 * (2 * 64 + 32) * 64


@spellings(
    trace=lambda a, b: torch.trace(a @ b),
    diagonal=lambda a, b: torch.tanh(a @ b).diagonal(),
    row=lambda a, b: torch.exp(a @ b / 10)[3],
    total=lambda a, b: (a @ b).sum(),
)
def test_only_the_entries_that_are_used_are_computed(spelling):
    assert check(lambda _: spelling, normal(100, 120), normal(120, 100)).multiply_adds <= 2 * 100 * 120
