"""Writes that are large enough to be computed in the caller's memory, beside eager PyTorch."""

import random

import pytest
import torch
import torch.nn.functional as F

import plait
import plait.torch

# Neither is a whole number of vectors, and the second is shared among threads.
SIDES = (67, 451)
# A call is first recorded, then examined, and then replayed.
CALLS = 4


def assign(x, index, value):
    x[index] = value


def two_updates(t, x, y, i):
    y.mul_(0.5).add_(x)
    x.sub_(y)


def swap(t, x, y, i):
    kept = x.clone()
    x.copy_(y)
    y.copy_(kept)


WRITES = {
    "add_": lambda t, x, y, i: x.add_(y, alpha=0.5),
    "from itself": lambda t, x, y, i: x.addcmul_(x, x, value=-0.01),
    "broadcast": lambda t, x, y, i: x.sub_(y[0]),
    "of another dtype": lambda t, x, y, i: x.add_(y.double()),
    "from its own row": lambda t, x, y, i: x.add_(x[0].clone()),
    "from its own transpose": lambda t, x, y, i: x.copy_(x.T + x),
    "from its own reversal": lambda t, x, y, i: x.copy_(x.flip(1) * 2),
    "from its own sum": lambda t, x, y, i: x.sub_(x.mean(1, keepdim=True)),
    "from a shifted self": lambda t, x, y, i: x[1:].copy_(x[:-1] + 1),
    "with a second result": lambda t, x, y, i: (x * 3, x.add_(y))[0],
    "with a reduction": lambda t, x, y, i: (x.amax(1), x.add_(y))[0],
    "with the old value kept": lambda t, x, y, i: (x.clone(), x.mul_(2))[0].T.contiguous(),
    "two updates": two_updates,
    "swap": swap,
    "out": lambda t, x, y, i: t.mul(y, y, out=x),
    "out is an input": lambda t, x, y, i: t.sub(y, x, out=x),
    "a flag": lambda t, x, y, i: (F if t is torch else t).leaky_relu(x, 0.5, inplace=True),
    "zero_": lambda t, x, y, i: x[2:].zero_(),
    "cumsum_": lambda t, x, y, i: x.mul_(0.01).cumsum_(0),
    "a block": lambda t, x, y, i: x[:, 2:].add_(y[:, :-2]),
    "a transposed target": lambda t, x, y, i: x.T.add_(y),
    "a transposed block": lambda t, x, y, i: x.T[1:, ::2].mul_(y.T[1:, ::2]),
    "a block from its own sum": lambda t, x, y, i: x[:, 1:].copy_(x[:, 1:].cumsum(1) / 100),
    "two halves": lambda t, x, y, i: (x[:, :33].add_(1), x[:, 33:].mul_(x[:, 32:33].sin()))[1].sum(),
    "the old value read later": lambda t, x, y, i: (x.T.clone(), x.add_(1), y.copy_(x.flip(0)))[0] @ y / 1000,
    "index_add_": lambda t, x, y, i: x.index_add_(0, i, y[:5]),
    "index_add_ of its own rows": lambda t, x, y, i: x.index_add_(0, i, x[:5] * 1),
    "rows": lambda t, x, y, i: assign(x, i[:3], y[:3]),
    "its own rows": lambda t, x, y, i: assign(x, i[:3], x[i[1:4]]),
    "columns": lambda t, x, y, i: assign(x, (slice(None), i), 2.5),
    "one row": lambda t, x, y, i: assign(x, 3, y[4]),
    "one column": lambda t, x, y, i: assign(x, (..., 3), y[4]),
    "one element": lambda t, x, y, i: assign(x, (1, -2), 7),
    "every other column": lambda t, x, y, i: assign(x, (..., slice(1, None, 2)), -1),
    "a mask": lambda t, x, y, i: assign(x, y > 0, 0),
}


def arguments(side):
    generator = torch.Generator().manual_seed(side)
    return [*(torch.randn(side, side, generator=generator) for _ in range(2)), torch.tensor([4, 0, 9, 4, 2])]


def natively(write):
    def run(*args):
        result = write(plait, *map(plait.from_dlpack, args))
        return None if result is None else torch.from_dlpack(result)

    return run


@pytest.mark.parametrize("name", WRITES)
@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
def test_a_write_gives_what_pytorch_gives(name, compiled):
    write = WRITES[name]
    run = plait.torch.compile(lambda *args: write(torch, *args)) if compiled else natively(write)
    for side in SIDES:
        got, expected = arguments(side), arguments(side)
        for _ in range(CALLS):
            torch.testing.assert_close((run(*got), got), (write(torch, *expected), expected), atol=1e-4, rtol=1e-4)


