"""Gives `Tensor` its Python protocols, and the registry's operators as methods."""

import copyreg
import inspect
import json
from collections import namedtuple
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from plait import _core, errors
from plait._core import Operator, SymbolicBool, SymbolicFloat, SymbolicSize, Tensor
from plait._host import require_exportable

# The operators behind Python's symbols. Those of `_ARITHMETIC` also have a reflected and an in-place form.
_ARITHMETIC = {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "truediv": "div",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "pow",
    "matmul": "matmul",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lshift": "bitwise_left_shift",
    "rshift": "bitwise_right_shift",
}
UNARY_METHODS = {"__neg__": "neg", "__pos__": "positive", "__abs__": "abs", "__invert__": "bitwise_not"}
BINARY_METHODS = (
    {f"__{name}__": name for name in ("eq", "ne", "lt", "le", "gt", "ge")}
    | {f"__{symbol}__": name for symbol, name in _ARITHMETIC.items()}
    | {f"__i{symbol}__": f"{name}_" for symbol, name in _ARITHMETIC.items()}
)
REFLECTED_METHODS = {f"__r{symbol}__": name for symbol, name in _ARITHMETIC.items()}
PROPERTIES = ("T", "mT", "H", "mH", "real", "imag")

_OPERANDS = (Tensor, int, float, complex, SymbolicSize, SymbolicFloat, SymbolicBool, np.ndarray, np.generic)


def _description(name: str, descriptions: dict[str, str]) -> str:
    if name in descriptions:
        return descriptions[name]
    if name.endswith("_") and name[:-1] in descriptions:
        return f"`{name[:-1]}`, in place: the result is written into the first argument.\n\n{descriptions[name[:-1]]}"
    return f"PyTorch's `aten.{name.removeprefix('aten.')}`, with the arguments that its dispatcher passes."


def _load_operators() -> dict[str, Operator]:
    descriptions = json.loads(Path(__file__).with_name("descriptions.json").read_text())
    operators = {operator.name: operator for operator in _core.operators()}
    for name, operator in operators.items():
        operator.__name__ = name.rpartition(".")[2]
        signatures = "\n".join(dict.fromkeys(signature for signature, _, _ in operator.overloads))
        operator.__doc__ = f"{signatures}\n\n{_description(name, descriptions)}"
        for _, _, fields in operator.overloads:
            if fields:
                operator.result_type = namedtuple(operator.__name__, fields)._make  # type: ignore[attr-defined]
    return operators


OPERATORS = _load_operators()


def _operator_named(name: str) -> Operator:
    return OPERATORS[name]


# A model that holds an operator, as its activation say, can then be copied and pickled.
copyreg.pickle(Operator, lambda operator: (_operator_named, (operator.name,)))


