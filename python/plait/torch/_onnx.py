"""`export_onnx` for PyTorch code."""

import functools
import inspect
import os
from typing import Any

import torch

from plait import _core, _onnx
from plait._transforms import Function
from plait.torch._border import as_native
from plait.torch._session import Session
from plait.torch._traced import NATIVE, PLAIN


@functools.wraps(_onnx.export_onnx)
def export_onnx(
    func: Function, args: tuple[Any, ...], path: str | os.PathLike[str], dynamic_shapes: Any = None, **options: Any
) -> None:
    if isinstance(module := inspect.unwrap(func), torch.nn.Module):
        options.setdefault("captured_names", dict(module.named_parameters()) | dict(module.named_buffers()))
    args, options = _core.convert((args, options), PLAIN, NATIVE)
    with Session():
        _onnx.export_onnx(as_native(func), args, path, dynamic_shapes, **options)
