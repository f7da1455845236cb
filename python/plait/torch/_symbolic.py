"""plait's symbolic numbers behind `torch.SymInt`, `torch.SymFloat` and `torch.SymBool`."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
import torch.fx.experimental.sym_node  # Gives those three classes their operators.

from plait import _core
from plait._core import SymbolicBool, SymbolicFloat, SymbolicSize


class Node:
    """What PyTorch asks of the object inside a symbolic number. The extension looks for `plait_number`."""

    def __init__(self, number: Any) -> None:
        self.plait_number = number

    def is_int(self) -> bool:
        return isinstance(self.plait_number, int | SymbolicSize) and not self.is_bool()

    def is_float(self) -> bool:
        return isinstance(self.plait_number, float | SymbolicFloat)

    def is_bool(self) -> bool:
        return isinstance(self.plait_number, bool | SymbolicBool)

    def is_constant(self) -> bool:
        return isinstance(self.plait_number, int)

    def is_symbolic(self) -> bool:
        return not isinstance(self.plait_number, int | float)

    def is_nested_int(self) -> bool:
        return False

    def has_hint(self) -> bool:
        return True

    def maybe_as_int(self) -> int | None:
        return self.plait_number if self.is_constant() else None

    def statically_known_true(self, *location: Any) -> bool:
        return self.plait_number is True

    def clone(self) -> "Node":
        return self

    def round(self, digits: int | None = None) -> "Node":
        return Node(round(self.plait_number, digits))

    def _graph_repr(self) -> str:
        return repr(self.plait_number)

    str = _graph_repr


def _extremum(on_sizes: Callable[[Any, Any], Any], otherwise: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: (on_sizes if Node(a).is_int() and Node(b).is_int() else otherwise)(a, b)


# By the names of the methods, each on the numbers inside.
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "mod", "neg", "pos", "abs", "lshift", "rshift")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge", "xor")},
    **dict.fromkeys(("truediv", "int_truediv", "float_truediv"), operator.truediv),
    **dict.fromkeys(("floordiv", "int_floordiv"), operator.floordiv),
    **dict.fromkeys(("pow", "float_pow", "pow_by_natural"), operator.pow),
    **dict.fromkeys(("sym_and", "bitwise_and"), operator.and_),
    **dict.fromkeys(("sym_or", "bitwise_or"), operator.or_),
    **{name: getattr(math, name) for name in ("floor", "ceil", "trunc")},
    **{f"sym_{name}": getattr(math, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "log2")},
    "bitwise_xor": operator.xor,
    "is_integer": lambda x: float(x).is_integer(),
    "sym_float": lambda x: (
        float(x if isinstance(x, int) else bool(x)) if isinstance(x, int | SymbolicBool) else _core.sym_float(x)
    ),
    "sym_sqrt": lambda x: x**0.5,
    "sym_not": lambda x: (not x) if isinstance(x, bool) else ~x,
    "sym_min": _extremum(_core.sym_min, min),
    "sym_max": _extremum(_core.sym_max, max),
}
# These leave a guard.
_READINGS = {
    **dict.fromkeys(("int_", "guard_int"), int),
    **dict.fromkeys(("bool_", "guard_bool", "expect_true", "guard_size_oblivious"), bool),
    **dict.fromkeys(("guard_or_false", "guard_or_true"), bool),
    "guard_float": float,
}

for _name, _operation in _OPERATIONS.items():
    setattr(Node, _name, lambda *nodes, apply=_operation: Node(apply(*(node.plait_number for node in nodes))))
for _name, _kind in _READINGS.items():
    setattr(Node, _name, lambda self, *location, read=_kind: read(self.plait_number))
for _name in ("wrap_int", "wrap_float", "wrap_bool"):
    setattr(Node, _name, lambda self, number: Node(number))


def to_torch(size: SymbolicSize) -> torch.SymInt:
    return torch.SymInt(Node(size))  # type: ignore[arg-type]
