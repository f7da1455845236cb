"""Operators that only PyTorch has. They run in it as host callbacks, with the derivatives that it has for them."""

import functools
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.autograd import forward_ad
from torch.utils import _pytree

from plait import _core, errors
from plait._custom import Rules
from plait.torch._custom import apply_rules
from plait.torch._traced import TRACED

Tensors = tuple[torch.Tensor, ...]
# From tensors to a flat tuple, in plain PyTorch.
Kernel = Callable[..., tuple[Any, ...]]


def _is_inexact(item: Any) -> bool:
    return isinstance(item, torch.Tensor) and (item.is_floating_point() or item.is_complex())


def _pulled_back(kernel: Kernel, count: int) -> Kernel:
    """The kernel from the `count` inputs of `kernel` and a cotangent for each result to a gradient for each input."""

    def pull_back(*tensors: Any) -> Tensors:
        with torch.enable_grad():
            inputs = [
                x.clone().requires_grad_() if _is_inexact(x) and not x.requires_grad else x for x in tensors[:count]
            ]
            inputs = [x.view_as(x) for x in inputs]  # One tensor may be given twice.
            pairs = zip(kernel(*inputs), tensors[count:], strict=True)
            live = [(result, cotangent) for result, cotangent in pairs if _is_inexact(result) and result.requires_grad]
            wanted = {position: x for position, x in enumerate(inputs) if x.requires_grad}
            found: Any = {}
            if live:
                results, cotangents = zip(*live, strict=True)
                found = torch.autograd.grad(results, wanted, cotangents, create_graph=True, materialize_grads=True)  # type: ignore[arg-type]
        return tuple(
            found[position].to_dense() if position in found else torch.zeros_like(x)
            for position, x in enumerate(inputs)
        )

    return pull_back


def _pushed_forward(kernel: Kernel, count: int) -> Kernel:
    """The kernel from the `count` inputs of `kernel` and a tangent for each to a tangent for each result."""

    def push_forward(*tensors: Any) -> tuple[Any, ...]:
        inputs, tangents = tensors[:count], tensors[count:]
        try:
            # A derivative is linear in its cotangents, so its own derivative by them is the one that is wanted.
            cotangents = [torch.zeros_like(y) for y in kernel(*inputs)]
            twice = _pulled_back(functools.partial(_pulled_back(kernel, count), *inputs), len(cotangents))
            return twice(*cotangents, *tangents)
        except RuntimeError:
            with forward_ad.dual_level():
                duals = [
                    forward_ad.make_dual(x, t) if _is_inexact(x) else x for x, t in zip(inputs, tangents, strict=True)
                ]
                results = map(forward_ad.unpack_dual, kernel(*duals))
                return tuple(torch.zeros_like(y) if tangent is None else tangent for y, tangent in results)

    return push_forward


def _call_kernel(name: str, kernel: Kernel, tensors: Sequence[Any]) -> Any:
    def setup_context(ctx: Any, inputs: Tensors, output: Any) -> None:
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    def rule(derive: Callable[[Kernel, int], Kernel]) -> Callable[..., Any]:
        derived = derive(kernel, count)
        return lambda ctx, *derivatives: _call_kernel(name, derived, (*ctx.saved_tensors, *derivatives))

    count = len(tensors)
    rules = Rules(name, kernel, setup_context, rule(_pulled_back), rule(_pushed_forward), None)
    return apply_rules(rules, tuple(tensors), on_host=True)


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

    if torch.Tag.nondeterministic_seeded in operator.tags and kwargs.get("generator") is None:
        # As an input, the seed follows vmap's randomness, and gives the derivatives the same draw.
        tensors.append(torch.randint(2**62, ()))
    results = list(_call_kernel(str(operator), kernel, tensors))
    for target in reversed(targets):
        target.copy_(results.pop())
    is_present, form = forms[0]
    return _pytree.tree_unflatten([results.pop(0) if present else None for present in is_present], form)
