"""PyTorch's autograd features, inside the transforms and around them."""

import copy

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import plait
import plait.torch as func

from .oracles import close, hessian, jacobian, loop, network, parameter_gradients


def with_no_grad(x):
    with torch.no_grad():
        frozen, view = x.exp(), x[:]
        with torch.enable_grad():
            live = x.sin()
    return (x * (frozen + view.detach() + x.data.cos()) + live).sum()


def with_a_write_under_no_grad(x):
    y = x * x
    with torch.no_grad():
        y.clamp_(max=0.5)
    y.data.mul_(3)
    return y.sin().sum()


def with_an_assignment_to_data(x):
    y = x * 2
    y.data = y.data.round()
    return y.square().sum()


def with_inference_mode(x):
    with torch.inference_mode():
        frozen = x.exp()
    return (x + frozen).square().sum()


def with_tensor_hooks(x):
    y = x.sin()
    early = y.square().sum()
    y.register_hook(lambda g: g.clamp(-1, 1))
    y.register_hook(lambda g: None)
    y.register_hook(lambda g: 5 * g).remove()
    y.register_hook(lambda g: g + 1)
    return early + 3 * y.sum()


def with_a_gradient_penalty(x):
    hidden = x.sin()
    (by_x, by_hidden) = torch.autograd.grad(hidden.square().sum(), (x, hidden), create_graph=True)
    (constant,) = torch.autograd.grad(hidden, x, torch.ones(3), retain_graph=True)
    return (by_x.square() + by_hidden * constant).sum()


def with_a_leaf_of_its_own(x):
    point, unused = torch.ones(3, requires_grad=True), torch.zeros(1).requires_grad_()
    slope, none = torch.autograd.grad((point * x).tanh().sum(), (point, unused), create_graph=True, allow_unused=True)
    assert none is None and point.requires_grad and slope.requires_grad and not slope.detach().requires_grad
    return slope.square().sum()


def with_checkpoints(x):
    inner = checkpoint(lambda t: t.sin() * x, x, use_reentrant=False)
    return checkpoint(torch.tanh, inner, use_reentrant=False).sum()


@pytest.mark.parametrize(
    "function",
    [
        with_no_grad,
        with_a_write_under_no_grad,
        with_an_assignment_to_data,
        with_inference_mode,
        with_tensor_hooks,
        with_a_gradient_penalty,
        with_a_leaf_of_its_own,
        with_checkpoints,
    ],
)
def test_gradients_match_autograd_with_vmap_on_either_side(function, finish):
    xs = torch.randn(2, 3)
    expected = loop(lambda x: jacobian(function, x), xs)
    close(finish(func.vmap(func.grad(function)))(xs), expected)
    close(finish(func.grad(lambda batch: func.vmap(function)(batch).sum()))(xs), expected)


def test_no_grad_stops_reverse_mode_only():
    x, f = torch.tensor(0.3), lambda t: t + torch.no_grad()(torch.exp)(t)
    close((func.jacrev(f)(x), func.jacfwd(f)(x)), (torch.tensor(1.0), 1 + x.exp()))


def test_grad_works_under_no_grad_and_is_a_constant_there():
    x = torch.tensor(2.0, requires_grad=True)
    with torch.no_grad():
        slope = func.grad(lambda t: t**3)(x)
    assert (slope.item(), slope.requires_grad) == (12, False)
    assert func.grad(lambda t: t * torch.no_grad()(func.grad(lambda u: u**3))(t))(x).item() == 12


def test_module_hooks(finish):
    net, xs = network(), torch.randn(2, 3)
    net[0].register_forward_pre_hook(lambda module, args: (3 * args[0],))
    net[1].register_full_backward_hook(lambda module, inputs, outputs: (inputs[0] + outputs[0].abs(),))
    net[2].register_full_backward_pre_hook(lambda module, outputs: (2 * outputs[0],))
    f = lambda x: net(x).square().sum()
    expected = loop(lambda x: jacobian(f, x), xs)
    close(finish(func.vmap(func.grad(f)))(xs), expected)
    with pytest.raises(plait.TraceError):
        finish(func.grad(lambda batch: func.vmap(f)(batch).sum()))(xs)


