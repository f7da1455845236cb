"""Export to ONNX."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from plait import _containers, _core, errors
from plait._compile import FlatCall
from plait._core import Tensor, flatten
from plait._shapes import is_tensor, positional_names
from plait._transforms import Function


def _children(node: Any) -> Iterable[tuple[Any, Any]]:
    """The children of a container with their keys, in the order of `flatten`."""
    if type(node) is dict:
        return node.items()
    if type(node) in (tuple, list):
        return enumerate(node)
    if isinstance(node, tuple) and hasattr(node, "_asdict"):
        return node._asdict().items()  # type: ignore[no-any-return]
    children = list(parts[1]) if (parts := _containers.split(node)) else []
    fields = [field.name for field in dataclasses.fields(node)] if dataclasses.is_dataclass(node) else []
    keys = list(node) if isinstance(node, Mapping) else fields
    return zip(keys if len(keys) == len(children) else range(len(children)), children, strict=True)


def _paths(node: Any, path: str) -> Iterator[str]:
    if is_tensor(node):
        yield path
        return
    for key, child in _children(node):
        yield from _paths(child, f"{path}.{key}")


def _completed(names: Sequence[str], paths: Iterable[str]) -> list[str]:
    if isinstance(names, str) or not all(isinstance(name, str) for name in names):
        raise errors.TypeError(f"export_onnx: expected a list of names, but got {names!r}")
    return [*names, *list(paths)[len(names) :]]


def export_onnx(
    func: Function,
    args: tuple[Any, ...],
    path: str | os.PathLike[str],
    dynamic_shapes: Any = None,
    *,
    input_names: Sequence[str] = (),
    output_names: Sequence[str] = (),
    captured_names: Mapping[str, Any] | None = None,
    external_data: bool = False,
) -> None:
    """Writes `func`, as traced on `args`, to `path` as an ONNX model. Nothing is run.

    The model's inputs are the tensors of `args`. Its outputs are those of the result, and then the new elements of each
    tensor that `func` writes to. They are named by their paths, such as "params.0.weight", unless names are given.
    Captured tensors are initializers, which `captured_names` may name. `dynamic_shapes` is as for `compile`.
    With `external_data`, or beyond 2 GiB, the weights go to `path` + ".data".
    """
    if not isinstance(args, tuple | list):
        raise errors.TypeError(f"export_onnx: expected args to be a tuple, but got {type(args).__name__}")
    call = FlatCall(func, tuple(args), {}, dynamic_shapes)
    output_paths: list[str] = []

    def flat(inputs: list[Tensor]) -> list[Tensor]:
        result = call(inputs)
        output_paths[:] = _paths(result, "output")
        return flatten(result)[0]

    def names() -> tuple[list[str], list[str]]:
        arguments = zip(args, positional_names(func, len(args)), strict=True)
        input_paths = (each for argument, name in arguments for each in _paths(argument, name))
        return _completed(input_names, input_paths), _completed(output_names, output_paths)

    captured = [(name, tensor) for name, each in (captured_names or {}).items() for tensor in flatten(each)[0]]
    _core.export_onnx(flat, call.inputs, os.fsencode(path), call.symbolic_dims, names, captured, external_data)
