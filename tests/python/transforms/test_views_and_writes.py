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


def through_complex_pairs(x):
    z = torch.view_as_complex(x)
    z[0] *= 1j
    torch.view_as_real(z * 1)[0] = 5
    torch.view_as_real(z.expand(2, 2))[1, 1, 0] = 3
    return z.imag


def through_einsum(x):
    torch.einsum("ii->i", x).mul_(3)
    torch.einsum("ij->ji", x)[0] += x[1].sin()
    return x * 1


def into_an_empty_out(x):
    total, values, indices = torch.empty(0), torch.empty(0), torch.empty(0, dtype=torch.long)
    torch.add(x, 1, out=total)
    torch.max(x, 0, out=(values, indices))
    return total * values + indices


def through_the_layout_of_a_result(x):
    y = x.T * 2
    y.T.view(-1)[1:].relu_()
    return y


def through_a_conjugate(x):
    z = torch.complex(x, x.T)
    conjugate = z.conj()
    conjugate[0] += 1j
    z[1] *= 2j
    conjugate.resolve_conj().zero_()
    z.resolve_conj().add_(1)
    return z + 2 * conjugate


def at_a_computed_index(x):
    i = x[0].abs().argmax()
    row = x[i]
    x[i][0] = 7
    x[:, 1 - i] += 1
    return row * 1


@pytest.mark.parametrize(
    "write",
    [
        through_complex_pairs,
        through_einsum,
        into_an_empty_out,
        through_the_layout_of_a_result,
        through_a_conjugate,
        at_a_computed_index,
    ],
)
def test_rarer_views_and_targets_behave_as_in_pytorch(write):
    xs = torch.arange(-5.0, 7).view(3, 2, 2)
    expected = xs.clone()
    results = torch.stack([write(x) for x in expected])
    for transformed in (func.vmap(write), func.compile(func.vmap(write))):
        given = xs.clone()
        torch.testing.assert_close((transformed(given), given), (results, expected))


def test_a_view_without_strides_leaves_its_transform_as_a_copy():
    z, kept = torch.tensor([[1j, 2], [3, 4j]]), []

    def views(z, i):
        kept.append(z.conj()[1])
        return z.mH[1:], z[i][1:], (z.T * 2).T.view(-1)[1:]

    got = func.functionalize(views)(z, torch.tensor(1))
    torch.testing.assert_close(got, views(z, torch.tensor(1)))
    torch.testing.assert_close(kept[0] + 0, kept[1])


def test_a_write_to_a_conjugated_argument_is_refused():
    z = torch.full((2, 2), 1 + 2j)
    with pytest.raises(plait.NotImplementedError, match="conjugated"):
        func.vmap(torch.Tensor.zero_)(z.conj())


@pytest.mark.parametrize("reads_earlier_writes", [False, True])
def test_the_gradient_of_element_writes_makes_a_few_passes_over_the_tensor(reads_earlier_writes):
    def fill(xp, x):
        out = x.clone() if reads_earlier_writes else xp.zeros_like(x)
        for i in range(1, 100):
            out[i] = (out if reads_earlier_writes else x)[i - 1].clone().sin() + x[i]
        return (out * out).sum()

    x = torch.linspace(0, 1, 5000, dtype=torch.float64)
    gradient = plait.compile(plait.grad(lambda x: fill(plait, x)))
    assert plait.explain(gradient, x.numpy()).count("loop [5000]") < 15
    torch.testing.assert_close(
        torch.from_dlpack(gradient(x.numpy())), torch.autograd.grad(fill(torch, x.requires_grad_()), x)[0]
    )
