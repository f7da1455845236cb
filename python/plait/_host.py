"""Foreign code, which needs its tensors' memory and so runs when the computation does."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from plait import _core, errors
from plait._core import Tensor, flatten
from plait.tree import matching

Result = TypeVar("Result")


class _State(threading.local):
    attempts = 0
    samplings = 0


_state = _State()


def try_tracing(function: Callable[[], Result]) -> Result | None:
    """`function()`; or None, with its writes undone, if it needs memory or values that do not exist yet."""
    _state.attempts += 1
    try:
        with contextlib.suppress(errors.UnreadableError):
            return _core.attempt(function)
    finally:
        _state.attempts -= 1
    return None


def sample(tensor: Tensor) -> Tensor:
    """Elements that `tensor` may have. The host callbacks that lead to it run for that."""
    _state.samplings += 1
    try:
        return _core.sample(tensor)
    finally:
        _state.samplings -= 1


def is_sampling() -> bool:
    return _state.samplings > 0


def require_exportable(tensor: Tensor) -> None:
    """For a tensor that is to become an array inside a transform."""
    if _state.attempts:
        raise errors.UnreadableError("a custom function's tensors have memory only when it runs on the host")
    if _core.is_grad_enabled() and _core.requires_grad(tensor):
        raise errors.TraceError(
            "a tensor that is being differentiated cannot become an array, since its derivative would be lost; use "
            "plait's operators or a plait.Function, or detach() it first"
        )


def same_elements(a: Any, b: Any) -> bool:
    """As `equal`, but NaN is itself."""
    return bool(((a == b) | ((a != a) & (b != b))).all())


def host_callback(function: Callable[..., Any], like: Any, *args: Any) -> Any:
    """Calls `function(*args)` on plain tensors when the computation runs: once per call and per example, in order.

    It returns a tree of tensors or NumPy arrays with the structure, dtypes and shapes of `like`; with None for `like`,
    its result is dropped. It has no derivative unless it is the `forward` of a `Function`.
    """
    inputs, structure = flatten(args)
    examples, result_structure = flatten(like)

    def run(tensors: Sequence[Tensor]) -> list[Tensor]:
        results = function(*structure.unflatten(tensors))
        return matching(result_structure, results, "host_callback: `like` and the results") if examples else []

    return result_structure.unflatten(_core.host_callback(run, examples, inputs))
