"""Trees of tensors: nested tuples, lists, dicts, named tuples and dataclasses. Other leaves pass through unchanged."""

from collections.abc import Callable
from typing import Any

from plait import _core, errors
from plait._core import Tensor

__all__ = ["leaves", "map"]


def leaves(tree: Any) -> list[Tensor]:
    """The tensors of `tree`, from left to right."""
    return _core.flatten(tree)[0]


def map(function: Callable[..., Tensor], tree: Any, *others: Any) -> Any:
    """`tree` with each tensor replaced by `function` of it and of what stands in its place in `others`."""
    tensors, structure = _core.flatten(tree)
    columns = [matching(structure, other, "tree.map: the trees") for other in others]
    return structure.unflatten([function(*row) for row in zip(tensors, *columns, strict=True)])


def matching(structure: _core.Tree, tree: Any, subject: str) -> list[Tensor]:
    """The tensors of `tree`, in the order of those of `structure`. `subject` starts the error's message."""
    if spread := structure.spread(tree, None):
        tensors = leaves(spread[0])
        if len(tensors) == len(spread[0]) and not any(isinstance(item, tuple | list | dict) for item in spread[0]):
            return tensors
    raise errors.ValueError(
        f"{subject} must have the same structure, but they are {structure} and {_core.flatten(tree)[1]}"
    )
