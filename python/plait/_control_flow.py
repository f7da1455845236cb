"""Branches and loops over trees, which every transform and `compile` see through."""

from typing import Any

from plait import _core, errors
from plait._core import SymbolicSize, Tensor, Tree, flatten
from plait._tensor import as_tensor
from plait._transforms import Function, wraps
from plait.tree import matching


def _predicate(name: str, value: Any) -> Tensor:
    if isinstance(value, bool):
        return as_tensor(value)
    if (symbolic := _core.to_symbolic_number(value)) is not None:
        return symbolic
    tensors, _ = flatten(value)
    if len(tensors) != 1 or isinstance(value, tuple | list | dict):
        raise errors.TypeError(f"{name}: expected a bool tensor as the predicate, but got {type(value).__name__}")
    return tensors[0]


def _flatten_tensors(subject: str, tree: Any) -> tuple[list[Tensor], Tree]:
    """As `flatten`, for a tree whose leaves change while the graph runs, which a Python value cannot."""
    tensors, structure = flatten(tree)
    for leaf in structure.constants():
        if leaf is not None:
            raise errors.TypeError(f"{subject} may hold only tensors and None, but holds {leaf!r}; make that a tensor")
    return tensors, structure


def _like(structure: Tree, tree: Any, subject: str) -> list[Tensor]:
    tensors = matching(structure, tree, subject)
    if len(tensors) != len(_flatten_tensors(subject, tree)[0]):
        raise errors.ValueError(
            f"{subject} must have the same structure, but they are {structure} and {flatten(tree)[1]}"
        )
    return tensors


def cond(pred: Any, true_fn: Function, false_fn: Function, operands: tuple[Any, ...] | list[Any] = ()) -> Any:
    """`true_fn(*operands)` if `pred`, a bool tensor with one element, holds, else `false_fn(*operands)`.

    Both are traced, and have to give trees of the same structure, dtypes and shapes. The one that is not chosen raises
    nothing and puts no NaN into a derivative, also where `pred` differs by example.
    """
    if not isinstance(operands, tuple | list):
        raise errors.TypeError(f"cond: operands must be a tuple or a list, not {type(operands).__name__}")
    structure = flatten(None)[1]

    def if_true() -> list[Tensor]:
        nonlocal structure
        tensors, structure = _flatten_tensors("cond: a branch's result", true_fn(*operands))
        return tensors

    def if_false() -> list[Tensor]:
        return _like(structure, false_fn(*operands), "cond: the results of the two branches")

    results = _core.cond(_predicate("cond", pred), if_true, if_false)
    return structure.unflatten(results)


def scan(step: Function, init: Any, xs: Any = None, *, length: int | None = None, reverse: bool = False) -> Any:
    """Runs `carry, y = step(carry, x)` for each `x` along the first dimension of `xs`, starting from `init`.

    Gives the last carry and the stacked `y`s. All of these are trees, and the carry keeps its structure, dtypes and
    shapes. Without `xs`, `length` counts the steps. `reverse` starts from the end; `y`s keep the order of `xs`.
    """
    length = getattr(getattr(length, "node", None), "plait_number", length)  # From a torch.SymInt.
    if isinstance(length, bool) or not isinstance(length, int | SymbolicSize | None):
        raise errors.TypeError(f"scan: length must be an int or None, not {length!r}")
    carries, carry_structure = _flatten_tensors("scan: the carry", init)
    sequences, x_structure = _flatten_tensors("scan: xs", xs)
    y_structure = x_structure
    count = len(carries)

    def flat(inputs: list[Tensor]) -> list[Tensor]:
        nonlocal y_structure
        result = step(carry_structure.unflatten(inputs[:count]), x_structure.unflatten(inputs[count:]))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise errors.TypeError(f"scan: the step must give a pair (carry, y), but gave {flatten(result)[1]}")
        ys, y_structure = _flatten_tensors("scan: y", result[1])
        return _like(carry_structure, result[0], "scan: the initial carry and the next one") + ys

    results = _core.scan(flat, carries, sequences, length, reverse)
    return carry_structure.unflatten(results[:count]), y_structure.unflatten(results[count:])


def while_loop(cond_fn: Function, body_fn: Function, carried_inputs: tuple[Any, ...] | list[Any]) -> Any:
    """Runs `carried = body_fn(*carried)` while `cond_fn(*carried)` holds, and gives the last of them.

    Under `vmap` each example stops by itself. It has forward-mode derivatives only.
    """
    if not isinstance(carried_inputs, tuple | list):
        raise errors.TypeError(
            f"while_loop: carried_inputs must be a tuple or a list, not {type(carried_inputs).__name__}"
        )
    carries, structure = _flatten_tensors("while_loop: the carry", tuple(carried_inputs))

    def holds(inputs: list[Tensor]) -> Tensor:
        return _predicate("while_loop", cond_fn(*structure.unflatten(inputs)))

    def flat(inputs: list[Tensor]) -> list[Tensor]:
        result = body_fn(*structure.unflatten(inputs))
        result = tuple(result) if isinstance(result, list) else result
        return _like(structure, result, "while_loop: the initial carry and the next one")

    return structure.unflatten(_core.while_loop(holds, flat, carries))


def checkpoint(func: Function) -> Function:
    """`func`, but reverse mode computes its intermediate values again instead of keeping them."""

    @wraps(func)
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        structure = flatten(None)[1]

        def flat() -> list[Tensor]:
            nonlocal structure
            tensors, structure = flatten(func(*args, **kwargs))
            return tensors

        results = _core.checkpoint(flat)
        return structure.unflatten(results)

    return checkpointed
