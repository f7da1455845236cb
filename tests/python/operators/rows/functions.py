import math

import torch

from ..table import COMPLEX, FLOATS, INTEGERS, REALS, N, given, invalid, mask, op, positive, t, uniform

EVERY_KIND = (torch.float32, torch.bfloat16, torch.int64, *COMPLEX)
REAL_KINDS = EVERY_KIND[:-1]
INSIDE = uniform(-0.9, 0.9, N)
HALVES = given([-2.5, -1.5, -0.5, -0.2, 0.0, 0.5, 1.5, 2.7, math.inf, math.nan])
SIGNS = given([-2.0, -0.0, 0.0, 3.0, -math.inf])
Z = t(N).to(torch.complex128)

ROWS = [
    *(op(name, t(N), dtypes=EVERY_KIND) for name in ("exp", "exp2", "expm1", "sigmoid", "sin", "cos", "sinh", "cosh")),
    *(op(name, positive(N), dtypes=EVERY_KIND) for name in ("sqrt", "rsqrt", "log", "log2", "log10", "log1p")),
    *(op(name, INSIDE, dtypes=EVERY_KIND) for name in ("tan", "tanh", "sinc")),
    *(
        op(f"a{name}", INSIDE, dtypes=[torch.float32, *COMPLEX], aliases=[f"arc{name}"])
        for name in ("sin", "cos", "tan", "sinh", "tanh")
    ),
    *(op(name, t(N), dtypes=REAL_KINDS) for name in ("erf", "erfc", "deg2rad", "rad2deg")),
    op("acosh", uniform(1.5, 3, N), dtypes=EVERY_KIND, aliases=["arccosh"]),
    op("sinc", given([0.0, 1e-3, 0.03, 0.04])),
    op(
        "log2",
        given([2.0**k for k in range(-40, 41)]).constant(),
        call=lambda lib, x: lib.log2(x).floor(),
        dtypes=[torch.float32],
        brief=True,
    ),
    op(
        "log10",
        given([10.0**k for k in range(11)]).constant(),
        call=lambda lib, x: lib.log10(x).floor(),
        dtypes=[torch.float32],
        brief=True,
    ),
    op("log2", given([0.0, -1.0, math.inf]).constant(), brief=True),
    op("logaddexp", t(N, 2), t(2), dtypes=[*FLOATS, *COMPLEX]),
    op("logaddexp", given([1.0, 1000.0, -1000.0]), given([1.0, 999.0, 0.0])),
    op(
        "logaddexp",
        given([-math.inf, math.inf, math.inf, math.nan]).constant(),
        given([-math.inf, math.inf, -math.inf, 0.0]).constant(),
        brief=True,
    ),
    op("logaddexp2", t(N), t(N)),
    op("xlogy", t(N), positive(N), dtypes=REAL_KINDS),
    op("xlogy", given([0.0, 0.0, 0.0, 0.0]), given([0.0, -1.0, 2.0, math.nan]).constant(), kink=True),
    op("special.xlog1py", t(N), positive(N)),
    op("logit", uniform(0.1, 0.9, N), dtypes=FLOATS),
    op("logit", given([0.0, 0.3, 1.0]), 0.1, brief=True),
    op("atan2", t(N, 2), t(2), dtypes=REAL_KINDS, aliases=["arctan2"]),
    op("hypot", t(N, 2), t(2), dtypes=FLOATS),
    op("hypot", given([3e200, 0.0, math.inf]).constant(), given([4e200, 0.0, math.nan]).constant(), brief=True),
    *(op(name, HALVES, kink=True, dtypes=FLOATS) for name in ("floor", "ceil", "round")),
    op("trunc", HALVES, kink=True, aliases=["fix"]),
    op("floor", t(N).to(INTEGERS[0]), brief=True),
    op("round", uniform(-50, 50, N), decimals=1, brief=True),
    op("round", uniform(-50, 50, N), decimals=-1, brief=True),
    op("frac", uniform(-5, 5, N)),
    op("abs", t(N), dtypes=[*REALS, *COMPLEX], aliases=["absolute"]),
    op("abs", SIGNS, kink=True),
    op("abs", given([0j, 1 + 1j]), kink=True),
    op("sign", t(N), dtypes=[*REALS, torch.bool]),
    op("sgn", t(N), dtypes=EVERY_KIND),
    op("sgn", given([0j, 3 - 4j]), kink=True),
    op("signbit", SIGNS, dtypes=FLOATS),
    op("copysign", t(N, 2), t(2), dtypes=REAL_KINDS),
    op("real", t(N), dtypes=COMPLEX),
    op("imag", Z),
    op("conj", t(N), dtypes=COMPLEX),
    op("conj_physical", Z, brief=True),
    op("angle", t(N), dtypes=EVERY_KIND),
    op("complex", t(N, 2), t(2), dtypes=[torch.float32]),
    op("polar", positive(N), t(N)),
    op("resolve_conj", Z, brief=True),
    op("view_as_real", Z),
    op("view_as_complex", t(N, 2)),
    *(
        invalid(name, Z, error="TypeError: complex128")
        for name in ("erf", "floor", "ceil", "trunc", "round", "frac", "sign", "signbit", "logit")
    ),
    *(
        invalid(name, Z, Z, error="TypeError: complex128")
        for name in ("atan2", "hypot", "copysign", "complex", "polar")
    ),
    *(invalid(name, t(2), error="TypeError: to be complex") for name in ("imag", "view_as_real")),
    invalid("sin_", t(2).to(torch.int64), error="TypeError: result of float32"),
    invalid("abs", mask(2), error="TypeError: bool"),
    invalid("logaddexp", t(2), t(3), error="ShapeError: broadcast"),
    invalid("complex", t(2), t(2).to(torch.float32), error="TypeError: same dtype"),
    invalid("view_as_complex", t(3), error="ShapeError: size 2"),
]
