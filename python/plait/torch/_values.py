"""The functions that read a tensor's memory or describe it, without passing through the dispatcher."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from plait import errors
from plait.torch._functions import Function, fall_through, handles
from plait.torch._modes import call_on_values, intercepting
from plait.torch._names import route_for_function
from plait.torch._session import requires_grad
from plait.torch._traced import Traced, to_native, to_traced


@handles(Tensor.tolist)
def _tolist(tensor: Tensor) -> Any:
    return to_native(tensor).tolist()


def _exported(tensor: Tensor, method: str) -> Any:
    if torch.is_grad_enabled() and requires_grad(to_native(tensor)):
        raise errors.TraceError(f"cannot call {method} on a tensor that requires grad; use detach() first")
    return to_native(tensor).detach()


@handles(Tensor.numpy)
def _numpy(tensor: Tensor, *, force: bool = False) -> Any:
    return (to_native(tensor).detach() if force else _exported(tensor, "numpy()")).numpy()


@handles(Tensor.__array__)
def _array(tensor: Tensor, dtype: Any = None) -> Any:
    return _exported(tensor, "numpy()").__array__(dtype)


@handles(Tensor.__dlpack__)
def _dlpack(tensor: Tensor, **options: Any) -> Any:
    return _exported(tensor, "__dlpack__").__dlpack__(**options)


@handles(Tensor.__reduce_ex__)
def _reduce(tensor: Tensor, protocol: int) -> Any:
    return call_on_values(Tensor.__reduce_ex__, (tensor, protocol), {})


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


def _only_outside(method: Function) -> None:
    def handler(tensor: Tensor) -> Any:
        if isinstance(tensor, Traced):
            raise errors.UnreadableError(
                f"{method.__name__}: a tensor has no memory while a transform runs; use tolist() or numpy()"
            )
        return method(tensor)

    handles(method)(handler)


_only_outside(Tensor.data_ptr)
_only_outside(Tensor.untyped_storage)


@handles(Tensor.apply_, Tensor.map_, Tensor.map2_)
def _call_on_each_element(*args: Any) -> None:
    raise errors.UnreadableError("apply_, map_ and map2_ need a tensor's memory, which a transform does not have")


def _holds_tensor(data: Any) -> bool:
    return isinstance(data, Tensor) or (isinstance(data, list | tuple) and any(map(_holds_tensor, data)))


def _from_data(data: Any, dtype: torch.dtype | None) -> Any:
    route = route_for_function(torch.tensor)
    assert route is not None
    return route((data,), {"dtype": dtype}).detach()


@handles(torch.tensor)
def _tensor(data: Any, *, dtype: torch.dtype | None = None, requires_grad: bool = False, **placement: Any) -> Any:
    # A copy of an array is recorded, so that `compile` reads the array afresh.
    if _holds_tensor(data) or isinstance(data, np.ndarray):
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
