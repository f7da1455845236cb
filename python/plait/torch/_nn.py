"""The places where `torch.nn` and `torch.distributions` need help under a transform."""

import contextlib
import functools
import math
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.distributions import ContinuousBernoulli, Geometric, constraints
from torch.nn.modules import transformer
from torch.nn.modules.lazy import LazyModuleMixin
from torch.utils import _pytree

from plait import _core, errors
from plait.torch._functions import fall_through, handles
from plait.torch._modes import intercepting, plain_pytorch
from plait.torch._names import route_for_function
from plait.torch._random import are_draws_shared
from plait.torch._session import Session
from plait.torch._traced import PLAIN, Traced, to_native, to_traced


def _instead_of(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces a function of PyTorch's inside transforms. The replacement takes the original first."""
    original = getattr(owner, name)

    def install(replacement: Callable[..., Any]) -> None:
        @functools.wraps(original)
        def either(*args: Any, **kwargs: Any) -> Any:
            return replacement(original, *args, **kwargs) if _core.in_transform() else original(*args, **kwargs)

        setattr(owner, name, either)

    return install


@_instead_of(LazyModuleMixin, "_infer_parameters")
def _initialize_outside(original: Callable[..., None], self: Any, module: Any, *call: Any) -> None:
    """A lazy module makes its parameters once and for all, from the first example."""
    tensors, structure = _core.flatten(to_native(call))
    samples = structure.unflatten([PLAIN.from_tensor(_core.sample(tensor)) for tensor in tensors])
    with plain_pytorch():
        _core.eagerly(lambda: original(self, module, *samples))


@_instead_of(transformer, "_detect_is_causal_mask")
def _is_known_to_be_causal(original: Callable[..., bool], mask: Any, is_causal: Any = None, size: Any = None) -> bool:
    """Otherwise the mask is applied as it is, which gives the same without reading it."""
    return is_causal is True


class _Validation(threading.local):
    depth = 0


_validation = _Validation()


def _validate(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Runs a function whose only branches on data are of the form `if not valid.all()`."""
    _validation.depth += 1
    try:
        return original(*args, **kwargs)
    finally:
        _validation.depth -= 1


_instead_of(type(constraints.positive_definite), "check")(_validate)
_instead_of(type(constraints.positive_semidefinite), "check")(_validate)
_instead_of(Geometric, "__init__")(_validate)
_instead_of(ContinuousBernoulli, "__init__")(_validate)


@handles(Tensor.__bool__)
def _truth(tensor: Tensor) -> bool:
    return bool(to_native(fall_through(torch._is_all_true, (tensor,), {}) if _validation.depth else tensor))


_attention_route = route_for_function(torch.nn.functional.scaled_dot_product_attention)


@handles(torch.nn.functional.scaled_dot_product_attention)
def _attention(*args: Any, **kwargs: Any) -> Any:
    """Whether the engine or PyTorch draws its dropout is settled in the dispatch mode, below autocast."""
    dropout = args[4] if len(args) > 4 else kwargs.get("dropout_p", 0)
    if _attention_route and dropout == 0 and not torch.is_autocast_enabled("cpu"):
        with contextlib.suppress(errors.TypeError):
            return _attention_route(args, kwargs)
    return fall_through(torch.nn.functional.scaled_dot_product_attention, args, kwargs)


@handles(torch.nn.functional.dropout)
def _dropout(tensor: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Any:
    """Most calls draw nothing, and need not go down to the dispatch mode to find that out."""
    if p == 0 or (not training and 0 <= p <= 1):
        return tensor
    return fall_through(torch.nn.functional.dropout, (tensor, p, training, inplace), {})


def _recurrent(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Runs a stack of layers one by one if PyTorch is to draw the dropout between them."""
    is_packed = len(args) == 9 and isinstance(args[3], list | tuple)
    if len(args) != 9 or kwargs:
        return fall_through(function, args, kwargs)
    x, *batch_sizes, state, weights, has_biases, layers, dropout, train, bidirectional = args if is_packed else args[:8]
    if layers == 1 or not train or dropout == 0 or not are_draws_shared():
        return fall_through(function, args, kwargs)

    is_batch_first = not is_packed and args[8]
    options = has_biases, 1, 0.0, train, bidirectional, *([] if is_packed else [False])
    width, finals = len(weights) // layers, []
    with intercepting():
        x = x.transpose(0, 1) if is_batch_first else x
        for layer in range(layers):
            x = torch.dropout(x.contiguous(), dropout, True) if layer else x
            own = _pytree.tree_map(lambda h, layer=layer: h.chunk(layers)[layer], state)
            x, *final = function(x, *batch_sizes, own, weights[layer * width : (layer + 1) * width], *options)
            finals.append(final)
        return x.transpose(0, 1) if is_batch_first else x, *map(torch.cat, zip(*finals, strict=True))


for _function in torch.gru, torch.lstm, torch.rnn_relu, torch.rnn_tanh:
    handles(_function)(functools.partial(_recurrent, _function))


@handles(torch._C._nn.multilabel_margin_loss)
def _multilabel_margin_loss(input: Tensor, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's decomposition leaves the loss of one unbatched example a dimension that its kernel does not."""
    loss = fall_through(torch._C._nn.multilabel_margin_loss, (input, *args), kwargs)
    return to_traced(to_native(loss).squeeze()) if input.ndim < 2 else loss


def _grow(tensor: Tensor, shape: torch.Size, fill: float) -> None:
    """Gives a tensor from outside new memory, as an observer does when it first learns the number of channels."""
    session = Session.current()
    if isinstance(tensor, Traced) or tensor.requires_grad:
        raise errors.NotImplementedError(
            f"a tensor of shape {list(tensor.shape)} has to grow to {list(shape)}, which an argument of a transform "
            "or a tensor that requires grad cannot; call the module once outside"
        )
    former = to_native(tensor)
    with plain_pytorch():
        session.replace(tensor, tensor.detach())
        tensor.data = tensor.new_full(shape, fill)
    session.has_resized = True
    kept = min(former.numel(), shape.numel())
    to_native(tensor).view(-1)[:kept] = former.reshape(-1)[:kept]


@handles(Tensor.resize_)
def _resize(tensor: Tensor, *size: Any, **options: Any) -> Any:
    if isinstance(tensor, Traced) or options:
        return fall_through(Tensor.resize_, (tensor, *size), options)
    shape = torch.Size(size[0] if isinstance(size[0], tuple | list) else size)
    if shape == tensor.shape:
        return tensor
    if shape.numel() <= tensor.numel():
        return fall_through(Tensor.resize_, (tensor, shape), {})
    _grow(tensor, shape, 0)
    return tensor


@handles(torch.fused_moving_avg_obs_fake_quant)
def _observe(*args: Any, **kwargs: Any) -> Any:
    parameters = torch.ops.aten.fused_moving_avg_obs_fake_quant.default._schema.arguments
    given = dict(zip(("input", *(each.name for each in parameters[1:])), args, strict=False)) | kwargs
    if given.get("per_row_fake_quant") and given["running_min"].numel() == 0:
        shape = torch.Size([given["input"].shape[given["ch_axis"]]])
        for name, fill in ("running_min", math.inf), ("running_max", -math.inf), ("scale", 1), ("zero_point", 0):
            _grow(given[name], shape, fill)
    return fall_through(torch.fused_moving_avg_obs_fake_quant, args, kwargs)
