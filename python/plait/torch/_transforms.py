"""plait's transforms, for functions of PyTorch's tensors."""

import functools
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, cast

import plait
from plait._transforms import Function
from plait.torch._session import TorchFunction, as_native, call_native

Options = ParamSpec("Options")
Transform = Callable[Concatenate[Function, Options], Function]


def _for_torch(transform: Transform[Options]) -> Transform[Options]:
    @functools.wraps(transform)
    def adapted(func: Function, *args: Options.args, **kwargs: Options.kwargs) -> Function:
        return TorchFunction(transform(as_native(func), *args, **kwargs))

    return cast(Transform[Options], adapted)


vmap = _for_torch(plait.vmap)
grad = _for_torch(plait.grad)
grad_and_value = _for_torch(plait.grad_and_value)
jacrev = _for_torch(plait.jacrev)
jacfwd = _for_torch(plait.jacfwd)
hessian = _for_torch(plait.hessian)
laplacian = _for_torch(plait.laplacian)
functionalize = _for_torch(plait.functionalize)
checkpoint = _for_torch(plait.checkpoint)


@functools.wraps(plait.jvp)
def jvp(func: Function, primals: Any, tangents: Any, *, strict: bool = False, has_aux: bool = False) -> Any:
    return call_native(plait.jvp, as_native(func), primals, tangents, strict=strict, has_aux=has_aux)


@functools.wraps(plait.vjp)
def vjp(func: Function, *primals: Any, has_aux: bool = False) -> Any:
    outputs, pull_back, *aux = call_native(plait.vjp, as_native(func), *primals, has_aux=has_aux)
    return outputs, TorchFunction(pull_back), *aux


@functools.wraps(plait.linearize)
def linearize(func: Function, *primals: Any) -> tuple[Any, Function]:
    outputs, push_forward = call_native(plait.linearize, as_native(func), *primals)
    return outputs, TorchFunction(push_forward)


@functools.wraps(plait.cond)
def cond(pred: Any, true_fn: Function, false_fn: Function, operands: tuple[Any, ...] | list[Any] = ()) -> Any:
    return call_native(plait.cond, pred, as_native(true_fn), as_native(false_fn), operands)


@functools.wraps(plait.scan)
def scan(step: Function, init: Any, xs: Any = None, *, length: int | None = None, reverse: bool = False) -> Any:
    return call_native(plait.scan, as_native(step), init, xs, length=length, reverse=reverse)


@functools.wraps(plait.while_loop)
def while_loop(cond_fn: Function, body_fn: Function, carried_inputs: tuple[Any, ...] | list[Any]) -> Any:
    return call_native(plait.while_loop, as_native(cond_fn), as_native(body_fn), carried_inputs)
