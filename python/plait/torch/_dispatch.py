"""What becomes of an ATen operator: a registry operator, else a decomposition, else a host callback."""

import functools
import re
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch._ops import OpOverload

from plait import _core, errors
from plait.torch._foreign import call_foreign
from plait.torch._modes import DISPATCH_MODE, call_on_values, intercepting, plain_pytorch
from plait.torch._names import operator_for_aten, route_for_aten
from plait.torch._random import draw, is_drawn_by_pytorch
from plait.torch._respellings import RESPELLINGS
from plait.torch._session import Session
from plait.torch._sparse import call_on_sparse, takes_sparse
from plait.torch._traced import SIZE_QUERIES, TRACED, Traced, to_native, to_traced

Decomposition = Callable[..., Any]

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
# Under these keys some kernels only call other operators, and others need memory. These are of the first kind.
_EXPLICIT = torch._C.DispatchKey.CompositeExplicitAutograd, torch._C.DispatchKey.CompositeExplicitAutogradNonFunctional
_ONLY_CALLS_OTHERS = re.compile(
    r"_foreach_\w+|(?!_to)\w+_copy|_conj_physical|_convolution|_is_any_true|_trilinear|conv_tbc|masked_scatter_backward"
)
_PRODUCTS = {"Convolutions", "Layers", "Linear algebra", "Products", "Recurrent layers"}


def _sibling(operator: OpOverload, name: str, arguments: list[Any]) -> OpOverload | None:
    """The overload of `name`, in the namespace of `operator`, that takes `arguments`."""
    packet = getattr(getattr(torch.ops, operator.namespace), name, None)
    wanted = [(argument.name, argument.type) for argument in arguments]
    overloads = (getattr(packet, overload) for overload in packet.overloads()) if packet else ()
    return next((each for each in overloads if [(a.name, a.type) for a in each._schema.arguments] == wanted), None)


def _write(operator: OpOverload, target: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
    if not torch.can_cast(result.dtype, target.dtype):
        raise errors.TypeError(f"{operator}: cannot write a result of {result.dtype} into a {target.dtype} tensor")
    return target.copy_(result)


def _rebind(target: torch.Tensor, replacement: Any) -> torch.Tensor:
    """Makes `target` stand for `replacement`, whose shape may differ."""
    if not isinstance(target, Traced):
        raise errors.NotImplementedError("inside a transform, a tensor from outside cannot change its shape in place")
    with plain_pytorch(), torch._C.DisableTorchFunction():
        target.data = replacement
    target._value = replacement._value
    return target


def _in_place(operator: OpOverload) -> Decomposition | None:
    """An in-place operator, by its pure form."""
    name, arguments = operator.overloadpacket.__name__, operator._schema.arguments
    if not name.endswith("_") or not arguments or str(arguments[0].type) != "Tensor":
        return None
    if (pure := _sibling(operator, name[:-1], arguments)) is None:
        return None
    finish = _rebind if torch.Tag.inplace_view in operator.tags else functools.partial(_write, operator)
    return lambda target, *args, **kwargs: finish(target, pure(target, *args, **kwargs))


def _with_out(operator: OpOverload) -> Decomposition | None:
    """An `out=` overload, by its pure form."""
    names = [argument.name for argument in operator._schema.arguments if argument.is_out]
    others = [argument for argument in operator._schema.arguments if not argument.is_out]
    if not names or (pure := _sibling(operator, operator.overloadpacket.__name__, others)) is None:
        return None

    def write(*args: Any, **kwargs: Any) -> Any:
        targets = [kwargs.pop(name) for name in names]
        results = pure(*args, **kwargs)
        for target, result in zip(*(_core.objects(each, TRACED) for each in (targets, results)), strict=True):
            if target.shape != result.shape:
                _rebind(target, target.new_empty(result.shape))
            _write(operator, target, result)
        return tuple(targets) if len(targets) > 1 else targets[0]

    return write


def _respelled(operator: OpOverload) -> Decomposition | None:
    return RESPELLINGS.get(operator.overloadpacket.__name__) if operator.namespace == "aten" else None


def _on_values(operator: OpOverload) -> Decomposition | None:
    """An operator whose results' shapes depend on data reads its arguments now."""
    if not {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operator.tags):
        return None

    def run(*args: Any, **kwargs: Any) -> Any:
        results = call_on_values(operator, args, kwargs)
        tensors = results if isinstance(results, tuple | list) else (results,)
        is_inexact = any(isinstance(t, torch.Tensor) and (t.is_floating_point() or t.is_complex()) for t in tensors)
        return call_foreign(operator, *args, **kwargs) if is_inexact else results

    return run


def _constant(operator: OpOverload) -> Decomposition | None:
    """A factory such as a window function runs now."""
    takes_tensors = any("Tensor" in str(argument.type) for argument in operator._schema.arguments)
    is_factory = [str(result.type) for result in operator._schema.returns] == ["Tensor"] and not takes_tensors
    if operator.namespace != "aten" or not is_factory or torch.Tag.nondeterministic_seeded in operator.tags:
        return None
    return lambda *args, **kwargs: call_on_values(operator, args, kwargs).clone()


def _kernel(operator: OpOverload, key: torch._C.DispatchKey) -> Decomposition | None:
    if not torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), key):
        return None

    def run(*args: Any, **kwargs: Any) -> Any:
        # The function mode would call the operator from the start.
        with torch._C.DisableTorchFunction():
            return operator._op_dk(key, *args, **kwargs)

    return run


