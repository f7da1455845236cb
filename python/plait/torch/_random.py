"""Draws that PyTorch makes itself, so that a seed gives the same numbers inside a transform as outside."""

import functools
from typing import Any

import torch
from torch._ops import OpOverload

from plait import _core
from plait.torch._generator import is_state_fixed
from plait.torch._modes import call_on_values, plain_pytorch
from plait.torch._names import RANDOM_FAMILY, operator_for_aten
from plait.torch._traced import TRACED

# Besides the registry's own: those whose results have no derivative.
_DISTRIBUTIONS = {"binomial", "cauchy_", "geometric_", "log_normal_", "poisson"}
_ATTENTION = torch.ops.aten.scaled_dot_product_attention.default


def draw(operator: OpOverload, /, *args: Any, **kwargs: Any) -> Any:
    """The numbers, as a tensor of the transform."""
    name = operator.overloadpacket.__name__
    if not name.endswith(("_", "_like")):
        return call_on_values(operator, args, kwargs).clone()
    # Only the layout of the first argument matters, so it may differ by example.
    target, *rest = args
    layout = target.shape, target.stride(), target.dtype
    with plain_pytorch():
        blank = torch.empty_strided(*layout[:2], dtype=layout[2])
    drawn = call_on_values(functools.partial(operator, blank), tuple(rest), kwargs)
    return target.copy_(drawn) if name.endswith("_") else drawn.clone()


@functools.cache
def _is_plain_draw(operator: OpOverload) -> bool:
    if torch.Tag.nondeterministic_seeded not in operator.tags or any(
        each.is_out for each in operator._schema.arguments
    ):
        return False
    ours = operator_for_aten(operator)
    return ours.family == RANDOM_FAMILY if ours else operator.overloadpacket.__name__ in _DISTRIBUTIONS


def are_draws_shared() -> bool:
    """Whether a draw has one value for all examples, and for all calls if it is being compiled."""
    return is_state_fixed() and not _core.draws_differ()


def is_drawn_by_pytorch(operator: OpOverload, args: tuple[Any, ...]) -> bool:
    """Whether `operator` makes a draw that all examples share, and that is the same on every call if compiled."""
    if operator is _ATTENTION:
        return len(args) > 4 and args[4] > 0 and are_draws_shared()  # Its definition applies dropout.
    if not _is_plain_draw(operator) or not is_state_fixed():
        return False
    name = operator.overloadpacket.__name__
    if "dropout" in name:
        return bool(name != "native_dropout")  # PyTorch's definition draws only if it has to, and then comes back here.
    parameters = args[1:] if name.endswith(("_", "_like")) else args
    return not _core.draws_differ() and all(map(_core.is_readable, _core.flatten(parameters, TRACED)[0]))
