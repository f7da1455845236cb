"""Linear algebra. `LARGE` is past the extent up to which the kernels use loops of their own instead of LAPACK."""

import torch

from ..table import COMPLEX, HALF, N, Sample, given, invalid, op, permutation, t

DTYPES = (torch.float32, *COMPLEX, torch.complex64)
LARGE = 14
NAN = float("nan")
SINGULAR = [[2.0, 6.0], [1.0, 3.0]]


def conditioned(*shape):
    """Matrices whose singular values are spread between 1 and 3."""

    def spread(a):
        u, s, vh = torch.linalg.svd(a, full_matrices=False)
        return (u * torch.linspace(3, 1, s.shape[-1], dtype=s.dtype)) @ vh

    return t(*shape).map(spread)


def definite(*shape):
    return conditioned(*shape).map(lambda a: a @ a.mH / 2)


def dominant(*shape):
    """Matrices of which either triangle is well conditioned."""
    return t(*shape).map(lambda a: a / 4 + 2 * torch.eye(*a.shape[-2:]))


def pivots(*shape):
    return permutation(*shape).map(lambda p: p + 1).to(torch.int32)


def separated(n):
    """A matrix that is not normal, whose eigenvalues lie well apart."""
    return Sample(
        (n, n), lambda shape, dtype, _: torch.randn(shape, dtype=dtype) / 4 + torch.arange(shape[0]).diag() * 2
    )


def hermitian(function, **options):
    """Confines the derivatives to Hermitian matrices, of which the operator reads one triangle."""
    return lambda lib, a: function(lib, (a + a.mH) / 2, **options)


# The factors are fixed only up to phases and order, which these functions of them do not see.


def eig(lib, a):
    w, v = lib.linalg.eig(a)
    return w.sum(-1), (w * w).sum(-1), (v * w.unsqueeze(-2)) @ v.mH


def eigvals(lib, a):
    w = lib.linalg.eigvals(a)
    return (w * w * w).sum(-1), w.abs().sum(-1)


def eigh(lib, a, **options):
    w, v = lib.linalg.eigh(a, **options)
    return w, (v * w.sin().unsqueeze(-2)) @ v.mH


def svd(lib, a, full_matrices=False):
    u, s, vh = lib.linalg.svd(a, full_matrices=full_matrices)
    k = s.shape[-1]
    return s, (u[..., :k] * s.sin().unsqueeze(-2)) @ vh[..., :k, :], u @ u.mH, vh.mH @ vh


def older_svd(lib, a):
    u, s, v = lib.svd(a)
    return s, (u * s.sin().unsqueeze(-2)) @ v.mH


def of_rank_two(lib, a, b):
    return lib.linalg.pinv(a @ b, rtol=1e-4)


