"""The operator table in ONNX Runtime: values and gradients, with symbolic sizes."""

import re

import pytest
import torch
from operators import oracle
from operators.compositions import BATCH, values_and_gradients
from operators.subject import Subject, mismatch, to_plait
from operators.table import N
from operators.test_table import each_row, seed  # noqa: F401  A fixture.

import plait

from .runtime import Model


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
    model = export(
        plait.vmap(ours), subject.draw_batch(BATCH, torch.float64, sizes[0]), path, subject.dynamic_shapes(n)
    )
    for size, extent in zip((1, 2), sizes, strict=True):
        batches = subject.draw_batch(size, torch.float64, extent)
        expected = oracle.loop(theirs, batches, [0] * len(batches))
        check(model(*batches), expected)
    check(model(*(x[:0] for x in batches)), tuple(y[:0] for y in expected))
