"""Random draws, and functions that seed, save or restore PyTorch's generator."""

import warnings

import pytest
import torch
import torch.nn.functional as F
from torch.utils._pytree import tree_leaves

import plait
import plait.torch as func

from .oracles import close, jacobian


def test_a_seed_inside_gives_pytorchs_numbers_and_leaves_its_state(finish):
    def f(x):
        torch.manual_seed(3)
        return F.dropout(x, 0.5) + torch.randn(16)

    x, transformed = torch.randn(16), finish(func.functionalize(f))
    want = f(x), torch.rand(2)
    for seed in 3, 4, 3:
        torch.manual_seed(seed)
        close((transformed(x), torch.rand(2)), want)


def test_a_seed_inside_restarts_draws_that_differ_by_example(finish):
    def f(x):
        free = torch.rand(4)
        first, second = (torch.manual_seed(3) and torch.rand(4) for _ in range(2))
        return free, first, second, torch.rand(4)

    transformed = finish(func.vmap(f, randomness="different"))
    calls = [torch.manual_seed(seed) and transformed(torch.ones(2)) for seed in (0, 1, 0)]
    free, first, second, third = calls[0]
    assert first.equal(second) and len(torch.cat([free, first, third]).unique()) == 24
    close(calls[1][1:], calls[0][1:])
    close(calls[2], calls[0])
    assert not calls[1][0].equal(free)


def test_a_forked_generator_leaves_the_other_draws_fresh(finish):
    def f(x):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            fixed = torch.rand(8)
        return fixed, torch.rand(8)

    want, transformed = torch.manual_seed(0) and torch.rand(8), finish(func.functionalize(f))
    (a, b), (c, d) = transformed(torch.ones(())), transformed(torch.ones(()))
    assert a.equal(want) and c.equal(want) and not b.equal(d)
    assert torch.initial_seed() == 0


def test_a_restored_state_repeats_a_draw(finish):
    def f(x):
        state = torch.get_rng_state()
        first = F.dropout(x, 0.5)
        torch.set_rng_state(state)
        return first, F.dropout(x, 0.5), F.dropout(x, 0.5)

    transformed, xs = finish(func.vmap(f, randomness="different")), torch.ones(2, 64)
    first, again, other = transformed(xs)
    assert first.equal(again) and not first.equal(other) and not first.equal(transformed(xs)[0])


def test_plaits_own_seed_is_refused_where_it_would_be_lost():
    with pytest.raises(plait.TraceError, match="manual_seed"):
        plait.compile(lambda x: plait.manual_seed(0) or x + plait.rand(2))(plait.ones(2))


def on_packed(module):
    return lambda x: module(torch.nn.utils.rnn.pack_padded_sequence(x, [3, 2]))[0].data


WITH_DROPOUT = {
    "encoder": lambda: torch.nn.TransformerEncoderLayer(4, 2, 4, 0.5),
    "lstm": lambda: torch.nn.LSTM(4, 2, 3, batch_first=True, dropout=0.5, bidirectional=True),
    "packed gru": lambda: on_packed(torch.nn.GRU(4, 2, 2, dropout=0.5)),
}


@pytest.mark.parametrize("name", WITH_DROPOUT)
def test_dropout_inside_a_layer_has_pytorchs_numbers(name):
    module, x = WITH_DROPOUT[name](), torch.randn(3, 2, 4)
    f = lambda t: sum(y.sin().sum() for y in tree_leaves(module(t)))
    close(torch.manual_seed(1) and func.grad(f)(x), torch.manual_seed(1) and jacobian(f, x))


def test_an_unbatched_draw_is_pytorchs_own():
    x = torch.randn(8)
    f = lambda t: (F.dropout(t, 0.5) * torch.randn(8) + torch.empty(8).uniform_() * t).sum()
    torch.manual_seed(1)
    expected = [jacobian(f, x), jacobian(f, x)]
    torch.manual_seed(1)
    close([func.grad(f)(x), func.grad(f)(x)], expected)


@pytest.mark.parametrize(
    "draw",
    [
        lambda x: F.dropout(x, 0.5),
        lambda x: torch.randn(64),
        lambda x: torch.rand_like(x),
        lambda x: torch.empty(64).normal_(),
        lambda x: torch.distributions.Bernoulli(x / 2).sample(),
    ],
)
def test_the_seed_governs_draws_under_vmap(draw, finish):
    xs = torch.ones(3, 64)
    with pytest.raises(RuntimeError, match="randomness"):
        func.vmap(draw)(xs)
    for randomness, distinct in (("same", 1), ("different", 3)):
        f = finish(func.vmap(draw, randomness=randomness))
        torch.manual_seed(1)
        first, second = f(xs), f(xs)
        torch.manual_seed(1)
        assert f(xs).equal(first) and not first.equal(second)
        assert len(first.unique(dim=0)) == distinct


def test_draws_from_the_callers_generator(finish):
    generator, xs = torch.Generator(), torch.zeros(3)
    draw = lambda x: x + torch.randn((), generator=generator)
    f = finish(func.vmap(draw, randomness="different"))
    with warnings.catch_warnings(action="ignore"):
        first, second = (generator.manual_seed(0) and f(xs) for _ in range(2))
        assert first.equal(second) and len(first.unique()) == 3 and not f(xs).equal(first)
        with pytest.raises(RuntimeError, match="randomness"):
            finish(func.vmap(draw))(xs)


@pytest.mark.filterwarnings("ignore:plait.torch runs")
def test_a_foreign_draw_serves_value_and_gradient(finish):
    f = func.grad_and_value(lambda x: F.rrelu(x, training=True))
    slopes, values = finish(func.vmap(f, randomness="different"))(-torch.ones(4))
    close(slopes, -values)
    assert len(slopes.unique()) == 4


@pytest.mark.parametrize("draw", [torch.rand, torch.randn])
def test_draws_have_the_default_dtype(draw, finish):
    assert finish(func.vmap(lambda _: draw(2), randomness="different"))(torch.ones(3)).dtype == torch.float64