SOLVES = [
    op("linalg.solve", conditioned(N, N), t(N, 2), dtypes=DTYPES),
    op("linalg.solve", conditioned(2, N, N), t(2, N), brief=True),
    op("linalg.solve", conditioned(2, 1, 3, 3), t(N, 2, 3), left=False, dtypes=COMPLEX, sizes=(4, 5)),
    op("linalg.solve", conditioned(LARGE, LARGE), t(LARGE), dtypes=DTYPES, brief=True),
    op("linalg.solve", t(2, 0, 0), t(2, 0, 3)),
    op("linalg.solve_ex", conditioned(N, N), t(N), brief=True),
    op("linalg.inv", conditioned(2, N, N), dtypes=DTYPES, aliases=["inverse"]),
    op("linalg.inv", conditioned(LARGE, LARGE), brief=True),
    op("linalg.inv_ex", conditioned(N, N), brief=True),
    op("linalg.solve_triangular", dominant(N, N), t(2, N, 2), upper=True, dtypes=DTYPES),
    op("linalg.solve_triangular", dominant(2, N, N), t(2, N), upper=False, left=False, unitriangular=True),
    op("linalg.solve_triangular", dominant(LARGE, LARGE), t(LARGE, 2), upper=False, dtypes=COMPLEX, brief=True),
    op("linalg.lu_solve", dominant(N, N), pivots(N), t(2, N, 2), dtypes=DTYPES),
    op("linalg.lu_solve", dominant(N, N), pivots(N), t(N, 2), adjoint=True, dtypes=COMPLEX),
    op("linalg.lu_solve", dominant(N, N), pivots(N), t(2, N), left=False, brief=True),
    op("linalg.lu_solve", dominant(N, N), pivots(N), t(2, N), left=False, adjoint=True, dtypes=COMPLEX, brief=True),
    op("lu_solve", t(N, 2), dominant(N, N), pivots(N), brief=True),
    op("cholesky_solve", t(2, N, 2), dominant(N, N), call=lambda lib, b, a: lib.cholesky_solve(b, a.tril())),
    op(
        "cholesky_solve",
        t(N, 2),
        dominant(N, N),
        call=lambda lib, b, a: lib.cholesky_solve(b, a.triu(), upper=True),
        dtypes=COMPLEX,
    ),
    op("cholesky_inverse", dominant(N, N), call=lambda lib, a: lib.cholesky_inverse(a.tril())),
    invalid("linalg.solve", given(SINGULAR), t(2), error="LinAlgError: singular: its pivot 2 is zero"),
    invalid("linalg.solve", t(2, 3), t(2), error="ShapeError: square"),
    invalid("linalg.solve", t(2), t(2), error="ShapeError: A"),
    invalid("linalg.solve", t(2, 2), t(3, 1), error="ShapeError: incompatible shapes"),
    invalid("linalg.solve", t(2, 2), t(2), left=False, error="ShapeError: vectors"),
    invalid("linalg.solve", t(2, 2, 2), t(3, 2, 2), error="ShapeError: broadcast"),
    invalid("linalg.solve", t(2, 2), t(2).to(torch.float32), error="TypeError: dtype"),
    invalid("linalg.solve_ex", given(SINGULAR), t(2), check_errors=True, error="LinAlgError: singular"),
    invalid("linalg.inv", given(SINGULAR), error="LinAlgError: singular"),
    invalid("linalg.inv", t(2, 2).to(torch.int64), error="TypeError: int64"),
    invalid("linalg.inv_ex", t(2, 2).to(torch.float16), error="TypeError: float16"),
    invalid("linalg.solve_triangular", t(2, 2), t(2), upper=True, error="ShapeError: B"),
    invalid("linalg.solve_triangular", t(2, 2), t(2, 3), upper=True, left=False, error="ShapeError: X A = B"),
    invalid("linalg.lu_solve", t(2, 2), given([1, 3]).to(torch.int32), t(2, 1), error="ValueError: 1 to 2, but got 3"),
    invalid("linalg.lu_solve", t(2, 2), given([1, 2]), t(2, 1), error="TypeError: int32"),
    invalid("lu_solve", t(2, 1), t(2, 2), pivots(3), error="ShapeError: pivots of shape"),
    invalid("cholesky_solve", t(3, 1), t(2, 2), error="ShapeError: incompatible shapes"),
    invalid("cholesky_inverse", t(2, 3), error="ShapeError: square"),
    op("triangular_solve", t(2, N, 2), dominant(N, N), upper=False, transpose=True, dtypes=COMPLEX),
]

DETERMINANTS = [
    op("linalg.det", conditioned(2, N, N), dtypes=DTYPES, aliases=["det"]),
    op("linalg.det", conditioned(LARGE, LARGE).map(lambda a: a / 2)),
    op("linalg.det", t(1, 1)),
    op("linalg.det", t(2, 0, 0)),
    op("linalg.slogdet", conditioned(2, N, N), dtypes=DTYPES, aliases=["slogdet"]),
    op("logdet", definite(N, N), dtypes=[torch.float32]),
    op("logdet", conditioned(N, N).to(torch.complex128)),
    invalid("linalg.det", t(2, 3), error="ShapeError: square"),
    invalid("linalg.slogdet", t(2), error="ShapeError: A"),
    invalid("logdet", t(2, 2).to(torch.int64), error="TypeError: int64"),
]

