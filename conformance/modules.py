#!/usr/bin/env python3
"""Check a torch.func-like module against PyTorch's database of `nn.Module`s, in training and in eval mode.

The oracle uses eager PyTorch alone: a loop of backward passes for `vmap(grad)`, and a double backward or central
differences for `jvp`. Derivatives are by the parameters and the inputs. Outputs and updated buffers are compared too.
"""

import argparse
import copy
import importlib
import random
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.testing._internal.common_modules import ModuleInfo, ModuleInput, module_db
from torch.testing._internal.common_utils import set_rng_seed
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_unflatten

State = dict[Any, Tensor]

BATCH = 3
TOLERANCE = 1e-7
DIFFERENCE_STEP, DIFFERENCE_TOLERANCE = 1e-6, 1e-5

# What takes a sample's input into the module's domain. Outside it the first gives NaN, and PyTorch's gradient of the
# second is not that of its values.
DOMAINS: dict[str, Callable[[Tensor], Tensor]] = {
    **{f"nn.LPPool{dims}d": Tensor.abs for dims in (1, 2, 3)},
    "nn.CTCLoss": lambda x: x.log_softmax(-1),
}


def copies(tree: Any) -> Any:
    return tree_map(lambda tensor: tensor.detach().clone(), tree)


def stacked(rows: list[Any]) -> Any:
    return tree_map(lambda *tensors: torch.stack(tensors), *rows)


def inner_product(xs: Any, ys: Any) -> Tensor:
    return sum((x * y).sum() for x, y in zip(tree_leaves(xs), tree_leaves(ys), strict=True))


def gradients(total: Tensor, variables: Any, **options: bool) -> Any:
    leaves, spec = tree_flatten(variables)
    found = torch.autograd.grad(total, leaves, materialize_grads=True, **options)
    return tree_unflatten([gradient.to_dense() for gradient in found], spec)


def assert_close(got: Any, want: Any, tolerance: float = TOLERANCE) -> None:
    torch.testing.assert_close(got, want, rtol=tolerance, atol=tolerance, equal_nan=True)


class Sample:
    """A module, and the arguments of BATCH different calls. Their tensors are keyed by position among the leaves."""

    def __init__(self, info: ModuleInfo, draws: list[ModuleInput], training: bool) -> None:
        first = draws[0]
        self.name = f"{info.name} in {'training' if training else 'eval'} mode, {first.desc or 'plain'}"
        self.module = info.module_cls(*first.constructor_input.args, **first.constructor_input.kwargs)
        self.module.to(torch.float64).train(training)
        self.prepare = DOMAINS.get(info.name, Tensor.clone)  # A module may work in place.
        calls = [tree_flatten((draw.forward_input.args, draw.forward_input.kwargs)) for draw in draws]
        self.leaves, self.spec = calls[0]
        rows = [{i: leaf for i, leaf in enumerate(leaves) if isinstance(leaf, Tensor)} for leaves, _ in calls]
        types = [{i: (x.dtype, x.shape) for i, x in row.items()} for row in rows]
        rows = [row if each == types[0] else rows[0] for row, each in zip(rows, types, strict=True)]
        wanted = [i for i, x in rows[0].items() if x.requires_grad] or [min(rows[0])]
        wanted = [i for i in wanted if rows[0][i].is_floating_point()]
        self.inputs = [copies({i: row[i] for i in wanted}) for row in rows]
        self.others = [copies({i: x for i, x in row.items() if i not in wanted}) for row in rows]

    def arguments(self, tensors: State) -> Any:
        return tree_unflatten([tensors.get(i, leaf) for i, leaf in enumerate(self.leaves)], self.spec)

    def run(self, call: Callable[..., Any], variables: tuple[State, State], others: State, buffers: State) -> Any:
        """The floating outputs and the others. Every run draws the same random numbers."""
        parameters, inputs = variables
        args, kwargs = self.arguments({i: self.prepare(x) for i, x in inputs.items()} | others)
        torch.default_generator.manual_seed(0)
        outputs = [y for y in tree_leaves(call(self.module, (parameters, buffers), args, kwargs)) if y is not None]
        return [y for y in outputs if y.is_floating_point()], [y for y in outputs if not y.is_floating_point()]

    def parameters(self) -> State:
        return copies(dict(self.module.named_parameters()))

    def buffers(self) -> State:
        return copies(dict(self.module.named_buffers()))

    def eager(self, variables: tuple[State, State], others: State, buffers: State) -> Any:
        return self.run(torch.func.functional_call, variables, others, buffers)


def check_first_call(func: Any, sample: Sample) -> None:
    """A lazy module makes its parameters under `vmap` as it would outside."""

    def outputs(module: torch.nn.Module, tensors: State) -> Any:
        args, kwargs = sample.arguments(tensors)
        return module(*args, **kwargs)

    twin, rows = copy.deepcopy(sample.module), [a | b for a, b in zip(sample.inputs, sample.others, strict=True)]
    torch.default_generator.manual_seed(0)
    want = stacked([outputs(twin, row) for row in rows])
    torch.default_generator.manual_seed(0)
    assert_close(func.vmap(outputs, (None, 0))(sample.module, stacked(rows)), want)


