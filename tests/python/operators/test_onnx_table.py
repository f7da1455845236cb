"""The operator table with symbolic sizes, values and gradients: in ONNX Runtime, and at the sizes 0 and 1."""

import re

import pytest
import torch
from onnx_runtime import Model

import plait

from . import oracle
from .compositions import BATCH, Derivative, pick, pull
from .subject import Subject, mismatch, to_plait, to_torch
from .table import N
from .test_table import each_row, seed  # noqa: F401  A fixture.


def values_and_gradients(subject, dtype):
    """Ours and PyTorch's. The values serve as the cotangents."""
    derivative = Derivative(subject, *subject.differentiable(subject.draw(dtype)))

    def joined(function, gradients):
        def run(*tensors):
            values = function(*tensors)
            return (*values, *gradients(*tensors, *pick(values, derivative.results))) if derivative.results else values

        return run

    return joined(subject.ours, derivative.ours(pull)), joined(subject.theirs, derivative.theirs(oracle.pull))


def is_complex(subject):
    tensors = subject.draw(torch.float64)
    return any(x.is_complex() for x in (*tensors, *subject.theirs(*tensors)))


def check(got, expected):
    problem = mismatch(got, expected)
    assert not problem, problem


def export(function, inputs, path, dynamic_shapes=None):
    plait.export_onnx(function, tuple(map(to_plait, inputs)), path, dynamic_shapes)
    return Model(path)


@each_row(lambda row: not (row.error or row.reads_data))
def test_export(row, tmp_path):
    subject, path = Subject(row), tmp_path / "row.onnx"
    if (
        is_complex(subject)
        or re.fullmatch(r"fft\.\w*fft[2n]?", row.name)
        or row.name in ("linalg.eig", "linalg.eigvals")
    ):
        with pytest.raises(plait.NotImplementedError, match="complex numbers"):
            export(subject.ours, subject.draw(torch.float64), path)
        return

    if row.reads_bits:
        with pytest.raises(plait.NotImplementedError, match="reinterpret"):
            export(subject.ours, subject.draw(torch.float64), path)
        return

    for dtype in (dtype for dtype in row.dtypes if not dtype.is_complex):
        tensors = subject.draw(dtype)
        check(export(subject.ours, tensors, path)(*tensors), subject.theirs(*tensors))

    ours, theirs = values_and_gradients(subject, torch.float64)
    if not subject.samples:
        check(export(ours, (), path)(), theirs())
        return

    # The batch may have any size. Many operators ask more of `N` than that.
    sizes = row.sizes[:1] * 2 if row.static else row.sizes
    n = plait.Symbol(N, min(sizes), max(sizes))
    symbols = [{0: "batch"} | {i + 1: n for i, size in enumerate(s.shape) if size == N} for s in subject.samples]
    model = export(plait.vmap(ours), subject.draw_batch(BATCH, torch.float64, sizes[0]), path, symbols)
    for size, extent in zip((1, 2), sizes, strict=True):
        batches = subject.draw_batch(size, torch.float64, extent)
        expected = oracle.loop(theirs, batches, [0] * len(batches))
        check(model(*batches), expected)
    check(model(*(x[:0] for x in batches)), tuple(y[:0] for y in expected))


@each_row(lambda row: not (row.error or row.reads_data or row.static or row.brief) and Subject(row).samples)
def test_shapes_at_zero_and_one(row):
    """A symbolic trace gives, at the sizes 0 and 1, what a run at those sizes does, and raises what it does."""
    subject = Subject(row)
    ours = plait.vmap(values_and_gradients(subject, torch.float64)[0])
    symbols = [{0: "batch"} | {i + 1: N for i, size in enumerate(s.shape) if size == N} for s in subject.samples]
    compiled = plait.compile(ours, dynamic_shapes=symbols)
    batches = subject.draw_batch(2, torch.float64)
    compiled(*(to_plait(x[:0]) for x in batches))
    for size, n in (1, 1), (2, 0):
        keys = [(slice(size), *(slice(n if extent == N else None) for extent in s.shape)) for s in subject.samples]
        inputs = [to_plait(x[key].contiguous()) for x, key in zip(batches, keys, strict=True)]
        try:
            expected = ours(*inputs)
        except plait.Error as error:
            with pytest.raises(type(error)):
                compiled(*inputs)
        else:
            check(tuple(map(to_torch, compiled(*inputs))), tuple(map(to_torch, expected)))
