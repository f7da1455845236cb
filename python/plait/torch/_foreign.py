"""Operators that only PyTorch has. They run in it as host callbacks, with the derivatives that it has for them."""

import contextlib
import functools
import math
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from torch._ops import OpOverload
from torch.autograd import forward_ad
from torch.utils import _pytree

from plait import _core, errors
from plait._custom import Rules
from plait._host import is_sampling
from plait.torch._custom import apply_rules
from plait.torch._modes import plain_pytorch
from plait.torch._session import Session
from plait.torch._traced import PLAIN, TRACED, to_native, to_traced

Tensors = tuple[torch.Tensor, ...]
# From tensors to a flat tuple, in plain PyTorch.
Kernel = Callable[..., tuple[Any, ...]]


_SEED_LIMIT = 2**62


def _is_inexact(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def _gradients(kernel: Kernel, inputs: Tensors, cotangents: Tensors, wanted: Sequence[int]) -> dict[int, Any]:
    with torch.enable_grad():
        # Copies, since one tensor may be given twice.
        variables = {position: inputs[position].clone().requires_grad_() for position in wanted}
        results = kernel(*(variables.get(position, tensor) for position, tensor in enumerate(inputs)))
        live = [pair for pair in zip(results, cotangents, strict=True) if pair[0].requires_grad]
        if not live or not variables:
            return {}
        outputs, seeds = zip(*live, strict=True)
        found = torch.autograd.grad(outputs, [*variables.values()], seeds, create_graph=True, materialize_grads=True)
    return {position: gradient.to_dense() for position, gradient in zip(wanted, found, strict=True)}


def _pulled_back(kernel: Kernel, count: int, wanted: Sequence[int]) -> Kernel:
    """The kernel from the `count` inputs of `kernel` and a cotangent for each result to a gradient for each input."""

    def pull_back(*tensors: torch.Tensor) -> Tensors:
        inputs, cotangents = tensors[:count], tensors[count:]
        try:
            found = _gradients(kernel, inputs, cotangents, wanted)
        except RuntimeError:
            # Some of `wanted` may not be needed after all. PyTorch has no derivative for those that stay NaN.
            found = {}
            for position in wanted:
                with contextlib.suppress(RuntimeError):
                    found |= _gradients(kernel, inputs, cotangents, [position])
            if not found:
                raise
            found = {position: torch.full_like(inputs[position], math.nan) for position in wanted} | found
        return tuple(found[position] if position in found else torch.zeros_like(x) for position, x in enumerate(inputs))

    return pull_back


def _pushed_forward(kernel: Kernel, count: int, moving: Sequence[int]) -> Kernel:
    """The kernel from the `count` inputs of `kernel` and the tangents of those at `moving` to the results' tangents."""

    def by_reverse_mode(inputs: Tensors, tangents: Tensors) -> Tensors:
        # A gradient is linear in the cotangents, so its own gradient by them is the tangent.
        def gradients(*cotangents: torch.Tensor) -> Tensors:
            found = _gradients(kernel, inputs, cotangents, moving)
            return tuple(found.get(position, inputs[position].detach()) for position in moving)

        zeros = tuple(map(torch.zeros_like, kernel(*inputs)))
        found = _gradients(gradients, zeros, tangents, [i for i, zero in enumerate(zeros) if _is_inexact(zero)])
        return tuple(found.get(position, zero) for position, zero in enumerate(zeros))

    def by_forward_mode(inputs: Tensors, tangents: Tensors) -> Tensors:
        with forward_ad.dual_level():
            duals = {i: forward_ad.make_dual(inputs[i], tangent) for i, tangent in zip(moving, tangents, strict=True)}
            results = map(forward_ad.unpack_dual, kernel(*(duals.get(i, x) for i, x in enumerate(inputs))))
            return tuple(torch.zeros_like(value) if tangent is None else tangent for value, tangent in results)

    def push_forward(*tensors: torch.Tensor) -> Tensors:
        # Few `torch.library` operators have a forward rule, and PyTorch takes a missing one for zero.
        try:
            return by_reverse_mode(tensors[:count], tensors[count:])
        except RuntimeError:
            return by_forward_mode(tensors[:count], tensors[count:])

    return push_forward


def _call_kernel(name: str, kernel: Kernel, tensors: Sequence[Any]) -> Any:
    def setup_context(ctx: Any, inputs: Tensors, outputs: Tensors) -> None:
        ctx.save_for_backward(*inputs, *outputs)
        ctx.save_for_forward(*inputs)
        ctx.set_materialize_grads(False)

    def backward(ctx: Any, *cotangents: Any) -> Any:
        inputs, outputs = ctx.saved_tensors[:count], ctx.saved_tensors[count:]
        wanted = [position for position, is_needed in enumerate(ctx.needs_input_grad) if is_needed]
        seeds = [torch.zeros_like(y) if seed is None else seed for y, seed in zip(outputs, cotangents, strict=True)]
        return _call_kernel(name, _pulled_back(kernel, count, wanted), (*inputs, *seeds))

    def jvp(ctx: Any, *tangents: Any) -> Any:
        moving = {position: tangent for position, tangent in enumerate(tangents) if tangent is not None}
        return _call_kernel(name, _pushed_forward(kernel, count, [*moving]), (*ctx.saved_tensors, *moving.values()))

    count = len(tensors)
    return apply_rules(Rules(name, kernel, setup_context, backward, jvp, None), tuple(tensors), on_host=True)


def _seed(generator: torch.Generator | None) -> torch.Tensor:
    """A seed for one draw. As an input, it follows vmap's randomness and gives the derivatives the same numbers."""
    seed = torch.randint(_SEED_LIMIT, ())
    if generator is None:
        return seed

    def draw(placeholders: list[Any]) -> list[Any]:
        if is_sampling():
            return placeholders
        with plain_pytorch():
            return [PLAIN.to_tensor(torch.randint(_SEED_LIMIT, (), generator=generator))]

    return cast(torch.Tensor, to_traced(_core.host_callback(draw, to_native([seed]), to_native([seed]))[0]))


@functools.cache
def _warn_once(operator: OpOverload) -> None:
    warnings.warn(f"plait.torch runs {operator} in PyTorch, one example at a time", stacklevel=_user_frame())


def _user_frame() -> int:
    frames = (frame for frame, _ in traceback.walk_stack(None))
    packages = [frame.f_globals.get("__name__", "").partition(".")[0] for frame in frames]
    return next((level for level, package in enumerate(packages) if package not in ("plait", "torch")), 0) + 1


def _written(operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    """The tensors that `operator` writes to."""
    given = dict(zip((argument.name for argument in operator._schema.arguments), args, strict=False)) | kwargs
    names = [
        argument.name for argument in operator._schema.arguments if argument.alias_info and argument.alias_info.is_write
    ]
    return _core.objects([given.get(name) for name in names], TRACED)


def call_foreign(operator: OpOverload, /, *args: Any, **kwargs: Any) -> Any:
    """Records `operator` as a host callback."""
    if operator.is_view or torch.Tag.inplace_view in operator.tags:
        raise errors.NotImplementedError(f"plait.torch does not have the view operator {operator}")
    _warn_once(operator)
    generator = next((item for item in (*args, *kwargs.values()) if isinstance(item, torch.Generator)), None)
    args, kwargs = _pytree.tree_map_only(torch.Generator, lambda _: None, (args, kwargs))
    tensors, structure = _core.objects((args, kwargs), TRACED), _core.flatten((args, kwargs), TRACED)[1]
    targets = _written(operator, args, kwargs)
    written = [next(i for i, tensor in enumerate(tensors) if tensor is target) for target in targets]
    count = len(tensors)
    forms: list[tuple[list[Any], Any]] = []

    def kernel(*inputs: Any) -> tuple[Any, ...]:
        inputs = tuple(x.clone() if position in written else x for position, x in enumerate(inputs))
        given_args, given_kwargs = structure.unflatten(inputs[:count])
        with torch.random.fork_rng(devices=[], enabled=len(inputs) > count):
            for seed in inputs[count:]:
                torch.default_generator.manual_seed(int(seed))
            results, form = _pytree.tree_flatten(operator(*given_args, **given_kwargs))
        if not all(result is None or isinstance(result, torch.Tensor) for result in results):
            raise errors.NotImplementedError(f"plait.torch cannot run {operator}, whose results are not all tensors")
        if any(result is not None and result.layout != torch.strided for result in results):
            raise errors.NotImplementedError(f"plait.torch has no sparse tensors, but {operator} gives one")
        forms[:] = [([result is not None for result in results], form)]
        return *(result for result in results if result is not None), *(inputs[position] for position in written)

    if torch.Tag.nondeterministic_seeded in operator.tags:
        tensors.append(_seed(generator))
    results = list(_call_kernel(str(operator), kernel, tensors))
    for result in results:
        if result.ndim > 1:  # The strides that PyTorch gave it are lost.
            Session.current().add_unsure(to_native(result))
    for target in reversed(targets):
        target.copy_(results.pop())
    is_present, form = forms[0]
    return _pytree.tree_unflatten([results.pop(0) if present else None for present in is_present], form)
