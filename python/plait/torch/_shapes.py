"""Shapes without data for PyTorch code, and `torch.export.Dim` in `dynamic_shapes`."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch.export.dynamic_shapes import Dim, ShapesCollection, _DerivedDim, _DimHint, _DimHintType
from torch.utils._pytree import tree_map

from plait import _shapes, errors
from plait._core import Symbol
from plait._transforms import Function
from plait.torch._border import as_native, call_native
from plait.torch._traced import PLAIN


def _symbol(name: str, dim: Any, leeway: Symbol.Leeway = Symbol.Leeway.none) -> Symbol:
    return Symbol(name, dim.min or 0, dim.max if isinstance(dim.max, int) else None, leeway=leeway)


def _read_dim(dim: Any, free_name: str) -> Symbol:
    if not isinstance(dim, _DerivedDim):
        return _symbol(dim.__name__, dim)
    offset = dim.fn(0)
    return _symbol(dim.root.__name__, dim.root) * int(dim.fn(1) - offset) + int(offset)


def _read_hint(hint: _DimHint, free_name: str) -> Symbol | None:
    if hint.type is _DimHintType.STATIC:
        return None
    return _symbol(
        free_name, hint, Symbol.Leeway.merge_or_fix if hint.type is _DimHintType.AUTO else Symbol.Leeway.merge
    )


def by_position(dynamic_shapes: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """`dynamic_shapes` in a form that does not depend on which tensors the arguments are."""
    if not isinstance(dynamic_shapes, ShapesCollection):
        return dynamic_shapes
    return tree_map(lambda x: dynamic_shapes[x] if isinstance(x, torch.Tensor) else None, (*args, *kwargs.values()))


_shapes.dim_readers.update({Dim: _read_dim, _DimHint: _read_hint})


def meta(shape: Sequence[Any], dtype: torch.dtype | None = None) -> torch.Tensor:
    """A tensor without elements, as on PyTorch's meta device, of which a size may be a name or a `Symbol`."""
    native_dtype = PLAIN.to_dtype(dtype or torch.get_default_dtype())
    if native_dtype is None:
        raise errors.TypeError(f"meta: expected one of PyTorch's dtypes that plait has, but got {dtype}")
    tensor: torch.Tensor = PLAIN.from_tensor(_shapes.meta(shape, native_dtype))
    return tensor


@functools.wraps(_shapes.eval_shape)
def eval_shape(func: Function, /, *args: Any, **kwargs: Any) -> Any:
    return call_native(_shapes.eval_shape, as_native(func), *args, **kwargs)
