import torch

from ..table import COMPLEX, N, given, index, invalid, mask, op, permutation, t

KINDS = (torch.float16, torch.int64, torch.bool, *COMPLEX)
REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")
READS_MASK = "the mask sets the shape"
REPEATING = given([[0, 2], [0, 1], [2, 2], [0, 1]])


def get(subscript, *tensors, **options):
    return op("__getitem__", *tensors, call=lambda _, *args: subscript(*args), **options)


def put(key, *tensors, **options):
    """`x[key(*indices)] = value`, for the tensors x, value and then the indices."""
    return op(
        "__setitem__",
        *tensors,
        call=lambda _, x, value, *indices: x.__setitem__(key(*indices), value),
        mutates=[0],
        **options,
    )


ROWS = [
    get(lambda x: x[1:, None, ..., -1], t(N, 2, 3)),
    get(lambda x: x[-10:10:2, 3:1], t(4, 5), brief=True),
    get(lambda x: x[...], t(), brief=True),
    get(lambda x, i: x[i], t(N, 2), index(N, 2, 3), dtypes=KINDS),
    get(lambda x, i, j: x[:, i, j], t(N, 3, 4, 2), index(3, 2, 1), index(4, 3)),
    get(lambda x, i, j: x[:, i, :, j], t(N, 3, 2, 4), index(3, 5), index(4, 5), brief=True),
    get(lambda x, i, j: x[i, :, j], t(3, N, 4), index(3), index(4, 2), brief=True),
    get(lambda x, i: x[0, :, i], t(2, N, 4), index(4, 2), brief=True),
    get(lambda x: x[[-1, 0], None, [[1], [2]]], t(N, 4), brief=True),
    get(lambda x: x[:, []], t(N, 2), brief=True),
    get(lambda x, m: x[:, m], t(2, 3, 4), mask(3, 4), reads_data=READS_MASK),
    get(lambda x: x[True, ..., False], t(2), reads_data=READS_MASK, brief=True),
    put(lambda: (slice(1, None), 0), t(N, 2, 3), t(1, 1, 3)),
    put(lambda: -1, t(N, 2), 2.5, brief=True),
    put(lambda i: (slice(None), i), t(N, 4), t(N, 4), permutation(4)),
    put(lambda i: i, t(N, 2), t(2), index(N), brief=True),
    put(lambda m: m, t(N, 2), t(), mask(N, 2)),
    put(lambda m: m, t(N, 2), t(2), mask(N), brief=True),
    put(lambda m: m, t(3, 2), t(2, 2), given([True, False, True]), reads_data=READS_MASK, brief=True),
    op("index_put", t(N, 3), (index(N, 4), index(3, 4)), t(4), True, dtypes=KINDS),
    op("index_put", t(N, 3), (permutation(N),), t(3)),
    op("index_put", t(N), (mask(N),), t(), accumulate=True, brief=True),
    op("index_select", t(2, N, 3), 1, index(N, 4), dtypes=KINDS),
    op("index_select", t(), 0, given([0]), brief=True),
    op("index_select", t(0, 2), 0, index(1, 0), brief=True),
    op("index_copy", t(N, 4), 1, given([3, 0]), t(N, 2), dtypes=COMPLEX),
    op("index_add", t(N, 2), 0, index(N, 4), t(4, 2), alpha=2, dtypes=[torch.float16, torch.int64, *COMPLEX]),
    op("index_reduce", t(3, N), 0, index(3, 4), t(4, N), "mean", include_self=False, brief=True),
    op("index_fill", t(N, 4), 1, given([3, 1, 1]), t()),
    op("index_fill", t(N), 0, given([-1]), 2, brief=True),
    op("index_fill", t(), 0, given(0), 2.0, brief=True),
    op("gather", t(N, 4), 0, index(N, 2, 3), dtypes=KINDS),
    op("gather", t(), 0, given(0), brief=True),
    op("gather", t(2, 3), 1, index(1, 0), brief=True),
    op("take_along_dim", t(N, 4), index(4, 1, 2), 1),
    op("take_along_dim", t(N, 2), index(4, 2, 2), brief=True),
    op(
        "scatter",
        t(N, 4),
        1,
        permutation(2, 3),
        t(N, 5),
        dtypes=KINDS,
        reference=lambda x, d, i, s: x.scatter(d, i, s[:2, :3]),
    ),
    op("scatter", t(N, 4), 1, index(4, N, 2), value=2.5, brief=True),
    op("scatter", t(N, 4).constant(), 1, index(4, N, 2), 2.5, reduce="multiply", brief=True),
    op("scatter_add", t(N, 2), 0, index(N, 4, 2), t(4, 2), dtypes=KINDS),
    *(op("scatter_reduce", t(4, 2), 0, REPEATING, t(4, 2), name, dtypes=[torch.int64]) for name in REDUCTIONS[1:4]),
    *(
        op("scatter_reduce", t(4, 2), 0, REPEATING, t(4, 2), name, include_self=False, brief=True)
        for name in REDUCTIONS
    ),
    op("take", t(N, 2), given([[-1, 0], [3, 3]])),
    op("put", t(N, 2), given([-1, 0, 0]), t(3), True, brief=True),
    op("nonzero", mask(2, 3, 2), reads_data=READS_MASK, aliases=["argwhere"]),
    op("nonzero", mask(3, 2), as_tuple=True, reads_data=READS_MASK),
    op("nonzero", t(), reads_data=READS_MASK),
    op("masked_select", t(3, 1), mask(4), reads_data=READS_MASK),
    op("masked_scatter", t(N, 2), mask(2), t(N, 3)),
    *(
        get(subscript, t(2, 3), error=error)
        for subscript, error in [
            (lambda x: x[2], "IndexError: index 2 is out of range for size 2"),
            (lambda x: x[:, [0, -4]], "IndexError: index -4 is out of range for size 3"),
            (lambda x: x[0, 0, 0], "IndexError: too many"),
            (lambda x: x[[0, 1], [0, 1, 2]], "IndexError: do not broadcast"),
            (lambda x: x[x], "IndexError: integer or bool"),
            (lambda x: x[x[0] > 0], "IndexError: mask of shape"),
            (lambda x: x[::-1], "ValueError: positive step"),
            (lambda x: x[0.5], "TypeError: 0.5"),
        ]
    ),
    put(lambda: 0, t(2, 3), t(2), error="ShapeError: does not broadcast"),
    invalid("index_put", t(2), (given([2]),), t(1), error="IndexError: index 2"),
    invalid("index_put", t(2), (given([0]),), t(1).to(torch.float32), error="TypeError: same dtype"),
    *(invalid(name, t(2), 0, given([-1]), error="IndexError: index -1") for name in ("index_select", "gather")),
    *(invalid(name, t(2), 0, t(1), error="TypeError: int32 or int64") for name in ("index_select", "gather")),
    *(
        invalid(name, t(2), 0, given([2]), t(1), error="IndexError: index 2")
        for name in ("index_copy", "index_add", "scatter", "scatter_add")
    ),
    *(invalid(name, t(2), 0, given([0]), mask(1), error="TypeError: as input is") for name in ("index_add", "scatter")),
    invalid("index_select", t(2), 0, given([[0]]), error="ShapeError: 1-d"),
    invalid("index_copy", t(2, 3), 0, given([0]), t(1, 2), error="ShapeError: source of shape"),
    invalid("index_fill", t(2), 0, given([-3]), 1, error="IndexError: index -3"),
    invalid("gather", t(2, 2), 0, given([0]), error="ShapeError: same rank"),
    invalid("gather", t(2, 1), 0, given([[0, 0]]), error="ShapeError: exceeds input"),
    invalid("scatter", t(2), 0, given([0, 1]), t(1), error="ShapeError: exceeds src"),
    invalid("scatter_reduce", t(2), 0, given([0]), t(1), "max", error="ValueError: 'max'"),
    invalid("take", t(2), given([2]), error="IndexError: index 2"),
    invalid("take_along_dim", t(2, 2), given([0]), 0, error="ShapeError: 2-d"),
    invalid("masked_select", t(2), t(2), error="TypeError: bool"),
    invalid("masked_scatter", t(2), given([True, True]), t(1), error="ValueError: more than the 1"),
    op("where", mask(3, 2), reads_data=READS_MASK),
    op("nonzero_static", mask(N, 2), size=4, fill_value=-7),
    op("nonzero_static", t(), size=2, brief=True),
    op("nonzero_static", t(0, 2), size=2, brief=True),
    invalid("nonzero_static", t(2), size=-1, error="ValueError: size"),
]