FACTORIZATIONS = [
    op("linalg.lu_factor", conditioned(2, N, N), dtypes=DTYPES),
    op("linalg.lu_factor", conditioned(LARGE, LARGE + 1), dtypes=DTYPES, brief=True),
    op("linalg.lu_factor_ex", conditioned(N, 2), dtypes=COMPLEX),
    op("linalg.lu", conditioned(2, N), dtypes=COMPLEX),
    op("linalg.lu", t(0, 2)),
    op("lu", conditioned(N, N), get_infos=True, brief=True),
    op("lu_unpack", t(2, N, N), pivots(2, N), dtypes=COMPLEX),
    op("lu_unpack", t(4, 2), pivots(2), unpack_pivots=False, brief=True),
    op("linalg.cholesky", definite(2, N, N), call=hermitian(lambda lib, a: lib.linalg.cholesky(a)), dtypes=DTYPES),
    op(
        "linalg.cholesky_ex",
        definite(LARGE, LARGE),
        call=hermitian(lambda lib, a: lib.linalg.cholesky_ex(a, upper=True)),
        dtypes=DTYPES,
        brief=True,
    ),
    op("linalg.qr", conditioned(2, N, 2), dtypes=DTYPES),
    op("linalg.qr", conditioned(2, N), mode="complete", dtypes=COMPLEX),
    op("linalg.qr", conditioned(N, N), brief=True),
    op(
        "linalg.qr", conditioned(N, 2), mode="r", reference=lambda a, mode: (torch.zeros(0).to(a), torch.linalg.qr(a).R)
    ),
    op("linalg.qr", t(4, 2).constant(), mode="complete"),
    op("linalg.qr", t(2, 0).constant(), mode="complete"),
    op("linalg.householder_product", t(2, N, 3), t(2, 2), dtypes=DTYPES, aliases=["orgqr"]),
    op("linalg.householder_product", t(3, 3), given([0.5, 0.0, 1.5]), brief=True),
    invalid("linalg.lu_factor", given(SINGULAR), error="LinAlgError: singular"),
    invalid("linalg.lu_factor_ex", given(SINGULAR), check_errors=True, error="LinAlgError: singular"),
    invalid("linalg.lu", t(2, 2), pivot=False, error="NotImplementedError: without pivoting"),
    invalid("lu", t(2), error="ShapeError: A"),
    invalid("lu_unpack", t(2, 2), given([0, 1]).to(torch.int32), error="ValueError: 1 to 2, but got 0"),
    invalid("linalg.cholesky", given([[1.0, 2.0], [2.0, 1.0]]), error="LinAlgError: minor of order 2"),
    invalid("linalg.cholesky", given([[NAN]]), error="LinAlgError: positive definite"),
    invalid("linalg.cholesky_ex", t(2, 3), error="ShapeError: square"),
    invalid("linalg.qr", t(2, 2), mode="full", error="ValueError: 'full'"),
    invalid("linalg.householder_product", t(2, 3), t(2), error="ShapeError: no more columns than rows"),
    invalid("linalg.householder_product", t(3, 2), t(3), error="ShapeError: at most 2"),
    invalid("linalg.householder_product", t(2, 3, 2), t(2), error="ShapeError: batch"),
    op("ormqr", t(2, N, 2), t(2, 2), t(2, N, 4), dtypes=COMPLEX),
    op("ormqr", t(3, 2), t(2), t(2, 3), False, True, dtypes=COMPLEX, brief=True),
    invalid("ormqr", t(3, 2), t(2), t(2, 3), error="ShapeError: from the left"),
]

