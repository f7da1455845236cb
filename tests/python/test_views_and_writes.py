"""Random programs of views and writes, beside eager PyTorch."""

import random

import pytest
import torch

import plait
import plait.torch as func

STEPS = 14
BATCH = 2
# Ways to make a 3 by 4 matrix of twelve numbers. In the last two, elements share locations.
LAYOUTS = [
    lambda row: row.unflatten(-1, (3, 4)),
    lambda row: row.unflatten(-1, (4, 3)).mT,
    lambda row: row[..., :8].unfold(-1, 4, 2),
    lambda row: row[..., None, :4].expand(*row.shape[:-1], 3, 4),
]


def random_view(rng, x):
    """A function that gives a view of a tensor like `x`, or, as `reshape` may, a copy."""
    shape = x.shape
    choices = [lambda t: t.reshape(-1), lambda t: t.contiguous(), lambda t: t.expand(2, *shape), lambda t: t[None]]
    if shape:
        dim = rng.randrange(len(shape))
        size = shape[dim]
        at, step, window = rng.randrange(size), rng.randint(1, 2), rng.randint(1, size)
        part = (slice(None),) * dim + (slice(at // 2, None, step),)
        factor = rng.choice([n for n in range(1, x.numel() + 1) if x.numel() % n == 0])
        choices += 2 * [lambda t: t.select(dim, at), lambda t: t[part], lambda t: t.reshape(factor, -1)]
        choices += [lambda t: t.unfold(dim, window, step)]
    if len(shape) > 1:
        first, second = rng.sample(range(len(shape)), 2)
        offset = rng.randint(1 - shape[first], shape[second] - 1)
        choices += 2 * [lambda t: t.transpose(first, second), lambda t: t.diagonal(offset, first, second)]
    return rng.choice(choices)


def random_write(rng, x):
    """A function that writes into a tensor like `x`, using the elements of another."""

    def like_target(source):
        return source.reshape(-1)[torch.arange(x.numel()).remainder(source.numel()).tolist()].reshape(x.shape)

    def assign(target, source):
        target[position] = source.sum()

    position = [rng.randrange(x.shape[0])] if x.ndim else ...
    return rng.choice(
        [
            lambda target, source: target.copy_(like_target(source).sin()),
            lambda target, source: target.add_(source.mean()),
            lambda target, source: target.mul_(-0.5),
            lambda target, source: target.fill_(0.25),
            assign,
        ]
    )


def has_distinct_elements(x):
    positions = torch.arange(x.untyped_storage().nbytes()).as_strided(x.shape, x.stride(), x.storage_offset())
    return positions.unique().numel() == x.numel()


def starting_pool(a, b):
    return [a, b, a.new_zeros(2, 3) + b.sum()]


class Case:
    """A program on two arguments, which are cut out of one buffer and may overlap."""

    def __init__(self, seed):
        rng = random.Random(seed)
        self.buffers = torch.randn(BATCH, 24, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
        self.second_start = rng.choice([0, 0, 5, 12])
        self.second_layout = rng.choice(LAYOUTS)
        self.steps = []
        pool = starting_pool(*self.arguments(self.buffers[0].clone()))
        while len(self.steps) < STEPS:
            target, source = rng.randrange(len(pool)), rng.randrange(len(pool))
            if rng.random() < 0.6:
                view = random_view(rng, pool[target])
                if (viewed := view(pool[target])).ndim > 4 or viewed.numel() > 48:
                    continue
                pool.append(viewed)
                self.steps.append((view, target, None))
            elif has_distinct_elements(pool[target]):
                self.steps.append((random_write(rng, pool[target]), target, source))

    def arguments(self, buffer):
        first = buffer[..., :12].unflatten(-1, (3, 4))
        second = buffer[..., self.second_start : self.second_start + 12]
        return first, self.second_layout(second)

    def __call__(self, a, b):
        pool = starting_pool(a, b)
        for step, target, source in self.steps:
            if source is None:
                pool.append(step(pool[target]))
            else:
                step(pool[target], pool[source])
        return [tensor * 1 for tensor in pool]


def in_plait(function):
    return lambda *args: [torch.from_dlpack(result) for result in function(*map(plait.from_dlpack, args))]


def per_example(function):
    return lambda a, b: [torch.stack(results) for results in zip(*map(function, a, b), strict=True)]


def assert_same_effects(case, actual, expected, buffer):
    ours, theirs = buffer.clone(), buffer.clone()
    torch.testing.assert_close(actual(*case.arguments(ours)), expected(*case.arguments(theirs)))
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("seed", range(24))
def test_eager(seed):
    case = Case(seed)
    assert_same_effects(case, in_plait(case), case, case.buffers[0])


@pytest.mark.parametrize("seed", range(100, 124))
def test_compile(seed):
    case = Case(seed)
    assert_same_effects(case, func.compile(case), case, case.buffers[0])


@pytest.mark.parametrize("seed", range(200, 224))
def test_vmap(seed):
    case = Case(seed)
    assert_same_effects(case, func.vmap(case), per_example(case), case.buffers)


@pytest.mark.parametrize("seed", range(300, 324))
def test_grad(seed):
    case = Case(seed)

    def loss(buffer):
        return sum(result.cos().sum() for result in case(*case.arguments(buffer.clone())))

    buffer = case.buffers[0]
    torch.testing.assert_close(func.grad(loss)(buffer), torch.autograd.functional.jacobian(loss, buffer))
