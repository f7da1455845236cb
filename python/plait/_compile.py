"""Tracing a function once: `compile`, `trace` and `explain`."""

import contextlib
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

from plait import _core, _reach, errors
from plait._core import Program, Tensor, Watch, flatten
from plait._shapes import SymbolicDims, symbolic_dims
from plait._transforms import Function, wraps

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]
# See `CompiledFunction` in the extension.
Trace = tuple[Program, Watch, list[Any], list[int], Callable[[list[Any]], Any] | None]


class FlatCall:
    """A call of `func`, as a function of the list of the tensors among its arguments."""

    def __init__(self, func: Function, args: Arguments, kwargs: Keywords, dynamic_shapes: Any) -> None:
        self.func = func
        self.inputs, self.structure = flatten((args, kwargs))
        self.symbolic_dims = symbolic_dims(func, args, kwargs, dynamic_shapes)

    def __call__(self, inputs: list[Tensor]) -> Any:
        args, kwargs = self.structure.unflatten(inputs)
        return self.func(*args, **kwargs)

    def program(self, record: Callable[[list[Tensor]], Any], varying: SymbolicDims) -> Program:
        if varying and not self.symbolic_dims:
            # Nobody asked for these symbols, so code that insists on plain ints must not fail for them.
            with contextlib.suppress(Exception):
                return Program(record, self.inputs, varying)
        return Program(record, self.inputs, self.symbolic_dims)

    def search(self, *roots: Any) -> _reach.Search:
        """Watches the Python state that the call could read, from `roots` and its arguments."""
        for constant in self.structure.constants():
            if constant.__class__.__hash__ is None:
                raise errors.TypeError(
                    f"compile: an argument of type {type(constant).__name__} is mutable and no tree, so a trace for it "
                    "could go stale; pass a tensor or a hashable value instead"
                )
        return _reach.Search([*roots, *self.structure.constants()])


class Compiled(_core.CompiledFunction):
    """A function that is traced once for each signature of its arguments. Calls are served by the base class."""

    _frontend = _core.Frontend()

    def __init__(self, func: Function, dynamic_shapes: Any) -> None:
        super().__init__(self._frontend)
        wraps(func)(self)
        self.func, self.dynamic_shapes = func, dynamic_shapes

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        """A copy starts without traces. A decorated function goes by its name, under which `func` cannot be found."""
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return type(self), (self.func, self.dynamic_shapes)

    def inline(self, args: Arguments, kwargs: Keywords) -> Any:
        return self.func(*args, **kwargs)

    def trace(self, args: Arguments, kwargs: Keywords, varying: SymbolicDims) -> Trace:
        call = FlatCall(self.func, args, kwargs, self.dynamic_shapes)
        search = call.search(self.func)
        program = call.program(call, varying)
        search.settle()
        return program, search.watch, [], [], None


def compile(func: Function, *, dynamic_shapes: Any = None) -> Compiled:
    """`func`, traced once for each signature of its arguments and run as machine code from then on.

    A signature is the arguments' structure, the values that are not tensors, and the tensors' dtypes and shapes.
    `dynamic_shapes` names dimensions that may vary without a new trace: `(None, {0: "n"})` does so for the first
    dimension of the second argument's tensors. Without it, a size that changes between calls becomes symbolic.
    """
    return Compiled(func, dynamic_shapes)


def trace(func: Function, /, *args: Any, dynamic_shapes: Any = None, **kwargs: Any) -> str:
    """The graph of `func(*args, **kwargs)`, as text."""
    call = FlatCall(func, args, kwargs, dynamic_shapes)
    return _core.trace(lambda inputs: flatten(call(inputs))[0], call.inputs, call.symbolic_dims)


def explain(func: Function, /, *args: Any, dynamic_shapes: Any = None, **kwargs: Any) -> str:
    """The plan by which `compile(func)` would run on these arguments, with its guards."""
    if dynamic_shapes is None and isinstance(func, Compiled):
        return func.explain(args, kwargs)
    inner = inspect.unwrap(func, stop=lambda each: isinstance(each, Compiled))
    if dynamic_shapes is None and isinstance(inner, Compiled):
        dynamic_shapes = inner.dynamic_shapes
    call = FlatCall(func, args, kwargs, dynamic_shapes)
    return call.program(call, []).explain(call.inputs)
