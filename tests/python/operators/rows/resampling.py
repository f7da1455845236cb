import math

import torch

from ..table import ALL, COMPLEX, N, given, invalid, op, t, uniform

IMAGE = t(1, 2, N, 3)
GRID = uniform(-1.6, 1.6, 1, 2, 3, 2)

ROWS = [
    op("pad", t(N, 3), (1, -1, 0, 2), value=1.0, dtypes=ALL),
    op("pad", t(2, N, 3), (2, -1, 1, 2), "reflect", dtypes=COMPLEX),
    op("pad", t(2, N), (4, 1), "replicate"),
    op("pad", t(1, N, 2, 3), (-1, 2, 2, 0, 1, 1), "circular"),
    op("pad", t(0, 2), (1, 1, 1, 1), brief=True),
    op("pixel_shuffle", t(4, N, 2), 2),
    op("pixel_unshuffle", t(N, 1, 2, 4), 2),
    op("channel_shuffle", t(N, 6, 2), 2),
    invalid("pad", t(2, 2), (1, 1, 1), error="ValueError: pair"),
    invalid("pad", t(2, 2), (-2, -1), error="ShapeError: crops more"),
    invalid("pad", t(2, 2), (2, 0), "reflect", error="ShapeError: at most 1"),
    invalid("pad", t(2, 2), (3, 0), "circular", error="ShapeError: at most 2"),
    invalid("pad", t(2, 2), (1, 1), "replicate", 1.0, error="ValueError: takes no value"),
    invalid("pixel_shuffle", t(3, 2, 2), 2, error="ShapeError: 3 channels"),
    invalid("pixel_unshuffle", t(1, 3, 2), 2, error="ShapeError: does not divide"),
    invalid("channel_shuffle", t(1, 3, 2), 2, error="ValueError: 2 groups"),
    op("interpolate", IMAGE, (7, 2), dtypes=[torch.float32, torch.uint8]),
    op("interpolate", IMAGE, scale_factor=2, brief=True),
    op("interpolate", t(1, 2, N), scale_factor=1.7, mode="nearest-exact", brief=True),
    op("interpolate", IMAGE, 2, mode="area", brief=True),
    op("interpolate", t(1, 2, N), scale_factor=1.5, mode="linear"),
    op("interpolate", IMAGE, (4, 2), mode="bilinear", align_corners=True, dtypes=[torch.float32], brief=True),
    op("interpolate", t(1, 1, 2, 3, 4), scale_factor=0.6, mode="trilinear", recompute_scale_factor=True, brief=True),
    op("interpolate", IMAGE, (4, 2), mode="bicubic", brief=True),
    op("interpolate", IMAGE, (2, 5), mode="bilinear", antialias=True),
    op("interpolate", t(1, 1, 7, 4), scale_factor=(0.4, 1.3), mode="bicubic", antialias=True, brief=True),
    op("interpolate", t(1, 1, 9, 4), (2, 5), mode="lanczos", antialias=True, brief=True),
    invalid("interpolate", IMAGE, error="ValueError: either size or scale_factor"),
    invalid("interpolate", IMAGE, 0, error="ValueError: at least 1"),
    invalid("interpolate", IMAGE, scale_factor=math.nan, error="ValueError: scale_factor"),
    invalid("interpolate", IMAGE, 2, mode="linear", error="ShapeError: 3 dimensions"),
    invalid("interpolate", IMAGE, 2, align_corners=True, error="ValueError: align_corners"),
    invalid("interpolate", IMAGE, 2, mode="lanczos", error="ValueError: antialias"),
    op("grid_sample", IMAGE, GRID, align_corners=False, dtypes=[torch.float32]),
    op("grid_sample", IMAGE, GRID, "bicubic", "reflection", False),
    op("grid_sample", IMAGE, GRID, "nearest", "border", True, brief=True),
    op("grid_sample", t(1, 1, 2, N, 1), uniform(-4, 4, 1, 2, 1, 2, 3), "bilinear", "reflection", True, brief=True),
    op("grid_sample", IMAGE, given([[[[-1.0, 1.0], [1e30, 0.0]]]]), "bilinear", "border", True, kink=True),
    op("affine_grid", t(2, 2, 3), (2, 1, 3, 1), align_corners=False),
    op("affine_grid", t(1, 3, 4), (1, 1, 2, 3, 2), align_corners=True, brief=True),
    invalid("grid_sample", IMAGE, t(1, 2, 2, 3), error="ShapeError: grid"),
    invalid("grid_sample", IMAGE, GRID, padding_mode="wrap", error="ValueError: 'wrap'"),
    invalid("affine_grid", t(1, 2, 2), (1, 1, 2, 2), error="ShapeError: theta"),
]
