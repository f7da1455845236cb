"""What becomes of an ATen operator: a registry operator, a decomposition, or an error that names it."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload

from plait import errors
from plait.torch._modes import DISPATCH_MODE, call_on_values, intercepting, plain_pytorch
from plait.torch._names import route_for_aten
from plait.torch._traced import TRACED

Decomposition = Callable[..., Any]


def _as_key(indices: list[torch.Tensor | None]) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else index for index in indices)


def _lift_fresh(tensor: torch.Tensor) -> torch.Tensor:
    # A literal has to start afresh on each compiled call, but memory that NumPy lent stays shared.
    with plain_pytorch():
        is_literal = tensor.untyped_storage().resizable()
    return tensor.clone() if is_literal else tensor


# ATen's private spellings of public functions, which everyday code reaches. PyTorch's own tables take long to import.
_RESPELLINGS: dict[str, Decomposition] = {
    "_conj": torch.conj_physical,
    "_local_scalar_dense": lambda x: TRACED.to_tensor(x).item(),  # type: ignore[union-attr]
    "_neg_view": torch.neg,
    # TransformerEncoder asks this before it picks its inference-only kernel.
    "_nested_tensor_from_mask_left_aligned": lambda x, mask: False,
    "_reshape_alias": lambda x, size, stride: x.view(size),
    "_to_copy": lambda x, dtype=None, **placement: x.to(dtype or x.dtype, copy=True),
    "_unsafe_view": torch.reshape,
    "alias": lambda x: x[...],
    "copy_": lambda x, source, non_blocking: x.copy_(source),
    "empty_strided": lambda size, stride, **options: torch.empty(size, **options),
    "index": lambda x, indices: x[_as_key(indices)],
    "lift_fresh": _lift_fresh,
    "lift_fresh_copy": torch.clone,
    "new_empty_strided": lambda x, size, stride, **options: x.new_empty(size, **options),
    "scalar_tensor": lambda value, dtype=None, **placement: torch.full(
        (), value, dtype=dtype or torch.get_default_dtype()
    ),
}


def _sibling(operator: OpOverload, name: str, arguments: list[Any]) -> OpOverload | None:
    """The overload of `name`, in the namespace of `operator`, that takes `arguments`."""
    packet = getattr(getattr(torch.ops, operator.namespace), name, None)
    wanted = [(argument.name, argument.type) for argument in arguments]
    overloads = (getattr(packet, overload) for overload in packet.overloads()) if packet else ()
    return next((each for each in overloads if [(a.name, a.type) for a in each._schema.arguments] == wanted), None)


def _through_pure_form(operator: OpOverload) -> Decomposition | None:
    """An in-place operator, as its pure form and a copy."""
    name = operator.overloadpacket.__name__
    if not name.endswith("_") or torch.Tag.inplace_view in operator.tags:
        return None
    pure = _sibling(operator, name[:-1], operator._schema.arguments)
    if pure is None or str(operator._schema.arguments[0].type) != "Tensor":
        return None

    def write(target: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        result = pure(target, *args, **kwargs)
        if not torch.can_cast(result.dtype, target.dtype):
            raise errors.TypeError(f"{operator}: cannot write a result of {result.dtype} into a {target.dtype} tensor")
        return target.copy_(result)

    return write


def _through_values(operator: OpOverload) -> Decomposition | None:
    """An operator that has to read its arguments anyway runs in PyTorch, if its results have no derivative."""
    if not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operator.tags):
        return None

    def run(*args: Any, **kwargs: Any) -> Any:
        results = call_on_values(operator, args, kwargs)
        tensors = results if isinstance(results, tuple | list) else (results,)
        if any(isinstance(t, torch.Tensor) and (t.is_floating_point() or t.is_complex()) for t in tensors):
            raise _missing(operator)
        return results

    return run


def _expand_composite(operator: OpOverload, *args: Any, **kwargs: Any) -> Any:
    with torch._C.DisableTorchFunction():  # The function mode would be handed `operator` itself again.
        return operator.decompose(*args, **kwargs)


def _from_pytorch(operator: OpOverload) -> Decomposition | None:
    if operator.namespace == "prims":
        return getattr(operator, "impl_aten", None)
    if operator.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
        return functools.partial(_expand_composite, operator)
    from torch._decomp import decomposition_table

    decomposition: Decomposition | None = decomposition_table.get(operator)
    return decomposition


@functools.cache
def _decomposition(operator: OpOverload) -> Decomposition | None:
    respelling = _RESPELLINGS.get(operator.overloadpacket.__name__) if operator.namespace == "aten" else None
    return respelling or _through_pure_form(operator) or _from_pytorch(operator) or _through_values(operator)


def _missing(operator: OpOverload) -> errors.Error:
    return errors.NotImplementedError(f"plait.torch does not have the operator {operator} yet")


class _Expansions(threading.local):
    """The operators that are being decomposed. Meeting one of them again would never end."""

    def __init__(self) -> None:
        self.open: set[OpOverload] = set()


_expansions = _Expansions()


def _dispatch(operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    device = kwargs.get("device")
    if device is not None and device.type != "cpu":
        raise errors.NotImplementedError(f"{operator}: plait.torch computes on the CPU, but got device='{device}'")

    rejection = None
    if route := route_for_aten(operator):
        try:
            result = route(args, kwargs)
            if len(operator._schema.returns) < 2 or isinstance(result, tuple):
                return result if operator._schema.returns else None
        except errors.TypeError as error:
            rejection = error

    if operator in _expansions.open or (decomposition := _decomposition(operator)) is None:
        raise rejection or _missing(operator)
    _expansions.open.add(operator)
    try:
        with intercepting():
            return decomposition(*args, **kwargs)
    finally:
        _expansions.open.remove(operator)


DISPATCH_MODE.handle = _dispatch
