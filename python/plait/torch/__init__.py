"""The transforms of `torch.func`, with its names and signatures, on plait's engine."""

from plait import Symbol, debug_nans

# Each adds to what the modes handle.
from plait.torch import _autograd, _custom, _dispatch, _functions, _nn, _values  # noqa: F401
from plait.torch._compile import compile, explain, trace
from plait.torch._modules import functional_call, replace_all_batch_norm_modules_, stack_module_state
from plait.torch._onnx import export_onnx
from plait.torch._rearrange import rearrange
from plait.torch._shapes import eval_shape, meta
from plait.torch._to_fx import to_fx
from plait.torch._transforms import (
    checkpoint,
    cond,
    debug_unwrap,
    functionalize,
    grad,
    grad_and_value,
    hessian,
    jacfwd,
    jacrev,
    jvp,
    laplacian,
    linearize,
    scan,
    vjp,
    vmap,
    while_loop,
)

__all__ = [
    "Symbol",
    "checkpoint",
    "compile",
    "cond",
    "debug_nans",
    "debug_unwrap",
    "eval_shape",
    "explain",
    "export_onnx",
    "functional_call",
    "functionalize",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "laplacian",
    "linearize",
    "meta",
    "rearrange",
    "replace_all_batch_norm_modules_",
    "scan",
    "stack_module_state",
    "to_fx",
    "trace",
    "vjp",
    "vmap",
    "while_loop",
]

_functions.install()
