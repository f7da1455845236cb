"""Export workloads and networks with dynamic sizes by plait and by torch.onnx.export, and time them in ONNX Runtime."""

import argparse
import contextlib
import functools
import importlib
import io
import multiprocessing
import statistics
import sys
import tempfile
import time
from pathlib import Path

import libraries
import numpy as np
import onnxruntime
import torch
from networks import NETWORKS
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves, tree_map, tree_structure
from workloads import WORKLOADS

import plait.torch

# torch.func has no loop, and torch.onnx.export would unroll thousands of steps.
LOOPS = ("pendulum_rollout", "kalman_filter")
# Some workloads reshape to -1, which an empty batch leaves open.
BATCH = plait.Symbol("batch", min=1)


def build(name, library, scale):
    function, args = WORKLOADS[name](libraries.load(library), np.random.default_rng(0), scale)
    return function, tree_map(torch.as_tensor, tuple(args))


def function_for(name, library):
    return build(name, library, 0)[0]


def dynamic_dims(name, symbol):
    """`symbol` for the leading dimensions that grow with the workload's scale."""
    small, large = (build(name, "torch.func", scale)[1] for scale in (0, 0.2))
    return tree_map(lambda a, b: None if a.shape == b.shape else {0: symbol}, small, large)


def arguments(name, batch):
    small, large = (build(name, "torch.func", scale)[1] for scale in (0, 0.5))
    return tree_map(lambda a, b: b if a.shape == b.shape else b[:batch].clone(), small, large)


def agrees(got, want):
    """Leaf by leaf, with a floor for leaves that are zero but for rounding."""
    if [(a.shape, a.dtype) for a in got] != [(b.shape, b.dtype) for b in want]:
        return False
    floor = 0.01 * statistics.median(b.norm() for b in want)
    tolerance = 1e-9 if want[0].dtype == torch.float64 else 2e-3
    return all((a - b).norm() <= tolerance * (b.norm() + floor) for a, b in zip(got, want, strict=True))


class Flat(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *leaves):
        return self.function(*leaves)


def export_by_pytorch(name, args, path, *, through_fx):
    def flat(*leaves):
        return tree_leaves(function(*tree_structure(args).unflatten(leaves)))

    function, leaves = function_for(name, "torch.func"), tuple(tree_leaves(args))
    module = Flat(make_fx(flat)(*leaves) if through_fx else flat)
    dims = tree_structure(args).flatten_up_to(dynamic_dims(name, torch.export.Dim.DYNAMIC))
    export_quietly(module, leaves, path, None if through_fx else (tuple(dims),))


def export_quietly(module, args, path, dynamic_shapes):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        torch.onnx.export(module.eval(), args, path, dynamic_shapes=dynamic_shapes)


def measure(export, name, function, batches):
    """The milliseconds of processor time for a run on the last of `batches`, or what went wrong."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    with tempfile.TemporaryDirectory() as folder:
        stage = "no export"
        try:
            export(Path(folder) / "model.onnx")
            stage = "does not run"
            session = onnxruntime.InferenceSession(Path(folder) / "model.onnx", options)
            for args in batches:
                feed = {
                    port.name: x.detach().numpy()
                    for port, x in zip(session.get_inputs(), tree_leaves(args), strict=True)
                }
                results = [torch.from_numpy(each) for each in session.run(None, feed)]
                if not agrees(results, tree_leaves(function(*args))):
                    return "wrong"
        except Exception as error:
            print(f"{name}: {stage}: {' '.join(str(error.__cause__ or error).split())[:200]}", file=sys.stderr)
            return stage
    times = []
    while len(times) < 5 or sum(times) < 0.5:
        start = time.process_time()
        session.run(None, feed)
        times.append(time.process_time() - start)
    return f"{1000 * statistics.median(times):.3g}"


def cell(name, column):
    full = build(name, "torch.func", 1)[1]
    batches = [arguments(name, 3), full]
    reference = function_for(name, "torch.func")
    if column == "plait":
        function, dims = function_for(name, "plait.torch"), dynamic_dims(name, BATCH)
        return measure(lambda path: plait.torch.export_onnx(function, full, path, dims), name, reference, batches)
    if name in LOOPS:
        return "not tried"
    through_fx = column == "make_fx"
    export = functools.partial(export_by_pytorch, name, full, through_fx=through_fx)
    return measure(export, name, reference, batches[through_fx:])


def network_cell(name, column):
    torch.manual_seed(0)
    network = NETWORKS[name](128)
    module, batches = network.module.eval(), [network.draw(3, 5), network.draw(8, 64)]
    example = batches[0]
    dims = dict(enumerate([BATCH, plait.Symbol("length", 2, 512)][: network.varying]))
    if column == "plait":
        return measure(lambda path: plait.torch.export_onnx(module, example, path, dims), name, module, batches)
    if column == "torch":
        hints = (tuple(dict.fromkeys(dims, torch.export.Dim.DYNAMIC) for _ in example),)
        return measure(lambda path: export_quietly(Flat(module), example, path, hints), name, module, batches)

    def gradient(library):
        return library.grad(lambda params, *inputs: library.functional_call(module, params, inputs).sin().mean())

    params = {name: each.detach() for name, each in module.named_parameters()}
    export = functools.partial(
        plait.torch.export_onnx,
        gradient(plait.torch),
        (params, *example),
        dynamic_shapes=(None, *[dims] * len(example)),
    )
    return measure(export, name, gradient(torch.func), [(params, *inputs) for inputs in batches])


TABLES = [
    (
        "Workload",
        WORKLOADS,
        cell,
        {"plait": "plait", "torch": "`torch.onnx.export`", "make_fx": "After `make_fx`, fixed batch"},
    ),
    (
        "Network",
        NETWORKS,
        network_cell,
        {"plait": "plait", "torch": "`torch.onnx.export`", "gradient": "plait, its gradient"},
    ),
]


def main():
    importlib.import_module("torch.onnx._internal.exporter._compat")  # Once, and not in each process.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*WORKLOADS, *NETWORKS])
    parser.add_argument("--columns", nargs="+", default=["plait", "torch", "make_fx", "gradient"])
    options = parser.parse_args()
    torch.set_num_threads(1)
    # A failed export can leave PyTorch in a broken state, so each gets a process of its own.
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for kind, names, measured, headings in TABLES:
            columns = [column for column in headings if column in options.columns]
            print("\n|", " | ".join([kind, *map(headings.get, columns)]), "|\n|---|" + "--:|" * len(columns))
            for name in (name for name in options.names if name in names):
                cells = [pool.apply(measured, (name, column)) for column in columns]
                print("|", " | ".join([f"`{name}`", *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
