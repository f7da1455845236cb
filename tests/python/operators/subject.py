"""A row as a function of its tensors, in both libraries, and the comparison of what they give."""

import functools

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import plait

from .oracle import TorchLibrary
from .table import N, Sample

TOLERANCES = {
    torch.float64: 1e-9,
    torch.complex128: 1e-9,
    torch.float32: 1e-4,
    torch.complex64: 1e-4,
    torch.float16: 1e-2,
    torch.bfloat16: 5e-2,
}
DIFFERENCE_TOLERANCE = 1e-5


def dtype_name(dtype):
    return str(dtype).rpartition(".")[2]


def is_inexact(x):
    return x.is_floating_point() or x.is_complex()


def to_plait(x):
    if x.dtype == torch.bfloat16:  # NumPy lacks it.
        return plait.tensor(x.float().numpy()).to(plait.bfloat16)
    return plait.tensor(x.numpy(force=True))


def to_torch(x):
    if dtype_name(x.dtype) == "bfloat16":
        return to_torch(x.to(plait.float32)).bfloat16()
    return torch.from_numpy(x.numpy().copy())


def mismatch(got, expected, *, differences=False):
    """How two tuples of PyTorch tensors differ, or nothing. Differences count only where they are finite."""
    if len(got) != len(expected):
        return f"{len(got)} results, expected {len(expected)}"
    for i, (a, b) in enumerate(zip(got, expected, strict=True)):
        if (a.dtype, a.shape) != (b.dtype, b.shape):
            return f"result {i} is {a.dtype} {list(a.shape)}, expected {b.dtype} {list(b.shape)}"
        same = a == b
        if is_inexact(b) and b.numel():
            tolerance = max(TOLERANCES[b.dtype], DIFFERENCE_TOLERANCE if differences else 0)
            x, y = (each.detach().to(torch.promote_types(b.dtype, torch.float64)) for each in (a, b))
            scale = max(1.0, y.abs().nan_to_num(0, 0).max().item())
            same = x.isclose(y, tolerance, tolerance * scale, equal_nan=True) | (~y.isfinite() & differences)
        if not same.all():
            return f"result {i} is\n{a}\nexpected\n{b}"
    return ""


class Subject:
    def __init__(self, row, name=None):
        self.row = row
        self.name = name or row.name
        self.leaves, self.structure = tree_flatten((row.args, row.kwargs))
        self.samples = [leaf for leaf in self.leaves if isinstance(leaf, Sample)]
        self.mutated = row.mutates or ([0] if self.name.endswith("_") and not self.name.endswith("__") else [])

    def draw(self, dtype, n=None):
        return tuple(sample.make(dtype, n or self.row.sizes[0]) for sample in self.samples)

    def draw_batch(self, size, dtype, n=None):
        examples = [self.draw(dtype, n) for _ in range(size)]
        return tuple(torch.stack(column) for column in zip(*examples, strict=True))

    def dynamic_shapes(self, n=N):
        """For a batch of each tensor, in which `n` stands for `N`."""
        return [{0: "batch"} | {i + 1: n for i, size in enumerate(s.shape) if size == N} for s in self.samples]

    def ours(self, *tensors):
        return self._call(plait, tensors)

    def theirs(self, *tensors):
        return tuple(torch.as_tensor(y) for y in self._call(TorchLibrary(), tensors))

    def differentiable(self, tensors):
        """The positions of the inputs and of the results that have derivatives."""
        inputs = [i for i, x in enumerate(tensors) if is_inexact(x) and self.samples[i].differentiable]
        results = self.theirs(*(x.detach().requires_grad_(i in inputs) for i, x in enumerate(tensors)))
        return inputs, [i for i, y in enumerate(results) if y.requires_grad]

    def _call(self, library, tensors):
        """The results, then the tensors that were written to. The caller's tensors stay as they are."""
        tensors = [x.clone() if i in self.mutated else x for i, x in enumerate(tensors)]
        remaining = iter(tensors)

        def fill(leaf):
            if isinstance(leaf, torch.dtype):
                return getattr(library, dtype_name(leaf))
            return next(remaining) if isinstance(leaf, Sample) else leaf

        args, kwargs = tree_unflatten([fill(leaf) for leaf in self.leaves], self.structure)
        results = self._function(library)(*args, **kwargs)
        leaves = tree_leaves(tuple(results) if isinstance(results, tuple) else results)
        return (*(y for y in leaves if y is not None), *(tensors[i] for i in self.mutated))

    def _function(self, library):
        if self.row.reference and library is not plait:
            return self.row.reference
        if self.row.call:
            return functools.partial(self.row.call, library)
        return functools.reduce(getattr, self.name.split("."), library)
