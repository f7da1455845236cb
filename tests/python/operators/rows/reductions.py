import math

import torch

from ..table import ALL, COMPLEX, FLOATS, REALS, N, given, invalid, mask, op, t

INEXACT = (*FLOATS, *COMPLEX)
STATISTICS = ("var", "std", "var_mean", "std_mean")
WITH_NAN = given([[1.0, math.nan, 3.0, 0.5], [2.0, -1.0, 4.0, 0.0]])
WITH_ZEROS = given([[2.0, 0.0, 3.0, -1.0], [0.0, 1.5, 0.0, 2.0], [0.0, 0.0, 0.0, 1.0]])
TIES = given([[1.0, 3.0, 3.0], [0.0, 0.0, 2.0]])
MANY = given([1.0] * 5000).constant()
Z = t(2).to(torch.complex128)

ROWS = [
    op("sum", t(N, 2, 3), (0, -1), True, dtypes=ALL),
    op("sum", t(N, 2).to(torch.float32), dtype=torch.float64, brief=True),
    op("sum", t(N, 2), axis=0, keepdims=True, brief=True),
    op("sum", t(), 0, brief=True),
    op("sum", t(0, 2), 0, brief=True),
    *(op(name, MANY, dtypes=FLOATS, brief=True) for name in ("sum", "mean")),
    op("nansum", WITH_NAN, 1, dtypes=FLOATS),
    op("sum_to_size", t(2, N, 3), (1, 3)),
    op("prod", t(N, 3), 1, dtypes=[torch.float32, torch.int64, torch.bool, *COMPLEX]),
    op("prod", WITH_ZEROS, 1),
    op("prod", t(0), brief=True),
    op("logsumexp", t(N, 3), 1, dtypes=[*INEXACT, torch.int64]),
    op("logsumexp", given([[1000.0, 999.0], [-math.inf, 2.0]]), 1, True, brief=True),
    op("logsumexp", given([[-math.inf] * 2, [math.inf, 0.0], [math.nan, 0.0]]).constant(), 1, brief=True),
    op("logsumexp", t(2, 0), 1, brief=True),
    op("trace", t(N, 4), dtypes=[torch.int64, *COMPLEX], static="the diagonal is as long as the shorter side"),
    *(op(name, t(N, 2), 1, dtypes=ALL) for name in ("any", "all")),
    *(op(name, mask(2, 2), (), brief=True) for name in ("any", "all")),
    *(op(name, mask(0), brief=True) for name in ("any", "all")),
    op("count_nonzero", t(N, 3), 0, dtypes=[torch.int64]),
    *(op(name, t(N, 2, 3), (0, 2), dtypes=[*REALS, torch.bool]) for name in ("amax", "amin")),
    *(op(name, TIES, 1, kink=True) for name in ("amax", "amin", "max", "min", "argmax", "argmin", "cummax", "cummin")),
    *(op(name, WITH_NAN.constant(), 1, brief=True) for name in ("amax", "min", "argmax", "argmin", "cummax")),
    op("aminmax", t(N, 3).constant(), dim=1, keepdim=True),
    op("argmax", t(N, 3), keepdim=True, dtypes=REALS),
    *(op(name, t(N, 3), 0, dtypes=[torch.float32, torch.int64]) for name in ("max", "min", "cummax", "cummin")),
    *(op(name, t(N, 3), brief=True) for name in ("max", "min")),
    *(op(name, t(N), t(), brief=True) for name in ("max", "min")),
    op("max", t(), 0, True, brief=True),
    op("mean", t(N, 3), 0, dtypes=INEXACT),
    op("mean", t(N).to(torch.int64), dtype=torch.float64, brief=True),
    op("mean", t(0), brief=True),
    op("nanmean", WITH_NAN, 1),
    *(op(name, t(N, 4), 1, dtypes=INEXACT) for name in STATISTICS),
    *(op(name, t(N, 2), False, brief=True) for name in STATISTICS),
    op("var", t(N, 2), None, correction=1.5, keepdim=True, brief=True),
    # PyTorch's gradient for `dim=()` takes the count to be 1, which differences contradict.
    op("var", t(N, 2), (), reference=lambda x, _: x.var()),
    op("var", t(N, 2), 0, False, True, brief=True),
    op("var", given([1e8 + 1, 1e8 + 2, 1e8 + 4]).constant(), brief=True),
    op("std", given([2.0, 2.0]), kink=True),
    op("cumsum", t(N, 3), 0, dtypes=ALL),
    op("cumsum", t(), 0, brief=True),
    op("cumprod", t(2, 4), 1, dtypes=[torch.float32, torch.int64, *COMPLEX]),
    op("cumprod", t(N), 0, brief=True),
    op("cumprod", WITH_ZEROS, 1),
    op("logcumsumexp", t(2, 5), 1, dtypes=FLOATS),
    op("logcumsumexp", given([-1000.0, -999.0, 1000.0, 0.0]), 0, brief=True),
    op("logcumsumexp", t(N), 0, brief=True),
    op("mode", given([[3.0, 1.0, 3.0, 1.0, 2.0], [0.0, 5.0, 5.0, 4.0, 5.0]]), kink=True),
    op("searchsorted", t(2, N).map(lambda x: x.sort().values), t(2, 6), dtypes=[torch.int64]),
    op("searchsorted", given([3.0, 1.0]), given([1.0, math.nan]), side="right", sorter=given([1, 0]), brief=True),
    op("bucketize", t(N, 2), given([-1.0, 0.0, 0.5, 1.0]), out_int32=True, right=True, dtypes=[torch.int64]),
    op("bincount", given([1, 4, 1]), minlength=2, reads_data="the largest element sets the shape"),
    op("bincount", given([1, 0, 1]), t(3).constant(), 4, reads_data="the largest element sets the shape"),
    op("diff", t(N, 4), 2, dtypes=[torch.bool]),
    op("diff", t(N, 2), dim=0, prepend=t(1, 2), append=t(2, 2), brief=True),
    op("sort", t(N, 4), 0, dtypes=[torch.float32, torch.int64, torch.bool]),
    op("sort", TIES, descending=True, stable=True, kink=True),
    op("sort", WITH_NAN, brief=True),
    op("sort", t(), brief=True),
    op("argsort", t(N, 4), 1, True),
    op("topk", t(N, 4), 2, dtypes=[torch.float32]),
    op("topk", t(N, 2), 2, 0, False, brief=True),
    op("topk", t(2), 0, brief=True),
    op("kthvalue", t(N, 4), 2),
    op("median", t(N, 4), 0),
    op("median", t(N, 2), brief=True),
    op("median", given([1.0, 1.0, 1.0, 5.0]), kink=True),
    op("median", WITH_NAN, 1, brief=True),
    op("nanmedian", WITH_NAN, 1, True, brief=True),
    op("nanmedian", WITH_NAN, brief=True),
    *(
        invalid(name, t(2, 3), 2, error=r"IndexError: dimension 2 is out of range")
        for name in (
            "sum",
            "nansum",
            "prod",
            "logsumexp",
            "any",
            "amax",
            "argmin",
            "max",
            "mean",
            "cumsum",
            "cumprod",
            "cummax",
            "sort",
            "median",
            *STATISTICS,
        )
    ),
    *(invalid(name, t(2, 3), (1, -1), error="ValueError: more than once") for name in ("sum", "amax", "mean", "var")),
    *(
        invalid(name, t(2, 0), 1, error="IndexError: no element")
        for name in ("amax", "amin", "max", "argmax", "median")
    ),
    *(invalid(name, Z, 0, error="TypeError: complex128") for name in ("amax", "min", "argmax", "cummin", "sort")),
    *(invalid(name, mask(2), error="TypeError: floating or complex") for name in ("mean", "nanmean", *STATISTICS)),
    invalid("sum_to_size", t(2, 3), (2,), error="ShapeError: broadcast"),
    invalid("searchsorted", t(2, 3), t(3, 3), error="ShapeError: differ before"),
    invalid("searchsorted", t(3), t(3), side="up", error="ValueError: side"),
    invalid("bucketize", t(3), t(2, 2), error="ShapeError: 1-d"),
    invalid("bincount", given([2, -1]), error="IndexError: index -1", reads_data="the largest element sets the shape"),
    invalid("trace", t(3), error="ShapeError: 2-d"),
    invalid("diff", t(3), -1, error="ValueError: order"),
    invalid("topk", t(3), 4, error="ValueError: k=4"),
    invalid("kthvalue", t(3), 0, error="ValueError: k=0"),
]
