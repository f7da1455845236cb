import math

import torch

from ..table import COMPLEX, FLOATS, N, given, index, invalid, op, positive, t, uniform

WEIGHT = positive(3).constant()
LOGITS = given([-800.0, -40.0, 0.0, 40.0, 800.0])
WITH_LOGITS = "binary_cross_entropy_with_logits"


def probability(*shape):
    return uniform(0.1, 0.9, *shape)


def soft_margin(x, y):
    """PyTorch's own overflows."""
    return -torch.nn.functional.logsigmoid(x * y).mean()


def ctc_loss(lib, logits, *args, **options):
    """PyTorch's gradient is the true one only behind a `log_softmax`."""
    return lib.ctc_loss(lib.log_softmax(logits, -1), *args, **options)


LABELS = index(2, 2, 2).map(lambda x: x + 1)

ROWS = [
    op("ctc_loss", t(N, 2, 3), LABELS, given([3, 2]), given([2, 1]), call=ctc_loss, dtypes=[torch.float32]),
    op("ctc_loss", t(N, 3, 3), given([1, 1, 0, 0, 1]), [3, 2, 3], [3, 2, 0], 2, "none", True, brief=True),
    op("ctc_loss", t(N, 3), given([2, 1]), given(3), given(2), reduction="sum", brief=True),
    invalid("ctc_loss", t(2, 2, 3), LABELS, given([3, 2]), given([2, 1]), error="ValueError: input_lengths"),
    invalid("ctc_loss", t(2, 1, 3), given([[3]]), given([2]), given([1]), error="IndexError: 3"),
    op("gaussian_nll_loss", t(N, 2), t(N, 2), positive(N), full=True),
    op("gaussian_nll_loss", t(2), t(2), given([0.0, 1.0]), eps=0.1, reduction="none", kink=True),
    invalid("gaussian_nll_loss", t(2), t(2), given([1.0, -1.0]), error="ValueError: var"),
    op("nll_loss", t(N, 3), index(3, N), dtypes=FLOATS),
    op("nll_loss", t(N, 3, 4), index(3, N, 4), WEIGHT, ignore_index=1),
    op("nll_loss", t(3), index(3), WEIGHT, reduction="none", brief=True),
    op("nll_loss", given([[-math.inf, 1.0], [math.nan, 2.0]]), given([1, -100]), reduction="sum", brief=True),
    op("nll_loss", t(0, 3), index(3, 0), brief=True),
    op("cross_entropy", t(2, N), index(N, 2), dtypes=FLOATS),
    op("cross_entropy", t(N, 3, 4), index(3, N, 4), WEIGHT, ignore_index=1, label_smoothing=0.2),
    op("cross_entropy", t(N, 3), probability(N, 3), WEIGHT, label_smoothing=0.2),
    op("cross_entropy", t(3), index(3), reduction="none", brief=True),
    op("cross_entropy", given([[-math.inf, 1.0, 900.0]]), given([1]), brief=True),
    op("cross_entropy", t(2, 3), given([-100, -100]), brief=True),
    invalid("nll_loss", t(2, 3), given([0, 3]), error="IndexError: target 3 is out of range for 3 classes"),
    invalid("nll_loss", t(2, 3), index(3, 3), error="ShapeError: target"),
    invalid("nll_loss", t(2, 3), index(3, 2), t(2), error="ShapeError: weight"),
    invalid("cross_entropy", t(2, 3), given([0, -1]), error="IndexError: target -1"),
    invalid("cross_entropy", t(2, 3), t(2), error="TypeError: target"),
    invalid("cross_entropy", t(2, 3), index(3, 2), label_smoothing=1.5, error="ValueError: label_smoothing"),
    op("binary_cross_entropy", probability(N, 3), probability(N, 3), WEIGHT, dtypes=[torch.float32]),
    op("binary_cross_entropy", given([0.0, 1.0, 0.0]), given([0.0, 0.0, 1.0]).constant(), kink=True),
    op(WITH_LOGITS, t(N, 3), probability(N, 3), WEIGHT, pos_weight=WEIGHT, dtypes=[torch.float32]),
    op(WITH_LOGITS, LOGITS, probability(5), reduction="none"),
    op("soft_margin_loss", t(N, 2), t(N, 2).map(torch.sign).constant(), reduction="sum"),
    op("soft_margin_loss", LOGITS, t(5).map(torch.sign).constant(), reference=soft_margin),
    invalid("binary_cross_entropy", given([1.5]), given([1.0]), error=r"ValueError: \[0, 1\], but it holds 1.5"),
    invalid(WITH_LOGITS, t(2), t(3), error="ShapeError: target"),
    invalid("soft_margin_loss", t(2), t(3), error="ShapeError: target"),
    op("l1_loss", t(N, 2), t(N, 2), dtypes=(*FLOATS, *COMPLEX)),
    op("l1_loss", given([1.0]), given([1.0]), kink=True),
    op("mse_loss", t(N, 2), t(N, 2), dtypes=FLOATS),
    op("mse_loss", t(N, 2), t(N, 2), weight=positive(N, 2), brief=True),
    op("mse_loss", t(), t(), reduction="none", brief=True),
    op("smooth_l1_loss", t(N, 2), t(N, 2), beta=0.8, reduction="none", dtypes=[torch.float32]),
    op("smooth_l1_loss", t(N, 2), t(N, 2), beta=0.0, brief=True),
    op("huber_loss", t(N, 2), t(N, 2), delta=0.8, reduction="sum", dtypes=[torch.float32]),
    op("kl_div", t(N, 2), probability(N, 2), reduction="batchmean", dtypes=[torch.float32]),
    op("kl_div", t(N, 2), t(N, 2), reduction="none", log_target=True, brief=True),
    op("kl_div", t(2), given([0.0, 1.0]).constant(), reduction="sum", brief=True),
    invalid("l1_loss", t(2), t(2), reduction="total", error="ValueError: 'total'"),
    invalid("mse_loss", t(2), t(3), error="ShapeError: broadcast"),
    invalid("smooth_l1_loss", t(2), t(2), beta=-1.0, error="ValueError: beta"),
    invalid("huber_loss", t(2), t(2), delta=0.0, error="ValueError: delta"),
    invalid("kl_div", t(2), index(2, 2), error="TypeError: target"),
]
