"""`to_fx`: a function, after its transforms and rewrites, as a module of PyTorch's."""

from typing import Any

import torch
from torch import fx
from torch.fx.graph import _PyTreeCodeGen, _PyTreeInfo
from torch.utils import _pytree

from plait import _core, errors
from plait._core import Program, Tensor, flatten
from plait._switches import grad_mode
from plait._transforms import Function
from plait.torch._aten import aten
from plait.torch._border import as_native
from plait.torch._devices import Handover
from plait.torch._fx import ModuleBuilder
from plait.torch._generator import following_generator
from plait.torch._session import Session
from plait.torch._subclasses import with_classes_of
from plait.torch._traced import NATIVE, PLAIN


def _leaves(tree: Any) -> tuple[list[Any], _pytree.TreeSpec]:
    leaves, spec = _pytree.tree_flatten(tree)
    for leaf in leaves:
        if not isinstance(leaf, torch.Tensor | Tensor) and (_core.objects(leaf, PLAIN) or flatten(leaf)[0]):
            raise errors.TypeError(f"to_fx: {type(leaf).__name__} holds tensors, but is not one of PyTorch's pytrees")
    return leaves, spec


def to_fx(func: Function, /, *args: Any) -> fx.GraphModule:
    """`func`, traced on `args`, transformed and rewritten, as an FX graph of ATen operators. Nothing is run.

    The module takes arguments with the structure, shapes, dtypes and devices of `args`, of which those that are not
    tensors are fixed. It holds the tensors that `func` captured, makes its writes and raises where it would.
    """
    if _core.in_transform():
        raise errors.TraceError("to_fx: cannot be called inside a transform")
    leaves, argument_spec = _leaves(args)
    inputs, structure = flatten(_core.convert(args, PLAIN, NATIVE))
    handover: Any = None
    result: Any = None

    def record(traced: list[Tensor]) -> None:
        nonlocal handover, result
        session.bind_arguments(_core.objects(args, PLAIN), traced)
        with grad_mode(torch.is_grad_enabled()), following_generator():
            result = as_native(with_classes_of(args, func))(*structure.unflatten(traced))
        handover = Handover(session, flatten(result)[0])

    with Session() as session:
        Program(record, inputs, [])

    builder = ModuleBuilder(handover.device)
    placeholders = [builder.graph.placeholder(f"input_{index}") for index in range(len(leaves))]
    arguments = [node for node, leaf in zip(placeholders, leaves, strict=True) if isinstance(leaf, torch.Tensor)]
    outputs = iter(_add_call(builder, handover, arguments, session))
    results, result_spec = _leaves(result)
    names = [f"arg{index}" for index in range(len(args))]
    builder.graph.set_codegen(_PyTreeCodeGen(_PyTreeInfo(names, argument_spec, result_spec)))
    return builder.finish([next(outputs) if isinstance(leaf, Tensor) else leaf for leaf in results])


def _add_call(builder: ModuleBuilder, handover: Handover, arguments: list[fx.Node], session: Session) -> list[fx.Node]:
    """Adds what a call of `handover` does, and gives its outputs."""
    handover.require_separate(session.sources)
    constants = [PLAIN.from_tensor(constant) for constant in handover.constants]
    held = session.captured + constants
    # The graph has lost its custom derivatives, so PyTorch's autograd must not follow it.
    sources = [builder(aten.detach.default, node) for node in arguments + list(map(builder.constant, held))]
    inputs = [
        node if tensor.device == builder.device else builder(aten._to_copy.default, node, device=builder.device)
        for node, tensor in zip(sources, session.sources + constants, strict=True)
    ]
    if handover.takes_key:
        inputs.append(builder(aten.random_.default, builder.full([], 0, torch.int64)))
    results = [builder.fresh(result) for result in builder.call(handover.graph.for_tensor_library(), inputs)]
    for position, value in zip(handover.written, results[handover.count :], strict=True):
        builder(aten.copy_.default, sources[position], value)
    return results[: handover.count]
