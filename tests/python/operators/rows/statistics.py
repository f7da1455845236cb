import math

import torch

from ..table import COMPLEX, N, given, index, invalid, op, positive, t

COUNTS = index(3, N).map(lambda counts: counts + 1)
EDGES = given([-1.0, -0.2, 0.0, 1.5]).constant()
COUNTS_GROUPS = "the number of groups depends on the data"
EVERYTHING = {"return_inverse": True, "return_counts": True, "reads_data": COUNTS_GROUPS}


def segments(reduce, **options):
    lengths = given([[2, 0, 3], [1, 4, 0]])
    return op("segment_reduce", t(2, 5, N), reduce, lengths=lengths, axis=1, **options)


ROWS = [
    op("cov", t(2, N), dtypes=[torch.float32, torch.int64, *COMPLEX]),
    op("cov", t(2, N), fweights=COUNTS, aweights=positive(N), correction=2),
    op("cov", t(N), aweights=positive(N), correction=0, brief=True),
    invalid("cov", t(2, 2, 2), error="ShapeError: at most 2"),
    invalid("cov", t(2), fweights=t(2), error="TypeError: integer fweights"),
    invalid("cov", t(2), fweights=given([1, -1]), error="ValueError: fweights of at least 0, but got -1"),
    invalid("cov", t(2), aweights=given([0.0, 0.0]), error="ValueError: add up to 0"),
    invalid("cov", t(2), aweights=t(3), error="ShapeError: each of 2 observations"),
    op("histogram", t(N, 4).constant(), 4),
    op("histogram", t(9).constant(), 3, range=(-1, 1), weight=positive(9).constant(), density=True, brief=True),
    op("histogram", given([-1.0, 0.0, 1.5, 1.6, math.nan]).constant(), EDGES, brief=True),
    op("histogramdd", t(N, 4, 2).constant(), [2, 3], weight=positive(N, 4).constant(), density=True),
    op("histogramdd", t(9, 2).constant(), [EDGES, EDGES], brief=True),
    op("histogramdd", t(9, 2).constant(), 2, brief=True),
    invalid("histogram", t(2), 0, error="ValueError: positive"),
    invalid("histogram", given([math.inf]), 2, error="ValueError: finite range"),
    invalid("histogramdd", t(4, 2), [1, 2, 3], error="ShapeError: 3 coordinates"),
    op("unique", index(4, 3, 3), **EVERYTHING),
    op("unique", given([2.0, -1.0, 2.0, math.inf]).constant(), reads_data=COUNTS_GROUPS),
    op("unique", index(2, 2, 7, 1), dim=1, **EVERYTHING),
    op("unique", index(2, 0), **EVERYTHING),
    op("unique_consecutive", index(2, 3, 3), **EVERYTHING),
    op("unique_consecutive", index(2, 7, 2), dim=0, **EVERYTHING),
    invalid("unique", t(2).to(torch.complex128), reads_data=COUNTS_GROUPS, error="TypeError: real"),
    *(segments(reduce, initial=0.5) for reduce in ("mean", "max")),
    *(segments(reduce, brief=True) for reduce in ("sum", "prod")),
    op("segment_reduce", t(5).constant(), "mean", offsets=given([1, 1, 4]), brief=True),
    op("segment_reduce", t(5).constant(), "min", offsets=given([0, 0, 5]), brief=True),
    invalid("segment_reduce", t(3), "sum", lengths=given([1, 1]), error="ValueError: add up to 2, not to 3"),
    invalid("segment_reduce", t(3), "sum", offsets=given([0, 4]), error="IndexError: from 0 to 4"),
    invalid("segment_reduce", t(3), "median", lengths=given([3]), error="ValueError: 'median'"),
]
