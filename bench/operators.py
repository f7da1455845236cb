#!/usr/bin/env python3
"""Time each family of operators beside eager PyTorch, small and large: eager, compiled, and its gradient compiled.

A figure is plait's time over PyTorch's, so below 1 plait is faster. The results have to agree.
"""

import sys

import torch
import torch.nn.functional as F
from operator_cases import cases, normal
from ratios import Table, keep_pages, parser

import plait
import plait.torch

MODES = ("eager", "compiled", "gradient")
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
    return plait.from_dlpack(argument.clone()) if isinstance(argument, torch.Tensor) else argument


def calls(family, name, mode, args):
    """plait's function and arguments, and PyTorch's; nothing where the mode does not apply."""
    function = THEIRS[family][name][0]
    if mode == "eager":
        return (OURS[family][name][0], [to_plait(x) for x in args]), (function, args)
    if family == "host":
        return None
    if mode == "compiled":
        return (plait.torch.compile(function), args), (function, args)
    result = first(function(*args))
    if family in ("creation", "random") or not result.is_floating_point():
        return None
    args = (normal(*result.shape).to(result.dtype), *args)
    return (plait.torch.compile(gradient_by_plait(function)), args), (gradient_by_autograd(function), args)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    arguments.add_argument("--sizes", nargs="+", type=int, default=[36, 1000], help="sides of a matrix, from 32 up")
    options = arguments.parse_args()
    keep_pages()

    table = Table([f"{mode} {n}" for n in options.sizes for mode in options.modes], options)
    for family, name, (_, draw) in table.rows(THEIRS):
        for n in options.sizes:
            torch.manual_seed(0)
            args = draw(n)
            for mode in options.modes:
                if pair := calls(family, name, mode, args):
                    table.compare(f"{mode} {n}", *pair, check=family != "random")
    sys.exit(table.finish())


if __name__ == "__main__":
    main()
