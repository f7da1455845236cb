#!/usr/bin/env python3
"""Time each transform on small modules beside `torch.func`, without and with `compile`.

A figure is plait's time over that of `torch.func`. The work is slight, so without `compile` it compares the tracing.
"""

import sys

import torch
from ratios import Table, keep_pages, parser
from torch import nn

import plait.torch

BATCH = 6

# name -> (module, the shape of one example)
MODULES = {
    "linear": lambda: (nn.Linear(7, 3), (7,)),
    "mlp": lambda: (nn.Sequential(nn.Linear(7, 24), nn.Tanh(), nn.Linear(24, 24), nn.GELU(), nn.Linear(24, 3)), (7,)),
    "cnn": lambda: (
        nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(0), nn.Linear(16, 3)),
        (1, 6, 6),
    ),
    "encoder": lambda: (nn.TransformerEncoderLayer(8, 2, 16, dropout=0), (3, 8)),
}


def transforms(func, module):
    """name -> a function of the parameters and a batch, by the transforms of `func`."""

    def loss(params, x):
        return func.functional_call(module, params, x).sin().sum()

    def pull_back(function, x):
        y, linear = func.vjp(function, x)
        return linear(y.sin())

    return {
        "grad": lambda params, xs: func.grad(loss)(params, xs[0]),
        "vmap": lambda params, xs: func.vmap(module)(xs),
        "vmap(grad)": func.vmap(func.grad(loss), (None, 0)),
        "jvp": lambda params, xs: func.jvp(module, (xs[0],), (xs[1],)),
        "vjp": lambda params, xs: pull_back(module, xs[0]),
        "jacrev": lambda params, xs: func.jacrev(module)(xs[0]),
        "jacfwd": lambda params, xs: func.jacfwd(module)(xs[0]),
        "hessian": lambda params, xs: func.hessian(loss, 1)(params, xs[0]),
        "functionalize": lambda params, xs: func.functionalize(module)(xs[0]),
    }


def main():
    options = parser(__doc__).parse_args()
    keep_pages()
    torch.manual_seed(0)
    modules = {name: make() for name, make in MODULES.items()}
    table = Table(["uncompiled", "compiled"], options)
    families = {name: transforms(torch.func, module) for name, (module, _) in modules.items()}
    # PyTorch's fused attention has no forward derivative.
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
        for family, name, theirs in table.rows(families):
            module, shape = modules[family]
            ours = transforms(plait.torch, module)[name]
            args = {key: x.detach() for key, x in module.named_parameters()}, torch.randn(BATCH, *shape)
            table.compare("uncompiled", (ours, args), (theirs, args))
            table.compare("compiled", (plait.torch.compile(ours), args), (theirs, args))
    sys.exit(table.finish())


if __name__ == "__main__":
    main()
