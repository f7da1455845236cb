"""Finding the operation that makes a NaN."""

import contextlib
from collections.abc import Iterator

from plait import _core, errors


@contextlib.contextmanager
def _watching(enabled: bool) -> Iterator[None]:
    outer = _core.is_debugging_nans()
    _core.set_debugging_nans(enabled)
    try:
        yield
    finally:
        _core.set_debugging_nans(outer)


def debug_nans(enabled: bool = True) -> contextlib._GeneratorContextManager[None]:
    """A context or a decorator that watches this thread's operations, and their derivatives.

    If a NaN that one of them makes reaches a result, the call raises a `FloatingPointError` that names the operator
    and the line. Watched code runs unoptimized, one step at a time. `debug_nans(False)` exempts a part.
    """
    if not isinstance(enabled, bool):
        raise errors.TypeError(f"debug_nans: expected a bool, but got {enabled!r}. As a decorator, write @debug_nans()")
    return _watching(enabled)
