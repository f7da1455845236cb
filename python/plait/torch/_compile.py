"""`compile`, `trace` and `explain` for PyTorch code."""

import functools
from typing import Any

import torch

import plait
from plait import _compile, _core, errors
from plait._compile import Arguments, FlatCall, Keywords, Trace
from plait._core import Program, Tensor, flatten
from plait._shapes import SymbolicDims
from plait._switches import grad_mode
from plait._transforms import Function
from plait.torch._border import Link, TorchFunction, as_native
from plait.torch._devices import Handover
from plait.torch._generator import Seeding, following_generator
from plait.torch._modes import hidden_from_dynamo
from plait.torch._session import Session
from plait.torch._shapes import by_position
from plait.torch._subclasses import reject_attributes, with_classes_of
from plait.torch._traced import NATIVE, PLAIN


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
    _frontend = PLAIN

    @hidden_from_dynamo
    def trace(self, args: Arguments, kwargs: Keywords, varying: SymbolicDims) -> Trace:
        self.dynamic_shapes = by_position(self.dynamic_shapes, args, kwargs)
        native_args, native_kwargs = _core.convert((args, kwargs), PLAIN, NATIVE)
        reject_attributes((args, kwargs))
        func = as_native(with_classes_of((args, kwargs), self.func))
        call = FlatCall(func, native_args, native_kwargs, self.dynamic_shapes)
        arguments = _core.objects((args, kwargs), PLAIN)
        search = call.search(self.func, *map(type, arguments))
        seeding = Seeding()
        links: list[Link] = []
        handover: Handover | None = None

        def needs_runner() -> bool:
            return bool(handover or links[0].differentiable or seeding.final_state is not None)

        def record(inputs: list[Tensor]) -> Any:
            nonlocal handover, seeding
            session.bind_arguments(arguments, inputs)
            with grad_mode(torch.is_grad_enabled()), following_generator() as seeding:
                result = call(inputs)
            links[:] = [Link(session, flatten(result)[0], lambda native: compile(TorchFunction(native)))]
            if session.device() is None:
                return (result, links[0].extra_outputs(session)) if needs_runner() else result
            outputs, structure = flatten((result, links[0].extra_outputs(session)))
            handover = Handover(session, outputs)
            # The program is left with the guards, and the structure of the result.
            return structure.unflatten([plait.zeros(())] * len(outputs))

        with Session() as session:
            session.watch = search.watch
            program = call.program(record, varying)
        captured = session.captured
        _reject_rebinding(search.settle(), captured)
        if session.has_resized:
            search.expire()
        runner = _Runner(program, links[0], captured, handover, seeding) if needs_runner() else None
        return program, search.watch, captured, links[0].written, runner


class _Runner:
    """Runs a program that PyTorch's autograd or generator has to know of, or that PyTorch computes."""

    def __init__(
        self, program: Program, link: Link, captured: list[torch.Tensor], handover: Handover | None, seeding: Seeding
    ) -> None:
        self.program, self.link, self.captured, self.handover = program, link, captured, handover
        self.seeding = seeding

    @hidden_from_dynamo
    def __call__(self, arguments: list[torch.Tensor]) -> Any:
        sources = arguments + self.captured
        inputs = self.link.before(sources)
        if self.handover:
            results = self.handover(sources)
        else:
            results = [PLAIN.from_tensor(result) for result in self.program(flatten(arguments, PLAIN)[0])]
        self.seeding.repeat()
        extras = [None] * (len(results) - self.link.count)
        return self.program.outputs.unflatten(self.link.after(sources, inputs, results) + extras)[0]


@functools.wraps(_compile.compile)
def compile(func: Function, *, dynamic_shapes: Any = None) -> Compiled:
    return Compiled(func, dynamic_shapes)


def _for_torch(describe: Function) -> Function:
    @functools.wraps(describe)
    def adapted(func: Function, /, *args: Any, dynamic_shapes: Any = None, **kwargs: Any) -> Any:
        if describe is _compile.explain and dynamic_shapes is None and isinstance(func, Compiled):
            return func.explain(args, kwargs)
        dynamic_shapes = by_position(dynamic_shapes, args, kwargs)
        func = with_classes_of((args, kwargs), func)
        args, kwargs = _core.convert((args, kwargs), PLAIN, NATIVE)
        with Session(), following_generator():
            return describe(as_native(func), *args, dynamic_shapes=dynamic_shapes, **kwargs)

    return adapted


trace = _for_torch(_compile.trace)
explain = _for_torch(_compile.explain)
