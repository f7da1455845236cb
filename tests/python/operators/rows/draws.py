"""The random operators, whose numbers are not PyTorch's."""

ROWS = []

EXEMPT = dict.fromkeys(
    [
        *("rand", "rand_like", "randn", "randn_like", "randint", "randint_like", "randperm"),
        *("bernoulli", "normal", "multinomial", "bernoulli_", "exponential_", "normal_", "random_", "uniform_"),
        *("dropout", "dropout1d", "dropout2d", "dropout3d", "feature_dropout"),
        *("alpha_dropout", "feature_alpha_dropout"),
    ],
    "test_random.py compares its distribution with PyTorch's",
)
