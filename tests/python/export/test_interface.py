"""A model's inputs, outputs, dimensions and files, and what `export_onnx` refuses."""

import math
import resource
from collections import OrderedDict
from dataclasses import dataclass

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import plait
from plait import Symbol

from .runtime import Model


def dims(port):
    return [dim.dim_param or dim.dim_value for dim in port.type.tensor_type.shape.dim]


def test_halves_need_no_bound_on_the_size(export):
    f = lambda x: (*x.chunk(2), x[x.shape[0] // 2 :], x.view(x.shape[0], -1))
    x = torch.randn(7, 2)
    assert_close(export(f, (x[:4],), ({0: Symbol("n", min=2)},))(x), f(x))


def test_sizes_that_follow_from_a_symbol(export):
    def f(pairs, edges):
        line = (pairs.view(-1, 2).sum(1) + edges.diff()).view(1, 1, -1)
        scaled = F.interpolate(line, scale_factor=1.3 + 1 / line.shape[2], mode="linear")
        return scaled, F.interpolate(line, scale_factor=1.1, mode="linear"), edges[: math.ceil(edges.shape[0] / 3)]

    n = torch.export.Dim("n", min=1)
    model = export(f, (torch.ones(6), torch.ones(4)), ({0: 2 * n}, {0: n + 1}))
    assert [dims(each) for each in model.graph.input] == [["2*n"], ["n+1"]]
    for size in 1, 7, 30:
        args = torch.randn(2 * size), torch.randn(size + 1)
        assert_close(model(*args), f(*args))


def test_hinted_dimensions_become_what_the_function_needs(export):
    f = lambda x, y, w: (x + y).view(x.shape[0], -1) @ w * len(w)
    auto, dynamic = torch.export.Dim.AUTO, torch.export.Dim.DYNAMIC
    args = torch.ones(4, 3), torch.ones(4, 3), torch.ones(3, 2)
    model = export(f, args, ({0: dynamic, 1: auto}, {0: dynamic, 1: auto}, {0: auto}))
    assert [dims(each) for each in model.graph.input] == [["input0_dim0", 3], ["input0_dim0", 3], [3, 2]]
    x = torch.randn(7, 3)
    assert_close(model(x, x, args[2])[0], f(x, x, args[2]))
    with pytest.raises(plait.TraceError, match=r"only if .*3"):
        export(f, args, (None, None, {0: dynamic}))


@dataclass
class Point:
    x: torch.Tensor
    y: torch.Tensor


def test_names_and_dimensions(export):
    odd = '{0} %s\n"é"/Add'
    f = lambda tree, scale, Add: {"sum": torch.cat([tree[odd][0].x, Add]) * scale, "same": [Add, Add]}
    tree = OrderedDict({odd: [Point(torch.ones(2), torch.ones(()))]})
    model = export(f, (tree, 2, torch.ones(3)), {"Add": {0: odd}})
    assert model.inputs == [f"tree.{odd}.0.x", f"tree.{odd}.0.y", "Add"]
    assert model.outputs == ["output.sum", "output.same.0", "output.same.1"]
    assert [dims(each) for each in model.graph.output] == [[f"{odd}+2"], [odd], [odd]]
    assert model(torch.ones(2), torch.ones(()), torch.zeros(1))[0].tolist() == [2, 2, 0]

    model = export(torch.add, (torch.ones(1), torch.ones(1)), input_names=["a", "a"], output_names=["a"])
    assert (model.inputs, model.outputs) == (["a", "a_1"], ["a_2"])


def test_plaits_own_tensors_and_meta_tensors(path):
    weight = np.arange(6.0).reshape(2, 3).T
    plait.export_onnx(
        lambda x, count: (x @ weight, count.add_(1))[0], (plait.meta(("n", 3), plait.float64), plait.meta(())), path
    )
    x = torch.randn(4, 3, dtype=torch.float64)
    assert_close(Model(path)(x, torch.tensor(1.0)), (x @ torch.from_numpy(weight), torch.tensor(2.0)))


def test_checks_on_data_are_dropped(export):
    x = torch.arange(3.0)
    assert export(lambda x, i: x[i], (x, torch.tensor([0])))(x, torch.tensor([9]))[0].tolist() == [2]


def test_a_guard_has_to_follow_from_the_ranges(export, path):
    f = lambda x: x * 2 if x.shape[0] * x.shape[0] % 7 != 3 and x.shape[0] > 2 else x
    with pytest.raises(plait.TraceError, match="only if 2 < n"):
        export(f, (torch.ones(4),), ({0: Symbol("n", max=100)},))
    assert not path.exists()
    assert export(f, (torch.ones(4),), ({0: Symbol("n", 3, 100)},))(torch.ones(3))[0].tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: plait.fft.rfft(x).abs(), "fourier_transform gives complex"),
        (lambda x: plait.linalg.eigvals(x).real, "eig gives complex"),
        (lambda x: plait.host_callback(np.sin, x, x), "host_call"),
        (lambda x: None, "neither returns nor writes"),
    ],
)
def test_a_refusal_leaves_the_folder_as_it_was(f, message, path):
    path.write_text("before")
    with pytest.raises(plait.Error, match=message):
        plait.export_onnx(f, (plait.eye(2),), path)
    assert [(each, each.read_text()) for each in path.parent.iterdir()] == [(path, "before")]


