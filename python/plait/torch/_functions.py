"""What becomes of a function that PyTorch code calls inside a transform."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import redispatch_function

from plait import _core
from plait._core import Route
from plait.torch._modes import FUNCTION_MODE, intercepting
from plait.torch._names import INDEX, route_for_function
from plait.torch._traced import Traced

Function = Callable[..., Any]

# What runs in the place of the functions that never reach the dispatcher, or lose their meaning on the way.
HANDLERS: dict[Function, Function] = {}


def handles(*functions: Function) -> Callable[[Function], Function]:
    def register(handler: Function) -> Function:
        HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


def _resolve(function: Function) -> Function | Route | None:
    return HANDLERS.get(function) or route_for_function(function)


def fall_through(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Runs PyTorch's own definition of `function`."""
    if inspect.isfunction(function):
        with intercepting():
            return redispatch_function(function, (), args, kwargs)
    with torch._C.DisableTorchFunctionSubclass():
        return function(*args, **kwargs)


def install() -> None:
    """Connects the function mode and the methods of `Traced` to the engine, once all handlers are known."""
    router = _core.Router(_resolve, fall_through)
    FUNCTION_MODE.handle = router
    for name in dir(torch.Tensor):
        method = getattr(torch.Tensor, name)
        if callable(method) and method in INDEX and name not in vars(Traced):
            setattr(Traced, name, router.shortcut(method))
