import math

import torch

from ..table import COMPLEX, FLOATS, INTEGERS, REALS, N, given, invalid, op, t, uniform

WIDE = uniform(-8, 8, N, 2)
EXTREME = given([-1e4, -50.0, 0.0, 50.0, 1e4])

ROWS = [
    op("relu", t(N, 2), dtypes=REALS),
    op("relu", given([-1.0, 0.0, 2.0, math.inf, -math.inf]), kink=True),
    op("relu", t(N), inplace=True, mutates=[0], brief=True),
    op("relu6", WIDE),
    op("relu6", given([0.0, 6.0]), kink=True),
    op("hardtanh", t(N, 2), -0.5, 0.7, dtypes=[torch.float32]),
    op("hardtanh", given([-1.0, 1.0]), kink=True),
    op("hardtanh", t(N).to(INTEGERS[0]), -1, 2),
    op("threshold", t(N, 2), 0.2, -3.0),
    op("leaky_relu", t(N, 2), 0.2, dtypes=FLOATS),
    op("leaky_relu", given([0.0]), kink=True),
    op("rrelu", t(N, 2), 0.1, 0.4),
    invalid("rrelu", t(2), 0.4, 0.1, error="ValueError: greater than upper"),
    op("prelu", t(N, 3, 2), t(3)),
    op("prelu", t(N), t(1), brief=True),
    op("hardsigmoid", WIDE, reference=lambda x: (x + 3).clamp(0, 6) / 6),  # PyTorch's slope is a float32.
    op("hardsigmoid", WIDE.to(torch.float32), brief=True),
    op("hardswish", WIDE),
    op("hardswish", given([-3.0, 3.0]), kink=True),
    op("hardshrink", t(N, 2), 0.4),
    op("softshrink", t(N, 2), 0.4),
    op("elu", t(N, 2), 0.7, dtypes=FLOATS),
    op("elu", EXTREME, 0.7, kink=True),
    op("celu", t(N, 2), 2.0),
    op("selu", t(N, 2)),
    op("gelu", t(N, 2), dtypes=FLOATS),
    op("gelu", t(N, 2), approximate="tanh", dtypes=[torch.float32]),
    op("gelu", EXTREME, brief=True),
    op("silu", t(N, 2), dtypes=FLOATS),
    op("silu", t(N).to(COMPLEX[0]).constant()),
    op("silu", EXTREME, brief=True),
    op("mish", WIDE),
    op("glu", t(N, 4)),
    op("softplus", WIDE, 2.0, 10.0, dtypes=FLOATS),
    op("softplus", EXTREME),
    op("logsigmoid", WIDE, dtypes=FLOATS),
    op("logsigmoid", EXTREME),
    op("softsign", t(N, 2)),
    op("tanhshrink", t(N, 2)),
    op("softmax", t(N, 4), 1, dtypes=FLOATS),
    op("softmax", t(), 0, brief=True),
    op("softmax", t(0, 2), 0, brief=True),
    op("softmax", t(N, 2).to(torch.float32), 0, dtype=torch.float64, brief=True),
    op("softmax", given([-math.inf, 1e4, 1e4 + 1]), 0, brief=True),
    op("softmin", t(N, 4), 0),
    op("log_softmax", t(N, 4), 0, dtypes=FLOATS),
    op("log_softmax", EXTREME, -1, brief=True),
    invalid("relu", t(2).to(torch.complex128), error="TypeError: complex128"),
    invalid("relu6", t(2).to(torch.bool), error="TypeError: bool"),
    invalid("hardtanh", t(2), 1.0, -1.0, error="ValueError: greater than max_val"),
    invalid("threshold", t(2).to(torch.complex128), 0.0, 0.0, error="TypeError: complex128"),
    invalid("prelu", t(2, 3), t(2), error="ShapeError: weight"),
    invalid("softshrink", t(2), -1.0, error="ValueError: lambd"),
    invalid("celu", t(2), 0.0, error="ValueError: alpha"),
    invalid("gelu", t(2), approximate="{}", error="ValueError: 'none', 'tanh', but got '{}'"),
    invalid("glu", t(3), error="ShapeError: halve"),
    invalid("softmax", t(2), 1, error="IndexError: 1"),
    invalid("log_softmax", t(2), -2, error="IndexError: -2"),
    *(
        invalid(name, t(2).to(torch.int64), error="TypeError: int64")
        for name in (
            *("leaky_relu", "hardsigmoid", "hardswish", "hardshrink", "elu", "selu", "silu", "mish"),
            *("softplus", "logsigmoid", "softsign", "tanhshrink", "softmin"),
        )
    ),
]
