"""Each random operator, drawn for each example under `vmap`, against PyTorch's distribution."""

import pytest
import torch
import torch.nn.functional as F

import plait.torch as func

COUNT = 2000

DRAWS = {
    "rand": lambda x: torch.rand(2, 3),
    "rand_like": lambda x: torch.rand_like(x, dtype=torch.float16),
    "randn": lambda x: torch.randn(2, 3, dtype=torch.complex64).imag,
    "randn_like": torch.randn_like,
    "randint": lambda x: torch.randint(-3, 4, (2, 3)),
    "randint_like": lambda x: torch.randint_like(x, 5),
    "randperm": lambda x: torch.randperm(6),
    "bernoulli": torch.bernoulli,
    "normal": lambda x: torch.normal(x, 2 * x),
    "multinomial": lambda x: torch.multinomial(x, 2),
    "multinomial with replacement": lambda x: torch.multinomial(x, 4, replacement=True),
    "bernoulli_": lambda x: x.clone().bernoulli_(0.2),
    "exponential_": lambda x: x.clone().exponential_(3),
    "normal_": lambda x: x.clone().normal_(1, 2),
    "random_": lambda x: x.clone().random_(2, 6),
    "uniform_": lambda x: x.clone().uniform_(-1, 3),
    "dropout": lambda x: F.dropout(x, 0.3),
    "dropout1d": lambda x: F.dropout1d(x, 0.3),
    "dropout2d": lambda x: F.dropout2d(x[None, :, None], 0.3),
    "dropout3d": lambda x: F.dropout3d(x[:, None, None], 0.3),
    "feature_dropout": lambda x: torch.feature_dropout(x[None], 0.3, True),
    "alpha_dropout": lambda x: F.alpha_dropout(x, 0.3, training=True),
    "feature_alpha_dropout": lambda x: F.feature_alpha_dropout(x[None], 0.3, training=True),
}


def statistics(samples):
    """For each sample: its elements, and their products in pairs, which show their spread and dependence."""
    rows = samples.flatten(1).double()
    return torch.cat([rows, (rows[:, :, None] * rows[:, None]).flatten(1)], 1)


@pytest.mark.parametrize("name", DRAWS)
def test_distribution(name):
    torch.manual_seed(0)
    x = torch.tensor([[0.1, 0.5, 0.9], [0.7, 0.2, 0.4]], dtype=torch.float64)
    ours = func.vmap(DRAWS[name], randomness="different")(x.expand(COUNT, 2, 3))
    theirs = torch.stack([DRAWS[name](x) for _ in range(COUNT)])
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    ours, theirs = statistics(ours), statistics(theirs)
    standard_error = ((ours.var(0) + theirs.var(0)) / COUNT).sqrt()
    assert ((ours.mean(0) - theirs.mean(0)).abs() <= 5 * standard_error).all()
