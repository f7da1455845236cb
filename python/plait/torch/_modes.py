"""Switching PyTorch's interception of operators on and off for the current thread."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
from torch._C import DispatchKey, DispatchKeySet
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from plait import _core, errors
from plait.torch._traced import ORDINARY_TYPES, PLAIN, TRACED

_C: Any = torch._C  # Its stub leaves out some of what is used here.

_Function = TypeVar("_Function", bound=Callable[..., Any])
Handler = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


def _keys(*keys: DispatchKey) -> DispatchKeySet:
    return functools.reduce(operator.or_, map(DispatchKeySet, keys))


# With these included, `Function.apply` defers to the function mode even where it was looked up before it was replaced.
# They are excluded too, so that no operator goes to functorch.
FUNCTORCH_KEYS = _keys(DispatchKey.FuncTorchDynamicLayerFrontMode, DispatchKey.FuncTorchDynamicLayerBackMode)
# With these excluded, PyTorch records no graph of its own, and hands composite operators to the dispatch mode whole.
_AUTOGRAD = _keys(DispatchKey.AutogradFunctionality, DispatchKey.AutogradOther, DispatchKey.ADInplaceOrView)
SKIPPED_KEYS = FUNCTORCH_KEYS | _AUTOGRAD
# PyTorch excludes these while a dispatch mode's handler runs. Without them, `conj()` would change nothing.
_LAZY_BITS = _keys(DispatchKey.Conjugate, DispatchKey.Negative, DispatchKey.ZeroTensor)


class FunctionMode(TorchFunctionMode):
    """Sees the functions that the user calls, before PyTorch decomposes them."""

    # Both this and `__torch_function__` are the router's.
    handle: Handler

    def defer(self, func: Any, types: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Lets the arguments' own `__torch_function__` go first, as it would without a mode."""
        types = tuple(kind for kind in types if kind not in ORDINARY_TYPES and _C._is_torch_function_enabled())
        overriding = [kind for kind in types if kind.__torch_function__ is not _C._disabled_torch_function_impl]
        if not overriding:
            return self.handle(func, args, kwargs)
        instances = {type(leaf): leaf for leaf in reversed(tree_leaves((args, kwargs)))}
        for kind in overriding:
            with intercepting_user_code():
                result = instances.get(kind, kind).__torch_function__(func, types, args, kwargs)
            if result is not NotImplemented:
                return result
        raise errors.TypeError(f"no __torch_function__ of {[kind.__name__ for kind in types]} implements {func}")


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


def intercepting() -> _core.Interception:
    """A context in which both modes are on, for a handler. The subclasses among its arguments have had their turn."""
    return _core.Interception(with_subclasses=False, hands_over_grad_mode=False)


def intercepting_user_code() -> _core.Interception:
    return _core.Interception(with_subclasses=True, hands_over_grad_mode=False)


def running_user_code() -> _core.Interception:
    """For code that the engine calls: PyTorch takes on the engine's grad mode."""
    return _core.Interception(with_subclasses=True, hands_over_grad_mode=True)


_pytorch_is_compiling = torch.compiler.is_compiling


@functools.wraps(_pytorch_is_compiling)
def _is_compiling() -> bool:
    return _pytorch_is_compiling() or _core.hides_values()


# Libraries ask it before they branch on data. PyTorch's own flag would answer for all threads.
torch.compiler.is_compiling = _is_compiling


@contextlib.contextmanager
def plain_pytorch() -> Iterator[None]:
    """A context in which operators run as if no transform did."""
    function_modes = [_C._pop_torch_function_stack() for _ in range(_C._len_torch_function_stack())]
    dispatch_modes = [_C._pop_torch_dispatch_stack(None) for _ in range(_C._len_torch_dispatch_stack())]
    included, excluded = _C._dispatch_tls_local_include_set(), _C._dispatch_tls_local_exclude_set()
    try:
        with _C._ForceDispatchKeyGuard(included - FUNCTORCH_KEYS, excluded - SKIPPED_KEYS - _LAZY_BITS):
            yield
    finally:
        for mode in reversed(dispatch_modes):
            _C._push_on_torch_dispatch_stack(mode)
        for mode in reversed(function_modes):
            _C._push_on_torch_function_stack(mode)


def hidden_from_dynamo(function: _Function) -> _Function:
    """As `torch.compiler.disable`, which would import Dynamo: `torch.compile` breaks its graph around the call."""
    frames = _C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    function._torchdynamo_disable = True  # type: ignore[attr-defined]
    return function


def in_torch_func() -> bool:
    """Whether one of `torch.func`'s transforms is running inside plait's."""
    return _C._functorch.peek_interpreter_stack() is not None


def call_in_torch_func(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Lets `torch.func` apply its transforms. The operators that they come down to reach the dispatch mode."""
    included, excluded = _C._dispatch_tls_local_include_set(), _C._dispatch_tls_local_exclude_set()
    with _C._ForceDispatchKeyGuard(included, excluded - SKIPPED_KEYS), _C.DisableTorchFunction():
        return function(*args, **kwargs)


def call_on_values(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Lets PyTorch itself run `function` on the present values of a transform's tensors. No derivative passes."""
    tensors, structure = _core.flatten((args, kwargs), TRACED)
    args, kwargs = structure.unflatten([PLAIN.from_tensor(tensor) for tensor in tensors])
    with plain_pytorch():
        return function(*args, **kwargs)


def _random_integer() -> int:
    return int(torch.empty((), dtype=torch.int64).random_())


def draw_key() -> int:
    """The key for one call's random numbers, from PyTorch's generator."""
    if not (_C._len_torch_function_stack() or _C._len_torch_dispatch_stack() or _C._are_functorch_transforms_active()):
        return _random_integer()  # Setting the modes aside takes longer than a small compiled call.
    with plain_pytorch():
        return _random_integer()
