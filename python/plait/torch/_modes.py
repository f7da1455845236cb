"""Switching PyTorch's interception of operators on and off for the current thread."""

import contextlib
import functools
import operator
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


def _keys(*keys: DispatchKey) -> DispatchKeySet:
    return functools.reduce(operator.or_, map(DispatchKeySet, keys))


# With these included, `Function.apply` defers to the function mode even where it was looked up before it was replaced.
# They are excluded too, so that no operator goes to functorch.
_FUNCTORCH = _keys(DispatchKey.FuncTorchDynamicLayerFrontMode, DispatchKey.FuncTorchDynamicLayerBackMode)
# With these excluded, PyTorch records no graph of its own, and hands composite operators to the dispatch mode whole.
_AUTOGRAD = _keys(DispatchKey.AutogradFunctionality, DispatchKey.AutogradOther, DispatchKey.ADInplaceOrView)
_SKIPPED = _FUNCTORCH | _AUTOGRAD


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
        self.keys = _C._ForceDispatchKeyGuard(
            _C._dispatch_tls_local_include_set() | _FUNCTORCH, _C._dispatch_tls_local_exclude_set() | _SKIPPED
        )
        self.keys.__enter__()

    def __exit__(self, *exception: Any) -> None:
        self.keys.__exit__(*exception)
        _C._pop_torch_dispatch_stack(None)
        if self.is_new:
            _C._pop_torch_function_stack()
        _C._set_torch_function_state(self.function_state)


class running_user_code(intercepting):
    """As `intercepting`, for code that the engine calls: PyTorch takes on the engine's grad mode."""

    def __enter__(self) -> None:
        self.outer_grad_mode = torch.is_grad_enabled()
        _set_grad_enabled(_core.is_grad_enabled())
        super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        _set_grad_enabled(self.outer_grad_mode)


def _set_grad_enabled(enabled: bool) -> None:
    if enabled != torch.is_grad_enabled():
        _C._set_grad_enabled(enabled)


@contextlib.contextmanager
def plain_pytorch() -> Iterator[None]:
    """A context in which operators run as if no transform did."""
    function_modes = [_C._pop_torch_function_stack() for _ in range(_C._len_torch_function_stack())]
    dispatch_modes = [_C._pop_torch_dispatch_stack(None) for _ in range(_C._len_torch_dispatch_stack())]
    included, excluded = _C._dispatch_tls_local_include_set(), _C._dispatch_tls_local_exclude_set()
    try:
        with _C._ForceDispatchKeyGuard(included - _FUNCTORCH, excluded - _SKIPPED):
            yield
    finally:
        for mode in reversed(dispatch_modes):
            _C._push_on_torch_dispatch_stack(mode)
        for mode in reversed(function_modes):
            _C._push_on_torch_function_stack(mode)


def in_torch_func() -> bool:
    """Whether one of `torch.func`'s transforms is running inside plait's."""
    return _C._functorch.peek_interpreter_stack() is not None


def call_in_torch_func(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Lets `torch.func` apply its transforms. The operators that they come down to reach the dispatch mode."""
    included, excluded = _C._dispatch_tls_local_include_set(), _C._dispatch_tls_local_exclude_set()
    with _C._ForceDispatchKeyGuard(included, excluded - _SKIPPED), _C.DisableTorchFunction():
        return function(*args, **kwargs)


def call_on_values(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Lets PyTorch itself run `function` on the present values of a transform's tensors. No derivative passes."""
    tensors, structure = _core.flatten((args, kwargs), TRACED)
    args, kwargs = structure.unflatten([PLAIN.from_tensor(tensor) for tensor in tensors])
    with plain_pytorch():
        return function(*args, **kwargs)


def draw_key() -> int:
    """The key for one call's random numbers, from PyTorch's generator."""
    with plain_pytorch():
        return int(torch.empty((), dtype=torch.int64).random_())
