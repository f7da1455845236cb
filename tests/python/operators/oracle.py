"""What a row should give, from eager PyTorch, its autograd and central differences.

Functions here map tensors to a tuple of tensors, and vectors are tuples of tensors.
"""

import torch

FIRST_STEP = 1e-6
SECOND_STEP = 1e-4


class TorchLibrary:
    """PyTorch under plait's names."""

    def __getattr__(self, name):
        if name == "aten":
            return torch.ops.aten
        if name == "nn":
            return torch.nn.functional
        homes = [torch.Tensor] if name == "unfold" else [torch.nn.functional, torch, torch.Tensor, torch.ops.aten]
        for home in homes:
            if hasattr(home, name):
                found = getattr(home, name)
                is_property = home is torch.Tensor and not callable(found)
                return (lambda x: getattr(x, name)) if is_property else found
        raise AttributeError(f"PyTorch has no {name}: give the row a reference")


def has_operator(name):
    namespace, _, last = name.rpartition(".")
    return hasattr(getattr(TorchLibrary(), namespace) if namespace else TorchLibrary(), last)


def add(xs, ys, scale=1.0):
    return tuple(x + scale * y for x, y in zip(xs, ys, strict=True))


def inner_product(xs, ys):
    return sum((x.conj() * y).real.sum() for x, y in zip(xs, ys, strict=True))


def pull(f, xs, cotangents):
    """The vjp, by autograd."""
    xs = [x.detach().requires_grad_() for x in xs]
    live = [(y, u) for y, u in zip(f(*xs), cotangents, strict=True) if y.requires_grad]
    if not live:
        return tuple(torch.zeros_like(x) for x in xs)
    outputs, vectors = zip(*live, strict=True)
    return torch.autograd.grad(outputs, xs, vectors, materialize_grads=True)


def push(f, xs, tangents, step=FIRST_STEP):
    """The jvp, by differences."""
    above, below = f(*add(xs, tangents, step)), f(*add(xs, tangents, -step))
    return tuple((a - b) / (2 * step) for a, b in zip(above, below, strict=True))


def push_twice(f, xs, first, second):
    """The second derivative along two directions, by differences."""
    return push(lambda *at: push(f, at, first, SECOND_STEP), xs, second, SECOND_STEP)


def hessian_product(f, xs, cotangents, tangents):
    """The vjp's derivative along `tangents`, by differences. It needs no double backward."""
    return push(lambda *at: pull(f, at, cotangents), xs, tangents)


def loop(f, inputs, in_dims):
    """What `vmap` gives."""
    pairs = list(zip(inputs, in_dims, strict=True))
    size = next(x.size(dim) for x, dim in pairs if dim is not None)
    examples = [f(*(x if dim is None else x.select(dim, i).contiguous() for x, dim in pairs)) for i in range(size)]
    return tuple(torch.stack(column) for column in zip(*examples, strict=True))