def _composite(operator: OpOverload) -> Decomposition | None:
    return getattr(operator, "impl_aten", None) if operator.namespace == "prims" else _kernel(operator, _COMPOSITE)


def _explicit(operator: OpOverload) -> Decomposition | None:
    if operator.namespace != "aten" or not _ONLY_CALLS_OTHERS.fullmatch(operator.overloadpacket.__name__):
        return None
    return next(filter(None, (_kernel(operator, key) for key in _EXPLICIT)), None)


def _from_table(operator: OpOverload) -> Decomposition | None:
    if operator.namespace != "aten":
        return None
    from torch._decomp import decomposition_table  # It takes long to import, and ordinary code does without it.

    decomposition: Decomposition | None = decomposition_table.get(operator)
    return decomposition


@functools.cache
def _decomposition(operator: OpOverload) -> Decomposition | None:
    ways = (_with_out, _respelled, _in_place, _composite, _from_table, _explicit, _constant, _on_values)
    return next(filter(None, (way(operator) for way in ways)), None)


class _Expansions(threading.local):
    """The operators that are being decomposed. Meeting one of them again would never end."""

    def __init__(self) -> None:
        self.open: set[OpOverload] = set()


_expansions = _Expansions()


def _expand(operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # A decomposition would not draw from the caller's generator.
    is_opaque = operator in _expansions.open or kwargs.get("generator") is not None
    if is_opaque or (decomposition := _decomposition(operator)) is None:
        return call_foreign(operator, *args, **kwargs)
    _expansions.open.add(operator)
    try:
        result = decomposition(*args, **kwargs)
    finally:
        _expansions.open.remove(operator)
    return call_foreign(operator, *args, **kwargs) if result is NotImplemented else result


def _mixes_dtypes(operator: OpOverload, args: tuple[Any, ...]) -> bool:
    """Whether the factors of a product differ in dtype. PyTorch refuses that, but its decompositions would promote."""
    ours = operator_for_aten(operator)
    if ours is None or ours.family not in _PRODUCTS or torch.is_autocast_enabled("cpu") or takes_sparse(args):
        return False
    with torch._C.DisableTorchFunction():
        # Masks and pivots are no factors.
        return len({tensor.dtype for tensor in _core.objects(args, TRACED)} - {torch.bool, torch.int32}) > 1


def _dispatch(operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if query := SIZE_QUERIES.get(operator):
        return query(args[0]._value)
    device = kwargs.get("device")
    if device is not None and device.type != "cpu":
        if device.type == "meta":
            raise errors.NotImplementedError(f"{operator}: inside a transform, no tensor can be put on device='meta'")
        # What is recorded has no device. All of it runs on the session's.
        Session.current().named_devices |= {device}
        kwargs = kwargs | {"device": torch.device("cpu")}

    for dtype in (*args, kwargs.get("dtype")):
        if isinstance(dtype, torch.dtype) and TRACED.to_dtype(dtype) is None:
            raise errors.TypeError(f"{operator}: plait has no dtype for {dtype}")

    if operator.namespace == "profiler":
        with plain_pytorch():
            return operator(*args, **kwargs)

    if is_drawn_by_pytorch(operator, args):
        with intercepting():
            return (_composite(operator) or functools.partial(draw, operator))(*args, **kwargs)

    if route := route_for_aten(operator):
        try:
            result = route(args, kwargs)
        except errors.TypeError:
            # PyTorch may take arguments that the registry does not. If not, it raises an error of its own.
            if _mixes_dtypes(operator, args):
                raise
        except errors.ShapeError:
            if _with_out(operator) is None:  # That one resizes its targets.
                raise
        else:
            count = len(operator._schema.returns)
            if count < 2 or (isinstance(result, tuple) and len(result) == count):
                return result if count else None

    with intercepting():
        return (call_on_sparse if takes_sparse(args) else _expand)(operator, args, kwargs)


def _dispatch_checking_views(operator: OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    result = _dispatch(operator, args, kwargs)
    # PyTorch requires a view to be another object than its base, even if it shows the same.
    is_base = operator.is_view and result is args[0] and _composite(operator) is None
    return to_traced(to_native(result)) if is_base else result


DISPATCH_MODE.handle = _dispatch_checking_views
