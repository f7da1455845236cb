"""The exceptions that plait raises. Each is also the built-in one that PyTorch raises for such a fault."""

import builtins

import numpy as np

__all__ = [
    "Error",
    "FloatingPointError",
    "IndexError",
    "LimitError",
    "LinAlgError",
    "MemoryError",
    "NotImplementedError",
    "OverflowError",
    "ShapeError",
    "TraceError",
    "TypeError",
    "ValueError",
    "ZeroDivisionError",
]


class Error(RuntimeError):
    """The base of everything plait raises."""


class ShapeError(Error, builtins.ValueError):
    """Sizes or ranks that do not fit together."""


class IndexError(Error, builtins.IndexError):
    """A dimension or an index out of range."""


class TypeError(Error, builtins.TypeError):
    """A dtype or a kind of argument that the operation does not take."""


class ValueError(Error, builtins.ValueError):
    """An argument of the right kind with an invalid value."""


class ZeroDivisionError(Error, builtins.ZeroDivisionError):
    """Integer division or remainder by zero."""


class OverflowError(Error, builtins.OverflowError):
    """A Python integer that int64 cannot hold."""


class LinAlgError(Error, np.linalg.LinAlgError):
    """A singular, indefinite or non-converging matrix."""


class FloatingPointError(Error, builtins.FloatingPointError):
    """A NaN that `debug_nans` has traced to its operation."""


class MemoryError(Error, builtins.MemoryError):
    """An allocation that the system cannot make."""


class LimitError(Error):
    """Transforms that nest too deeply, or a graph that is too large."""


class TraceError(Error):
    """A use of a traced tensor that its transform cannot honour, such as reading a batched value."""


class UnreadableError(TraceError):
    """A read of values that differ by example, or that depend on an input of `compile`."""


class NotImplementedError(Error, builtins.NotImplementedError):
    """An operator or a rule that does not exist."""
