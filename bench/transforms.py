#!/usr/bin/env python3
"""Time the public features other than single operators, through `plait.torch` and `plait`, beside their peers.

A figure is plait's time over the peer's: `torch.func` without `compile`, and with it the faster of that and `jax.jit`.
Where the work is slight, a figure without `compile` compares the tracing.
"""

import functools
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace as Library

import jax
import numpy as np
import safetensors.torch
import torch
import torch.utils.checkpoint
from ratios import Table, keep_pages, parser, seconds
from torch import nn
from torch.utils import _pytree as pytree

import plait
import plait.torch

COLUMNS = ["plait.torch", "compiled", "plait", "plait compiled"]
SIZES = {"small": 8, "large": 256}
BATCH = 6
STEPS = 30
LEAVES = 200

# name -> (module, the shape of one example)
MODULES = {
    "linear": lambda: (nn.Linear(7, 3), (7,)),
    "mlp": lambda: (nn.Sequential(nn.Linear(7, 24), nn.Tanh(), nn.Linear(24, 24), nn.GELU(), nn.Linear(24, 3)), (7,)),
    "cnn": lambda: (
        nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(0), nn.Linear(16, 3)),
        (1, 6, 6),
    ),
    "encoder": lambda: (nn.TransformerEncoderLayer(8, 2, 16, dropout=0), (3, 8)),
    "wide mlp": lambda: (nn.Sequential(nn.Linear(256, 1024), nn.Tanh(), nn.Linear(1024, 64)), (256,)),
}


def on_modules(func, module):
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
        "backward()": lambda params, xs: func.vmap(func.grad(lambda x: module(x).sin().sum()))(xs).square().sum(),
    }


def compare_on_module(table, name, module, shape):
    ours, theirs = (on_modules(func, module)[name] for func in (plait.torch, torch.func))
    args = {key: x.detach() for key, x in module.named_parameters()}, torch.randn(BATCH, *shape)

    def finished(function):
        if name != "backward()":
            return function
        return lambda *args: torch.autograd.grad(function(*args), [*module.parameters()], materialize_grads=True)

    # PyTorch's fused attention has no forward derivative.
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
        table.compare("plait.torch", (finished(ours), args), (finished(theirs), args))
        table.compare("compiled", (finished(plait.torch.compile(ours)), args), (finished(theirs), args))


def python_scan(step, carry, xs):
    ys = []
    for x in xs:
        carry, y = step(carry, x)
        ys.append(y)
    return carry, torch.stack(ys)


def python_while_loop(holds, step, carried):
    while holds(*carried):
        carried = step(*carried)
    return carried


def clipped_tanh(base):
    class ClippedTanh(base):
        generate_vmap_rule = True
        forward = staticmethod(lambda x: x.tanh())
        setup_context = staticmethod(lambda ctx, inputs, y: ctx.save_for_backward(y))
        backward = staticmethod(lambda ctx, g: (g * (1 - ctx.saved_tensors[0] ** 2)).clip(-1, 1))

    return ClippedTanh.apply


def checkpointed_gradient(first, rest, params):
    """`torch.func` has no checkpoints, so this is plain autograd."""
    params = {key: x.detach().requires_grad_() for key, x in params.items()}
    loss = rest(params, torch.utils.checkpoint.checkpoint(first, params, use_reentrant=False))
    return dict(zip(params, torch.autograd.grad(loss, [*params.values()]), strict=True))


def library(func, xp, base, **others):
    names = ("grad", "vmap", "vjp", "linearize", "jacrev", "jacfwd", "cond", "scan", "while_loop")
    members = {name: getattr(func, name, None) for name in names}
    members["checkpointed"] = lambda first, rest, p: func.grad(lambda p: rest(p, func.checkpoint(first)(p)))(p)
    return Library(**members | {"xp": xp, "custom": base and clipped_tanh(base)} | others)


def jax_library():
    custom = jax.custom_vjp(lambda x: jax.numpy.tanh(x))
    custom.defvjp(lambda x: (jax.numpy.tanh(x),) * 2, lambda y, g: ((g * (1 - y**2)).clip(-1, 1),))
    return library(
        jax,
        jax.numpy,
        None,
        custom=custom,
        vmap=lambda f, in_dims=0, chunk_size=None: (
            functools.partial(jax.lax.map, f, batch_size=chunk_size) if chunk_size else jax.vmap(f, in_dims)
        ),
        jacrev=lambda f, chunk_size: jax.jacrev(f),
        cond=lambda pred, first, second, operands: jax.lax.cond(pred, first, second, *operands),
        scan=jax.lax.scan,
        while_loop=lambda holds, step, carried: jax.lax.while_loop(lambda c: holds(*c), lambda c: step(*c), carried),
    )


