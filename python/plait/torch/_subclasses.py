"""Subclasses of `torch.Tensor` with a `__torch_function__`, which keep it inside a transform."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from plait import _core, errors
from plait.torch._traced import ORDINARY_TYPES, PLAIN, TRACED, to_native, to_traced, traced_type_for


def _overrides(tensor: torch.Tensor) -> bool:
    kind = type(tensor)
    return kind not in ORDINARY_TYPES and kind.__torch_function__ is not torch._C._disabled_torch_function_impl


def _like(original: torch.Tensor, tensor: torch.Tensor) -> Any:
    """`tensor`, with the class and the attributes of `original`."""
    if not _overrides(original):
        return tensor
    result = to_traced(to_native(tensor))
    result.__class__ = traced_type_for(type(original))
    vars(result).update(vars(original))
    return result


def with_classes_of(arguments: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, for a transform to call on what it makes of `arguments`: each tensor gets its class back."""
    originals = _core.objects(arguments, PLAIN)
    if ORDINARY_TYPES.issuperset(map(type, originals)) or not any(map(_overrides, originals)):
        return function

    @functools.wraps(function, updated=())
    def with_classes(*args: Any, **kwargs: Any) -> Any:
        tensors, structure = _core.objects((args, kwargs), PLAIN), _core.flatten((args, kwargs), TRACED)[1]
        args, kwargs = structure.unflatten([_like(*pair) for pair in zip(originals, tensors, strict=True)])
        return function(*args, **kwargs)

    return with_classes


def reject_attributes(arguments: Any) -> None:
    """A signature holds the class of each tensor, but not its attributes."""
    for tensor in filter(_overrides, _core.objects(arguments, PLAIN)):
        if vars(tensor):
            raise errors.TypeError(
                f"compile: an argument of type {type(tensor).__name__} has the attributes {sorted(vars(tensor))}, for "
                "which a trace could go stale; pass a plain tensor and those separately"
            )
