import math

import torch

from ..table import ALL, COMPLEX, FLOATS, INTEGERS, REALS, N, given, invalid, mask, op, positive, t, uniform

NUMBERS = (*REALS, *COMPLEX)
INEXACT = (*FLOATS, *COMPLEX)
SIGNED = given([-7, 7, -7, 7, 6, 0])
DIVISORS = given([2, 2, -2, -2, -3, -3])
EDGES = given([1.0, -1.0, 0.0, -0.0, 5.5, -5.5, 1.0]).constant()
EDGE_DIVISORS = given([0.1, math.inf, 3.0, 3.0, 0.0, 2.0, -0.1]).constant()


def integers(*shape):
    return t(*shape).to(torch.int64)


ROWS = [
    op("add", t(N, 3), t(3), dtypes=ALL),
    op("add", t(N, 1), t(3), alpha=-2.5, brief=True),
    op("add", t(0, 2), t(), brief=True),
    op("sub", t(N, 1), t(3), alpha=2, dtypes=NUMBERS, aliases=["subtract"]),
    op("sub", t(N), 1.5, aliases=["subtract"], brief=True),
    op("rsub", t(N), t(N), alpha=2, brief=True),
    op("mul", t(N, 3), t(N, 1), dtypes=ALL, aliases=["multiply"]),
    op("div", t(N, 3), positive(3), dtypes=NUMBERS, aliases=["divide", "true_divide"]),
    op("div", t(N, 3), positive(3), rounding_mode="floor", dtypes=[torch.float32, *INTEGERS], brief=True),
    op("div", t(N, 3), positive(3), rounding_mode="trunc", dtypes=[torch.float32, *INTEGERS], brief=True),
    op("div", SIGNED, DIVISORS, rounding_mode="trunc", brief=True),
    op("floor_divide", SIGNED, DIVISORS),
    op("floor_divide", EDGES, EDGE_DIVISORS, brief=True),
    op("remainder", t(N, 3), uniform(-2, -0.5, 3), dtypes=[torch.float32]),
    op("remainder", SIGNED, DIVISORS, brief=True),
    op("remainder", EDGES, EDGE_DIVISORS, brief=True),
    op("fmod", t(N, 3), positive(3), dtypes=[torch.float32, *INTEGERS]),
    op("pow", positive(N, 2), t(2), dtypes=INEXACT),
    op("pow", t(N), 2, dtypes=NUMBERS),
    op("pow", t(N), -3, brief=True),
    op("pow", positive(N), 0.5, dtypes=INTEGERS, brief=True),
    op("pow", 2.0, t(N), brief=True),
    op("pow", integers(N), positive(N).to(torch.int64), brief=True),
    op("pow", given([0.0, 0.0, 0.0, 2.0]), given([0.0, 1.0, 2.0, 0.0]), kink=True),
    op("float_power", positive(N), t(N), dtypes=[torch.float32], brief=True),
    op("neg", t(N), dtypes=NUMBERS, aliases=["negative"]),
    op("positive", t(N), brief=True),
    op("square", t(N), dtypes=ALL, brief=True),
    op("reciprocal", positive(N), dtypes=NUMBERS),
    op("addcmul", t(N, 2), t(2), t(N, 1), value=3, dtypes=[torch.float16, torch.int64]),
    op("addcdiv", t(N, 2), t(2), positive(N, 1), value=0.5),
    op("lerp", t(N, 2), t(2), t(N, 2), dtypes=INEXACT),
    op("lerp", t(N), t(N), 0.7, brief=True),
    # Promotion: numbers, and then 0-d tensors, count only where they are of a higher kind.
    op("add", t(N).to(torch.float32), t(), brief=True),
    op("add", t(N).to(torch.int32), t(), brief=True),
    op("add", t(N).to(torch.uint8), t(N).to(torch.int8), brief=True),
    op("add", t(N).to(torch.float16), t(N).to(torch.bfloat16), brief=True),
    op("add", mask(N), 1, brief=True),
    op("mul", integers(N), 0.5, brief=True),
    op("mul", t(N), 2j, brief=True),
    op("mul", t().to(torch.float32), t(), brief=True),
    op("mul", given([1e-3]).to(torch.float16).constant(), 1e6, brief=True),
    invalid("add", t(2), t(3), error="ShapeError: do not broadcast"),
    invalid("add", t(2), "1", error="TypeError: expected other to be Tensor, but got '1'"),
    invalid("add", t(2), error="TypeError: other is missing"),
    invalid("add", t(2), t(2), 3, error="TypeError: at most 2 positional"),
    invalid("add", t(2), t(2), beta=3, error="TypeError: unexpected keyword beta"),
    invalid("add", t(2), t(2), other=3, error="TypeError: two values for other"),
    invalid("add", integers(2), integers(2), alpha=0.5, error="TypeError: alpha=0.5"),
    invalid("add_", t(2), t(3, 2), error=r"ShapeError: result of shape \[3, 2\]"),
    invalid("div_", integers(2), 2, error="TypeError: result of float32"),
    invalid("sub", mask(2), mask(2), error="TypeError: bool"),
    invalid("rsub", mask(2), 1, error="TypeError: bool"),
    invalid("neg", mask(2), error="TypeError: bool"),
    invalid("positive", mask(2), error="TypeError: bool"),
    invalid("div", t(2), t(2), rounding_mode="up", error="ValueError: rounding_mode"),
    invalid("div", t(2), 1j, rounding_mode="floor", error="TypeError: real"),
    *(
        invalid(name, SIGNED, SIGNED, error="ZeroDivisionError: by zero")
        for name in ("floor_divide", "remainder", "fmod")
    ),
    invalid("pow", integers(2), -1, error="ValueError: negative power"),
    invalid("addcmul", t(2), t(3), t(2), error="ShapeError: broadcast"),
    invalid("addcdiv", t(2), integers(2), integers(2), error="TypeError: floating or complex"),
    invalid("lerp", t(2), t(2).to(torch.float32), 0.5, error="TypeError: same dtype"),
    *(op(name, uniform(-99, 99, N, 4).to(torch.int64), given([0, 1, -12, 35])) for name in ("gcd", "lcm")),
    invalid("gcd", t(2), t(2), error="TypeError: integers"),
]