LIBRARIES = {
    "plait.torch": library(plait.torch, torch, torch.autograd.Function),
    "plait": library(plait, plait, plait.Function),
    "torch.func": library(
        torch.func,
        torch,
        torch.autograd.Function,
        cond=torch.cond,
        scan=python_scan,
        while_loop=python_while_loop,
        checkpointed=checkpointed_gradient,
    ),
    "jax.jit": jax_library(),
}


def on_arrays(lib, params, xs):
    """name -> a function that gives the call to time: a function and its arguments. All tensors are n wide."""
    xp, n = lib.xp, xs.shape[0]
    leaves = {f"leaf{i}": xs[i % n] + i for i in range(LEAVES)}

    def hidden(p, x):
        return xp.tanh(x @ p["w1"] + p["b"])

    def net(p, x):
        return hidden(p, x) @ p["w2"]

    def loss(p, x):
        return xp.sin(net(p, x)).sum()

    def recur(p, xs):
        return lib.scan(lambda h, x: (hidden(p, h + x),) * 2, xs[0], xs[:STEPS])

    def vjp(p, xs):
        ys, pull_back = lib.vjp(lambda p: net(p, xs), p)
        return pull_back(ys)

    def while_loop(p, xs):
        carried = xs[0, 0] * 0, xs[0]
        return lib.while_loop(lambda count, _: count < STEPS, lambda count, x: (count + 1, hidden(p, x)), carried)

    of_both = {
        "grad": lib.grad(loss),
        "vmap": lib.vmap(net, (None, 0)),
        "vmap in chunks": lambda p, xs: lib.vmap(lambda x: net(p, x), chunk_size=n // 4)(xs),
        "vjp": vjp,
        "jacrev in chunks": lambda p, xs: lib.jacrev(lambda x: net(p, x), chunk_size=n // 4)(xs[0]),
        "jacfwd": lambda p, xs: lib.jacfwd(lambda x: net(p, x))(xs[0]),
        "cond": lambda p, xs: lib.cond(xs.sum() > 0, net, hidden, (p, xs)),
        "scan": recur,
        "grad(scan)": lib.grad(lambda p, xs: (recur(p, xs)[1] @ p["w2"]).sum()),
        "while_loop": while_loop,
        "checkpoint": lambda p, xs: lib.checkpointed(lambda p: hidden(p, xs), lambda p, h: loss(p, h), p),
        "custom derivative": lib.grad(lambda p, xs: loss(p, lib.custom(xs @ p["w2"]))),
    }
    return {
        "add": lambda: (lambda a, b: a + b, (xs, params["w1"])),
        "dot": lambda: (lambda a, b: a @ b, (xs[0], params["b"])),
        **{name: (lambda function=function: (function, (params, xs))) for name, function in of_both.items()},
        "pull back again": lambda: (lib.vjp(lambda p: net(p, xs), params)[1], (xs,)),
        "linearize's map": lambda: (lib.linearize(lambda x: net(params, x), xs)[1], (xs,)),
        "many leaves": lambda: (lib.grad(lambda tree: sum((x * x).sum() for x in tree.values())), (leaves,)),
    }


def compare_on_arrays(table, name, n):
    data = {"w1": torch.randn(n, n) / n**0.5, "w2": torch.randn(n, n) / n**0.5, "b": torch.randn(n)}, torch.randn(n, n)
    convert = {"plait": plait.from_dlpack, "jax.jit": jax.numpy.asarray}
    calls = {
        key: on_arrays(lib, *pytree.tree_map(convert.get(key, torch.clone), data))[name]()
        for key, lib in LIBRARIES.items()
    }
    function, args = calls["jax.jit"]
    jitted = jax.jit(function)
    peers = calls["torch.func"], (lambda *args: jax.block_until_ready(jitted(*args)), args)
    peers[1][0](*args)
    fastest = min(peers, key=lambda call: seconds(*call, table.options.seconds))
    for front_end, column, compiled in ((plait.torch, *COLUMNS[:2]), (plait, *COLUMNS[2:])):
        function, args = calls[column]
        if name not in ("add", "dot"):  # Without `compile`, these are single operators.
            table.compare(column, (function, args), peers[0])
        table.compare(compiled, (front_end.compile(function), args), fastest)


def on_the_host(n, folder):
    """name -> the column, plait's call and the peer's: PyTorch's, or the library that defines the format."""
    array = np.random.default_rng(0).standard_normal((4 * n, 4 * n), np.float32)
    ours, theirs, lists = plait.tensor(array), torch.tensor(array), array[:n, :n].tolist()
    tree = {f"layer{i}": (theirs[0], {"bias": theirs[1]}) for i in range(n)}
    our_tree = pytree.tree_map(plait.from_dlpack, tree)
    weights = {f"w{i}": theirs.clone() for i in range(8)}
    our_weights = {key: plait.from_dlpack(x) for key, x in weights.items()}
    npy, safe = folder / f"{n}.npy", folder / f"{n}.safetensors"
    np.save(npy, array)
    safetensors.torch.save_file(weights, safe)
    models = [nn.Sequential(*(nn.Linear(n, n) for _ in range(8))) for _ in range(4)]
    state, x = dict(models[1].named_parameters()), torch.randn(4, n)

    def on_meta():
        return torch.func.functional_call(models[0], *pytree.tree_map(lambda each: each.to("meta"), (state, x)))

    def pair(name):
        return [getattr(func, name) for func in (plait.torch, torch.func)]

    def reading(load):
        """safetensors maps a file, and reads it only when its tensors are used."""
        return lambda: {key: x.sum(0) for key, x in load(safe).items()}

    native = {
        "from NumPy": (lambda: plait.as_tensor(array), lambda: torch.as_tensor(array)),
        "copy from NumPy": (lambda: plait.tensor(array), lambda: torch.tensor(array)),
        "to NumPy": (ours.numpy, theirs.numpy),
        "from lists": (lambda: plait.tensor(lists), lambda: torch.tensor(lists)),
        "to lists": (ours[:n].tolist, theirs[:n].tolist),
        "tree.map": (lambda: plait.tree.map(plait.neg, our_tree), lambda: pytree.tree_map(torch.neg, tree)),
        "load_npy": (lambda: plait.load_npy(npy), lambda: np.load(npy)),
        "save_npy": (lambda: plait.save_npy(npy, ours) or (), lambda: np.save(npy, array) or ()),
        "load_safetensors": (reading(plait.load_safetensors), reading(safetensors.torch.load_file)),
        "save_safetensors": (
            lambda: plait.save_safetensors(safe, our_weights) or (),
            lambda: safetensors.torch.save_file(weights, safe) or (),
        ),
    }
    for_torch = {
        "functional_call": [functools.partial(call, models[0], state, x) for call in pair("functional_call")],
        "stack_module_state": [functools.partial(stack, models) for stack in pair("stack_module_state")],
        "eval_shape": (lambda: plait.torch.eval_shape(models[0], x).shape, lambda: on_meta().shape),
    }
    return {
        name: (column, *((call, ()) for call in calls))
        for column, rows in (("plait", native), ("plait.torch", for_torch))
        for name, calls in rows.items()
    }


def main():
    arguments = parser(__doc__)
    arguments.set_defaults(seconds=0.06)  # Without `compile`, a graph is fused only once it has run for about so long.
    options = arguments.parse_args()
    keep_pages()
    torch.manual_seed(0)
    table = Table(COLUMNS, options)
    with tempfile.TemporaryDirectory() as folder:
        families = {}
        for family, make in MODULES.items():
            module, shape = make()
            families[family] = {
                name: functools.partial(compare_on_module, table, name, module, shape)
                for name in on_modules(torch.func, module)
            }
        for size, n in SIZES.items():
            names = on_arrays(LIBRARIES["torch.func"], {}, torch.zeros(1, 1))
            families[size] = {name: functools.partial(compare_on_arrays, table, name, n) for name in names}
            rows = on_the_host(n, Path(folder)).items()
            families[f"{size} host"] = {name: functools.partial(table.compare, *row) for name, row in rows}
        for _, _, compare in table.rows(families):
            compare()
    sys.exit(table.finish())


if __name__ == "__main__":
    main()
