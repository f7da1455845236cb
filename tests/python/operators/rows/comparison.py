import math

import torch

from ..table import ALL, COMPLEX, FLOATS, INTEGERS, REALS, N, given, invalid, mask, op, positive, t

SPECIAL = given([0.0, 1.5, math.inf, -math.inf, math.nan])
OTHER = given([math.nan, 1.5, math.inf, 2.0, math.nan])
SPECIAL_PARTS = given([1j, complex(math.inf, 0), complex(0, -math.inf), complex(1, math.nan), 2 + 0j])
ORDERS = {"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"}
BITS = t(N, 2).to(torch.int32)
Z = t(2).to(torch.complex128)

ROWS = [
    op("eq", t(N, 2), t(2), dtypes=ALL),
    op("ne", SPECIAL, OTHER, aliases=["not_equal"]),
    *(op(name, SPECIAL, OTHER, aliases=[alias]) for name, alias in ORDERS.items()),
    op("lt", t(N), 0.5, dtypes=[*REALS, torch.bool], brief=True),
    op("eq", given([0.1]), 0.1, dtypes=FLOATS, brief=True),
    *(op(name, SPECIAL, dtypes=FLOATS) for name in ("isnan", "isinf", "isposinf", "isneginf", "isfinite")),
    *(op(name, SPECIAL_PARTS, brief=True) for name in ("isnan", "isinf", "isfinite", "isreal")),
    *(op(name, BITS, brief=True) for name in ("isnan", "isinf", "isfinite")),
    op("isclose", t(N, 2), t(2), rtol=0.5, atol=0.3, dtypes=[torch.int64, *COMPLEX]),
    op("isclose", SPECIAL, OTHER, equal_nan=True, brief=True),
    op("allclose", SPECIAL, SPECIAL, equal_nan=True, reads_data="it gives a Python bool", brief=True),
    op("equal", given([1.0, 2.0]), given([1.0, 2.0]), reads_data="it gives a Python bool", brief=True),
    op("equal", given([1.0, 1.0]), given([1.0]), reads_data="it gives a Python bool", brief=True),
    op("logical_not", t(N, 2), dtypes=ALL),
    *(
        op(f"logical_{name}", t(N, 2), mask(2), dtypes=[torch.int64, torch.bool, *COMPLEX])
        for name in ("and", "or", "xor")
    ),
    op("bitwise_not", BITS),
    op("bitwise_not", mask(N), brief=True),
    *(op(f"bitwise_{name}", BITS, t(2).to(torch.int8)) for name in ("and", "or", "xor")),
    *(op(f"bitwise_{name}_shift", BITS, positive(2).to(torch.int32)) for name in ("left", "right")),
    op("where", mask(N, 1), t(N, 2), t(2), dtypes=ALL),
    op("where", mask(N), 1, 2.5, brief=True),
    op("masked_fill", t(N, 2), mask(2), t(), dtypes=COMPLEX),
    op("masked_fill", t(N), mask(N), -math.inf, dtypes=FLOATS, brief=True),
    *(op(name, t(N, 2), t(2), dtypes=[*REALS, torch.bool]) for name in ("maximum", "minimum")),
    *(op(name, t(N, 2), t(2), dtypes=INTEGERS) for name in ("fmax", "fmin")),
    *(op(name, given([1.0, 2.0]), given([1.0, 3.0]), kink=True) for name in ("maximum", "minimum", "fmax", "fmin")),
    *(op(name, SPECIAL.constant(), OTHER.constant(), brief=True) for name in ("maximum", "minimum", "fmax", "fmin")),
    op("clamp", t(N, 2), -0.5, 0.7, dtypes=REALS, aliases=["clip"]),
    op("clamp", t(N, 2), t(2), t(N, 1)),
    op("clamp", t(N), 1, -1, brief=True),
    op("clamp", given([0.0, 1.0]), 0, 1, kink=True),
    op("clamp", given([0.0, 1.0, 1.0, 0.0, 2.0]), given([0.0, 0.0, 1.0, 1.0, 1.0]), given([1.0] * 5), kink=True),
    op("clamp", SPECIAL.constant(), max=1, brief=True),
    op("clamp", SPECIAL.constant(), math.nan, brief=True),
    op("clamp_min", t(N), t(N), brief=True),
    op("clamp_max", t(N), 0.2, brief=True),
    op("nan_to_num", t(N)),
    op("nan_to_num", SPECIAL, dtypes=FLOATS, brief=True),
    op("nan_to_num", SPECIAL_PARTS.constant(), 1.0, 2.0, 3.0, brief=True),
    *(invalid(name, Z, Z, error="TypeError: real") for name in (*ORDERS, "maximum", "minimum", "fmax", "clamp_min")),
    invalid("eq", t(2), t(3), error="ShapeError: broadcast"),
    invalid("logical_and", t(2), t(3), error="ShapeError: broadcast"),
    invalid("isposinf", Z, error="TypeError: real"),
    invalid("isclose", t(2), t(2), rtol=-1, error="ValueError: tolerances"),
    invalid("bitwise_and", t(2), t(2), error="TypeError: integer or bool"),
    invalid("bitwise_not", t(2), error="TypeError: integer or bool"),
    invalid("where", t(2), t(2), t(2), error="TypeError: condition to be bool"),
    invalid("masked_fill", t(2), t(2), 0, error="TypeError: mask to be bool"),
    invalid("masked_fill", t(2), mask(2), t(2), error="ShapeError: 0-d"),
    invalid("masked_fill", t(2).to(torch.float16), mask(2), -1e9, error="ValueError: overflow"),
    invalid("clamp", t(2), error="ValueError: min and max"),
]
