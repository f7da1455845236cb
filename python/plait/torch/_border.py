"""Calls across the border between PyTorch code and plait's transforms, which join PyTorch's autograd on the way out."""

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch

import plait
from plait import _core, errors
from plait._core import Tensor, Tree, flatten
from plait._transforms import Function
from plait.torch._devices import Handover
from plait.torch._modes import hidden_from_dynamo
from plait.torch._saved_tensors import refusal
from plait.torch._session import Session
from plait.torch._traced import PLAIN, to_traced


class TorchFunction:
    """A function of plait's tensors, for PyTorch code to call."""

    def __init__(self, native: Function) -> None:
        _core.imitate(self, native)
        self.native = native

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call_native(self.native, *args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)


def as_native(function: Function) -> Function:
    """PyTorch code, as a function of plait's tensors."""
    if isinstance(function, TorchFunction):
        return function.native

    def native(*args: Any, **kwargs: Any) -> Any:
        return _core.call_torch_code(function, args, kwargs)

    return _core.imitate(native, function)


@hidden_from_dynamo
def call_native(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function of plait's tensors on PyTorch's."""
    if _core.in_transform():
        return to_traced(_core.call_plait_code(function, args, kwargs))

    link: Link
    structure: Tree
    inputs: list[torch.Tensor]
    handover: Handover | None = None

    def record(_: list[Tensor]) -> list[Tensor]:
        nonlocal link, structure, inputs, handover
        outputs, structure = flatten(_core.call_plait_code(function, args, kwargs))
        link = Link(session, outputs, _uncompiled)
        if link.is_needed:
            inputs = link.before(session.sources)
            outputs += link.extra_outputs(session)
        if session.device() is None:
            return outputs
        handover = Handover(session, outputs)
        return []

    with Session() as session:
        results = _core.functionalize(record, [], False)
    structure.unbox_arrays()
    values = handover(session.sources) if handover else list(map(PLAIN.from_tensor, results))
    return structure.unflatten(link.after(session.sources, inputs, values) if link.is_needed else values)


def _uncompiled(native: Function) -> Function:
    return functools.partial(call_native, native)


def _require_writable(sources: list[torch.Tensor]) -> None:
    with torch._C.DisableTorchFunction():
        if any(source.is_conj() or source.is_neg() for source in sources):
            raise errors.NotImplementedError(
                "a transform reads a conjugated or negated view through a copy, and cannot write to it; "
                "call resolve_conj() and resolve_neg() first"
            )


class Link:
    """What PyTorch's autograd has to learn of one recorded call: its derivatives, and the tensors that it writes to.

    It is made at the end of the recording. `prepare` turns a function of plait's tensors into one of PyTorch's.
    """

    def __init__(self, session: Session, outputs: list[Tensor], prepare: Callable[[Function], Function]) -> None:
        self.count = len(outputs)
        self.written = session.written()
        self.differentiable: list[int] = []
        self.rewritten: list[int] = []
        self.prepare = prepare
        tracked = session.tracked()
        if self.written:
            self.note_writes(session, tracked)
        if tracked:
            self.differentiable = _core.dependent(outputs, tracked)
            self.differentiable += range(self.count, self.count + len(self.rewritten))
        self.is_needed = bool(self.written or self.differentiable)
        if not self.differentiable:
            return
        if session.has_saved_tensors_hooks:
            raise refusal("the backward pass of a transform")
        tensors = session.tensors
        if self.rewritten or len(self.differentiable) < self.count:
            outputs = outputs + [tensors[position] for position in self.rewritten]
            outputs = [outputs[position] for position in self.differentiable]
        # The derivatives compute the values again, but for those that might then differ.
        key = _core.random_key()
        self.saved = ([] if key is None else [key]) + _core.host_results(outputs)
        self.replay = _core.recorded(tensors + self.saved, outputs)

    def note_writes(self, session: Session, tracked: list[Tensor]) -> None:
        """The new contents of a written source are outputs too. A leaf has no history for them to join."""
        sources, tensors = session.sources, session.tensors
        _require_writable([sources[position] for position in self.written])
        self.rewritten = [
            position
            for position in (self.written if tracked else ())
            if not (sources[position].is_leaf and sources[position].requires_grad)
            and (sources[position].requires_grad or _core.depends_on(tensors[position], tracked))
        ]

    @functools.cached_property
    def pull_back(self) -> Function:
        return self.prepare(functools.partial(_pull_back, self.replay))

    @functools.cached_property
    def push_forward(self) -> Function:
        return self.prepare(functools.partial(_push_forward, self.replay))

    def extra_outputs(self, session: Session) -> list[Tensor]:
        """What the call has to compute for `after`, besides its own outputs."""
        if not self.differentiable:
            return []
        saved, self.saved = self.saved, []
        return [session.tensors[position].clone() for position in self.rewritten] + saved if self.rewritten else saved

    def before(self, sources: list[torch.Tensor]) -> list[torch.Tensor]:
        """The sources as the derivatives will need them. Call it before the writes are made."""
        if not self.differentiable or not self.written:
            return sources
        return [source.clone() if position in self.written else source for position, source in enumerate(sources)]

    def after(self, sources: list[torch.Tensor], inputs: list[torch.Tensor], results: list[Any]) -> list[Any]:
        """The call's own outputs among `results`, with their history."""
        if self.written:
            torch.autograd.graph.increment_version([sources[position] for position in self.written])
        if not self.differentiable:
            return results
        end = self.count + len(self.rewritten)
        results, saved = results[:end], results[end:]
        if len(self.differentiable) == self.count == end:
            return list(_attach(self, results, *inputs, *saved))
        values = [results[position] for position in self.differentiable]
        for position, value in zip(self.differentiable, _attach(self, values, *inputs, *saved), strict=True):
            results[position] = value
        for position, value in zip(self.rewritten, results[self.count :], strict=True):
            sources[position].copy_(value)
        return results[: self.count]


def _restricted(replay: Function, sources: Sequence[Tensor], positions: Sequence[int]) -> Function:
    """`replay` as a function of the sources at `positions`."""

    def function(*chosen: Tensor) -> Any:
        replaced = dict(zip(positions, chosen, strict=True))
        return replay([replaced.get(position, source) for position, source in enumerate(sources)])

    return function


def _pull_back(replay: Function, sources: Sequence[Tensor], wanted: Sequence[int], cotangents: Sequence[Any]) -> Any:
    """A source that the outputs with a cotangent did not use gets None, so that an optimizer leaves it alone."""
    attached: list[bool] = []

    def used_outputs(*chosen: Tensor) -> list[Tensor]:
        pairs = zip(_restricted(replay, sources, wanted)(*chosen), cotangents, strict=True)
        outputs = [output for output, cotangent in pairs if cotangent is not None]
        attached[:] = _core.are_attached(outputs, chosen)
        return outputs

    pull_back = plait.vjp(used_outputs, *(sources[position] for position in wanted))[1]
    gradients = pull_back([cotangent for cotangent in cotangents if cotangent is not None])
    return [gradient if is_attached else None for gradient, is_attached in zip(gradients, attached, strict=True)]


def _push_forward(replay: Function, sources: Sequence[Tensor], tangents: Sequence[Any]) -> Any:
    moving = [position for position, tangent in enumerate(tangents) if tangent is not None]
    primals, directions = (tuple(each[position] for position in moving) for each in (sources, tangents))
    return tuple(plait.jvp(_restricted(replay, sources, moving), primals, directions)[1])


class PlaitTransform(torch.autograd.Function):
    """The node of PyTorch's graph for values that plait has computed. Its derivatives are computed by plait too."""

    @staticmethod
    def forward(ctx: Any, link: Link, values: list[torch.Tensor], *sources: torch.Tensor) -> Any:
        ctx.link = link
        ctx.save_for_backward(*sources)
        ctx.save_for_forward(*sources)
        ctx.set_materialize_grads(False)
        return tuple(values)

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> Any:
        sources = ctx.saved_tensors
        wanted = tuple(position for position, is_needed in enumerate(ctx.needs_input_grad[2:]) if is_needed)
        found = {}
        if any(cotangent is not None for cotangent in cotangents):
            found = dict(zip(wanted, ctx.link.pull_back(sources, wanted, cotangents), strict=True))
        return None, None, *(found.get(position) for position in range(len(sources)))

    @staticmethod
    def jvp(ctx: Any, _link: None, _values: None, *tangents: Any) -> Any:
        return ctx.link.push_forward([_primal(source) for source in ctx.saved_tensors], tangents)


# `apply` itself would first look for torch.func's transforms, which may not run around plait's.
_attach = super(torch.autograd.Function, PlaitTransform).apply


def _primal(tensor: torch.Tensor) -> Any:
    return torch.autograd.forward_ad.unpack_dual(tensor).primal
