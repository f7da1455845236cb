"""The vocabulary of the operator table.

A row is a call, with a description in place of each tensor:

    op("add", t(N, 3), t(3), alpha=2, dtypes=ALL)
    op("cat", [t(N, 2), t(N, 3)], dim=1, aliases=["concat"])
    op("relu", given([-1.0, 0.0, 2.0]), kink=True)
    op("linalg.eigvalsh", t(N, N), call=lambda lib, a: lib.linalg.eigvalsh(a + a.mT))
    invalid("add", t(2), t(3), error="ShapeError: broadcast")

`Row` lists the options; every other keyword goes to the operator. Write dtypes as PyTorch's. Keep samples tiny.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace

import torch

N = "n"
"""The extent that is traced as a symbol."""

HALF = (torch.float16, torch.bfloat16)
FLOATS = (torch.float32, *HALF)
COMPLEX = (torch.complex128,)
INTEGERS = (torch.int64, torch.uint8)
REALS = (*FLOATS, *INTEGERS)
ALL = (*REALS, *COMPLEX, torch.bool)


@dataclass(frozen=True)
class Sample:
    """Describes a tensor. It takes the dtype under test unless it has its own."""

    shape: tuple
    draw: Callable
    """Makes the tensor from its shape, its dtype and the value of `N`."""
    dtype: torch.dtype | None = None
    differentiable: bool = True

    def to(self, dtype):
        return replace(self, dtype=dtype)

    def constant(self):
        """The same, never differentiated."""
        return replace(self, differentiable=False)

    def map(self, function):
        """The same after a PyTorch function that keeps the shape, such as `torch.tril`."""
        return replace(self, draw=lambda *where: function(self.draw(*where)))

    def make(self, dtype, n):
        shape = [n if extent == N else extent for extent in self.shape]
        return self.draw(shape, self.dtype or dtype, n).contiguous()


def t(*shape):
    """Standard normal values, or small integers."""

    def draw(shape, dtype, _):
        if dtype.is_floating_point or dtype.is_complex:
            return torch.randn(shape, dtype=dtype)
        return torch.randint(-4 if dtype.is_signed else 0, 2 if dtype == torch.bool else 5, shape).to(dtype)

    return Sample(shape, draw)


def uniform(low, high, *shape):
    """Values between `low` and `high`. A complex one's imaginary part lies there too; an integer is rounded up."""

    def draw(shape, dtype, _):
        real, imag = low + (high - low) * torch.rand(2, *shape, dtype=torch.float64)
        if dtype.is_complex:
            return torch.complex(real, imag).to(dtype)
        return (real if dtype.is_floating_point else real.ceil()).to(dtype)

    return Sample(shape, draw)


def positive(*shape):
    return uniform(0.5, 2.5, *shape)


def index(bound, *shape):
    """Integers from 0 to below `bound`, which may be `N`."""
    return Sample(
        shape, lambda shape, dtype, n: torch.randint(n if bound == N else bound, shape).to(dtype), torch.int64
    )


def permutation(*shape):
    """Each index of the last dimension once."""
    return Sample(shape, lambda shape, dtype, _: torch.rand(shape).argsort().to(dtype), torch.int64)


def mask(*shape):
    return t(*shape).to(torch.bool)


def given(values):
    """These values in every example. Integers and booleans keep their dtype."""
    literal = torch.tensor(values)
    own_dtype = None if literal.is_floating_point() else torch.complex128 if literal.is_complex() else literal.dtype
    exact = torch.tensor(values, dtype=own_dtype or torch.float64)
    return Sample(tuple(exact.shape), lambda _shape, dtype, _n: exact.to(dtype, copy=True), own_dtype)


@dataclass(frozen=True)
class Row:
    name: str
    args: tuple
    kwargs: dict = field(default_factory=dict)

    call: Callable | None = None
    """Replaces the plain call. It takes a library, `plait` or PyTorch under plait's names, and then the arguments."""
    reference: Callable | None = None
    """A PyTorch function of the arguments, where the operator of that name is missing, different or wrong."""
    dtypes: Sequence[torch.dtype] = ()
    """Tested besides float64. complex128 gets every check, and the others values and gradients."""
    aliases: Sequence[str] = ()
    """Other names, whose values are tested."""
    mutates: Sequence[int] = ()
    """The tensors, counted in order, that are written to. A name that ends in "_" writes to the first."""
    brief: bool = False
    """Only values and gradients, in a tenth of the time, provided that another row gives the operator every check."""
    kink: bool = False
    """The sample sits where differences mean nothing, so only PyTorch's subgradient is tested."""
    sizes: tuple[int, int] = (3, 5)
    """The values of `N`. The second is for the symbolic trace only."""
    static: str = ""
    """Why no symbolic trace can serve two sizes."""
    reads_data: str = ""
    """Why it cannot be batched or compiled."""
    reads_bits: bool = False
    """It needs the bits of floating numbers, which ONNX does not give."""
    error: str = ""
    """The exception's class, ": " and a regular expression for its message."""


def op(name, /, *args, **kwargs):
    options = {each.name: kwargs.pop(each.name) for each in fields(Row)[3:] if each.name in kwargs}
    return Row(name, args, kwargs, **options)


def invalid(name, /, *args, error, **kwargs):
    """A call that has to raise, eager and compiled."""
    return op(name, *args, error=error, **kwargs)
