import math

import torch

from ..table import N, given, index, invalid, op, uniform

OBSERVER = "fused_moving_avg_obs_fake_quant"
X = uniform(-3, 2, 2, N).to(torch.float32)
ON, OFF = given([1]), given([0])
WRITTEN = [3, 4, 5, 6]


def single(sample):
    return sample.to(torch.float32).constant()


def state(channels, low=None, high=None):
    """The running extremes, the scale and the zero point."""
    low, high = low or uniform(-2, -1, channels), high or uniform(1, 2, channels)
    return single(low), single(high), single(uniform(0.1, 0.2, channels)), index(3, channels).to(torch.int32)


UNSEEN = state(1, given([math.inf]), given([-math.inf]))

# The derivative passes straight through the rounding, so differences cannot see it.
ROWS = [
    op("fake_quantize_per_tensor_affine", X, 0.25, 3, 0, 7, kink=True),
    op("fake_quantize_per_channel_affine", X, *state(2)[2:], 0, -8, 7, kink=True),
    op(OBSERVER, X, ON, ON, *state(1), 0.1, 0, 15, 0, mutates=WRITTEN, kink=True),
    op(OBSERVER, X, ON, ON, *state(2), 0.1, -8, 7, 0, True, True, mutates=WRITTEN, kink=True),
    op(OBSERVER, X, ON, OFF, *UNSEEN, 0.1, 0, 255, 0, mutates=WRITTEN, kink=True),
    op(OBSERVER, X, OFF, ON, *state(1, given([0.0]), given([0.0])), 0.1, 0, 255, 0, mutates=WRITTEN, kink=True),
    op(OBSERVER, X, OFF, ON, *state(1, given([-1e-6]), given([3e-6])), 0.1, 0, 255, 0, mutates=WRITTEN, kink=True),
    op(
        "aten._fused_moving_avg_obs_fq_helper",
        X,
        ON,
        ON,
        *UNSEEN,
        0.1,
        0,
        255,
        0,
        False,
        True,
        mutates=WRITTEN,
        kink=True,
    ),
    op("aten._fused_moving_avg_obs_fq_helper_functional", X.constant(), ON, ON, *state(1), 0.1, 0, 15, 0),
    invalid("fake_quantize_per_tensor_affine", X, 0.25, 9, 0, 7, error="ValueError: zero_point"),
    invalid("fake_quantize_per_channel_affine", X, *state(5)[2:], 0, -8, 7, error="ShapeError: scale"),
    invalid(OBSERVER, X, ON, ON, *state(1), 0.1, 15, 0, 0, error="ValueError: quant_min"),
    invalid(OBSERVER, X, OFF, ON, *UNSEEN, 0.1, 0, 15, 0, error="ValueError: range from inf"),
]
