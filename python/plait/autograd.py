"""Derivatives under the user's control: custom functions, gradients of recorded tensors, and a check."""

from collections.abc import Callable
from typing import Any

from plait import _core, errors
from plait._core import flatten
from plait._custom import Call, Context, Library, Rules, bind_defaults
from plait.tree import matching

__all__ = ["Context", "Function", "grad", "gradcheck"]


class Function:
    """A function with its own derivative rules, written as a `torch.autograd.Function` is and called by `apply`.

    A subclass has the static method `forward(*args)` and `setup_context(ctx, inputs, output)`, or else
    `forward(ctx, *args)`. It may add `backward(ctx, *gradients)`, `jvp(ctx, *tangents)` and
    `vmap(info, in_dims, *args)`. Without `backward`, reverse mode transposes `jvp`; without `vmap`, batching is
    derived. A method that reads its tensors' memory, through NumPy for one, runs as a host callback.
    """

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Calls the function."""
        if not hasattr(cls, "forward"):
            raise errors.NotImplementedError(f"{cls.__name__} has no forward")
        methods: list[Any] = [getattr(cls, name, None) for name in Rules._fields[1:]]
        rules = Rules(cls.__name__, *methods)
        args = bind_defaults(rules, args, kwargs)
        if _core.in_transform():
            return Call(rules, Library(), args)(args)
        return rules.forward(*args) if rules.setup_context else rules.forward(Context((False,) * len(args)), *args)


def grad(outputs: Any, inputs: Any, grad_outputs: Any = None) -> Any:
    """Inside a transform, the gradient of the tree `outputs` by any tensors that they were computed from.

    `grad_outputs` is a tree like `outputs`, and all ones by default. The result is a tree like `inputs`, and can be
    differentiated again.
    """
    results, result_structure = flatten(outputs)
    sources, structure = flatten(inputs)
    if grad_outputs is None:
        cotangents = [result.ones_like() for result in results]
    else:
        cotangents = matching(result_structure, grad_outputs, "autograd.grad: outputs and grad_outputs")
    found = zip(_core.gradients(results, sources, cotangents), sources, strict=True)
    return structure.unflatten([source.zeros_like() if gradient is None else gradient for gradient, source in found])


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    reverse: bool = True,
    forward: bool = True,
    order: int = 1,
) -> bool:
    """Compares the derivatives of `func(*inputs)`, up to `order`, with finite differences in double precision.

    Returns True, or raises a `ValueError` that names the first entry that differs.
    """
    tensors, structure = flatten(tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,))
    _core.gradcheck(
        lambda given: flatten(func(*structure.unflatten(given)))[0], tensors, eps, atol, rtol, reverse, forward, order
    )
    return True