def test_bad_arguments(path):
    x = plait.ones(2)
    with pytest.raises(plait.TypeError, match="args to be a tuple"):
        plait.export_onnx(plait.sin, x, path)
    with pytest.raises(plait.ValueError, match="2 names for 1 inputs"):
        plait.export_onnx(plait.sin, (x,), path, input_names=["a", "b"])
    with pytest.raises(OSError, match=r"model.onnx.*No such file"):
        plait.export_onnx(plait.sin, (x,), path / "model.onnx")
    path.mkdir()
    with pytest.raises(OSError, match="Is a directory"):
        plait.export_onnx(plait.sin, (x,), path, external_data=True)
    assert list(path.parent.iterdir()) == [path]


def test_external_data(export, path):
    net, x = nn.Sequential(nn.Linear(30, 50), nn.Linear(50, 20)), torch.randn(2, 30)
    model = export(net, (x,), external_data=True)
    external = [each.name for each in model.graph.initializer if each.data_location == onnx.TensorProto.EXTERNAL]
    assert external == ["0.weight", "1.weight"]
    assert sorted(each.name for each in path.parent.iterdir()) == ["model.onnx", "model.onnx.data"]
    assert_close(model(x)[0], net(x))


def test_weights_beyond_two_gigabytes_go_beside_the_model(path):
    table = np.zeros((2**19 + 8, 1024), np.float32)
    table[-1] = 5
    try:
        plait.export_onnx(lambda rows: plait.embedding(rows, table).sum(1), (plait.tensor([0, 1]),), path)
        assert path.stat().st_size < 2000 < 2**31 < path.with_suffix(".onnx.data").stat().st_size
        assert Model(path)(torch.tensor([3, len(table) - 1]))[0].tolist() == [0, 5 * 1024]
    finally:
        path.with_suffix(".onnx.data").unlink(missing_ok=True)


def test_a_failed_write_keeps_the_earlier_model(export, path):
    net, x = nn.Linear(100, 100), torch.randn(2, 100)
    export(net, (x,), external_data=True)
    before = {each: each.read_bytes() for each in path.parent.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        for external_data in False, True:
            with pytest.raises(OSError, match=r"cannot write .*too large"):
                export(nn.Linear(100, 100), (x,), external_data=external_data)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {each: each.read_bytes() for each in path.parent.iterdir()} == before


@pytest.mark.parametrize(
    ("reshape", "shape"),
    [
        (lambda x: x.view(x.shape[0], -1), (0, 15)),
        (lambda x: x.view(x.shape[0], -1, 3).sum(1), (0, 3)),
        (lambda x: x.view(x.shape[0] * x.shape[1], -1), (0, 3)),
        (lambda x: x[: x.shape[0] // 2].view(x.shape[0] // 2, -1), (0, 15)),
    ],
)
def test_an_inferred_size_keeps_its_meaning_in_an_empty_batch(reshape, shape, export):
    """PyTorch refuses that, and so does `compile`. A model has no checks, and must not divide by zero instead."""
    model = export(reshape, (torch.ones(4, 2, 3),), ({0: "n", 1: "m"},))
    assert model(torch.ones(0, 5, 3))[0].shape == shape


def test_a_size_that_may_not_divide_is_a_guard(export):
    with pytest.raises(plait.TraceError, match="only if"):
        export(lambda x, y: y.view(x.shape[0], -1), (torch.ones(2), torch.ones(6)), ({0: "n"}, None))


def test_a_runtime_has_no_unused_constant_to_warn_of(export):
    graph = export(lambda x: (x.relu(), 1 / x, x.sigmoid()), (torch.ones(2),)).graph
    assert {each.name for each in graph.initializer} <= {name for node in graph.node for name in node.input}
