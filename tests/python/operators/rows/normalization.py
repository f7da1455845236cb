import torch

from ..table import COMPLEX, FLOATS, N, invalid, op, positive, t

MEAN, VARIANCE = t(2).constant(), positive(2).constant()

ROWS = [
    op("layer_norm", t(N, 4), [4], t(4), t(4), dtypes=FLOATS),
    op("layer_norm", t(N, 2, 3), [2, 3], None, t(2, 3), eps=0.5, brief=True),
    op("layer_norm", t(0, 3), [3], brief=True),
    op("layer_norm", t(N, 4).map(lambda x: x + 1e4), [4], brief=True),
    op("native_layer_norm", t(N, 4), [4], t(4), None, 1e-5, brief=True),
    op("rms_norm", t(N, 3), [3], t(3), dtypes=(*FLOATS, *COMPLEX)),
    op("group_norm", t(2, 4, N), 2, t(4), t(4), dtypes=[torch.float32]),
    op("native_group_norm", t(2, 4, 3), t(4), None, 2, 4, 3, 2, 1e-5, brief=True),
    op("batch_norm", t(N, 2, 2), MEAN, VARIANCE, t(2), t(2), training=True, mutates=[1, 2], dtypes=[torch.float32]),
    op("batch_norm", t(N, 2), MEAN, VARIANCE, t(2), t(2)),
    op("batch_norm", t(2, 2, N), None, None, training=True, brief=True),
    op("batch_norm", t(0, 2), MEAN, VARIANCE, training=True, mutates=[1, 2], brief=True),
    op(
        "native_batch_norm",
        *(t(N, 2, 2), t(2), t(2), MEAN, VARIANCE, True, 0.3, 0.1),
        mutates=[3, 4],
        aliases=["_native_batch_norm_legit"],
        brief=True,
    ),
    op("_native_batch_norm_legit", t(N, 2, 2), None, None, True, 0.3, 0.1, brief=True),
    op("_native_batch_norm_legit_no_training", t(N, 2), t(2), None, MEAN, VARIANCE, 0.3, 0.1, brief=True),
    op("_native_batch_norm_legit_functional", t(N, 2, 2), t(2), t(2), MEAN, VARIANCE, True, 0.3, 0.1, brief=True),
    op("instance_norm", t(N, 2, 4), MEAN, VARIANCE, t(2), t(2), mutates=[1, 2]),
    op("instance_norm", t(N, 2, 3), MEAN, VARIANCE, use_input_stats=False, brief=True),
    invalid("layer_norm", t(2, 3), [2], error="ShapeError: normalized_shape"),
    invalid("layer_norm", t(2, 3), [3], t(2), error="ShapeError: weight"),
    invalid("rms_norm", t(2, 3), [], error="ShapeError: at least one"),
    invalid("group_norm", t(2, 3, 2), 2, error="ValueError: 3 channels into 2 groups"),
    invalid("batch_norm", t(1, 2), None, None, training=True, error="ValueError: more than one value"),
    invalid("batch_norm", t(3, 2), None, None, error="ValueError: running_mean"),
    invalid("batch_norm", t(3, 3), MEAN, VARIANCE, error="ShapeError: running_"),
    invalid("native_layer_norm", t(2, 3), [3], None, t(2), 0.1, error="ShapeError: bias"),
    invalid("native_group_norm", t(2, 3, 2), None, None, 2, 3, 2, 0, 0.1, error="ValueError: 0 groups"),
    invalid("native_batch_norm", t(3, 2), None, None, MEAN, None, True, 0.1, 0.1, error="ValueError: both"),
    invalid("_native_batch_norm_legit", t(3, 2), None, None, False, 0.1, 0.1, error="ValueError: outside training"),
    invalid(
        "_native_batch_norm_legit_no_training", t(2), None, None, MEAN, VARIANCE, 0.1, 0.1, error="ShapeError: input"
    ),
    invalid(
        "_native_batch_norm_legit_functional",
        *(t(3, 2), t(3), None, MEAN, VARIANCE, True, 0.1, 0.1),
        error="ShapeError: weight",
    ),
    invalid("instance_norm", t(2, 2, 1), error="ValueError: more than one value"),
]