def test_a_module_hook_on_the_inputs_alone_with_vmap_inside(finish):
    activation, xs = torch.nn.Tanh(), torch.randn(2, 3)
    activation.register_full_backward_hook(lambda module, inputs, outputs: (inputs[0] / inputs[0].norm(),))
    f = lambda x: activation(x).square().sum()
    close(finish(func.grad(lambda batch: func.vmap(f)(batch).sum()))(xs), loop(lambda x: jacobian(f, x), xs))


def test_a_hook_can_keep_the_gradient():
    x, kept = torch.randn(3), []

    def f(t):
        hidden = t.sin()
        hidden.register_hook(kept.append)
        return hidden.square().sum()

    func.grad(f)(x)
    close([gradient + 0 for gradient in kept], [2 * x.sin()])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sum().backward(),
        lambda x: x.sin().retain_grad(),
        lambda x: x.sin().grad_fn.register_hook(print),
    ],
)
def test_what_cannot_be_honoured_is_an_error(function):
    with pytest.raises(plait.Error):
        func.grad(function)(torch.ones(2))


def test_backward_reaches_arguments_and_captured_parameters_at_every_step(finish):
    net = network(2)
    twin, xs = copy.deepcopy(net), torch.randn(3, 2, requires_grad=True)
    hessians = finish(func.vmap(func.hessian(lambda x: net(x)[0])))
    for _ in range(2):
        expected = loop(lambda x: hessian(lambda p: twin(p)[0], x, create_graph=True), xs).square().sum()
        ours = hessians(xs).square().sum()
        close(torch.autograd.grad(ours, xs, retain_graph=True), torch.autograd.grad(expected, xs, retain_graph=True))
        gradients = parameter_gradients(twin, expected)
        close(parameter_gradients(net, ours), gradients)
        with torch.no_grad():
            for name, gradient in gradients.items():
                net.get_parameter(name).sub_(gradient)
                twin.get_parameter(name).sub_(gradient)


