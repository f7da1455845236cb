"""plait's generator is not PyTorch's, so a row can hold only the settings under which nothing is left to chance."""

from ..table import N, invalid, op, t

DROPOUTS = {
    "dropout": t(N, 2),
    "dropout1d": t(N, 2, 2),
    "dropout2d": t(N, 2, 1, 2),
    "dropout3d": t(N, 2, 1, 1, 2),
    "alpha_dropout": t(N, 2),
    "feature_alpha_dropout": t(N, 2, 2),
    "feature_dropout": t(N, 2, 2),
}

ROWS = [
    *(op(name, x, 0.5, False) for name, x in DROPOUTS.items()),
    *(invalid(name, x, 1.5, True, error="ValueError: 1.5") for name, x in DROPOUTS.items()),
]

EXEMPT = dict.fromkeys(
    [
        *("bernoulli", "bernoulli_", "exponential_", "multinomial", "normal", "normal_", "rand", "rand_like"),
        *("randint", "randint_like", "randn", "randn_like", "random_", "randperm", "uniform_"),
    ],
    "its values are random; the C++ tests check distributions",
)