SPECTRA = [
    op("linalg.eig", separated(N), call=eig, dtypes=DTYPES),
    op("linalg.eig", given([[1.0, -2.0, 0.5], [2.0, 1.5, 0.0], [0.0, 1.0, 4.0]]), call=eig),
    op("linalg.eigvals", separated(N), call=eigvals, dtypes=COMPLEX),
    op("linalg.eigh", definite(2, N, N), call=hermitian(eigh), dtypes=DTYPES),
    op("linalg.eigh", t(3, 3).constant(), call=lambda lib, a: eigh(lib, a, UPLO="U"), dtypes=COMPLEX),
    op("linalg.eigh", t(0, 0).constant()),
    op("linalg.eigvalsh", definite(N, N), call=hermitian(lambda lib, a: lib.linalg.eigvalsh(a)), dtypes=COMPLEX),
    op("linalg.svd", conditioned(2, N, 2), call=svd, dtypes=DTYPES),
    op("linalg.svd", conditioned(2, N), call=svd, dtypes=COMPLEX),
    op("linalg.svd", conditioned(N, N), full_matrices=True, call=svd, brief=True),
    op("linalg.svd", t(4, 2).constant(), full_matrices=True, call=svd),
    op("linalg.svd", t(2, 0).constant()),
    op("linalg.svdvals", conditioned(N, 2), dtypes=DTYPES),
    op("svd", conditioned(N, 2), call=older_svd, dtypes=COMPLEX, brief=True),
    op("svd", t(3, 2).constant(), compute_uv=False),
    op("linalg.matrix_exp", t(2, N, N), dtypes=DTYPES, aliases=["matrix_exp"]),
    op("linalg.matrix_exp", t(2, 2).constant(), reference=lambda a: a.double().matrix_exp().to(a), dtypes=HALF),
    op("linalg.matrix_power", t(N, N), 5, dtypes=[torch.int64], aliases=["matrix_power"]),
    op("linalg.matrix_power", conditioned(N, N), -2, brief=True),
    op("linalg.matrix_power", t(2, N, N), 0, brief=True),
    invalid("linalg.eig", given([[NAN, 0.0], [0.0, 1.0]]), error="LinAlgError: NaN"),
    invalid("linalg.eigvals", t(2, 3), error="ShapeError: square"),
    invalid("linalg.eigh", t(2, 2), UPLO="X", error="ValueError: 'X'"),
    op("linalg.eigvalsh", given([[[NAN]], [[2.0]]]).constant(), brief=True),
    op(
        "linalg.matrix_sqrth",
        definite(2, N, N),
        call=hermitian(lambda lib, a: lib.linalg.matrix_sqrth(a)),
        dtypes=DTYPES,
    ),
    op(
        "linalg.matrix_sqrth",
        given([[2.0, 0.0], [0.0, 2.0]]),
        call=hermitian(lambda lib, a: lib.linalg.matrix_sqrth(a)),
    ),
    op("linalg.polar", conditioned(2, N, 2), dtypes=DTYPES),
    op("linalg.polar", given([[0.0, 2.0], [-2.0, 0.0]])),
    invalid("linalg.matrix_sqrth", t(2, 3), error="ShapeError: square"),
    invalid("linalg.polar", t(2, 3), error="ShapeError: no more columns than rows"),
    invalid("linalg.svd", given([[NAN, 0.0]]), error="LinAlgError: NaN"),
    invalid("linalg.svd", t(2, 2), driver="gesvd", error="ValueError: CUDA"),
    invalid("linalg.svdvals", t(2), error="ShapeError: A"),
    invalid("svd", t(2, 2).to(torch.int64), error="TypeError: int64"),
    invalid("linalg.matrix_exp", t(2, 3), error="ShapeError: square"),
    invalid("linalg.matrix_power", t(2, 3), 2, error="ShapeError: square"),
    invalid("linalg.matrix_power", given(SINGULAR), -1, error="LinAlgError: singular"),
]

LEAST_SQUARES = [
    op("linalg.pinv", conditioned(2, N, 2), dtypes=DTYPES),
    op("linalg.pinv", conditioned(2, N), 1e-6, dtypes=COMPLEX),
    op("linalg.pinv", conditioned(4, 2), conditioned(2, 3), call=of_rank_two),
    op("linalg.pinv", definite(N, N), call=hermitian(lambda lib, a: lib.linalg.pinv(a, hermitian=True)), brief=True),
    op("linalg.pinv", conditioned(3, 3).constant(), atol=1.5),
    op("linalg.pinv", t(2, 0)),
    op("pinverse", conditioned(N, 2), brief=True),
    op("linalg.matrix_rank", given([SINGULAR, [[1.0, 0.0], [0.0, -1.0]]]), dtypes=DTYPES),
    op("linalg.matrix_rank", definite(2, 3, 3), atol=given([1.0, 3.0]), hermitian=True),
    op("linalg.matrix_rank", conditioned(N, 2), 1.5),
    op(
        "linalg.lstsq",
        conditioned(2, N, 2),
        t(2, N, 3),
        call=lambda lib, a, b: lib.linalg.lstsq(a, b)[0],
        dtypes=DTYPES,
    ),
    op("linalg.lstsq", conditioned(N, 2).constant(), t(N).constant(), driver="gelsd"),
    op("linalg.lstsq", conditioned(2, N).constant(), t(2, 2).constant(), driver="gels"),
    op("linalg.lstsq", conditioned(1, 3, 3).constant(), t(2, 3, 1).constant(), rcond=0.5, driver="gelss"),
    invalid("linalg.pinv", t(2, 3), hermitian=True, error="ShapeError: square"),
    invalid("linalg.pinv", t(2, 2), atol=t().to(torch.complex128), error="TypeError: atol"),
    invalid("pinverse", t(2), error="ShapeError: A"),
    invalid("linalg.matrix_rank", t(2, 2, 2), rtol=t(3), error="ShapeError: rtol"),
    invalid("linalg.lstsq", t(3, 2), t(2, 2), error="ShapeError: equally many rows"),
    invalid("linalg.lstsq", t(3, 2), t(), error="ShapeError: dimensions"),
    invalid("linalg.lstsq", t(3, 2), t(3), driver="qr", error="ValueError: 'qr'"),
]

ROWS = [*SOLVES, *DETERMINANTS, *FACTORIZATIONS, *SPECTRA, *LEAST_SQUARES]
