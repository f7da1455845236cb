import torch
import torch.nn.functional as F

from ..table import COMPLEX, FLOATS, N, invalid, op, t

ROWS = [
    op("conv1d", t(2, 4, N), t(2, 2, 2), t(2), stride=2, padding=1, dilation=2, groups=2, dtypes=COMPLEX),
    op("conv1d", t(2, N), t(3, 2, 2), padding="same", brief=True),
    op("conv2d", t(2, 2, N, 3), t(2, 2, 3, 2), t(2), padding=(1, 0), dtypes=(*FLOATS, torch.int64)),
    op("conv2d", t(2, 4, N), t(4, 1, 2, 2), stride=(2, 1), padding="valid", groups=2, brief=True),
    op("conv2d", t(0, 2, 3, 3), t(2, 2, 2, 2), t(2), brief=True),
    op("conv3d", t(1, 2, 2, N, 2), t(2, 2, 1, 2, 2), t(2), dilation=(1, 2, 1), padding=(0, 1, 0)),
    op("conv_transpose1d", t(2, 4, N), t(4, 1, 2), t(2), 2, 1, 1, 2, 2, dtypes=COMPLEX),
    op("conv_transpose1d", t(2, N), t(2, 2, 2), output_padding=2, dilation=3, brief=True),
    op("conv_transpose2d", t(1, 2, N, 2), t(2, 2, 3, 2), t(2), stride=(2, 3), padding=(1, 0), dtypes=[torch.float32]),
    op("conv_transpose3d", t(1, 2, 2, N, 1), t(2, 1, 1, 2, 2), stride=2, output_padding=(0, 1, 0)),
    op("im2col", t(2, 2, N, 4), (2, 2), dilation=(1, 2), padding=1, stride=(2, 1), reference=F.unfold),
    op("col2im", t(N, 8, 6), (4, 3), 2, reference=F.fold),
    op("fold", t(4, 6), (4, 3), 2, padding=1, stride=2, brief=True),
    invalid("conv1d", t(1, 2, 2), t(1, 2, 3), error="ShapeError: does not fit"),
    invalid("conv1d", t(1, 2, 4), t(1, 2, 2), stride=2, padding="same", error="ValueError: stride of 1"),
    invalid("conv1d", t(1, 2, 4), t(1, 2, 2), padding=-1, error="ValueError: padding"),
    invalid("conv2d", t(1, 3, 4, 4), t(2, 2, 2, 2), error="ShapeError: needs 2 channels"),
    invalid("conv2d", t(1, 2, 4, 4), t(3, 1, 2, 2), groups=2, error="ShapeError: 2 groups"),
    invalid("conv2d", t(1, 2, 4, 4), t(2, 2, 2, 2), t(3), error="ShapeError: bias"),
    invalid("conv2d", t(1, 2, 4, 4), t(2, 2, 2, 2), stride=(1, 1, 1), error="ValueError: stride"),
    invalid("conv3d", t(2, 2, 2), t(1, 1, 1, 1, 1), error="ShapeError: 4 dimensions"),
    invalid("conv_transpose1d", t(1, 2, 3), t(2, 2, 2), output_padding=1, error="ValueError: output_padding"),
    invalid("conv_transpose2d", t(1, 2, 1, 1), t(2, 2, 1, 1), padding=1, error="ShapeError: leaves nothing"),
    invalid("conv_transpose3d", t(1, 1, 1, 1), t(1, 1, 1, 1, 1), groups=0, error="ValueError: groups"),
    invalid("im2col", t(1, 2, 2), 3, error="ShapeError: does not fit"),
    invalid("col2im", t(4, 5), (4, 3), 2, error="ShapeError: output_size"),
]
