"""The border between PyTorch code and plait's transforms."""

import functools
import types
from typing import Any

from plait import _core
from plait._transforms import Function
from plait.torch._modes import intercepting, session
from plait.torch._traced import NATIVE, PLAIN, to_native, to_traced


def call_native(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function of plait's tensors on PyTorch's."""
    if _core.in_transform():
        args, kwargs = to_native((args, kwargs))
        return to_traced(function(*args, **kwargs))
    with session():
        args, kwargs = to_native((args, kwargs))
        result = function(*args, **kwargs)
    return _core.convert(result, NATIVE, PLAIN)


class TorchFunction:
    """A function of plait's tensors, for PyTorch code to call."""

    def __init__(self, native: Function) -> None:
        functools.update_wrapper(self, native, updated=())
        self.native = native

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call_native(self.native, *args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)


def as_native(function: Function) -> Function:
    """PyTorch code, as a function of plait's tensors."""
    if isinstance(function, TorchFunction):
        return function.native

    @functools.wraps(function, updated=())
    def native(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = to_traced((args, kwargs))
        with intercepting():
            return to_native(function(*args, **kwargs))

    return native
