"""Which registry operator a PyTorch function is. The names decide, so a new operator needs no entry here."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from types import GetSetDescriptorType
from typing import Any

import torch
from torch._ops import OpOverload

from plait._core import Operator, Route
from plait._tensor import BINARY_METHODS, OPERATORS, REFLECTED_METHODS, UNARY_METHODS
from plait.torch._layouts import layout_of

Function = Callable[..., Any]

# Keywords about where and how a tensor is stored, with the values that ask for nothing special.
_PLACEMENT: dict[str, tuple[Any, ...]] = {
    "device": (None, torch.device("cpu"), "cpu"),
    "layout": (None, torch.strided),
    # A memory format only orders the strides, which the route does itself.
    "memory_format": (
        None,
        torch.preserve_format,
        torch.contiguous_format,
        torch.channels_last,
        torch.channels_last_3d,
    ),
    "non_blocking": (False, True),
    "pin_memory": (None, False),
    "requires_grad": (False,),
    "generator": (None,),
}
RANDOM_FAMILY = "Random numbers"
_CONVERSIONS = "Conversion and copies"
# Where torch.nn.functional and Tensor mean different things by one name, the registry has ATen's for the first.
_FUNCTIONAL_NAMES = {"im2col": "unfold", "col2im": "fold"}


def _spellings(name: str) -> Iterator[Any]:
    """What PyTorch offers under a registry name, where a property counts as its getter.

    The registry's `X` has the signature of `torch.nn.functional.X`; where `torch.X` differs, that is `aten.X`.
    """
    namespace, _, last = name.rpartition(".")
    if namespace == "aten":
        functional = vars(torch.nn.functional).get(last)
        candidates = vars(torch).get(last), getattr(torch._C._nn, last, None), getattr(torch.Tensor, last, None)
        yield from (function for function in candidates if function is not functional)
    elif namespace:
        yield getattr(getattr(torch, namespace, None), last, None)
    else:
        if name not in _FUNCTIONAL_NAMES.values():
            yield vars(torch.nn.functional).get(_FUNCTIONAL_NAMES.get(name, name))
        if f"aten.{name}" not in OPERATORS:
            member: Any = getattr(torch.Tensor, name, None)
            yield from (vars(torch).get(name), member.__get__ if isinstance(member, GetSetDescriptorType) else member)


def _build_index() -> dict[Function, tuple[Operator, Route.Form]]:
    index: dict[Function, tuple[Operator, Route.Form]] = {}
    for name, operator in OPERATORS.items():
        form = Route.Form.indexing if name in ("__getitem__", "__setitem__") else Route.Form.plain
        index |= {function: (operator, form) for function in _spellings(name) if callable(function)}
    for methods, form in (
        (UNARY_METHODS | BINARY_METHODS, Route.Form.plain),
        (REFLECTED_METHODS, Route.Form.reflected),
    ):
        for method, name in methods.items():
            if name in OPERATORS and hasattr(torch.Tensor, method):
                index[getattr(torch.Tensor, method)] = OPERATORS[name], form
    return index


INDEX = _build_index()


def _positional_names(operator: Operator) -> list[list[str]]:
    return [
        [name for name, _, keyword_only in parameters if not keyword_only] for _, parameters, _ in operator.overloads
    ]


def _same_order(theirs: Sequence[str], ours: Sequence[str]) -> bool:
    """Whether no name stands at different positions in the two lists, as `weight` does for `torch.embedding`."""
    return all(ours.index(name) == position for position, name in enumerate(theirs) if name in ours)


def _schema_names(overload: OpOverload, *, as_method: bool = False) -> list[str]:
    names = [argument.name for argument in overload._schema.arguments if not argument.kwarg_only]
    if as_method:
        names.sort(key=lambda name: name != "self")
    return ["input" if name == "self" else name for name in names]


def _their_orders(function: Function) -> list[list[str]]:
    """The positional parameters of each overload of `function`, where PyTorch states them."""
    if inspect.isfunction(function):
        # A Python function hands its optional arguments to a mode by keyword.
        parameters = inspect.signature(function, follow_wrapped=False).parameters.values()
        return [[parameter.name for parameter in parameters if parameter.default is parameter.empty]]
    packet = None if function.__name__.startswith("__") else getattr(torch.ops.aten, function.__name__, None)
    if packet is None:
        return [[]]
    as_method = inspect.ismethoddescriptor(function)
    return [_schema_names(getattr(packet, name), as_method=as_method) for name in packet.overloads()]


def _ignorable(operator: Operator, function: Function | None = None) -> dict[str, tuple[Any, ...]]:
    ignorable = dict(_PLACEMENT)
    if operator.family == _CONVERSIONS and operator.name != "clone":
        # These may give their argument back, so PyTorch has to see whether that has the format.
        ignorable["memory_format"] = (
            None,
            torch.contiguous_format if operator.name == "contiguous" else torch.preserve_format,
        )
    if inspect.isfunction(function):
        for name, parameter in inspect.signature(function, follow_wrapped=False).parameters.items():
            if parameter.default is not parameter.empty:
                ignorable.setdefault(name, (parameter.default,))
    known = {name for _, parameters, _ in operator.overloads for name, _, _ in parameters}
    return {name: values for name, values in ignorable.items() if name not in known}


def route_for_function(function: Function) -> Route | None:
    """The route for something that a function mode is handed."""
    if function not in INDEX:
        return None
    operator, form = INDEX[function]
    orders = _positional_names(operator)
    if not any(_same_order(theirs, ours) for theirs in _their_orders(function) for ours in orders):
        return None
    type_name = operator.name.removeprefix("aten.").replace(".", "_")
    result_type = getattr(torch.return_types, type_name, operator.result_type)
    return Route(operator, result_type, _ignorable(operator, function), form, layout_of(operator))


def operator_for_aten(overload: OpOverload) -> Operator | None:
    """`aten.linalg_solve` is `linalg.solve`."""
    name = overload.overloadpacket.__name__
    operator = OPERATORS.get(f"aten.{name}") or OPERATORS.get(name) or OPERATORS.get(name.replace("_", ".", 1))
    return operator if overload.namespace == "aten" else None


@functools.cache
def route_for_aten(overload: OpOverload) -> Route | None:
    """The route for something that a dispatch mode is handed."""
    if (operator := operator_for_aten(overload)) is None:
        return None
    if not any(_same_order(_schema_names(overload), ours) for ours in _positional_names(operator)):
        return None
    return Route(operator, None, _ignorable(operator), Route.Form.plain, layout_of(operator))
