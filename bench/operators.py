#!/usr/bin/env python3
"""Time each family of operators beside eager PyTorch, small and large: eager, compiled, and its gradient compiled.

`jax` is the compiled operator beside jax.jit. A second table has eager calls on other shapes, layouts and dtypes.
A figure is plait's time over the peer's, so below 1 plait is faster. The results have to agree.
"""

import sys

import torch
import torch.nn.functional as F
from operator_cases import VARIATIONS, cases, normal
from ratios import Table, keep_pages, parser

import plait
import plait.torch

MODES = ("eager", "compiled", "gradient", "jax")
VARIED = ("elementwise", "reductions", "movement", "indexing", "writes", "nn")
THEIRS, OURS = cases(torch, F), cases(plait, plait)


def first(result):
    return result[0] if isinstance(result, tuple) else result


def gradient_by_autograd(function):
    def run(cotangent, *args):
        args = [x.detach().requires_grad_(x.is_floating_point()) for x in args]
        return torch.autograd.grad(first(function(*args)), [x for x in args if x.requires_grad], cotangent)

    return run


def gradient_by_plait(function):
    def run(cotangent, *args):
        floats = tuple(i for i, x in enumerate(args) if x.is_floating_point())
        return plait.torch.grad(lambda *xs: (first(function(*xs)) * cotangent).sum(), floats)(*args)

    return run


def to_plait(argument):
    return plait.from_dlpack(argument) if isinstance(argument, torch.Tensor) else argument


def calls(family, name, mode, draw):
    """plait's function and arguments, and the peer's; nothing where the mode does not apply."""
    function = THEIRS[family][name][0]
    args, own = draw(), draw()
    if mode == "eager":
        return (OURS[family][name][0], [to_plait(x) for x in own]), (function, args)
    if family == "host":
        return None
    if mode == "compiled" and family == "writes":
        # To return the target would be to copy it, since each compiled result has memory of its own.
        write = plait.torch.compile(lambda *xs: function(*xs) is None)
        return (lambda *xs: write(*xs) or xs[0], own), (lambda *xs: function(*xs) is None or xs[0], args)
    if mode == "compiled":
        return (plait.torch.compile(function), own), (function, args)
    if mode == "jax":
        from operator_jax import jitted

        peer = jitted(name, args)
        return peer and ((plait.torch.compile(lambda *xs: first(function(*xs))), own), peer)
    result = first(function(*args))
    if family in ("creation", "random", "writes") or not result.is_floating_point():
        return None
    args = (normal(*result.shape).to(result.dtype), *args)
    return (plait.torch.compile(gradient_by_plait(function)), args), (gradient_by_autograd(function), args)


def seeded(draw, n, change=lambda args: args):
    """A function that gives equal arguments each time, in memory of their own."""

    def arguments():
        torch.manual_seed(0)
        return change(draw(n))

    return arguments


def takes(function, args):
    """Whether PyTorch has the operator for these arguments."""
    if args is None:
        return False
    try:
        function(*args)
    except (RuntimeError, IndexError):
        return False
    return True


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--modes", nargs="*", choices=MODES, default=MODES)
    arguments.add_argument("--sizes", nargs="+", type=int, default=[36, 1000], help="sides of a matrix, from 32 up")
    arguments.add_argument("--inputs", nargs="*", choices=VARIATIONS, default=list(VARIATIONS), help="at the last size")
    arguments.set_defaults(seconds=0.005)
    options = arguments.parse_args()
    keep_pages()

    table = Table([f"{mode} {n}" for n in options.sizes for mode in options.modes], options)
    for family, name, (_, draw) in table.rows(THEIRS if options.modes else {}):
        for n in options.sizes:
            for mode in options.modes:
                if pair := calls(family, name, mode, seeded(draw, n)):
                    table.compare(f"{mode} {n}", *pair, check=family != "random")

    table.columns = options.inputs
    for family, name, (function, draw) in table.rows({family: THEIRS[family] for family in VARIED if options.inputs}):
        for variation in options.inputs:
            varied = seeded(draw, options.sizes[-1], VARIATIONS[variation])
            if takes(function, varied()):
                table.compare(variation, *calls(family, name, "eager", varied))
    sys.exit(table.finish())


if __name__ == "__main__":
    main()
