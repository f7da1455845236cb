"""The parts of PyTorch's autograd that code may use inside a transform."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

import plait
from plait import _core, errors
from plait._switches import grad_mode
from plait._tensor import HookHandle
from plait.torch._border import as_native
from plait.torch._custom import GradFn
from plait.torch._functions import accessors, fall_through, handles
from plait.torch._saved_tensors import require_no_hooks
from plait.torch._session import Session, requires_grad
from plait.torch._traced import Traced, to_native, to_traced

_get_requires_grad, _set_requires_grad = accessors("requires_grad")
_get_data, _set_data = accessors("data")
_get_grad, _ = accessors("grad")
_get_is_leaf, _ = accessors("is_leaf")
_get_grad_fn, _ = accessors("grad_fn")


@handles(_get_requires_grad)
def _requires_grad(tensor: Tensor) -> bool:
    return requires_grad(to_native(tensor)) if isinstance(tensor, Traced) else bool(_get_requires_grad(tensor))


@handles(Tensor.requires_grad_, _set_requires_grad)
def _require_grad(tensor: Tensor, requires_grad: bool = True) -> Tensor:
    if not isinstance(tensor, Traced):
        return tensor.requires_grad_(requires_grad)
    if requires_grad:
        if not _requires_grad(tensor):
            _core.require_grad(tensor._value)
            tensor._plait_grad_fn = None
            Session.current().add_leaf(tensor._value)
        return tensor
    return _detach_in_place(tensor)


@handles(Tensor.detach_)
def _detach_in_place(tensor: Tensor) -> Tensor:
    if not isinstance(tensor, Traced):
        raise errors.NotImplementedError("detach_: inside a transform, use detach() on a tensor from outside")
    tensor._value = tensor._value.detach()
    return tensor


@handles(_get_data)
def _data(tensor: Tensor) -> Any:
    if torch.nn.parameter.is_lazy(tensor):
        raise errors.TraceError(
            "a lazy module that was made before plait.torch was imported cannot be initialised inside a transform; "
            "call it once outside"
        )
    return to_traced(to_native(tensor).detach())


@handles(_set_data)
def _assign_data(tensor: Tensor, data: Tensor) -> None:
    target, source = to_native((tensor, data))
    if (target.dtype, target.shape) != (source.dtype, source.shape):
        raise errors.NotImplementedError(
            f"inside a transform, .data has to keep its dtype and shape: {target.dtype} {target.shape} cannot become "
            f"{source.dtype} {source.shape}"
        )
    with plait.no_grad():
        target.copy_(source)


@handles(_get_grad_fn)
def _grad_fn(tensor: Tensor) -> Any:
    if not isinstance(tensor, Traced):
        return _get_grad_fn(tensor)
    return vars(tensor).get("_plait_grad_fn", GradFn()) if _requires_grad(tensor) else None


@handles(_get_is_leaf)
def _is_leaf(tensor: Tensor) -> bool:
    return _grad_fn(tensor) is None


@handles(_get_grad)
def _stored_grad(tensor: Tensor) -> Any:
    if (watch := Session.current().watch) and not isinstance(tensor, Traced):
        watch.add(watch.Place.slot, tensor, Tensor.grad)
    return _get_grad(tensor)


@handles(Tensor.register_hook)
def _register_hook(tensor: Tensor, hook: Callable[[Tensor], Tensor | None]) -> HookHandle:
    return HookHandle(_core.register_hook(to_native(tensor), as_native(hook)))


def _reject(*functions: Callable[..., Any], remedy: str) -> None:
    @handles(*functions)
    def rejected(*args: Any, **kwargs: Any) -> None:
        names = " and ".join(sorted({f"{function.__name__}()" for function in functions}))
        raise errors.TraceError(f"{names} cannot be called inside a transform; {remedy}")


_reject(Tensor.backward, torch.autograd.backward, remedy="use grad, or call it on the transform's result")
_reject(Tensor.retain_grad, Tensor.register_post_accumulate_grad_hook, remedy="use register_hook or autograd.grad")


def _cotangents(outputs: Sequence[Tensor], given: Any) -> list[Any]:
    given = [given] if isinstance(given, Tensor) else [None] * len(outputs) if given is None else list(given)
    if len(given) != len(outputs):
        raise errors.ValueError(f"autograd.grad: got {len(outputs)} outputs, but {len(given)} grad_outputs")
    if any(cotangent is None and output.numel() != 1 for output, cotangent in zip(outputs, given, strict=True)):
        raise errors.ValueError("autograd.grad: grad can be implicitly created only for scalar outputs")
    pairs = zip(to_native(outputs), to_native(given), strict=True)
    return [output.ones_like() if cotangent is None else cotangent.to(output.dtype) for output, cotangent in pairs]


def _reject_paths_outside(outputs: Sequence[Any], inputs: Sequence[Tensor]) -> None:
    """A path from an input that runs through PyTorch's own graph would be lost."""
    if all(isinstance(tensor, Traced) for tensor in inputs):
        return
    session = Session.current()
    for source, tensor in zip(session.sources, session.tensors, strict=True):
        is_in_between = _get_grad_fn(source) is not None and not any(source is each for each in inputs)
        if is_in_between and any(_core.depends_on(output, [tensor]) for output in outputs):
            raise errors.NotImplementedError(
                "autograd.grad: inside a transform, it cannot continue through a tensor that was computed outside; "
                "compute that tensor inside too"
            )


@handles(torch.autograd.grad)
def _grad(outputs: Sequence[Tensor], inputs: Sequence[Tensor], **options: Any) -> Any:
    if not any(isinstance(output, Traced) for output in outputs):
        # PyTorch's own graph, whose backward operators are traced like any others.
        return fall_through(torch.autograd.grad, (outputs, inputs), options)
    results, sources = list(to_native(outputs)), list(to_native(inputs))
    if not all(map(requires_grad, results + sources)):
        raise errors.TraceError("autograd.grad: one of the outputs or inputs does not require grad")
    _reject_paths_outside(results, inputs)
    require_no_hooks("autograd.grad")

    def pull_back(cotangents: list[Any]) -> list[Any]:
        found = _core.gradients(results, sources, cotangents)
        # A copy that is made without grad mode is a constant to reverse mode alone, as in PyTorch.
        with grad_mode(options["create_graph"]):
            return [None if gradient is None else gradient.clone() for gradient in found]

    gradients = (plait.vmap(pull_back) if options["is_grads_batched"] else pull_back)(
        _cotangents(outputs, options["grad_outputs"])
    )
    if not options["allow_unused"] and any(gradient is None for gradient in gradients):
        raise errors.TraceError("autograd.grad: an input was not used for the outputs; pass allow_unused=True if so")
    if options["materialize_grads"]:
        gradients = [x.zeros_like() if found is None else found for found, x in zip(gradients, sources, strict=True)]
    return tuple(to_traced(gradients))
