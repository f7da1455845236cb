"""Sparse tensors that a function captures. The engine sees the dense tensors of their coordinates and values."""

from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload

from plait import _core, errors
from plait.torch._modes import plain_pytorch
from plait.torch._session import Session
from plait.torch._traced import PLAIN, Traced


def _is_sparse(item: Any) -> bool:
    return isinstance(item, torch.Tensor) and not isinstance(item, Traced) and item.layout is not torch.strided


def _watch_entries(watch: Any, tensor: torch.Tensor) -> None:
    """A trace holds copies of the entries. A write to the tensor that lent the values does not count as a version."""
    watch.add(watch.Place.slot, tensor, torch.Tensor._version)
    values = (tensor._values() if tensor.is_sparse else tensor.values()).detach()
    watch.add(watch.Place.bytes, (values.view(torch.int16) if values.dtype is torch.bfloat16 else values).numpy())


def _in_pytorch(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Runs `function` now. All its tensors are sparse, so no transform has written to them."""
    watch = Session.current().watch
    with plain_pytorch():
        for tensor in _core.objects((args, kwargs), PLAIN) if watch else ():
            _watch_entries(watch, tensor)
        return function(*args, **kwargs)


def _entries(tensor: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """The values, and then their coordinates along each sparse dimension."""
    merged = tensor.to_sparse_coo().coalesce()
    return merged.values(), *merged.indices()


def _dense(item: Any) -> Any:
    if isinstance(item, list | tuple):
        return [_dense(each) for each in item]
    if not _is_sparse(item):
        return item
    values, *coordinates = _in_pytorch(_entries, item)
    return values.new_zeros(item.shape).index_put(coordinates, values)


def _is_sparse_matrix(tensor: torch.Tensor) -> bool:
    return _is_sparse(tensor) and tensor.ndim == 2 and _in_pytorch(torch.Tensor.dense_dim, tensor) == 0


def _product(left: torch.Tensor, right: torch.Tensor) -> Any:
    """`left @ right`. With one sparse matrix it costs a term for each stored entry."""
    on_left = _is_sparse_matrix(left)
    matrix, dense = (left, right) if on_left else (right, left)
    if not _is_sparse_matrix(matrix) or _is_sparse(dense) or dense.ndim == 0:
        return _dense(left) @ _dense(right)
    axis = -2 if on_left and dense.ndim > 1 else -1
    values, rows, columns = _in_pytorch(_entries, matrix)
    kept, summed = (rows, columns) if on_left else (columns, rows)
    count, length = matrix.shape if on_left else reversed(matrix.shape)
    if dense.shape[axis] != length:
        raise errors.ShapeError(f"matmul: cannot multiply the shapes {list(left.shape)} and {list(right.shape)}")
    if dense.dtype != matrix.dtype:
        raise errors.TypeError(f"matmul: expected factors of one dtype, but got {left.dtype} and {right.dtype}")
    terms = dense.index_select(axis, summed) * (values[:, None] if axis == -2 else values)
    shape = list(terms.shape)
    shape[axis] = count
    return terms.new_zeros(shape).index_add(axis, kept, terms)


def _added_product(term: torch.Tensor, left: torch.Tensor, right: torch.Tensor, beta: Any = 1, alpha: Any = 1) -> Any:
    product = alpha * _product(left, right)
    return product if beta == 0 else beta * _dense(term) + product


def _linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
    product = _product(x, weight.t())
    return product if bias is None else product + _dense(bias)


_aten = torch.ops.aten
_PRODUCTS: dict[OpOverload, Callable[..., Any]] = {_aten.linear.default: _linear}
_PRODUCTS |= dict.fromkeys(
    (_aten.matmul.default, _aten.mm.default, _aten.mv.default, _aten._sparse_mm.default), _product
)
_PRODUCTS |= dict.fromkeys((_aten.addmm.default, _aten.addmv.default, _aten._sparse_addmm.default), _added_product)


def takes_sparse(args: tuple[Any, ...]) -> bool:
    with torch._C.DisableTorchFunction():
        return any(map(_is_sparse, _core.objects(args, PLAIN)))


def call_on_sparse(operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if operator._schema.is_mutable and _is_sparse(kwargs.get("out", args[0])):
        raise errors.NotImplementedError(f"{operator}: inside a transform, a sparse tensor cannot be written to")
    if all(map(_is_sparse, _core.objects((args, kwargs), PLAIN))):
        return _in_pytorch(operator, *args, **kwargs)
    if product := _PRODUCTS.get(operator):
        return product(*args, **kwargs)
    return operator(*_dense(args), **kwargs)