def _index_items(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


class HookHandle:
    """Takes a hook off again: by `remove()`, or at the end of a `with` block."""

    def __init__(self, remove: Callable[[], None]) -> None:
        self.remove = remove

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


class _Protocols:
    """The members that are copied into `Tensor`."""

    def __getitem__(self: Any, key: Any) -> Any:
        return OPERATORS["__getitem__"](self, _index_items(key))

    def __setitem__(self: Any, key: Any, value: Any) -> None:
        OPERATORS["__setitem__"](self, _index_items(key), value)

    def __len__(self: Any) -> int:
        if not self.ndim:
            raise errors.TypeError("a 0-d tensor has no length and cannot be iterated over; read it with item()")
        return int(self.shape[0])

    def __iter__(self: Any) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    def __bool__(self: Any) -> bool:
        return bool(self.item())

    def __int__(self: Any) -> int:
        return int(self.item())

    def __float__(self: Any) -> float:
        return float(self.item())

    def __complex__(self: Any) -> complex:
        return complex(self.item())

    def __index__(self: Any) -> int:
        if self.dtype.is_floating_point or self.dtype.is_complex:
            raise errors.TypeError(f"only an integer tensor can serve as an index, but this one is {self.dtype.name}")
        return int(self.item())

    def __format__(self: Any, format_spec: str) -> str:
        return format(self.item(), format_spec) if format_spec else repr(self)

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.numpy(), dtype=dtype, copy=copy)

    def __dlpack__(self: Any, **options: Any) -> Any:
        if _core.in_transform():
            require_exportable(self)
        return self._export().__dlpack__(**options)

    def __dlpack_device__(self: Any) -> tuple[int, int]:
        return 1, 0

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return tensor, (self._widened().numpy(), self.dtype)

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        return self.clone()

    def _widened(self: Any) -> Any:
        return self.to(_core.dtype.float32) if self.dtype is _core.dtype.bfloat16 else self

    def numpy(self: Any) -> Any:
        """A NumPy array that shares this tensor's memory. Inside a transform it is read-only."""
        if _core.in_transform():
            require_exportable(self)
        return self._numpy()

    def tolist(self: Any) -> Any:
        """The elements, as nested lists of Python numbers."""
        return self._widened()._numpy().tolist()

    def dim(self: Any) -> Any:
        """The number of dimensions."""
        return self.ndim

    def size(self: Any, dim: int | None = None) -> Any:
        """The shape, or the extent of one dimension."""
        return self.shape if dim is None else self._size(dim)

    def stride(self: Any, dim: int | None = None) -> Any:
        """The strides in elements, or that of one dimension."""
        strides = self._strides()
        if dim is not None and not -len(strides) <= dim < len(strides):
            raise errors.IndexError(f"stride: dimension {dim} is out of range for a tensor of shape {list(self.shape)}")
        return strides if dim is None else strides[dim]

    def register_hook(self: Any, hook: Callable[[Tensor], Tensor | None]) -> HookHandle:
        """Inside a transform, passes this tensor's whole gradient through `hook`, unless that returns None.

        The result's `remove()` takes the hook off again.
        """
        return HookHandle(_core.register_hook(self, hook))

    def where(self: Any, condition: Any, other: Any) -> Any:
        """`plait.where(condition, self, other)`."""
        return OPERATORS["where"](condition, self, other)


def tensor(data: Any, dtype: _core.dtype | None = None) -> Tensor:
    """A copy of `data`: a number, a tensor, an array, or nested lists of those.

    An array keeps its dtype. Python's integers give int64, its floats float32 and its complex numbers complex64.
    """
    if isinstance(data, np.generic):
        data = np.asarray(data)
    elif not isinstance(data, Tensor) and hasattr(data, "__dlpack__"):
        data = _core.from_dlpack(data)
    result: Tensor = OPERATORS["tensor"](data, dtype=dtype)
    return result


def as_tensor(data: Any, dtype: _core.dtype | None = None) -> Tensor:
    """As `tensor`, but shares the memory of a tensor or an array that already has the dtype."""
    if not hasattr(data, "__dlpack__"):
        return tensor(data, dtype)
    shared: Tensor = data if isinstance(data, Tensor) else _core.from_dlpack(data)
    return shared if dtype is None else shared.to(dtype)


def _binary_method(operator: Operator, *, reflected: bool) -> Callable[[Tensor, Any], Any]:
    def method(self: Tensor, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        return operator(other, self) if reflected else operator(self, other)

    return method


def _is_method(operator: Operator) -> bool:
    first_parameters = (parameters[0] for _, parameters, _ in operator.overloads if parameters)
    return "." not in operator.name and any(annotation == "Tensor" for _, annotation, _ in first_parameters)


def _members() -> dict[str, Any]:
    members: dict[str, Any] = {name: operator for name, operator in OPERATORS.items() if _is_method(operator)}
    members |= {name: property(OPERATORS[name]) for name in PROPERTIES if name in OPERATORS}
    members |= {method: OPERATORS[name] for method, name in UNARY_METHODS.items() if name in OPERATORS}
    for methods, reflected in ((BINARY_METHODS, False), (REFLECTED_METHODS, True)):
        for method, name in methods.items():
            if name in OPERATORS:
                members[method] = _binary_method(OPERATORS[name], reflected=reflected)
    protocols = {name: member for name, member in vars(_Protocols).items() if inspect.isfunction(member)}
    # Without `__array_ufunc__`, NumPy would not leave `array + tensor` to the tensor.
    return members | protocols | {"__array_ufunc__": None, "__hash__": object.__hash__, "__module__": "plait"}


for _name, _member in _members().items():
    setattr(Tensor, _name, _member)
