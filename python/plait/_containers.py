"""The containers of a tree besides tuples, named tuples, lists and dicts, which the extension opens itself."""

import dataclasses
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

Rebuild = Callable[[list[Any], Any], Any]
# How to put a container together again, `rebuild(children, context)`, and its children.
Split = tuple[tuple[Rebuild, Any], Iterable[Any]]


def _rebuild_dataclass(children: list[Any], context: tuple[type, tuple[str, ...]]) -> Any:
    # `__init__` is bypassed: it might check or change values that are now batched, or derivatives.
    kind, names = context
    instance: Any = object.__new__(kind)
    for name, child in zip(names, children, strict=True):
        object.__setattr__(instance, name, child)
    return instance


def _split_dataclass(node: Any) -> Split | None:
    if not dataclasses.is_dataclass(type(node)) or isinstance(node, dict) or callable(node):
        return None
    names = tuple(dict.fromkeys([*(field.name for field in dataclasses.fields(node)), *getattr(node, "__dict__", ())]))
    names = tuple(name for name in names if hasattr(node, name))
    return (_rebuild_dataclass, (type(node), names)), [getattr(node, name) for name in names]


def _rebuild_mapping(children: list[Any], context: tuple[type, tuple[Any, ...], tuple[Any, ...]]) -> Any:
    kind, options, keys = context
    return kind(*options, zip(keys, children, strict=True))


def _split_mapping(node: Any) -> Split | None:
    if type(node) not in (OrderedDict, defaultdict):
        return None
    options = (node.default_factory,) if isinstance(node, defaultdict) else ()
    return (_rebuild_mapping, (type(node), options, tuple(node))), node.values()


# Tried in order. A front end may add its own.
splitters: list[Callable[[Any], Split | None]] = [_split_mapping, _split_dataclass]


def split(node: Any) -> Split | None:
    """Opens a container; gives None for a leaf."""
    for splitter in splitters:
        if parts := splitter(node):
            return parts
    return None
