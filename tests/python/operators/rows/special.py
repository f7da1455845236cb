import math

import torch

from ..table import N, given, invalid, op, positive, t, uniform

KINDS = (torch.float32, torch.int64)
WIDE = given([-40.3, -7.5, -0.9, -0.01, 0.2, 1.0, 1.46, 2.0, 5.9, 6.1, 9.99, 19.9, 20.1, 300.0])
DEGREES = given([-1.0, -0.5, 0.0, 1.0, 2.7, 7.0, math.nan]).constant()
POLES = given([0.0, -0.0, -3.0, math.inf, math.nan]).constant()


SECOND_KIND = [f"{scaled}modified_bessel_k{order}" for scaled in ("", "scaled_") for order in (0, 1)]
POLYNOMIALS = [
    *(f"{shifted}chebyshev_polynomial_{kind}" for shifted in ("", "shifted_") for kind in "tuvw"),
    *("hermite_polynomial_h", "hermite_polynomial_he", "laguerre_polynomial_l", "legendre_polynomial_p"),
]


def relative(name, sample, *leading):
    """Compares logarithms, so that the smallest result counts as much as the largest."""
    return op(
        f"special.{name}",
        sample.constant(),
        call=lambda lib, x: getattr(lib.special, name)(*leading, x).abs().log(),
        brief=True,
    )


ROWS = [
    op("lgamma", positive(N), dtypes=KINDS, aliases=["special.gammaln"]),
    op("digamma", uniform(-0.8, -0.2, N), aliases=["special.digamma", "special.psi"], brief=True),
    op("polygamma", 2, positive(2), aliases=["special.polygamma"], brief=True),
    op("polygamma", positive(2), call=lambda _, x: x.polygamma(3), brief=True),
    *(op(name, POLES, brief=True) for name in ("lgamma", "digamma")),
    op("erfinv", uniform(-0.9, 0.9, N), dtypes=[torch.float32], aliases=["special.erfinv"]),
    op("erfinv", given([-1.0, 0.0, 1.0, 1.5]).constant(), brief=True),
    op("i0", t(2), aliases=["special.i0"], brief=True),
    *(op(f"special.{name}", given([-25.0, -1.2, 0.4, 30.0]), brief=True) for name in ("i0e", "i1e", "log_ndtr")),
    op("special.i1", given([0.0, 2.0]), brief=True),
    op("igamma", positive(2).constant(), uniform(0.2, 6, N, 2), aliases=["special.gammainc"]),
    op("igammac", positive(2).constant(), uniform(0.2, 6, 2), aliases=["special.gammaincc"], brief=True),
    op(
        "igamma",
        given([[0.0], [0.5], [3.0], [200.0], [math.inf], [-1.0]]).constant(),
        given([0.0, 1.0, 210.0, math.inf]).constant(),
        brief=True,
    ),
    op("special.modified_bessel_i0", t(2).constant(), brief=True),
    op("special.modified_bessel_i1", t(2).constant(), brief=True),
    op("special.erfcx", uniform(-1, 12, N)),
    op("special.ndtr", t(N)),
    op("special.ndtri", uniform(0.1, 0.9, N)),
    op("special.entr", positive(N)),
    op("special.entr", given([0.0, -1.0]).constant(), brief=True),
    *(op(f"special.{name}", uniform(0.1, 0.9, 2), brief=True) for name in ("erf", "erfc", "expit", "logit")),
    op("special.logsumexp", t(2), 0, brief=True),
    op("special.xlogy", t(2), positive(2), brief=True),
    *(relative(name, WIDE) for name in ("gammaln", "digamma", "i0", "i1", "i0e", "i1e", "erfcx")),
    relative("log_ndtr", given([-1e6, -40.0, -1.1, -0.9, 3.0, 30.0])),
    *(relative("polygamma", given([1e-3, 0.4, 3.0, 12.0, 1e4]), n) for n in (2, 5, 12)),
    relative("erfinv", given([1e-300, 0.009, 0.011, 0.49, 0.51, 1 - 1e-15])),
    relative("ndtri", given([0.0, 1e-300, 1e-20, 0.2, 0.4999, 1 - 1e-15])),
    invalid("lgamma", t(2).to(torch.complex128), error="TypeError: real"),
    invalid("polygamma", -1, t(2), error="ValueError: order"),
    *(relative(name, given([1e-300, 0.01, 1.0, 1.99, 2.01, 8.0, 300.0])) for name in SECOND_KIND),
    *(
        op(f"special.{name}", given([0.0, -0.0, -3.0, math.inf, math.nan]).constant(), brief=True)
        for name in SECOND_KIND
    ),
    op("special.spherical_bessel_j0", given([-math.inf, -9.0, 0.0, 1e-9, 0.49, 0.51]).constant()),
    op(
        "special.zeta",
        given([[0.5], [1.0], [1.01], [2.0], [2.5], [3.0], [60.0]]).constant(),
        given([-40.3, -2.0, -1.5, 0.0, 0.2, 1.0, 70.0]).constant(),
        call=lambda lib, s, q: lib.special.zeta(s, q).abs().log(),
    ),
    *(op(f"special.{name}", uniform(-1.2, 1.2, N, 1).constant(), DEGREES, brief=True) for name in POLYNOMIALS),
    *(op("special.legendre_polynomial_p", uniform(-1, 1, 2).constant(), n, brief=True) for n in (-1, 0, 5.5, 200)),
]
