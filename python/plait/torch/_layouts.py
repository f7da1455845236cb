"""How PyTorch lays out the results of each operator on the CPU. That decides whether a later `reshape` is a view."""

import re

import torch

from plait._core import Layout, Operator

# The first pattern that matches an operator's name decides.
_BY_NAME = {
    r"reshape|reshape_as|flatten": Layout.reshaped,
    r"contiguous|ravel": Layout.packed,
    r"(add|badd)?b?mm|linear|(log_)?softmax|softmin|layer_norm|embedding(_bag)?|one_hot|masked_fill": Layout.row_major,
    r"new_.*|zeros|ones|empty|full|tensor|repeat|tile|tri[lu]|gather|index_select|cum(sum|prod)": Layout.row_major,
    r"einsum|tensordot|kron|nonzero|argwhere|(nan)?quantile|.*scaled_dot_product_.*": Layout.unknown,
    r"geqrf|ormqr|triangular_solve|i?stft|rot90": Layout.unknown,
    r"conv(_transpose)?3d|.*pool3d.*|fractional_max_pool2d": Layout.plain,
    r".*_like|flip|(alpha_)?dropout|sort|argsort": Layout.preserved,
    r"conv(_transpose)?[12]d|convolution": Layout.convolution,
    r".*pool2d.*|(native_)?(batch|group)_norm|_?upsample_.*|interpolate": Layout.image,
    r"glu|rrelu|logsigmoid|(special\.)?logsumexp|isclose": Layout.plain,
}
_BY_FAMILY = {
    "Activations": Layout.elementwise,
    "Arithmetic": Layout.elementwise,
    "Comparisons, logic and choices": Layout.elementwise,
    "Conversion and copies": Layout.preserved,
    "Fourier transforms": Layout.unknown,
    "Linear algebra": Layout.unknown,
    "Mathematical functions": Layout.elementwise,
    "Recurrent layers": Layout.unknown,
    "Special functions": Layout.elementwise,
}


def layout_of(operator: Operator) -> Layout:
    name = operator.name.removeprefix("aten.")
    by_name = (layout for pattern, layout in _BY_NAME.items() if re.fullmatch(pattern, name))
    packet = getattr(torch.ops.aten, name, None)
    is_pointwise = torch.Tag.pointwise in getattr(getattr(packet, "default", None), "tags", ())
    return next(by_name, _BY_FAMILY.get(operator.family, Layout.elementwise if is_pointwise else Layout.plain))
