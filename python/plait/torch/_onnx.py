"""`export_onnx` for PyTorch code."""

import contextlib
import functools
import inspect
import os
from collections.abc import Iterator
from typing import Any

import torch

from plait import _core, _onnx
from plait._transforms import Function
from plait.torch._border import as_native
from plait.torch._generator import following_generator
from plait.torch._session import Session
from plait.torch._shapes import by_position
from plait.torch._subclasses import with_classes_of
from plait.torch._traced import NATIVE, PLAIN


@contextlib.contextmanager
def _exporting() -> Iterator[None]:
    """Libraries ask this flag whether to leave out the shortcuts that hold for some inputs only."""
    before, torch.compiler._is_exporting_flag = torch.compiler._is_exporting_flag, True
    try:
        yield
    finally:
        torch.compiler._is_exporting_flag = before


@functools.wraps(_onnx.export_onnx)
def export_onnx(
    func: Function, args: tuple[Any, ...], path: str | os.PathLike[str], dynamic_shapes: Any = None, **options: Any
) -> None:
    if isinstance(module := inspect.unwrap(func), torch.nn.Module):
        options.setdefault("captured_names", dict(module.named_parameters()) | dict(module.named_buffers()))
    if isinstance(args, tuple | list):
        dynamic_shapes = by_position(dynamic_shapes, args, {})
    func = with_classes_of(args, func)
    args, options = _core.convert((args, options), PLAIN, NATIVE)
    with Session(), _exporting(), following_generator():
        _onnx.export_onnx(as_native(func), args, path, dynamic_shapes, **options)
