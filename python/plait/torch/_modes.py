"""Switching PyTorch's interception of operators on and off for the current thread."""

import contextlib
import functools
import operator
import threading
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import torch
from torch._C import DispatchKey, DispatchKeySet
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from plait import _core, errors
from plait.torch._traced import ORDINARY_TYPES, PLAIN, TRACED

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
# PyTorch excludes these while a dispatch mode's handler runs. Without them, `conj()` would change nothing.
_LAZY_BITS = _keys(DispatchKey.Conjugate, DispatchKey.Negative, DispatchKey.ZeroTensor)


class FunctionMode(TorchFunctionMode):
    """Sees the functions that the user calls, before PyTorch decomposes them."""

    handle: Handler

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if ORDINARY_TYPES.issuperset(types) or not _C._is_torch_function_enabled():
            return self.handle(func, args, kwargs or {})
        return self.defer(func, tuple(kind for kind in types if kind not in ORDINARY_TYPES), args, kwargs or {})

    def defer(self, func: Any, types: tuple[Any, ...], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Lets the arguments' own `__torch_function__` go first, as it would without a mode."""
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


def _pop_function_modes() -> list[Any]:
    """Empties the stack, and gives its modes from the top."""
    return [_C._pop_torch_function_stack() for _ in range(_C._len_torch_function_stack())]


def _push_function_modes(modes: list[Any]) -> None:
    for mode in reversed(modes):
        _C._push_on_torch_function_stack(mode)


class intercepting:
    """A context in which both modes are on. PyTorch takes a mode off its stack while its handler runs."""

    # The subclasses among a function's arguments have had their turn before its handler runs.
    state = _C._TorchFunctionState.SUBCLASSES_DISABLED

    def __enter__(self) -> None:
        self.function_state = _C._get_torch_function_state()
        _C._set_torch_function_state(self.state)
        # Ours calls no mode below it, so the user's have to be above.
        modes = _pop_function_modes()
        self.is_new = FUNCTION_MODE not in modes
        _push_function_modes([*modes, FUNCTION_MODE] if self.is_new else modes)
        _C._push_on_torch_dispatch_stack(DISPATCH_MODE)
        self.keys = _C._ForceDispatchKeyGuard(
            _C._dispatch_tls_local_include_set() | _FUNCTORCH, _C._dispatch_tls_local_exclude_set() | _SKIPPED
        )
        self.keys.__enter__()

    def __exit__(self, *exception: Any) -> None:
        self.keys.__exit__(*exception)
        _C._pop_torch_dispatch_stack(None)
        if self.is_new:
            _push_function_modes([mode for mode in _pop_function_modes() if mode is not FUNCTION_MODE])
        _C._set_torch_function_state(self.function_state)


class intercepting_user_code(intercepting):
    state = _C._TorchFunctionState.ENABLED


class _CompilingFlag:
    """Holds `torch.compiler.is_compiling()` true, by which libraries know not to read tensors. Threads share it."""

    lock = threading.Lock()
    found: ClassVar[list[bool]] = []

    @classmethod
    def acquire(cls) -> None:
        with cls.lock:
            cls.found.append(torch.compiler._is_compiling_flag)
            torch.compiler._is_compiling_flag = True

    @classmethod
    def release(cls) -> None:
        with cls.lock:
            torch.compiler._is_compiling_flag = cls.found.pop()


class running_user_code(intercepting_user_code):
    """For code that the engine calls: PyTorch takes on the engine's grad mode, and learns if values cannot be read."""

    def __enter__(self) -> None:
        self.outer_grad_mode = torch.is_grad_enabled()
        _set_grad_enabled(_core.is_grad_enabled())
        self.is_abstract = _core.is_mapping() or _core.is_compiling()
        if self.is_abstract:
            _CompilingFlag.acquire()
        super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        super().__exit__(*exception)
        if self.is_abstract:
            _CompilingFlag.release()
        _set_grad_enabled(self.outer_grad_mode)


def _set_grad_enabled(enabled: bool) -> None:
    if enabled != torch.is_grad_enabled():
        _C._set_grad_enabled(enabled)


@contextlib.contextmanager
def plain_pytorch() -> Iterator[None]:
    """A context in which operators run as if no transform did."""
    function_modes = _pop_function_modes()
    dispatch_modes = [_C._pop_torch_dispatch_stack(None) for _ in range(_C._len_torch_dispatch_stack())]
    included, excluded = _C._dispatch_tls_local_include_set(), _C._dispatch_tls_local_exclude_set()
    try:
        with _C._ForceDispatchKeyGuard(included - _FUNCTORCH, excluded - _SKIPPED - _LAZY_BITS):
            yield
    finally:
        for mode in reversed(dispatch_modes):
            _C._push_on_torch_dispatch_stack(mode)
        _push_function_modes(function_modes)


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
