import torch

from ..table import ALL, COMPLEX, FLOATS, N, invalid, op, positive, t

CASTS = ("bool", "byte", "char", "short", "int", "long", "half", "bfloat16", "float", "double", "cfloat", "cdouble")


def metadata(name):
    """Compares an uninitialised result once it has been filled."""
    return lambda lib, *args, **kwargs: getattr(lib, name)(*args, **kwargs).fill_(1)


ROWS = [
    op("to", t(N, 2), torch.float32, dtypes=ALL),
    op("to", t(N), torch.complex128),
    op("to", t(N), t(1).to(torch.int32), brief=True),
    op("type_as", t(N), t(1).to(torch.float32).constant(), brief=True),
    *(op(name, positive(N), call=lambda _, x, name=name: getattr(x, name)(), brief=True) for name in CASTS),
    op("clone", t(N, 2)),
    op("contiguous", t(N, 2), call=lambda _, x: x.T.contiguous().view(-1)),
    op("detach", t(N), call=lambda _, x: x * x.detach(), kink=True),
    op("copy_", t(N, 2), t(2)),
    op("copy_", t(N).to(torch.int32), t(N), brief=True),
    op("fill_", t(N), t()),
    op("zero_", t(N), brief=True),
    op("result_type", t(N).to(torch.int8), t(), call=lambda lib, a, b: a.to(lib.result_type(a, b)), brief=True),
    op("tensor", [[1, 2.5], [True, 4]]),
    op("tensor", [[], []]),
    op("tensor", 2j),
    op("tensor", [1, 2], dtype=torch.uint8),
    op("tensor", [t(N), t(N)], reference=torch.stack),
    op("zeros", 2, 3),
    op("ones", (2, 0), dtype=torch.int32),
    op("empty", (2,), call=metadata("empty")),
    *(op("full", (2,), value) for value in (True, 3, 2.5, 1j)),
    *(op(name, t(N, 2), dtypes=[torch.int64]) for name in ("zeros_like", "ones_like")),
    op("empty_like", t(N), call=metadata("empty_like"), brief=True),
    op("full_like", t(N), 2.5, dtypes=[*FLOATS, *COMPLEX, torch.int64]),
    op("new_zeros", t(N), (2, 3)),
    op("new_ones", t(N), (), dtype=torch.bool, brief=True),
    op("new_empty", t(N), (2,), call=metadata("new_empty"), brief=True),
    op("new_full", t(N), (2,), 7),
    op("arange", 4),
    op("arange", 5, -3, -3),
    op("arange", 0, 1, 0.3),
    op("arange", 2, 2, dtype=torch.float64),
    op("arange", t(N), call=lambda lib, x: x * lib.arange(1, x.shape[0] + 1) / x.shape[0], brief=True),
    *(op("linspace", -1, 2.5, steps) for steps in (0, 1, 2, 7)),
    op("linspace", 0, 10, 4, dtype=torch.int64),
    op("linspace", 0, 1j, 3),
    op("logspace", -1, 2, 4, 2.0, dtype=torch.float64),
    *(op(name, 3, 4, offset) for name in ("tril_indices", "triu_indices") for offset in (-5, 1)),
    op("eye", 3),
    op("eye", 2, 4, dtype=torch.bool),
    invalid("to", t(2), "float32", error="TypeError: no overload"),
    invalid("copy_", t(2), t(3), error="ShapeError: src of shape"),
    invalid("fill_", t(2), t(2), error="ShapeError: 0-d"),
    invalid("tensor", [[1, 2], [3]], error="ShapeError: ragged"),
    invalid("tensor", [1, [2]], error="ShapeError: ragged"),
    invalid("tensor", [300], dtype=torch.int8, error="ValueError: overflow"),
    *(invalid(name, (2, -1), error="ShapeError: negative") for name in ("zeros", "ones", "empty")),
    *(invalid(name, t(2), (-1,), error="ShapeError: negative") for name in ("new_zeros", "new_ones", "new_empty")),
    invalid("full", (2,), 1j, dtype=torch.float32, error="ValueError: cannot be converted"),
    invalid("full_like", t(2).to(torch.int32), float("nan"), error="ValueError: cannot be converted"),
    invalid("arange", 0, 3, 0, error="ValueError: step"),
    invalid("arange", 3, 0, error="ValueError: do not lead"),
    invalid("arange", float("inf"), error="ValueError: finite"),
    invalid("linspace", 0, 1, -1, error="ValueError: steps"),
    invalid("eye", -1, error="ShapeError: negative"),
    *(op("arange", *bounds, dtype=torch.int64) for bounds in [(0.5, 5), (0, 5.5), (-1.5, 4, 1.5), (5.9, 0.1, -1.2)]),
]
