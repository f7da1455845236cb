"""plait's transforms, for functions of PyTorch's tensors."""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, cast

import torch

import plait
from plait import _core
from plait._core import Tensor, flatten
from plait._transforms import Function
from plait.torch._border import TorchFunction, as_native, call_native
from plait.torch._functions import handles
from plait.torch._modes import hidden_from_dynamo
from plait.torch._saved_tensors import without_hooks
from plait.torch._session import Session
from plait.torch._subclasses import with_classes_of
from plait.torch._traced import PLAIN, TRACED

Options = ParamSpec("Options")
Transform = Callable[Concatenate[Function, Options], Function]


class _Transformed(TorchFunction):
    def __init__(self, transform: Callable[[Function], Function], func: Function) -> None:
        super().__init__(transform(as_native(func)))
        self.transform, self.func = transform, func

    @hidden_from_dynamo
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        func = with_classes_of((args, kwargs), self.func)
        return call_native(self.native if func is self.func else self.transform(as_native(func)), *args, **kwargs)


def _native_for(arguments: Any, func: Function) -> Function:
    return as_native(with_classes_of(arguments, func))


def _for_torch(transform: Transform[Options]) -> Transform[Options]:
    @functools.wraps(transform)
    def adapted(func: Function, *args: Options.args, **kwargs: Options.kwargs) -> Function:
        return _Transformed(lambda native: transform(native, *args, **kwargs), func)

    return cast(Transform[Options], adapted)


def _reverse(transform: Transform[Options]) -> Transform[Options]:
    @functools.wraps(transform)
    def checked(func: Function, *args: Options.args, **kwargs: Options.kwargs) -> Function:
        return transform(without_hooks(transform.__name__, func), *args, **kwargs)

    return cast(Transform[Options], checked)


vmap = _for_torch(plait.vmap)
grad = _for_torch(_reverse(plait.grad))
grad_and_value = _for_torch(_reverse(plait.grad_and_value))
jacrev = _for_torch(_reverse(plait.jacrev))
jacfwd = _for_torch(plait.jacfwd)
hessian = _for_torch(_reverse(plait.hessian))
laplacian = _for_torch(plait.laplacian)
functionalize = _for_torch(plait.functionalize)
checkpoint = _for_torch(plait.checkpoint)


@functools.wraps(plait.jvp)
def jvp(func: Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False) -> Any:
    return call_native(plait.jvp, _native_for(primals, func), primals, tangents, strict=strict, has_aux=has_aux)


@functools.wraps(plait.vjp)
def vjp(func: Function, *primals: Any, has_aux: bool = False) -> Any:
    return _linear_map(plait.vjp, without_hooks("vjp", _native_for(primals, func)), primals, has_aux=has_aux)


@functools.wraps(plait.linearize)
def linearize(func: Function, *primals: Any) -> Any:
    return _linear_map(plait.linearize, _native_for(primals, func), primals)


@functools.wraps(plait.cond)
def cond(pred: Any, true_fn: Function, false_fn: Function, operands: tuple[Any, ...] | list[Any] = ()) -> Any:
    return call_native(plait.cond, pred, _native_for(operands, true_fn), _native_for(operands, false_fn), operands)


@functools.wraps(plait.scan)
def scan(step: Function, init: Any, xs: Any = None, *, length: int | None = None, reverse: bool = False) -> Any:
    return call_native(plait.scan, _native_for((init, xs), step), init, xs, length=length, reverse=reverse)


@functools.wraps(plait.while_loop)
def while_loop(cond_fn: Function, body_fn: Function, carried_inputs: tuple[Any, ...] | list[Any]) -> Any:
    functions = (_native_for(carried_inputs, each) for each in (cond_fn, body_fn))
    return call_native(plait.while_loop, *functions, carried_inputs)


@handles(torch.ops.higher_order.cond)
def _torch_cond(pred: Any, true_fn: Function, false_fn: Function, operands: tuple[Any, ...]) -> Any:
    return cond(pred, true_fn, false_fn, operands)


@handles(torch.ops.higher_order.while_loop)
def _torch_while_loop(cond_fn: Function, body_fn: Function, carried: tuple[Any, ...], others: tuple[Any, ...]) -> Any:
    return while_loop(lambda *state: cond_fn(*state, *others), lambda *state: body_fn(*state, *others), carried)


@hidden_from_dynamo
def _linear_map(transform: Function, func: Function, primals: tuple[Any, ...], **options: bool) -> Any:
    """Applies `vjp` or `linearize`, which give the function's values, a linear map, and perhaps an auxiliary result."""
    if _core.in_transform():
        values, linear, *aux = call_native(transform, func, *primals, **options)
        return values, TorchFunction(linear), *aux

    replay = _Replay(func, options.get("has_aux", False))

    def record(*primals: Any) -> Any:
        values, linear, *aux = transform(replay.record, *primals, **options)
        if not replay.is_needed:
            return values, TorchFunction(linear), *aux
        replay.copy_sources()
        return values, replay.host_results, *aux

    def apply(sources: list[Tensor], inputs: list[Tensor], /, *args: Any, **kwargs: Any) -> Any:
        return transform(functools.partial(replay, sources), *replay.inputs.unflatten(inputs))[1](*args, **kwargs)

    results = call_native(record, *primals)
    if not replay.is_needed:
        return results
    values, host_results, *aux = results
    inputs = [replay.copies.get(id(tensor), tensor) for tensor in _core.objects(primals, PLAIN)]
    return values, functools.partial(call_native, apply, [*host_results, *replay.copies.values()], inputs), *aux


class _Replay:
    """One call of a function, to be repeated as a function of its arguments and of the tensors that it captured.

    A linear map needs that if it takes part in PyTorch's autograd, or runs on another device.
    """

    def __init__(self, function: Function, has_aux: bool) -> None:
        self.function, self.has_aux = function, has_aux

    def record(self, *args: Any) -> Any:
        variables, self.inputs = flatten(args)
        variables = list(map(_core.present_value, variables))  # The function may write to its arguments.
        result = self.function(*args)
        session = Session.current()
        self.is_needed = bool(session.tracked() or session.named_devices or not session.is_on_cpu)
        if not self.is_needed:
            return result
        values, self.outputs = flatten(result[0] if self.has_aux and isinstance(result, tuple) else result)
        host_results = _core.host_results(values)
        self.graph = _core.recorded(variables + host_results + session.tensors, values)
        self.host_results = [each.detach() for each in host_results]
        return result

    def copy_sources(self) -> None:
        """Keeps the tensors from outside as they are now, since they may change before the map is applied."""
        self.copies = {id(source): source.clone() for source in Session.current().sources}

    def __call__(self, sources: list[Tensor], *args: Any) -> Any:
        return self.outputs.unflatten(self.graph(flatten(args)[0] + sources))


def debug_unwrap(tensor: torch.Tensor, *, recurse: bool = True) -> torch.Tensor:
    """A plain tensor with the values of one of a transform's, to look at in a debugger: the first example's."""
    if not _core.in_transform():
        return tensor
    return cast(torch.Tensor, PLAIN.from_tensor(_core.sample(flatten(tensor, TRACED)[0][0])))
