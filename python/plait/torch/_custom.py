"""`torch.autograd.Function` inside a transform."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._functorch.autograd_function import custom_function_call
from torch.autograd.function import Function, once_differentiable
from torch.nn.modules._functions import BackwardHookFunction

from plait import _core, errors
from plait._core import Tensor
from plait._custom import Call, Library, Rules, bind_defaults
from plait._switches import grad_mode
from plait.torch._functions import handles
from plait.torch._modes import in_torch_func, intercepting_user_code, plain_pytorch, running_user_code
from plait.torch._session import requires_grad
from plait.torch._traced import PLAIN, TRACED


class _TorchLibrary(Library):
    traced = stash = TRACED
    plain = PLAIN

    def tracing(self) -> _core.Interception:
        return running_user_code()

    @contextlib.contextmanager
    def on_host(self) -> Iterator[None]:
        with plain_pytorch(), torch.no_grad():
            yield

    def requires_grad(self, tensor: Tensor) -> bool:
        return requires_grad(tensor)


def apply_rules(rules: Rules, args: tuple[Any, ...], *, on_host: bool = False) -> Any:
    with grad_mode(torch.is_grad_enabled()):
        return Call(rules, _TorchLibrary(), args, on_host=on_host)(args)


def _defined(function: type, name: str) -> Any:
    method = getattr(function, name)
    return None if method is getattr(Function, name) else method


def _backward_of(function: Any) -> Callable[..., Any] | None:
    backward = _defined(function, "backward") or _defined(function, "vjp")
    if getattr(backward, "__code__", None) is once_differentiable(print).__code__:
        backward = _without_derivative(f"the once_differentiable backward of {function.__name__}", backward.__wrapped__)
    if backward and function.boxed_grads_call:
        return lambda ctx, *gradients: backward(ctx, list(gradients))
    return backward  # type: ignore[no-any-return]


def _without_derivative(name: str, backward: Callable[..., Any]) -> Callable[..., Any]:
    """`backward`, as a function whose derivative is an error instead of a silent zero."""

    def once(ctx: Any, *gradients: Any) -> Any:
        if not _core.in_transform():
            return backward(ctx, *gradients)
        rules = Rules(name, lambda _, *inputs: backward(ctx, *inputs[: len(gradients)]), None, None, None, None)
        return apply_rules(rules, (*gradients, *ctx.saved_tensors))

    return once


def _rules_of(function: Any) -> Rules:
    setup_context, jvp, vmap = (_defined(function, name) for name in ("setup_context", "jvp", "vmap"))
    return Rules(function.__name__, function.forward, setup_context, _backward_of(function), jvp, vmap)


class GradFn:
    """What `grad_fn` gives inside a transform, where PyTorch has no graph."""

    def name(self) -> str:
        return "PlaitBackward"

    def register_hook(self, hook: Callable[..., Any]) -> None:
        raise errors.NotImplementedError(
            "a hook on a grad_fn cannot run inside a transform; use Tensor.register_hook or "
            "Module.register_full_backward_hook"
        )

    register_prehook = register_hook


class _ModuleHooks(GradFn):
    """The identity that a module with backward hooks puts before and after itself, and then adds those hooks to."""

    def __init__(self) -> None:
        self.hooks: list[Callable[..., Any]] = []

    def name(self) -> str:
        return "BackwardHookFunctionBackward"

    def register_hook(self, hook: Callable[..., Any]) -> None:
        self.hooks.append(hook)

    def backward(self, ctx: Any, *gradients: Any) -> Any:
        for hook in self.hooks:
            gradients = hook(gradients, gradients) or gradients
        return gradients

    def apply(self, tensors: tuple[Any, ...]) -> Any:
        identity = lambda ctx, *items: items  # noqa: E731
        outputs = apply_rules(Rules("a module's backward hook", identity, None, self.backward, identity, None), tensors)
        for output in outputs:
            output._plait_grad_fn = self
        return outputs


@handles(custom_function_call)
def _apply_traced(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if function is BackwardHookFunction:
        return _ModuleHooks().apply(args)
    if (function.__module__, function.__name__) == ("torch.utils.checkpoint", "CheckpointFunction"):
        # Its backward runs PyTorch's engine. What to keep and what to compute again is the compiler's choice here.
        run_function, _, *inputs = args
        with intercepting_user_code():
            return run_function(*inputs)
    rules = _rules_of(function)
    return apply_rules(rules, bind_defaults(rules, args, kwargs))


_pytorch_apply = vars(Function)["apply"]


@functools.wraps(_pytorch_apply)
def _apply(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if _core.in_transform() and torch._C._len_torch_dispatch_stack() and not in_torch_func():
        return _apply_traced(function, *args, **kwargs)
    return _pytorch_apply(function, *args, **kwargs)


# PyTorch offers a function mode only the functions that define `setup_context`, and rejects the others.
Function.apply = classmethod(_apply)
