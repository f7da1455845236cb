"""`compile`, `trace` and `explain` for PyTorch code."""

import functools
from typing import Any

import torch

from plait import _compile, _core, _reach, errors
from plait._compile import Arguments, FlatCall, Keywords, Trace
from plait._transforms import Function
from plait.torch._modes import session
from plait.torch._session import as_native
from plait.torch._traced import NATIVE, PLAIN

_reach.leaf_types.append(torch.Tensor)


def _reject_rebinding(changes: list[tuple[Any, Any]], captured: list[torch.Tensor]) -> None:
    """An update such as `self.total = self.total + x` would happen once, and later calls would lose it."""
    read = {id(tensor) for tensor in captured}
    for name, former in changes:
        if id(former) in read:
            raise errors.TraceError(
                f"compile: the function reads the tensor in {repr(name) if name else 'a closure variable'} and then "
                "puts another there, which compiled calls would not repeat; update it in place, or return the new one"
            )


class Compiled(_compile.Compiled):
    def trace(self, args: Arguments, kwargs: Keywords) -> Trace:
        args, kwargs = _core.convert((args, kwargs), PLAIN, NATIVE)
        call = FlatCall(as_native(self.func), args, kwargs, self.dynamic_shapes)
        watch = call.watch()
        with session() as captures:
            program = call.program()
        _reject_rebinding(watch.drop_changed(), captures.objects)
        return program, watch, captures.objects, None


@functools.wraps(_compile.compile)
def compile(func: Function, *, dynamic_shapes: Any = None) -> Compiled:
    return Compiled(func, dynamic_shapes, PLAIN)


def _for_torch(describe: Function) -> Function:
    @functools.wraps(describe)
    def adapted(func: Function, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = _core.convert((args, kwargs), PLAIN, NATIVE)
        with session():
            return describe(as_native(func), *args, **kwargs)

    return adapted


trace = _for_torch(_compile.trace)
explain = _for_torch(_compile.explain)
