"""The functions that read a tensor's memory or describe it, without passing through the dispatcher."""

from typing import Any

import torch
from torch import Tensor

from plait import errors
from plait.torch._functions import Function, fall_through, handles
from plait.torch._modes import call_on_values, intercepting
from plait.torch._names import route_for_function
from plait.torch._traced import to_native, to_traced


def _on_values(method: Function) -> None:
    handles(method)(lambda *args, **kwargs: call_on_values(method, args, kwargs))


for _method in (Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__dlpack__, Tensor.__reduce_ex__):
    _on_values(_method)


@handles(Tensor.item)
def _item(tensor: Tensor) -> Any:
    return to_native(tensor).item()


@handles(Tensor.__repr__)
def _repr(tensor: Tensor, **options: Any) -> str:
    return repr(to_native(tensor))


@handles(Tensor.__format__)
def _format(tensor: Tensor, format_spec: str) -> str:
    return format(to_native(tensor), format_spec)


@handles(Tensor.__deepcopy__)
def _deepcopy(tensor: Tensor, memo: dict[int, Any]) -> Any:
    return to_traced(to_native(tensor).detach().clone())


@handles(Tensor.data_ptr, Tensor.untyped_storage)
def _memory(tensor: Tensor) -> Any:
    raise errors.TraceError("a tensor has no memory while a transform runs; read its values with tolist() or numpy()")


def _holds_tensor(data: Any) -> bool:
    return isinstance(data, Tensor) or (isinstance(data, list | tuple) and any(map(_holds_tensor, data)))


def _from_data(data: Any, dtype: torch.dtype | None) -> Any:
    route = route_for_function(torch.tensor)
    assert route is not None
    return route((data,), {"dtype": dtype}).detach()


@handles(torch.tensor)
def _tensor(data: Any, *, dtype: torch.dtype | None = None, requires_grad: bool = False, **placement: Any) -> Any:
    if _holds_tensor(data):
        result = _from_data(data, dtype)
    else:
        result = fall_through(torch.tensor, (data,), {"dtype": dtype, **placement})
    with intercepting():
        return result.requires_grad_() if requires_grad else result


@handles(Tensor.new_tensor)
def _new_tensor(tensor: Tensor, data: Any, dtype: torch.dtype | None = None, **options: Any) -> Any:
    return _tensor(data, dtype=dtype or tensor.dtype, **options)


@handles(torch.as_tensor)
def _as_tensor(data: Any, dtype: torch.dtype | None = None, device: Any = None) -> Any:
    if isinstance(data, list | tuple) and _holds_tensor(data):
        return _from_data(data, dtype)
    return fall_through(torch.as_tensor, (data,), {"dtype": dtype, "device": device})
