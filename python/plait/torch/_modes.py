"""Switching PyTorch's interception of operators on and off for the current thread."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._C import DispatchKey, DispatchKeySet
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from plait import _core
from plait.torch._traced import PLAIN, TRACED

_C: Any = torch._C  # Its stub leaves out some of what is used here.

Handler = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]

# Without these PyTorch records no graph of its own, and hands composite operators to the dispatch mode whole.
_AUTOGRAD = (DispatchKey.AutogradFunctionality, DispatchKey.AutogradOther, DispatchKey.ADInplaceOrView)
_AUTOGRAD_KEYS = DispatchKeySet(_AUTOGRAD[0]) | DispatchKeySet(_AUTOGRAD[1]) | DispatchKeySet(_AUTOGRAD[2])


class FunctionMode(TorchFunctionMode):
    """Sees the functions that the user calls, before PyTorch decomposes them."""

    handle: Handler

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.handle(func, args, kwargs or {})


class DispatchMode(TorchDispatchMode):
    """Sees the ATen operators that the functions come down to."""

    handle: Handler

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise the first operator imports Dynamo.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.handle(func, args, kwargs or {})


FUNCTION_MODE = FunctionMode()
DISPATCH_MODE = DispatchMode()  # type: ignore[no-untyped-call]


class intercepting:
    """A context in which both modes are on. PyTorch takes a mode off its stack while its handler runs."""

    def __enter__(self) -> None:
        self.function_state = _C._get_torch_function_state()
        _C._set_torch_function_state(_C._TorchFunctionState.ENABLED)
        depth = _C._len_torch_function_stack()
        self.is_new = not depth or _C._get_function_stack_at(depth - 1) is not FUNCTION_MODE
        if self.is_new:
            _C._push_on_torch_function_stack(FUNCTION_MODE)
        _C._push_on_torch_dispatch_stack(DISPATCH_MODE)
        self.below_autograd = _C._ExcludeDispatchKeyGuard(_AUTOGRAD_KEYS)
        self.below_autograd.__enter__()

    def __exit__(self, *exception: Any) -> None:
        self.below_autograd.__exit__(*exception)
        _C._pop_torch_dispatch_stack(None)
        if self.is_new:
            _C._pop_torch_function_stack()
        _C._set_torch_function_state(self.function_state)


class session:
    """The span of an outermost transform. Gives the record of the plain tensors that it meets."""

    def __enter__(self) -> _core.Captures:
        self.captures = _core.Captures()
        self.captures.open()
        return self.captures

    def __exit__(self, *exception: Any) -> None:
        self.captures.close()


@contextlib.contextmanager
def plain_pytorch() -> Iterator[None]:
    """A context in which operators run as if no transform did."""
    with torch._C.DisableTorchFunction(), _C._DisableTorchDispatch():
        yield


def call_on_values(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Lets PyTorch itself run `function` on the present values of a transform's tensors. No derivative passes."""
    args, kwargs = _core.convert((args, kwargs), TRACED, PLAIN)
    with plain_pytorch():
        return function(*args, **kwargs)
