"""Hiding a computation from reverse mode."""

import contextlib
from collections.abc import Iterator

from plait import _core


@contextlib.contextmanager
def grad_mode(enabled: bool) -> Iterator[None]:
    outer = _core.is_grad_enabled()
    _core.set_grad_enabled(enabled)
    try:
        yield
    finally:
        _core.set_grad_enabled(outer)


def no_grad() -> contextlib._GeneratorContextManager[None]:
    """A context or a decorator whose results are constants to `grad`, `vjp` and `jacrev`, though not to `jvp`."""
    return grad_mode(False)


def enable_grad() -> contextlib._GeneratorContextManager[None]:
    """A context or a decorator that undoes an enclosing `no_grad`."""
    return grad_mode(True)
