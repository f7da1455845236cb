"""Ordinary PyTorch code inside the transforms."""

import collections
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import plait
import plait.torch as func

from .oracles import close, jacobian, loop


def test_a_first_call_imports_neither_dynamo_nor_the_decompositions():
    script = """
import sys, torch
before = set(sys.modules)
import plait.torch as func
net = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.ReLU(), torch.nn.LayerNorm(4), torch.nn.Dropout(0.1))
loss = lambda p, x, y: torch.nn.functional.cross_entropy(func.functional_call(net, p, x) + torch.tensor(1.0), y)
step = func.vmap(func.grad(loss), (None, 0, 0), randomness="different")
for f in (step, func.compile(step)):
    f(dict(net.named_parameters()), torch.ones(2, 3), torch.tensor([0, 1]))
print([name for name in set(sys.modules) - before if name.startswith(("torch._dynamo", "torch._decomp", "sympy"))])"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def with_views_and_writes(x):
    out = torch.tensor([1.0, 2.0, 3.0, 4.0])
    tail = out[1:]
    out.view(2, 2).T[0] += x[:2]
    F.relu(out, inplace=True)
    return tail * x


def with_a_strided_view(x):
    matrix = torch.outer(x, x).T.contiguous()
    matrix[1:].as_strided((3,), (4,), 0).sin_()
    return matrix + matrix.detach().as_strided((3,), (1,))


def with_changes_of_shape_in_place(x):
    y = x.clone().unsqueeze_(0)
    y.t_()
    return torch.cat([y, y]).squeeze_(1) * len(y)


@pytest.mark.parametrize(
    "function",
    [
        with_views_and_writes,
        with_a_strided_view,
        with_changes_of_shape_in_place,
        lambda x: 2 - x / 3 + 2**x + 1 / (x * x + 1),
        lambda x: x * torch.arange(3) / 7 + torch.ones(3, dtype=torch.long) / 3 + torch.eye(3)[0],
        lambda x: x.max(0).values + x.sort(descending=True)[0],
        lambda x: x.to("cpu", torch.float32).to(x).type(torch.float64).cpu().type_as(x) * 0 + x,
        lambda x: x[torch.tensor([2, 0])] + x[[1, 1]] + x[np.array([0, 1])] * torch.from_numpy(np.ones(2)),
        lambda x: torch.add(x, x, alpha=2, out=torch.empty(3)) if not x.requires_grad else 3 * x,
        lambda x: x * torch.tensor([x[0].detach(), x[1].detach(), 2.0]) + x.new_tensor([1, 2, 3]),
        lambda x: torch.view_as_real(torch.complex(x, x.flip(0)).conj() ** 2),
        lambda x: torch.einsum("i,j->ij", x, x).mT.flatten().unflatten(0, (3, 3)),
        lambda x: torch.special.entr(x * x) + torch.special.ndtr(x),
        lambda x: torch.distributions.Normal(x, 2.0).log_prob(torch.ones(3)),
    ],
)
def test_values_and_jacobians_match_autograd(function, finish):
    xs = torch.randn(2, 3)
    close(finish(func.vmap(function))(xs), loop(function, xs))
    close(finish(func.vmap(func.jacrev(function)))(xs), loop(lambda x: jacobian(function, x), xs))


def test_strided_and_lazily_conjugated_inputs():
    z = torch.randn(4, 6, dtype=torch.complex128)
    for x in (z.conj(), z.conj().imag, z.real.T[::2], z[0].real.expand(2, 6)):
        close(func.vmap(lambda row: row * 2)(x), x * 2)


def test_values_can_be_read_under_grad():
    def f(x):
        assert x.tolist() == [1.0, -2.0] and f"{x[0]:.1f}" == "1.0" and "-2" in repr(x)
        return (
            (x[x > 0].sum() if x.sum() < 0 else x.sum()) * float(x[1]) * x.detach().numpy()[0] * len(x.long().unique())
        )

    close(func.grad(f)(torch.tensor([1.0, -2.0])), torch.tensor([-4.0, 0.0]))


def test_a_branch_on_an_example_is_an_error():
    with pytest.raises(plait.TraceError, match="where"):
        func.vmap(lambda x: x if x > 0 else -x)(torch.randn(2))


def test_writes_reach_arguments_and_captured_tensors_once():
    total, x = torch.zeros(()), torch.ones(2, 3)

    def f(row):
        total.add_(1)
        return row.mul_(2).sum()

    for transformed in (func.vmap(f), compiled := func.compile(func.vmap(f)), compiled):
        version = x._version
        transformed(x)
        assert x._version > version
    close((total, x), (torch.tensor(3.0), torch.full((2, 3), 8.0)))


def test_a_tensor_that_escapes_keeps_its_value():
    x, kept = torch.randn(3), []
    func.grad(lambda t: kept.append(t.sin()) or t.sum())(x)
    close(kept[0] + 1, x.sin() + 1)
    assert kept[0].tolist() == pytest.approx(x.sin().tolist())
    close(func.grad(lambda t: t @ kept[0])(x), x.sin())


def test_registered_pytree_nodes_are_trees():
    xs = torch.randn(2, 3)
    result = func.vmap(lambda queue: (queue[0].max(0), None))(collections.deque([xs]))
    assert isinstance(result[0], torch.return_types.max) and result[1] is None
    close(result[0].values, xs.amax(1))


def test_an_error_leaves_pytorch_as_it_was():
    with pytest.raises(RuntimeError, match="add"):
        func.grad(lambda x: x + torch.ones(4))(torch.ones(3))
    assert type(torch.ones(1, requires_grad=True).sin()) is torch.Tensor
    assert torch.ones(1, requires_grad=True).sin().grad_fn is not None


def test_tensors_that_plait_cannot_read_are_rejected():
    for x in (torch.ones(2).to_sparse(), torch.ones(2, dtype=torch.uint32)):
        with pytest.raises(TypeError):
            func.vmap(torch.clone)(x)


@torch.library.custom_op("plait_tests::cube", mutates_args=())
def cube(x: torch.Tensor, scale: float) -> torch.Tensor:
    return torch.from_numpy(scale * x.detach().numpy() ** 3)


cube.register_autograd(
    lambda ctx, g: (3 * ctx.scale * ctx.x**2 * g, None),
    setup_context=lambda ctx, inputs, output: vars(ctx).update(x=inputs[0], scale=inputs[1]),
)


def test_an_unknown_operator_runs_in_pytorch_and_warns_once():
    xs, f = torch.randn(2, 3), lambda x: cube(x.sin(), 2.0).sum()
    with pytest.warns(UserWarning, match="plait_tests.cube") as caught:
        close(func.vmap(f)(xs), loop(f, xs))
        close(func.compile(func.vmap(func.grad(f)))(xs), loop(lambda x: jacobian(f, x), xs))
        close(func.hessian(f)(xs[0]), torch.autograd.functional.hessian(f, xs[0]))
    assert len(caught) == 1


def test_torch_func_can_run_inside(finish):
    xs, f = torch.randn(2, 3), lambda x: (x.sin() * x.sum()).sum()
    inside = lambda x: (torch.func.grad(f)(x) * torch.vmap(torch.cos)(x) + torch.func.jacfwd(f)(x)).square().sum()
    close(finish(func.vmap(func.grad(inside)))(xs), loop(lambda x: jacobian(inside, x), xs))


def test_modules_can_be_made_and_profiled_inside():
    def f(x):
        with torch.profiler.record_function("layer"):
            return torch.nn.Linear(3, 1)(x).sum()

    x = torch.randn(3)
    close(torch.manual_seed(1) and func.grad(f)(x), torch.manual_seed(1) and jacobian(f, x))


@pytest.mark.parametrize(
    ("pattern", "lengths"),
    [("b (h p) w -> b h (w p)", {"p": 2}), ("b ... -> (...) 1 b", {}), ("... w -> () w ...", {"w": 3})],
)
def test_rearrange(pattern, lengths):
    x = torch.randn(2, 4, 3)
    close(func.rearrange(x, pattern, **lengths), torch.func.rearrange(x, pattern, **lengths))
    for wrong in ("a b -> b a", "a b c -> a b", "a (b c -> a b c", "a (b c) d -> a b c d"):
        with pytest.raises(ValueError, match="rearrange"):
            func.rearrange(x, wrong)


def test_only_the_thread_that_cannot_read_values_is_compiling():
    seen = []

    def f(x):
        seen.append(torch.compiler.is_compiling())
        with ThreadPoolExecutor(1) as other:
            seen.append(other.submit(torch.compiler.is_compiling).result())
        return x.sum()

    for transform in (func.vmap, func.compile, func.grad):
        transform(f)(torch.ones(2))
    assert seen == [True, False, True, False, False, False] and torch.compiler.is_compiling() is False


def test_pytorchs_compilers_still_know_when_they_compile():
    f = lambda x: x + 1 if torch.compiler.is_compiling() else x
    assert torch.compile(f, backend="eager", fullgraph=True)(torch.zeros(())) == 1


@pytest.mark.filterwarnings("ignore:Dynamo")
def test_torch_compile_breaks_its_graph_around_a_transform(finish):
    gradient = finish(func.grad(lambda x: x.sin().sum()))
    outer = torch.compile(lambda x: gradient(2 * x) + func.vjp(torch.sin, x)[1](x)[0], backend="eager")
    for x in (torch.randn(3), torch.randn(3, requires_grad=True)):
        torch.testing.assert_close(outer(x), (2 * x).cos() + x * x.cos())