def random_program(rng):
    """Writes among three matrices, through views and from one another, and a result that reads old and new values."""
    views = [lambda x: x, lambda x: x, lambda x: x.T, lambda x: x[1:], lambda x: x[:, :-1], lambda x: x[:-1, 1:].T]
    sources = [
        lambda x, y, i: x * 1,
        lambda x, y, i: (x + y).sin().exp().tanh(),
        lambda x, y, i: x.T * y,
        lambda x, y, i: x.flip(0) - y.roll(1, 1),
        lambda x, y, i: x.softmax(1) + y.mean(0),
        lambda x, y, i: (x @ y / len(x)).sin(),
        lambda x, y, i: x.cumsum(1).sin(),
        lambda x, y, i: x[i].sum(0) * y,
        lambda x, y, i: x.index_add(0, i, y[:5]),
        lambda x, y, i: x.slice_scatter(y[:9] * 2, end=9),
    ]
    writes = [
        lambda to, value: to.copy_(value),
        lambda to, value: to.add_(value),
        lambda to, value: to.mul_(value.cos()),
    ]
    steps = [
        (*rng.choices(range(3), k=3), rng.choice(views), rng.choice(sources), rng.choice(writes), rng.random() < 0.3)
        for _ in range(rng.randint(1, 4))
    ]

    def program(matrices, i):
        kept = []
        for target, first, second, view, source, write, is_kept in steps:
            value = source(matrices[first], matrices[second], i)
            write(view(matrices[target]), view(value))
            kept += [value] * is_kept
        return kept

    return program


@pytest.mark.parametrize("seed", range(25))
def test_random_writes_give_what_pytorch_gives(seed):
    rng = random.Random(seed)
    program, side = random_program(rng), rng.choice([47, 64, 211])
    layouts = rng.choices(
        [lambda x: x[1:, 1:].contiguous(), lambda x: x[1:, 1:], lambda x: x[1:, 1:].contiguous().T], k=3
    )
    memory, i = torch.randn(3, side + 1, side + 1, dtype=torch.float64), torch.tensor([4, 0, 9, 4, 2])

    def eagerly(matrices, i):
        return [*map(torch.from_dlpack, program([*map(plait.from_dlpack, matrices)], plait.from_dlpack(i)))]

    for run in plait.torch.compile(program), eagerly:
        got, expected = ([layout(x.clone()) for layout, x in zip(layouts, memory, strict=True)] for _ in range(2))
        torch.testing.assert_close((run(got, i), got), (program(expected, i), expected))


@pytest.mark.parametrize("source", [lambda x: x.T, lambda x: x[0], lambda x: x[:, :1], lambda x: x[1]])
def test_an_operand_that_overlaps_the_target_is_read_before_the_write(source):
    expected = arguments(SIDES[0])[0]
    x = plait.from_dlpack(expected.clone())
    for _ in range(CALLS):
        x.add_(source(x))
        expected.add_(source(expected).clone())
        torch.testing.assert_close(torch.from_dlpack(x), expected)


@pytest.mark.parametrize("compiled", [False, True], ids=["eager", "compiled"])
def test_a_failed_check_leaves_the_memory_as_it_was(compiled):
    def write(t, x, y, i):
        return x.index_add_(0, i, y[:5])

    def write_and_then_check(t, x, y, i):
        return x.add_(1)[i]

    for each in (write, write_and_then_check) if compiled else (write,):
        run = plait.torch.compile(lambda *args, f=each: f(torch, *args)) if compiled else natively(each)
        x, y, i = arguments(SIDES[0])
        for _ in range(CALLS):
            run(x, y, i)
        before = x.clone()
        with pytest.raises(IndexError, match="out of range"):
            run(x, y, i + SIDES[0] - 5)
        assert torch.equal(x, before)


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.bfloat16, torch.int64, torch.complex128], ids=str)
def test_a_number_fills_every_layout(dtype):
    for index in (..., 2, (..., 2), (slice(1, None), slice(3, 40)), (slice(None, None, 2), slice(None, None, 3))):
        for side in SIDES:
            got, expected = torch.zeros(side, side, dtype=dtype), torch.zeros(side, side, dtype=dtype)
            plait.from_dlpack(got)[index] = expected[index] = 3
            assert torch.equal(got, expected)


@pytest.mark.parametrize("name", ["uniform_", "normal_", "exponential_", "bernoulli_"])
def test_a_seed_gives_one_fill_however_often_the_call_has_been_made(name):
    def fill():
        return torch.from_dlpack(getattr(plait.zeros(SIDES[0], SIDES[0]), name)())

    fills = []
    for _ in range(CALLS):
        plait.manual_seed(1)
        fills.append(fill())
    torch.testing.assert_close(fills[1:], fills[:-1])
    assert not torch.equal(fill(), fills[0])
