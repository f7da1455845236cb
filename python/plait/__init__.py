"""Composable function transforms, compiled to machine code.

The operators have PyTorch's names and arguments; `plait.torch` applies the transforms to PyTorch code.
"""

import sys
import types
from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi
from typing import TYPE_CHECKING, Any

from plait import _compile, autograd, tree
from plait._compile import compile, explain
from plait._control_flow import checkpoint, cond, scan, while_loop
from plait._core import (
    Symbol,
    SymbolicBool,
    SymbolicFloat,
    SymbolicSize,
    Tensor,
    dtype,
    from_dlpack,
    get_num_threads,
    is_grad_enabled,
    manual_seed,
    release_memory,
    set_num_threads,
)
from plait._core import __version__ as __version__
from plait._files import load_npy, load_safetensors, load_safetensors_metadata, save_npy, save_safetensors
from plait._host import host_callback
from plait._onnx import export_onnx
from plait._shapes import eval_shape, meta
from plait._switches import debug_nans, enable_grad, no_grad
from plait._tensor import OPERATORS, as_tensor, tensor
from plait._transforms import (
    functionalize,
    grad,
    grad_and_value,
    hessian,
    jacfwd,
    jacrev,
    jvp,
    laplacian,
    linearize,
    vjp,
    vmap,
)
from plait.autograd import Function, gradcheck
from plait.errors import Error, LimitError, LinAlgError, ShapeError, TraceError

# These would hide Python's own from `from plait import *`, so they stay out of `__all__`.
from plait.errors import FloatingPointError as FloatingPointError
from plait.errors import IndexError as IndexError
from plait.errors import MemoryError as MemoryError
from plait.errors import NotImplementedError as NotImplementedError
from plait.errors import OverflowError as OverflowError
from plait.errors import TypeError as TypeError
from plait.errors import ValueError as ValueError
from plait.errors import ZeroDivisionError as ZeroDivisionError

__all__ = [
    "Error",
    "Function",
    "LimitError",
    "LinAlgError",
    "ShapeError",
    "Symbol",
    "SymbolicBool",
    "SymbolicFloat",
    "SymbolicSize",
    "Tensor",
    "TraceError",
    "as_tensor",
    "autograd",
    "checkpoint",
    "compile",
    "cond",
    "debug_nans",
    "dtype",
    "enable_grad",
    "eval_shape",
    "explain",
    "export_onnx",
    "from_dlpack",
    "functionalize",
    "get_num_threads",
    "grad",
    "grad_and_value",
    "gradcheck",
    "hessian",
    "host_callback",
    "is_grad_enabled",
    "jacfwd",
    "jacrev",
    "jvp",
    "laplacian",
    "linearize",
    "load_npy",
    "load_safetensors",
    "load_safetensors_metadata",
    "manual_seed",
    "meta",
    "no_grad",
    "release_memory",
    "save_npy",
    "save_safetensors",
    "scan",
    "set_num_threads",
    "tensor",
    "trace",
    "tree",
    "vjp",
    "vmap",
    "while_loop",
]


def trace(func: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The graph of `func(*args, **kwargs)` as text, with `dynamic_shapes=` as for `compile`.

    Given a matrix instead of a function, this is the operator of the same name: the sum of its diagonal.
    """
    return (_compile.trace if callable(func) else OPERATORS["trace"])(func, *args, **kwargs)


def _namespace(path: str) -> dict[str, Any]:
    """The members of the submodule at `path`, which is made if it is new."""
    if not path:
        return globals()
    name = f"{__name__}.{path}"
    if name not in sys.modules:
        parent, _, last = path.rpartition(".")
        _namespace(parent)[last] = sys.modules[name] = types.ModuleType(name, f"The operators of torch.{path}.")
    return vars(sys.modules[name])


_DTYPE_ALIASES = {
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "cfloat": "complex64",
    "cdouble": "complex128",
}


def _export_registry() -> None:
    globals().update(dtype.__members__)
    # As in PyTorch, `plait.float` is a dtype and `x.float()` a conversion.
    globals().update({alias: dtype[name] for alias, name in _DTYPE_ALIASES.items()})
    for name, operator in OPERATORS.items():
        path, _, last = name.rpartition(".")
        if not last.startswith("__"):
            _namespace(path).setdefault(last, operator)


_export_registry()

if TYPE_CHECKING:
    # The dtypes and the operators, which come from the engine.
    def __getattr__(name: str) -> Any: ...
