"""`compile`, `trace` and `explain` for PyTorch code."""

import functools
from typing import Any

from plait import _compile, _core
from plait._compile import Arguments, FlatCall, Keywords, Trace
from plait._transforms import Function
from plait.torch._modes import session
from plait.torch._session import as_native
from plait.torch._traced import NATIVE, PLAIN


class Compiled(_compile.Compiled):
    def trace(self, args: Arguments, kwargs: Keywords) -> Trace:
        args, kwargs = _core.convert((args, kwargs), PLAIN, NATIVE)
        with session() as captures:
            program = FlatCall(as_native(self.func), args, kwargs, self.dynamic_shapes).cacheable_program()
        return program, captures.objects, None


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
