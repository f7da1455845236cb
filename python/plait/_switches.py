"""The engine's switches for the current thread: the grad mode, and the search for a NaN."""

import contextlib
from collections.abc import Callable
from typing import Self

from plait import _core, errors


class Switch(contextlib.ContextDecorator):
    """A context or a decorator that sets a switch, and puts it back afterwards."""

    def __init__(self, read: Callable[[], bool], write: Callable[[bool], None], enabled: bool) -> None:
        self.read, self.write, self.enabled = read, write, enabled
        self.found: list[bool] = []

    def __enter__(self) -> None:
        self.found.append(self.read())
        self.write(self.enabled)

    def __exit__(self, *exception: object) -> None:
        self.write(self.found.pop())

    def _recreate_cm(self) -> Self:
        """Each call of a decorated function gets its own, since threads may share the function."""
        return type(self)(self.read, self.write, self.enabled)


def grad_mode(enabled: bool) -> Switch:
    return Switch(_core.is_grad_enabled, _core.set_grad_enabled, enabled)


def no_grad() -> Switch:
    """A context or a decorator whose results are constants to `grad`, `vjp` and `jacrev`, though not to `jvp`."""
    return grad_mode(False)


def enable_grad() -> Switch:
    """A context or a decorator that undoes an enclosing `no_grad`."""
    return grad_mode(True)


def debug_nans(enabled: bool = True) -> Switch:
    """A context or a decorator that watches this thread's operations, and their derivatives.

    If a NaN that one of them makes reaches a result, the call raises a `FloatingPointError` that names the operator
    and the line. Watched code runs unoptimized, one step at a time. `debug_nans(False)` exempts a part.
    """
    if not isinstance(enabled, bool):
        raise errors.TypeError(f"debug_nans: expected a bool, but got {enabled!r}. As a decorator, write @debug_nans()")
    return Switch(_core.is_debugging_nans, _core.set_debugging_nans, enabled)