def test_results_pass_pytorchs_checks_of_every_order_and_mode(finish):
    f = finish(func.vmap(func.grad(lambda x, w: (w @ x).sin().sum()), (0, None)))
    arguments = torch.randn(2, 2, requires_grad=True), torch.randn(1, 2, requires_grad=True)
    assert torch.autograd.gradcheck(f, arguments, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(f, arguments)


def test_the_functions_that_vjp_and_linearize_return_are_differentiable():
    def products(x, w, v):
        f = lambda t: (t * w).sin()
        (y, pull_back), (_, push_forward) = func.vjp(f, x), func.linearize(f, x)
        return y, pull_back(v)[0], push_forward(v)

    assert torch.autograd.gradcheck(products, [torch.randn(2, requires_grad=True) for _ in range(3)])


def test_the_function_that_vjp_returns_ignores_later_writes():
    x, scale = torch.ones(2), torch.full((), 3.0)
    _, pull_back = func.vjp(lambda t: t.sin() * scale, x)
    x.zero_(), scale.zero_()
    close(pull_back(torch.ones(2))[0], 3 * torch.ones(2).cos())


def test_only_results_that_have_a_gradient_require_one(finish):
    x, w = torch.randn(2, 3), torch.randn(3, requires_grad=True)
    results = finish(func.vmap(lambda t: (t * w, (t * w).detach(), t.sin(), (t * w).argmax())))(x)
    assert [result.requires_grad for result in results] == [True, False, False, False]


def test_backward_uses_the_draws_of_its_own_call(finish):
    x = torch.ones(2, 32, requires_grad=True)
    f = finish(func.vmap(lambda t: torch.dropout(t, 0.5, True), randomness="different"))
    for y in [f(x), f(x)]:
        close(torch.autograd.grad(y.sum(), x)[0], y)


def test_backward_uses_state_as_the_call_found_it(finish):
    count, x = torch.ones(()), torch.ones(2, requires_grad=True)
    f = finish(func.vmap(lambda t: t * count.add_(1).clone()))
    first, second = f(x), f(x)
    close([torch.autograd.grad(y.sum(), x)[0] for y in (first, second)], [first, second])


def test_a_change_between_the_call_and_backward_is_an_error(finish):
    scale, x = torch.ones(()), torch.ones(2, requires_grad=True)
    y = finish(func.vmap(lambda t: t * scale))(x)
    scale.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_write_into_an_argument_is_part_of_its_history(finish):
    x = torch.randn(2, 3, requires_grad=True)
    y = x * 2
    finish(func.vmap(lambda row: row.mul_(row.sum()).sum()))(y)
    expected = jacobian(lambda t: (2 * t * (2 * t).sum(1, keepdim=True)).sum(), x)
    close(torch.autograd.grad(y.sum(), x)[0], expected)


def test_dual_tensors_carry_their_tangents(finish):
    x, v = torch.randn(3), torch.randn(3)
    f = finish(func.vmap(func.grad(torch.sin)))
    f(x)
    with forward_ad.dual_level():
        close(forward_ad.unpack_dual(f(forward_ad.make_dual(x, v))).tangent, -x.sin() * v)


def test_a_parameter_that_the_loss_does_not_use_gets_no_gradient(finish):
    student, teacher, spare = network(), network(), network()
    outputs = finish(func.vmap(lambda x: (student(x) - torch.no_grad()(teacher)(x) + teacher(x).detach(), spare(x))))
    outputs(torch.randn(2, 3))[0].sum().backward()
    assert [net[0].weight.grad is None for net in (student, teacher, spare)] == [False, True, True]


def halving():
    return torch.autograd.graph.saved_tensors_hooks(lambda x: x.detach().half(), lambda x: x.double())


def sine_with_hooks(x):
    with halving():
        return x.sin().sum()


@pytest.mark.parametrize("library", [torch.func, func])
@pytest.mark.parametrize("transform", ["grad", "grad_and_value", "jacrev", "hessian", "vjp"])
def test_reverse_mode_refuses_hooks_on_saved_tensors(library, transform):
    x = torch.randn(3)
    apply = lambda f: library.vjp(f, x) if transform == "vjp" else getattr(library, transform)(f)(x)
    with pytest.raises(RuntimeError, match=r"saved.tensors?.hooks"):
        apply(sine_with_hooks)
    with halving(), pytest.raises(RuntimeError, match=r"saved.tensors?.hooks"):
        apply(torch.sum)


def test_a_compiled_gradient_notices_hooks_on_saved_tensors():
    compiled, x = func.compile(func.grad(lambda x: x.sin().sum())), torch.randn(3)
    compiled(x)
    with halving(), pytest.raises(NotImplementedError, match="saved_tensors_hooks"):
        compiled(x)
    close(compiled(x), x.cos())


def test_hooks_on_saved_tensors_matter_only_to_a_backward_pass(finish):
    xs = torch.randn(2, 3)
    close(finish(func.vmap(sine_with_hooks))(xs), xs.sin().sum(1))
    with pytest.raises(NotImplementedError, match="saved_tensors_hooks"):
        finish(func.vmap(sine_with_hooks))(xs.requires_grad_())


def test_a_gradient_may_be_taken_inside_pytorchs_checkpoint():
    x = torch.randn(3, requires_grad=True)
    torch.utils.checkpoint.checkpoint(func.grad(lambda x: x.sin().sum()), x, use_reentrant=False).sum().backward()
    close(x.grad, -x.sin())


@pytest.mark.parametrize("count", [lambda x: (x > 0).sum(), lambda x: x.argmax(), lambda x: x.sum() > 0])
def test_the_gradient_of_an_integer_is_zero(count, finish):
    x = torch.randn(3)
    close(finish(func.grad_and_value(count))(x), (torch.zeros(3), count(x)))
