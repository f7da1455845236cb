"""What becomes of a function that PyTorch code calls inside a transform."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.overrides import redispatch_function

from plait import _core
from plait._core import Route
from plait.torch._modes import FUNCTION_MODE, call_in_torch_func, in_torch_func, intercepting
from plait.torch._names import INDEX, RANDOM_FAMILY, route_for_function
from plait.torch._traced import Traced

Function = Callable[..., Any]
Handler = TypeVar("Handler", bound=Function)

# What runs in the place of the functions that never reach the dispatcher, or lose their meaning on the way.
HANDLERS: dict[Function, Function] = {}


def handles(*functions: Function) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(functions, handler))
        return handler

    return register


def accessors(name: str) -> tuple[Function, Function]:
    """What a function mode is handed when the attribute `name` of a tensor is read and when it is set."""
    attribute = getattr(torch.Tensor, name)
    return attribute.__get__, attribute.__set__


def _handle(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    return call_in_torch_func(function, args, kwargs) if in_torch_func() else HANDLERS[function](*args, **kwargs)


def _resolve(function: Function) -> Function | Route | None:
    if function in HANDLERS:
        return functools.partial(_handle, function)
    route = route_for_function(function)
    # Whether the engine or PyTorch draws is settled for each call, in the dispatch mode.
    return None if route is None or INDEX[function][0].family == RANDOM_FAMILY else route


def fall_through(function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Runs PyTorch's own definition of `function`."""
    if in_torch_func():
        return call_in_torch_func(function, args, kwargs)
    if inspect.isfunction(function):
        with intercepting():
            return redispatch_function(function, (), args, kwargs)
    with torch._C.DisableTorchFunctionSubclass():
        if kwargs.get("requires_grad"):
            result = function(*args, **kwargs | {"requires_grad": False})
            return HANDLERS[torch.Tensor.requires_grad_](result)
        return function(*args, **kwargs)


@handles(torch.nn.functional.linear_cross_entropy)
def _linear_cross_entropy(*args: Any, options: Any = None, **kwargs: Any) -> Any:
    """The options ask for PyTorch's chunked kernel, which has only a first gradient. Tiles do that job here."""
    return fall_through(torch.nn.functional.linear_cross_entropy, args, kwargs)


@handles(torch.stft)
def _stft(signal: torch.Tensor, /, *args: Any, **kwargs: Any) -> Any:
    """It cuts its frames with `as_strided`, for which an example's elements have to be dense."""
    with intercepting():
        signal = signal.contiguous()
    return fall_through(torch.stft, (signal, *args), kwargs)


def install() -> None:
    """Connects the function mode and the methods of `Traced` to the engine, once all handlers are known."""
    router = _core.Router(_resolve, fall_through)
    FUNCTION_MODE.handle = router
    type(FUNCTION_MODE).__torch_function__ = router.mode_method()  # type: ignore[method-assign]
    for name in dir(torch.Tensor):
        method = getattr(torch.Tensor, name)
        if callable(method) and method in INDEX and name not in vars(Traced):
            setattr(Traced, name, router.shortcut(method))
