"""Hooks on saved tensors. The compiler chooses what a derivative keeps, so it could not call them, and they raise."""

import functools
from typing import Any

import torch
from torch.autograd.graph import saved_tensors_hooks

from plait import _core, errors
from plait._transforms import Function
from plait.torch._session import Session

# Those of PyTorch's checkpoints give the same values back, so nothing is lost without them.
_CHECKPOINTS = "torch.utils.checkpoint"

_innermost_hooks = torch._C._autograd._top_saved_tensors_default_hooks


def _are_hooks_active() -> bool:
    hooks = _innermost_hooks(False)
    return hooks is not None and getattr(hooks[0], "__module__", None) != _CHECKPOINTS


def refusal(subject: str) -> errors.Error:
    return errors.NotImplementedError(
        f"{subject} cannot call saved_tensors_hooks, since the compiler chooses what a derivative keeps; leave them "
        "out, or use checkpoint to keep less"
    )


def require_no_hooks(name: str) -> None:
    """For reverse mode, which `name` is about to apply to what has been recorded."""
    session = Session.current()
    if session.watch:
        session.watch.add(session.watch.Place.result, _are_hooks_active)
    if session.has_saved_tensors_hooks or _are_hooks_active():
        raise refusal(name)


def without_hooks(name: str, function: Function) -> Function:
    """`function`, for the reverse-mode transform `name` to call."""

    def checked(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        require_no_hooks(name)
        return result

    return _core.imitate(checked, function)


_pytorch_enter = saved_tensors_hooks.__enter__


@functools.wraps(_pytorch_enter)
def _enter(self: saved_tensors_hooks) -> None:
    if _core.is_intercepting() and type(self).__module__ != _CHECKPOINTS:
        Session.current().has_saved_tensors_hooks = True
    _pytorch_enter(self)


saved_tensors_hooks.__enter__ = _enter  # type: ignore[method-assign]
