import math

import torch

from ..table import COMPLEX, FLOATS, N, given, invalid, mask, op, t

KINDS = (*FLOATS, torch.int64, *COMPLEX)
WITH_ZEROS = given([[0.0, 0.0], [0.0, -2.0]])

ROWS = [
    op("matmul", t(2, 1, N, 4), t(3, 4, 2), dtypes=KINDS, aliases=["linalg.matmul"]),
    op("matmul", t(N), t(2, N, 4), brief=True),
    op("matmul", t(2, 4, N), t(N), brief=True),
    op("matmul", t(2, 0), t(0, 3), brief=True),
    op("mm", t(N, 4), t(4, 2)),
    op("bmm", t(2, 4, N), t(2, N, 2), brief=True),
    op("mv", t(2, N), t(N), brief=True),
    op("dot", t(N), t(N)),
    op("dot", given([1.0] * 3000).constant(), given([1.0] * 3000).constant(), dtypes=FLOATS, brief=True),
    op("vdot", t(N), t(N), dtypes=COMPLEX, brief=True),
    op("linalg.vecdot", t(N, 2), t(2), dtypes=COMPLEX, brief=True),
    op("inner", t(2, N), t(4, N), brief=True),
    op("outer", t(N), t(2), aliases=["ger"]),
    op("kron", t(N, 2), t(2, 1, 3), brief=True),
    op("cross", t(2, 3), t(2, 3)),
    op("linalg.cross", t(N, 3), t(1, 3), brief=True),
    op("addmm", t(N, 2), t(N, 4), t(4, 2), beta=2, alpha=-3, dtypes=KINDS),
    op("addmm", given([math.nan]).constant(), t(N, 4), t(4, 2), beta=0, brief=True),
    op("addmv", t(N), t(N, 2), t(2), alpha=0.5, brief=True),
    op("addr", t(N, 2), t(N), t(2), beta=0.5, alpha=2, dtypes=COMPLEX),
    op("addr", mask(1), mask(N), mask(2), brief=True),
    op("baddbmm", t(2, N, 2), t(2, N, 4), t(2, 4, 2), beta=0.5, brief=True),
    op("addbmm", t(N, 2), t(2, N, 4), t(2, 4, 2), alpha=2, brief=True),
    op("tensordot", t(2, N, 4), t(N, 4, 2)),
    op("tensordot", t(N, 2, 4), t(4, 1, N), ([2, 0], [0, 2]), brief=True),
    op("einsum", "bij,bjk->kib", t(2, N, 4), t(2, 4, 5), dtypes=KINDS),
    op("einsum", "iij,k,jk", t(N, N, 2), t(4), t(2, 4)),
    op("einsum", "b,b...->...", t(N), t(N, 2, 4), brief=True),
    op("einsum", "...i, j... -> j", [t(2, 1, N), t(2, 4)], brief=True),
    op("einsum", "bA", t(N, 2), brief=True),
    op("einsum", "ii", t(N, N), brief=True),
    op("einsum", "i,i,", t(N), t(1), t(), brief=True),
    op("linalg.vector_norm", t(N, 3), dim=1, dtypes=[*FLOATS, *COMPLEX]),
    *(op("linalg.vector_norm", t(N, 2, 2), p, (0, 2), True) for p in (1, 0.5, -1.5, math.inf)),
    *(op("linalg.vector_norm", t(N, 2), p, dtypes=COMPLEX, brief=True) for p in (3, -math.inf)),
    *(op("linalg.vector_norm", WITH_ZEROS, p, 1, kink=True) for p in (0.5, 1, 2, 3, math.inf)),
    op("linalg.vector_norm", WITH_ZEROS.constant(), 0, brief=True),
    op("linalg.vector_norm", t(0), brief=True),
    op("linalg.vector_norm", t(N).to(torch.float32), dtype=torch.float64, brief=True),
    *(op("linalg.matrix_norm", t(N, 2, 3), p) for p in ("nuc", 2)),
    *(
        op("linalg.matrix_norm", t(3, N, 2), p, (2, 0), True, dtypes=COMPLEX, brief=True)
        for p in ("fro", 1, -1, -2, math.inf, -math.inf)
    ),
    op("linalg.norm", t(N, 2, 2), brief=True),
    op("linalg.norm", t(N, 2), 1, brief=True),
    op("linalg.norm", t(N, 2), 1, 0, brief=True),
    op("norm", t(N, 2)),
    op("norm", t(N, 2), 1, brief=True),
    op("norm", t(3, 2), "nuc", keepdim=True, brief=True),
    op("dist", t(N, 2), t(2), 3, brief=True),
    op("cdist", t(2, N, 3), t(4, 3), dtypes=[torch.float32]),
    op("cdist", t(2, N, 3), t(4, 3), 2.0, "use_mm_for_euclid_dist"),
    *(op("cdist", t(N, 3), t(2, 3), p, brief=True) for p in (0.0, 0.5, 1.0, 3.0, math.inf)),
    op("cdist", WITH_ZEROS, WITH_ZEROS, kink=True),
    op("cdist", t(2, 0), t(3, 0), math.inf, brief=True),
    invalid("matmul", t(2, 3), t(2, 3), error="ShapeError: inner sizes are 3 and 2"),
    invalid("matmul", t(2, 1), t(3, 2), error="ShapeError: inner sizes are 1 and 3"),
    invalid("matmul", t(2, 2, 2), t(3, 2, 2), error="ShapeError: do not broadcast"),
    invalid("matmul", t(), t(2), error="ShapeError: at least 1-d"),
    invalid("matmul", t(2), t(2).to(torch.float32), error="TypeError: same dtype"),
    *(
        invalid(name, t(2, 2, 2, 2), t(2), error="ShapeError: first factor")
        for name in ("mm", "bmm", "mv", "dot", "vdot", "outer")
    ),
    invalid("bmm", t(1, 2, 2), t(3, 2, 2), error="ShapeError: batch size"),
    invalid("inner", t(2), t(1), error="ShapeError: last"),
    invalid("cross", t(2), t(2), error="ShapeError: size 3"),
    invalid("addmm", t(3), t(2, 2), t(2, 2), error="ShapeError: input of shape"),
    invalid("addr", mask(2, 2), mask(2), mask(2), alpha=0.5, error="TypeError: alpha"),
    invalid("tensordot", t(2), t(3), 1, error="ShapeError: broadcast"),
    invalid("tensordot", t(2), t(2), 2, error="ValueError: 2 dimensions"),
    invalid("einsum", "i,j", t(2), error="ValueError: 2 operands"),
    invalid("einsum", "ij", t(2), error="ShapeError: do not fit"),
    invalid("einsum", "i{}", t(2), error="ValueError: letters"),
    invalid("einsum", "......", t(2), error="ValueError: at most one"),
    invalid("einsum", "i->j", t(2), error="ValueError: subscript j"),
    invalid("einsum", "i->ii", t(2), error="ValueError: repeats"),
    invalid("einsum", "ii", t(2, 3), error="ShapeError: not a size"),
    invalid("einsum", "i,i", t(2), t(3), error="ShapeError: broadcast"),
    *(
        invalid(name, mask(2, 2), error="TypeError: floating")
        for name in ("norm", "linalg.vector_norm", "linalg.matrix_norm")
    ),
    invalid("linalg.vector_norm", t(0), math.inf, error="ValueError: no elements"),
    invalid("linalg.vector_norm", t(2), dtype=torch.float32, error="TypeError: at least as wide"),
    invalid("linalg.matrix_norm", t(2, 2), 3, error="ValueError: order"),
    invalid("linalg.matrix_norm", t(2), error="ShapeError: at least 2-d"),
    invalid("linalg.norm", t(2, 2, 2), 2, error="ShapeError: vector or a matrix"),
    invalid("norm", t(2), "max", error="ValueError: 'max'"),
    invalid("cdist", t(2, 2), t(2, 3), error="ShapeError: differ in length"),
    invalid("cdist", t(2, 2), t(2, 2), -1.0, error="ValueError: at least 0"),
]
