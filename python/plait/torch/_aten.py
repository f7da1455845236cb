"""Each of the engine's primitives, in ATen operators."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from plait._core import Node

aten: Any = torch.ops.aten


class Builder:
    """Appends calls to an FX graph whose tensors are all on one device."""

    def __init__(self, graph: fx.Graph, device: torch.device) -> None:
        self.graph, self.device = graph, device

    def __call__(self, target: Any, /, *args: Any, **kwargs: Any) -> fx.Node:
        return self.graph.call_function(target, args, kwargs)

    def items(self, results: fx.Node, count: int) -> list[fx.Node]:
        return [self(operator.getitem, results, index) for index in range(count)]

    def full(self, shape: Sequence[int], number: Any, dtype: torch.dtype) -> fx.Node:
        scalar = self(aten.scalar_tensor.default, number, dtype=dtype, device=self.device)
        return self(aten.expand.default, scalar, shape) if shape else scalar

    def arange(self, size: int) -> fx.Node:
        return self(aten.arange.default, size, dtype=torch.int64, device=self.device)

    def reshape(self, x: fx.Node, shape: Sequence[int]) -> fx.Node:
        return self(aten.reshape.default, x, shape)

    def convert(self, x: fx.Node, dtype: torch.dtype) -> fx.Node:
        return self(aten._to_copy.default, x, dtype=dtype)

    def where(self, condition: fx.Node, a: fx.Node, b: fx.Node) -> fx.Node:
        return self(aten.where.self, condition, a, b)

    def conj(self, x: fx.Node, dtype: torch.dtype) -> fx.Node:
        return self(aten.conj_physical.default, x) if dtype.is_complex else x

    def transposed(self, x: fx.Node) -> fx.Node:
        return self(aten.transpose.int, x, -1, -2)


# From a builder, a node and what stands for its inputs, to what stands for its result or results.
Rule = Callable[..., fx.Node | list[fx.Node]]
RULES: dict[str, Rule] = {}

# The engine's enumerations, in the order of their values.
_COMBINERS = "sum", "prod", "amax", "amin", "replace"
_SYMMETRIES = "none", "real_input", "real_output"
_TRIANGLES = "lower", "upper", "unit_lower", "unit_upper"
_BASES = "none", "thin", "full"


def _rule(function: Rule) -> Rule:
    RULES[function.__name__.removeprefix("_")] = function
    return function


def _direct(target: Any) -> Rule:
    return lambda op, node, *inputs: op(target, *inputs)


_SAME_NAME = """neg abs sign sqrt exp expm1 log log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf
erfc atan2 floor round maximum minimum complex real imag"""
_OPERATORS = {name: getattr(aten, name).default for name in _SAME_NAME.split()} | {
    "add": aten.add.Tensor,
    "sub": aten.sub.Tensor,
    "mul": aten.mul.Tensor,
    "rem": aten.fmod.Tensor,
    "pow": aten.pow.Tensor_Tensor,
    "copysign": aten.copysign.Tensor,
    "logistic": aten.sigmoid.default,
    "equal": aten.eq.Tensor,
    "not_equal": aten.ne.Tensor,
    "less": aten.lt.Tensor,
    "less_equal": aten.le.Tensor,
    "not": aten.bitwise_not.default,
    "and": aten.bitwise_and.Tensor,
    "or": aten.bitwise_or.Tensor,
    "xor": aten.bitwise_xor.Tensor,
    "shift_left": aten.bitwise_left_shift.Tensor,
    "shift_right": aten.bitwise_right_shift.Tensor,
    "where": aten.where.self,
    "select": aten.where.self,
    "conj": aten.conj_physical.default,
    "matrix_exp": aten.linalg_matrix_exp.default,
}
RULES.update({name: _direct(target) for name, target in _OPERATORS.items()})

# PyTorch has no kernels for these on bool.
_NUMERIC = {"neg", "sub", "abs", "pow", "cumulate", "scatter", "fold", "matrix_product"}


def lower(op: Builder, node: Node, inputs: list[fx.Node]) -> list[fx.Node]:
    """What stands for the results of `node`, which has a rule."""
    if node.name in _NUMERIC and node.inputs[0].dtype is torch.bool:
        pairs = zip(inputs, node.inputs, strict=True)
        inputs = [op.convert(x, torch.int64) if value.dtype is torch.bool else x for x, value in pairs]
        return [op(aten.ne.Scalar, RULES[node.name](op, node, *inputs), 0)]
    results = RULES[node.name](op, node, *inputs)
    return results if isinstance(results, list) else [results]


def _is_inexact(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def _accumulator(node: Node) -> torch.dtype | None:
    """Keeps PyTorch from widening integers when it adds them up."""
    dtype: torch.dtype = node.inputs[0].dtype
    return None if dtype is torch.bool else dtype


# Constants and elementwise operations


@_rule
def _literal(op: Builder, node: Node) -> fx.Node:
    number, dtype = node["number"], node["dtype"]
    if dtype.is_floating_point and abs(number) > torch.finfo(dtype).max:
        number = torch.tensor(number, dtype=torch.float64).to(dtype).item()  # PyTorch refuses to round it itself.
    return op.full([], number, dtype)


@_rule
def _zeros(op: Builder, node: Node) -> fx.Node:
    return op.full(node["shape"], 0, node["dtype"])


@_rule
def _size_value(op: Builder, node: Node) -> fx.Node:
    return op.full([], node["size"], torch.int64)


@_rule
def _iota(op: Builder, node: Node) -> fx.Node:
    return op.arange(node["size"])


@_rule
def _delta(op: Builder, node: Node) -> fx.Node:
    return op(aten.eye.default, node["size"], dtype=node["dtype"], device=op.device)


@_rule
def _div(op: Builder, node: Node, a: fx.Node, b: fx.Node) -> fx.Node:
    if _is_inexact(node.inputs[0].dtype):
        return op(aten.div.Tensor, a, b)
    return op(aten.div.Tensor_mode, a, b, rounding_mode="trunc")


@_rule
def _convert(op: Builder, node: Node, x: fx.Node) -> fx.Node:
    source, target = node.inputs[0].dtype, node["dtype"]
    if target is torch.bool:
        return op(aten.ne.Scalar, x, 0)
    if source.is_complex and not target.is_complex:
        x = op(aten.real.default, x)
    if _is_inexact(source) and not _is_inexact(target) and target is not torch.int64:
        x = op.convert(x, torch.int64)
    return op.convert(x, target)


@_rule
def _reinterpret(op: Builder, node: Node, x: fx.Node) -> fx.Node:
    return op(aten.view.dtype, x, node["dtype"])


# Movement


@_rule
def _broadcast(op: Builder, node: Node, x: fx.Node) -> fx.Node:
    shape, axes = node["shape"], node["axes"]
    if axes and axes[0] != len(shape) - len(axes):
        x = op.reshape(x, [size if axis in axes else 1 for axis, size in enumerate(shape)])
    return op(aten.expand.default, x, shape)


@_rule
def _transpose(op: Builder, node: Node, x: fx.Node) -> fx.Node:
    return op(aten.permute.default, x, node["axes"])


@_rule
def _reshape(op: Builder, node: Node, x: fx.Node) -> fx.Node:
    return op.reshape(x, node["shape"])


@_rule
def _concat(op: Builder, node: Node, *parts: fx.Node) -> fx.Node:
    return op(aten.cat.default, list(parts), node["axis"])


def _ranges(node: Node, shape: Sequence[int]) -> list[tuple[int, int, int, int]]:
    """The axis, start, end and step of each upward range that makes the part of `shape` that `node` names."""
    ranges = []
    for axis, (start, count, step) in enumerate(zip(node["starts"], shape, node["steps"], strict=True)):
        low, high = sorted((start, start + (count - 1) * step))
        if count != node.inputs[0].shape[axis]:
            ranges.append((axis, low, high + 1, abs(step)))
    return ranges


def _flipped(op: Builder, node: Node, x: fx.Node) -> fx.Node:
    axes = [axis for axis, step in enumerate(node["steps"]) if step < 0]
    return op(aten.flip.default, x, axes) if axes else x


@_rule
def _slice(op: Builder, node: Node, x: fx.Node) -> fx.Node:
    for each in _ranges(node, node["shape"]):
        x = op(aten.slice.Tensor, x, *each)
    return _flipped(op, node, x)


@_rule
def _update_slice(op: Builder, node: Node, base: fx.Node, update: fx.Node) -> fx.Node:
    def updated(x: fx.Node, ranges: list[tuple[int, int, int, int]]) -> fx.Node:
        first, *rest = ranges
        part = updated(op(aten.slice.Tensor, x, *first), rest) if rest else update
        return op(aten.slice_scatter.default, x, part, *first)

    update = _flipped(op, node, update)
    ranges = _ranges(node, node.inputs[1].shape)
    return updated(base, ranges) if ranges else update


@_rule
def _diagonal(op: Builder, node: Node, x: fx.Node) -> fx.Node:
    first, second = node["axes"]
    return op(aten.movedim.int, op(aten.diagonal.default, x, 0, first, second), -1, first)


@_rule
def _embed_diagonal(op: Builder, node: Node, x: fx.Node) -> fx.Node:
    first, second = node["axes"]
    return op(aten.diag_embed.default, op(aten.movedim.int, x, first, -1), 0, first, second)


@_rule
def _windows(op: Builder, node: Node, x: fx.Node) -> fx.Node:
    for axis, size, step, dilation in zip(node["axes"], node["window"], node["steps"], node["dilations"], strict=True):
        x = op(aten.unfold.default, x, axis, (size - 1) * dilation + 1, step)
        if dilation > 1:
            x = op(aten.slice.Tensor, x, -1, None, None, dilation)
    return x


@_rule
def _fold(op: Builder, node: Node, x: fx.Node) -> fx.Node:
    shape = node.inputs[0].shape
    for axis, step, dilation in reversed(list(zip(node["axes"], node["steps"], node["dilations"], strict=True))):
        span = (shape.pop() - 1) * dilation + 1
        if dilation > 1:
            gaps = op(aten.new_zeros.default, x, [*shape, span])
            x = op(aten.slice_scatter.default, gaps, x, -1, None, None, dilation)
        shape[axis] = node["shape"][axis]
        x = op(aten.unfold_backward.default, x, list(shape), axis, span, step)
    return x


# Indexing


class _Table:
    """A gather or a scatter, seen as rows of `width` elements: the tables of its batch, end to end."""

    def __init__(self, op: Builder, node: Node, table: fx.Node, index: fx.Node) -> None:
        shape, axis = node.inputs[0].shape, node["axis"]
        batch, extent = math.prod(shape[:axis]), shape[axis]
        self.length, self.width = batch * extent, math.prod(shape[axis + 1 :])
        self.count = math.prod(node.inputs[1].shape)
        self.rows = op.reshape(table, [self.length, self.width])
        index = op(aten.clamp.default, index, 0, extent - 1)
        if batch > 1:
            firsts = op.reshape(op(aten.mul.Tensor, op.arange(batch), extent), [batch, 1])
            index = op(aten.add.Tensor, op.reshape(index, [batch, self.count // batch]), firsts)
        self.index = op.reshape(index, [self.count])


@_rule
def _gather(op: Builder, node: Node, x: fx.Node, index: fx.Node) -> fx.Node:
    table = _Table(op, node, x, index)
    return op.reshape(op(aten.index_select.default, table.rows, 0, table.index), node.outputs[0].shape)


@_rule
def _scatter(op: Builder, node: Node, x: fx.Node, index: fx.Node, rows: fx.Node) -> fx.Node:
    table, combiner = _Table(op, node, x, index), _COMBINERS[node["combiner"]]
    rows = op.reshape(rows, [table.count, table.width])
    if combiner == "sum":
        result = op(aten.index_add.default, table.rows, 0, table.index, rows)
    elif combiner == "replace":
        # A device may write repeated indices in any order, so each row reads the last write to it.
        unwritten = op.full([table.length], -1, torch.int64)
        last = op(aten.scatter_reduce.two, unwritten, 0, table.index, op.arange(table.count), "amax")
        written = op(aten.index_select.default, rows, 0, op(aten.clamp.default, last, 0))
        result = op.where(op.reshape(op(aten.ge.Scalar, last, 0), [table.length, 1]), written, table.rows)
    else:
        index = op(aten.expand.default, op.reshape(table.index, [table.count, 1]), [table.count, table.width])
        result = op(aten.scatter_reduce.two, table.rows, 0, index, rows, combiner)
    return op.reshape(result, node.outputs[0].shape)


# Reductions and products


@_rule
def _reduce(op: Builder, node: Node, x: fx.Node) -> fx.Node:
    combiner, dtype = _COMBINERS[node["combiner"]], node.inputs[0].dtype
    if combiner == "sum":
        return op(aten.sum.dim_IntList, x, node["axes"], dtype=dtype)
    if combiner != "prod":
        return op(getattr(aten, combiner).default, x, node["axes"])
    for axis in reversed(node["axes"]):
        x = op(aten.prod.dim_int, x, axis, dtype=dtype)
    return x


@_rule
def _cumulate(op: Builder, node: Node, x: fx.Node) -> fx.Node:
    combiner = _COMBINERS[node["combiner"]]
    target = getattr(aten, "cum" + combiner.removeprefix("a")).default
    if combiner in ("sum", "prod"):
        return op(target, x, node["axis"], dtype=_accumulator(node))
    return op(operator.getitem, op(target, x, node["axis"]), 0)


@_rule
def _argsort(op: Builder, node: Node, x: fx.Node) -> fx.Node:
    options = {name: bool(node[name]) for name in ("stable", "descending")}
    order = op(operator.getitem, op(aten.sort.stable, x, **options), 1)
    return op(aten.slice.Tensor, order, -1, 0, node["count"])


@_rule
def _matrix_product(op: Builder, node: Node, a: fx.Node, b: fx.Node) -> fx.Node:
    if _is_inexact(node.inputs[0].dtype):
        return op(aten.mm.default if len(node.inputs[0].shape) == 2 else aten.bmm.default, a, b)
    # Only the CPU multiplies matrices of integers.
    terms = op(aten.mul.Tensor, op(aten.unsqueeze.default, a, -1), op(aten.unsqueeze.default, b, -3))
    return op(aten.sum.dim_IntList, terms, [-2], dtype=_accumulator(node))


@_rule
def _convolution(op: Builder, node: Node, x: fx.Node, weight: fx.Node) -> fx.Node:
    dims = len(node["steps"])
    before, after, none = node["pads"][:dims], node["pads"][dims:], [0] * dims
    if before != after:
        x, before = (
            op(aten.constant_pad_nd.default, x, [each[i] for i in reversed(range(dims)) for each in (before, after)]),
            none,
        )
    return op(
        aten.convolution.default, x, weight, None, node["steps"], before, node["dilations"], False, none, node["size"]
    )


@_rule
def _fourier_transform(op: Builder, node: Node, x: fx.Node) -> fx.Node:
    # PyTorch's real transforms go one way. The other is their conjugate.
    symmetry, size, is_inverse = _SYMMETRIES[node["symmetry"]], node["size"], node["inverse"]
    if symmetry == "real_input":
        result = op(aten.fft_rfft.default, x, size)
        return op(aten.conj_physical.default, result) if is_inverse else result
    if symmetry == "real_output":
        return op(aten.fft_irfft.default, x if is_inverse else op(aten.conj_physical.default, x), size, -1, "forward")
    return op(aten.fft_ifft.default, x, size, -1, "forward") if is_inverse else op(aten.fft_fft.default, x, size)


# Linear algebra. None of it may raise: the graph has its own checks.


def _lapack_pivots(op: Builder, pivots: fx.Node, size: int) -> fx.Node:
    return op.convert(op(aten.add.Tensor, op(aten.clamp.default, pivots, 0, size - 1), 1), torch.int32)


@_rule
def _lu(op: Builder, node: Node, a: fx.Node) -> list[fx.Node]:
    packed, pivots = op.items(op(aten.linalg_lu_factor_ex.default, a), 2)
    return [packed, op(aten.sub.Tensor, op.convert(pivots, torch.int64), 1)]


@_rule
def _cholesky(op: Builder, node: Node, a: fx.Node) -> fx.Node:
    factor, failed_order = op.items(op(aten.linalg_cholesky_ex.default, a), 2)
    *batch, size, _ = node.inputs[0].shape
    is_failed_column = op(
        aten.eq.Tensor, op.reshape(failed_order, [*batch, 1, 1]), op(aten.add.Tensor, op.arange(size), 1)
    )
    return op(aten.masked_fill.Scalar, factor, is_failed_column, 0)


@_rule
def _triangular_solve(op: Builder, node: Node, a: fx.Node, b: fx.Node) -> fx.Node:
    triangle, is_transposed = _TRIANGLES[node["triangle"]], bool(node["transposed"])
    options = {"upper": triangle.endswith("upper") != is_transposed, "unitriangular": triangle.startswith("unit")}
    return op(aten.linalg_solve_triangular.default, op.transposed(a) if is_transposed else a, b, **options)


@_rule
def _solve(op: Builder, node: Node, _a: fx.Node, packed: fx.Node, pivots: fx.Node, b: fx.Node) -> fx.Node:
    dtype, pivots = node.inputs[0].dtype, _lapack_pivots(op, pivots, node.inputs[0].shape[-1])
    if not node["transposed"]:
        return op(aten.linalg_lu_solve.default, packed, pivots, b)
    return op.conj(op(aten.linalg_lu_solve.default, packed, pivots, op.conj(b, dtype), adjoint=True), dtype)


@_rule
def _qr(op: Builder, node: Node, a: fx.Node) -> list[fx.Node]:
    mode = {"none": "r", "thin": "reduced", "full": "complete"}[_BASES[node["basis"]]]
    q, r = op.items(op(aten.linalg_qr.default, a, mode), 2)
    return [r] if mode == "r" else [r, q]


def _spectral(op: Builder, node: Node, a: fx.Node, decompose: Callable[[fx.Node], list[fx.Node]]) -> list[fx.Node]:
    """`decompose(a)`, with NaN for the matrices that are not finite, which PyTorch would refuse."""
    batch = node.inputs[0].shape[:-2]
    is_bad = op(aten.logical_not.default, op(aten.all.dims, op(aten.isfinite.default, a), [-2, -1], True))
    results = decompose(op(aten.masked_fill.Scalar, a, is_bad, 0))
    flags = [op.reshape(is_bad, [*batch, 1]), is_bad, is_bad]
    return [op(aten.masked_fill.Scalar, x, flag, math.nan) for x, flag in zip(results, flags, strict=False)]


def _eigen(op: Builder, node: Node, a: fx.Node, values_only: Any, with_vectors: Any) -> list[fx.Node]:
    if len(node.outputs) == 1:
        return _spectral(op, node, a, lambda x: [op(values_only, x)])
    return _spectral(op, node, a, lambda x: op.items(op(with_vectors, x), 2))


@_rule
def _eig(op: Builder, node: Node, a: fx.Node) -> list[fx.Node]:
    return _eigen(op, node, a, aten.linalg_eigvals.default, aten.linalg_eig.default)


@_rule
def _eigh(op: Builder, node: Node, a: fx.Node) -> list[fx.Node]:
    return _eigen(op, node, op(aten.tril.default, a), aten.linalg_eigvalsh.default, aten.linalg_eigh.default)


@_rule
def _svd(op: Builder, node: Node, a: fx.Node) -> list[fx.Node]:
    basis = _BASES[node["basis"]]

    def decompose(x: fx.Node) -> list[fx.Node]:
        if basis == "none":
            return [op(aten.linalg_svdvals.default, x)]
        u, values, vh = op.items(op(aten.linalg_svd.default, x, basis == "full"), 3)
        return [values, u, vh]

    return _spectral(op, node, a, decompose)
