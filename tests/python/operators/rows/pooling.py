import math

import torch

from ..table import FLOATS, N, given, invalid, op, permutation, t

TIES = given([[[1.0, 1.0, 0.0], [1.0, 2.0, 2.0], [0.0, 2.0, 2.0]]])
SPECIAL = given([[-math.inf, -math.inf, math.nan, math.nan, 1.0, math.inf]])

ROWS = [
    op("max_pool1d", t(2, N), 2, 1, 1, 2),
    op("max_pool1d", SPECIAL, 3, 2, 1, return_indices=True, kink=True),
    op("max_pool2d", t(2, 2, N, 4), 2, dtypes=FLOATS),
    op("max_pool2d", TIES, 2, 1, return_indices=True, kink=True),
    op("max_pool2d", t(1, 4, 4).to(torch.uint8), 3, 2, 1),
    op("max_pool2d", t(0, 1, 2, 2), 2, brief=True),
    op("max_pool3d", t(1, 2, N, 3), 2, (1, 2, 2), ceil_mode=True),
    op("max_pool1d_with_indices", t(2, N), 2, 2, 1, ceil_mode=True, brief=True),
    op("max_pool2d_with_indices", t(2, N, 4), (2, 3), 2, (1, 0), ceil_mode=True),
    op("max_pool3d_with_indices", t(1, 3, N, 2), 2, 1, dilation=(2, 1, 1), brief=True),
    op("max_unpool1d", t(N, 3), permutation(N, 3), 2),
    op("max_unpool2d", t(N, 1, 3), permutation(N, 1, 3), 2, output_size=(3, 7), brief=True),
    op("max_unpool3d", t(N, 1, 1, 2), permutation(N, 1, 1, 2), 2, brief=True),
    op("avg_pool1d", t(2, N), 3, 2, 1, True, False),
    op("avg_pool2d", t(2, 2, N, 4), 2, dtypes=FLOATS),
    op("avg_pool2d", t(2, N, 4), 3, 2, 1, ceil_mode=True, brief=True),
    op("avg_pool2d", t(1, 4, 4).to(torch.int64), 2),
    op("avg_pool3d", t(1, 2, N, 3), 2, 1, (0, 1, 0), divisor_override=3),
    op("adaptive_avg_pool1d", t(2, N), 2),
    op("adaptive_avg_pool2d", t(2, N, 4), (1, 2), dtypes=FLOATS),
    op("adaptive_avg_pool2d", t(2, N, 2), (None, 5), brief=True),
    op("adaptive_avg_pool2d", t(2, 3, 3).constant(), 0, brief=True),
    op("adaptive_avg_pool3d", t(1, 2, N, 3), 2),
    op("adaptive_max_pool1d", t(2, N), 4),
    op("adaptive_max_pool2d", t(2, N, 4), 2, dtypes=[torch.float32]),
    op("adaptive_max_pool2d", TIES, 2, return_indices=True, kink=True),
    op("adaptive_max_pool3d", t(1, 2, N, 3), (1, None, 2)),
    op("adaptive_max_pool1d_with_indices", t(2, N), 2, brief=True),
    op("adaptive_max_pool2d_with_indices", t(2, N, 4), (2, 3), brief=True),
    op("adaptive_max_pool3d_with_indices", t(1, 2, N, 3), 2, brief=True),
    invalid("max_pool1d", t(1, 4), 0, error="ValueError: kernel_size"),
    invalid("max_pool2d", t(1, 4, 4), 2, padding=2, error="ValueError: half of kernel_size"),
    invalid("max_pool2d", t(1, 2, 2), 3, error="ShapeError: does not fit"),
    invalid("max_pool2d", t(1, 2, 2), 5, 2, ceil_mode=True, error="ShapeError: does not fit"),
    invalid("max_pool3d", t(2, 2, 2), 1, error="ShapeError: 4 dimensions"),
    invalid("max_unpool1d", t(1, 2), given([[0, 4]]), 2, error="IndexError: 4"),
    invalid("max_unpool2d", t(1, 1, 2), permutation(1, 1, 2), 2, output_size=(9, 9), error="ValueError: size 9"),
    invalid("avg_pool1d", t(1, 4), 2, 0, error="ValueError: stride"),
    invalid("avg_pool2d", t(1, 4, 4), 2, divisor_override=0, error="ValueError: divisor_override"),
    invalid("avg_pool3d", t(1, 2, 2, 2).to(torch.complex128), 1, error="TypeError: complex128"),
    invalid("adaptive_avg_pool1d", t(1, 0), 1, error="ShapeError: positions"),
    invalid("adaptive_avg_pool2d", t(1, 2, 2), (1, 1, 1), error="ValueError: output_size"),
    invalid("adaptive_avg_pool3d", t(1, 2, 2, 2), -1, error="ValueError: output_size"),
    invalid("adaptive_max_pool1d", t(4), 1, error="ShapeError: 2 dimensions"),
    invalid("adaptive_max_pool2d", t(1, 2, 2).to(torch.int64), 1, error="TypeError: int64"),
    invalid("adaptive_max_pool3d", t(1, 2, 0, 2), 1, error="ShapeError: positions"),
]
