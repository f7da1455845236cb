import math

import torch

from ..table import FLOATS, N, given, invalid, op, t

EXTREMES = [0.0, -0.0, 1.0, -0.75, 5e-324, -3e-310, 1e-40, 1.7976931348623157e308, math.inf, -math.inf, math.nan]
BYTES = t(2, 8).map(lambda x: x * 57).to(torch.uint8)


def bits_of_next(lib, x, y):
    """No tolerance hides a step of one bit."""
    following = lib.nextafter(x, y)
    return following.isnan(), following.masked_fill(following.isnan(), 0).view(lib.uint8)


def flip_signs(lib, x):
    x[1:].view(lib.uint8)[..., 7].bitwise_xor_(128)


ROWS = [
    op("frexp", t(N), dtypes=FLOATS, reads_bits=True),
    op("frexp", given(EXTREMES).constant(), dtypes=FLOATS, reads_bits=True, brief=True),
    op("nextafter", t(N, 2), t(2), reads_bits=True),
    op(
        "nextafter",
        given([[x] for x in EXTREMES]).constant(),
        given(EXTREMES).constant(),
        call=bits_of_next,
        dtypes=FLOATS,
        reads_bits=True,
        brief=True,
    ),
    op("view", t(N, 2), torch.int64, reads_bits=True),
    op("view", t(2, N), torch.int16, dtypes=[*FLOATS, torch.complex128], reads_bits=True),
    op("view", t(2, 1).to(torch.complex64), torch.int64, brief=True),
    *(op("view", BYTES, dtype, brief=True) for dtype in (torch.int8, torch.int16, torch.int64)),
    op("view", t(2, 4).constant(), torch.complex128, brief=True),
    op("view", t(N, 1).constant(), call=flip_signs, mutates=[0], reads_bits=True),
    invalid("view", t(3).to(torch.uint8), torch.int16, error="ShapeError: cannot be viewed as int16"),
    invalid("view", t(), torch.float32, error="ShapeError: cannot be viewed as float32"),
    invalid("view", t(3), torch.complex128, error="ShapeError: cannot be viewed as complex128"),
    invalid("frexp", t(2).to(torch.int64), error="TypeError: floating"),
    invalid("nextafter", t(2).to(torch.int64), 1, error="TypeError: floating"),
]
