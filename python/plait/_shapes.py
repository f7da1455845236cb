"""Shapes without data, and the forms that `dynamic_shapes` takes."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from plait import _core, errors
from plait._core import Symbol, Tensor, Tree, flatten
from plait._transforms import Function

SymbolicDims = list[list[tuple[int, Symbol]]]

# A front end's own ways to declare a dimension. Each gets the object and a name that is free.
dim_readers: dict[type, Callable[[Any, str], Symbol | None]] = {}


def meta(shape: Sequence[Any], dtype: _core.dtype = _core.dtype.float32) -> Tensor:
    """A tensor without elements. A size is an int, a name or a `Symbol`.

    What an operator or a transform makes of a meta tensor is a meta tensor.
    """
    if not isinstance(shape, tuple | list):
        raise errors.TypeError(f"meta: expected the shape to be a tuple or a list, but got {type(shape).__name__}")
    sizes = [_to_symbol(size, f"dim{i}") if _is_dim(size) else size for i, size in enumerate(shape)]
    return _core.meta(sizes, dtype)


def eval_shape(func: Function, /, *args: Any, **kwargs: Any) -> Any:
    """What `func(*args, **kwargs)` would return, with meta tensors. Nothing is computed, allocated or written to."""
    inputs, arguments = flatten((args, kwargs))
    results = flatten(None)[1]

    def flat(tensors: list[Tensor]) -> list[Tensor]:
        nonlocal results
        positional, keywords = arguments.unflatten(tensors)
        outputs, results = flatten(func(*positional, **keywords))
        return outputs

    outputs = _core.eval_shape(flat, inputs)
    return results.unflatten(outputs)


def _parameters(func: Function) -> list[inspect.Parameter]:
    """Those of `func`, or of the function or module that it wraps."""
    inner = inspect.unwrap(func)
    try:
        return list(inspect.signature(getattr(inner, "forward", inner)).parameters.values())
    except ValueError:  # A builtin has no signature.
        return []


def positional_names(func: Function, count: int) -> list[str]:
    """The names of the first `count` parameters of `func`."""
    parameters = _parameters(func)
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return [names[i] if i < len(names) else f"arg{i}" for i in range(count)]


def _ungrouped(func: Function, args: tuple[Any, ...], dynamic_shapes: Any) -> Any:
    """`torch.export` gives the arguments that `*args` collects one entry, and those of `**kwargs` another."""
    for position, parameter in enumerate(_parameters(func)):
        names = positional_names(func, len(args))[position:]
        collects = parameter.kind is parameter.VAR_POSITIONAL
        if isinstance(dynamic_shapes, dict):
            group = dynamic_shapes.get(parameter.name, ())
            others = {name: entry for name, entry in dynamic_shapes.items() if name != parameter.name}
            if parameter.kind is parameter.VAR_KEYWORD and isinstance(group, dict):
                dynamic_shapes = others | group
            elif collects and _is_group(group, len(names)):
                dynamic_shapes = others | dict(zip(names, group, strict=True))
        elif collects and _is_group(dynamic_shapes, position + 1) and _is_group(dynamic_shapes[-1], len(names)):
            return (*dynamic_shapes[:-1], *dynamic_shapes[-1])
    return dynamic_shapes


def _is_group(entry: Any, count: int) -> bool:
    return isinstance(entry, tuple | list) and len(entry) == count and not _is_for_one_tensor(entry)


def is_tensor(node: Any) -> bool:
    return node is not None and _core.Frontend().to_tensor(node) is not None


def _is_dim(entry: Any) -> bool:
    return isinstance(entry, (str, Symbol, *dim_readers))


def _is_for_one_tensor(entry: Any) -> bool:
    if isinstance(entry, dict):
        return all(isinstance(dim, int) and (_is_dim(size) or size is None) for dim, size in entry.items())
    return entry is None or (isinstance(entry, tuple | list) and any(map(_is_dim, entry)))


def _to_symbol(size: Any, free_name: str) -> Symbol | None:
    for kind, read in dim_readers.items():
        if isinstance(size, kind):
            return read(size, free_name)
    if isinstance(size, str):
        return Symbol(size)
    if isinstance(size, Symbol):
        return size
    if size is None or isinstance(size, int):
        return None
    raise errors.TypeError(f"dynamic_shapes: expected a name, a Symbol or None for a dimension, but got {size!r}")


def _entries(name: str, argument: Any, prefix: Any) -> list[Any]:
    """The part of `prefix` for each tensor of `argument`."""
    structure = flatten(argument)[1]
    if is_tensor(argument) and isinstance(prefix, tuple | list):
        return [prefix]  # It may be all None.
    if spread := structure.spread(prefix, _is_for_one_tensor):
        return spread[0]
    raise _misfit(f"{prefix!r} does not fit the argument {name}", structure)


def _misfit(problem: str, structure: Tree) -> errors.Error:
    return errors.ValueError(
        f"dynamic_shapes: {problem}, {structure}; expected None, a {{dimension: name}} dict, a tuple of names or a "
        "matching tree of those for each argument"
    )


def symbolic_dims(func: Function, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any) -> SymbolicDims:
    """The symbols of each tensor among `args` and `kwargs`."""
    if dynamic_shapes is None:
        return []
    names = [*positional_names(func, len(args)), *kwargs]
    dynamic_shapes = _ungrouped(func, args, dynamic_shapes)
    if _is_for_one_tensor(dynamic_shapes) and isinstance(dynamic_shapes, dict):
        prefixes: list[Any] = [dynamic_shapes] * len(args)
    elif isinstance(dynamic_shapes, dict) and set(dynamic_shapes) <= set(names):
        prefixes = [dynamic_shapes.get(name) for name in names]
    elif isinstance(dynamic_shapes, tuple | list) and len(dynamic_shapes) in (len(args), len(names)):
        prefixes = list(dynamic_shapes)
    else:
        raise _misfit(f"{dynamic_shapes!r} does not fit the arguments {', '.join(names)}", flatten(args)[1])

    dims: SymbolicDims = []
    for name, argument, prefix in zip(names, (*args, *kwargs.values()), prefixes, strict=False):
        for entry in _entries(name, argument, prefix):
            sizes = entry.items() if isinstance(entry, dict) else enumerate(entry or ())
            symbols = [(dim, _to_symbol(size, f"input{len(dims)}_dim{dim}")) for dim, size in sizes]
            dims.append([(dim, symbol) for dim, symbol in symbols if symbol is not None])
    return dims