def check_vmap_grad(func: Any, sample: Sample) -> None:
    rows, weights = [], []
    for inputs, others in zip(sample.inputs, sample.others, strict=True):
        variables = tree_map(Tensor.requires_grad_, (sample.parameters(), copies(inputs)))
        buffers = sample.buffers()
        outputs = sample.eager(variables, others, buffers)
        weights.append([torch.randn_like(y) * (len(rows) + 1) for y in outputs[0]])
        rows.append((gradients(inner_product(outputs[0], weights[-1]), variables), outputs, buffers))

    def loss(variables: Any, others: State, buffers: State, weights: list[Tensor]) -> Any:
        outputs = sample.run(func.functional_call, variables, others, buffers)
        return inner_product(outputs[0], weights), outputs

    # Each example has its own running statistics. They share the count of batches, which a module may read.
    dims = {name: 0 if buffer.is_floating_point() else None for name, buffer in sample.buffers().items()}
    buffers = {name: x if dims[name] is None else torch.stack([x] * BATCH) for name, x in sample.buffers().items()}
    per_example = func.vmap(func.grad(loss, has_aux=True), ((None, 0), 0, dims, 0), randomness="same")
    got = per_example((sample.parameters(), stacked(sample.inputs)), stacked(sample.others), buffers, stacked(weights))
    buffers = {name: x.expand(BATCH, *x.shape) if dims[name] is None else x for name, x in buffers.items()}
    assert_close((*got, buffers), copies(stacked(rows)))


def by_double_backward(function: Callable[[Any], list[Tensor]], primals: Any, tangents: Any) -> list[Tensor]:
    """A gradient is linear in its cotangents, so its own gradient by them is the tangent."""
    variables = tree_map(Tensor.requires_grad_, copies(primals))
    outputs = function(variables)
    cotangents = [torch.randn_like(y, requires_grad=True) for y in outputs]
    slope = inner_product(gradients(inner_product(outputs, cotangents), variables, create_graph=True), tangents)
    found = gradients(slope, cotangents)
    if not torch.isclose(inner_product(found, cotangents), slope, equal_nan=True):
        raise RuntimeError("the backward pass has cut the graph")
    return found


def by_differences(function: Callable[[Any], list[Tensor]], primals: Any, tangents: Any) -> list[Tensor]:
    steps = (DIFFERENCE_STEP, -DIFFERENCE_STEP)
    above, below = (function(tree_map(lambda x, t, step=step: x + step * t, primals, tangents)) for step in steps)
    return [(a - b) / (2 * DIFFERENCE_STEP) for a, b in zip(above, below, strict=True)]


def check_jvp(func: Any, sample: Sample) -> None:
    primals, others = (sample.parameters(), sample.inputs[0]), sample.others[0]
    tangents = tree_map(torch.randn_like, primals)

    def eager(variables: Any) -> list[Tensor]:
        return sample.eager(variables, others, sample.buffers())[0]

    try:
        want, tolerance = by_double_backward(eager, primals, tangents), TOLERANCE
    except RuntimeError:
        want, tolerance = by_differences(eager, primals, tangents), DIFFERENCE_TOLERANCE
    buffers, updated = sample.buffers(), sample.buffers()
    values, got = func.jvp(lambda *x: sample.run(func.functional_call, x, others, buffers)[0], primals, tangents)
    assert_close((values, buffers), (sample.eager(primals, others, updated)[0], updated))
    assert_close(got, want, tolerance)


def samples(info: ModuleInfo, seed: int, limit: int | None) -> Iterator[Sample]:
    """At most `limit` for each mode in which the module differs, chosen by `seed`."""
    for training in (True, False) if info.train_and_eval_differ else (True,):
        draws = []
        for row in range(BATCH):
            set_rng_seed(seed * BATCH + row)
            options = {"device": "cpu", "dtype": torch.float64, "requires_grad": True, "training": training}
            draws.append([each for each in info.module_inputs_func(info, **options) if each.forward_input])
        variants = list(zip(*draws, strict=True))
        for chosen in random.Random(f"{seed} {info.name}").sample(variants, len(variants))[:limit]:
            yield Sample(info, list(chosen), training)


def verdicts(func: Any, info: ModuleInfo, seed: int = 0, limit: int | None = None) -> Iterator[str]:
    """For each check of each sample, what went wrong, or an empty string."""
    for sample in samples(info, seed, limit):
        for check in (check_first_call,) * info.is_lazy + (check_vmap_grad, check_jvp):
            try:
                check(func, sample)
            except Exception as error:
                reason = " ".join(str(error).split())[:300]
                yield f"{sample.name}: {check.__name__}: {type(error).__name__}: {reason}"
            else:
                yield ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--impl", default="plait.torch", help="module, such as torch.func")
    parser.add_argument("--modules", nargs="+", choices=[info.name for info in module_db], metavar="nn.NAME")
    parser.add_argument("--samples", type=int, help="at most so many for each module and mode; by default all")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    func = importlib.import_module(options.impl)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)

    counts: Counter[bool] = Counter()
    chosen = [info for info in module_db if not options.modules or info.name in options.modules]
    for info in chosen:
        for problem in verdicts(func, info, options.seed, options.samples):
            counts[not problem] += 1
            if problem:
                print(problem, flush=True)
    print(f"{counts[True]}/{counts.total()} checks of {len(chosen)} modules pass")
    return 1 if counts[False] else 0


if __name__ == "__main__":
    sys.exit(main())
