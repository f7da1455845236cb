"""What models are made of, besides single layers: per-example gradients against a loop of backward passes."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import distributions as D
from torch import nn
from torch.ao import quantization
from torch.nn.utils import parametrizations, prune, rnn
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint, checkpoint_sequential

import plait.torch as func

from .oracles import close, detached_parameters, jacobian, loop, network, parameter_gradients


class Using(nn.Module):
    """`use(module, *inputs)`."""

    def __init__(self, module, use):
        super().__init__()
        self.module, self.use = module, use

    def forward(self, *inputs):
        return self.use(self.module, *inputs)


def randn(*shape):
    return lambda: (torch.randn(2, *shape),)


def padded(*shape):
    return lambda: (torch.randn(2, *shape), torch.tensor([[[False, False, True]], [[False, True, True]]]))


def ids(*shape):
    return lambda: (torch.randint(5, (2, *shape)),)


def packed(lstm, x):
    out, state = lstm(rnn.pack_padded_sequence(x, [2, 3], batch_first=True, enforce_sorted=False))
    return rnn.pad_packed_sequence(out)[0], state


def tied():
    table, head = nn.Embedding(5, 3, padding_idx=0), nn.Linear(3, 5)
    head.weight = table.weight
    return nn.Sequential(table, nn.Tanh(), head)


def hooked():
    net = network()
    net[0].register_forward_pre_hook(lambda module, args, kwargs: ((args[0].sin(),), kwargs), with_kwargs=True)
    net[1].register_full_backward_hook(lambda module, inputs, outputs: (inputs[0].clamp(-0.1, 0.1),))
    net[2].register_forward_hook(lambda module, args, out: out * module.bias)
    return net


def encoder(**options):
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 4, 0.0, batch_first=True, **options), 1)


def image_network():
    return nn.Sequential(nn.Conv2d(2, 4, 2, groups=2), nn.InstanceNorm2d(4, affine=True), nn.ReLU(True), nn.Flatten())


MODELS = {
    "stacked rnn": (lambda: nn.RNN(2, 2, 2, "relu", bidirectional=True), randn(3, 2)),
    "gru with a state": (lambda: Using(nn.GRU(2, 2, 2), lambda gru, x: gru(x, x[:2])), randn(3, 2)),
    "packed lstm": (lambda: Using(nn.LSTM(2, 3, proj_size=2, bidirectional=True), packed), randn(2, 3, 2)),
    "attention with weights": (
        lambda: Using(
            nn.MultiheadAttention(4, 2, add_bias_kv=True, add_zero_attn=True, batch_first=True),
            lambda attention, x, mask: attention(x, x, x, mask),
        ),
        padded(1, 3, 4),
    ),
    "encoder with padding": (lambda: Using(encoder().eval(), lambda net, x, mask: net(x, None, mask)), padded(1, 3, 4)),
    "encoder with a mask for each example": (
        lambda: Using(encoder(activation="gelu"), lambda net, x: net(x, x[0, :, :3])),
        randn(1, 3, 4),
    ),
    "bags with offsets": (
        lambda: Using(nn.EmbeddingBag(5, 2, mode="max", padding_idx=1), lambda bag, x, at: bag(x, at)),
        lambda: (torch.randint(5, (2, 6)), torch.tensor([[0, 2, 2], [0, 1, 5]])),
    ),
    "weighted bags": (
        lambda: Using(nn.EmbeddingBag(5, 2, mode="sum"), lambda bag, x: bag(x, per_sample_weights=x.sin())),
        ids(2, 3),
    ),
    "embedding scaled by frequency": (lambda: nn.Embedding(5, 2, scale_grad_by_freq=True), ids(8)),
    "tied weights": (tied, ids(4)),
    "orthogonal": (lambda: parametrizations.orthogonal(nn.Linear(3, 3)), randn(3)),
    "householder": (lambda: parametrizations.orthogonal(nn.Linear(3, 2)), randn(3)),
    "spectral norm": (lambda: parametrizations.spectral_norm(nn.Linear(3, 2)).eval(), randn(3)),
    "pruned": (lambda: prune.l1_unstructured(nn.Linear(3, 2), "weight", 0.5), randn(3)),
    "hooks": (hooked, randn(3)),
    "checkpoints": (
        lambda: Using(network(), lambda net, x: checkpoint_sequential(net, 2, x, use_reentrant=False)),
        randn(3),
    ),
    "channels last": (
        lambda: Using(image_network(), lambda net, x: net(x.contiguous(memory_format=torch.channels_last))),
        randn(1, 2, 3, 3),
    ),
    "strided input": (image_network, lambda: (torch.randn(6, 3, 2, 1, 2).permute(4, 3, 2, 1, 0)[..., ::2],)),
    "adaptive softmax": (
        lambda: Using(nn.AdaptiveLogSoftmaxWithLoss(4, 5, [2], 2.0), nn.AdaptiveLogSoftmaxWithLoss.log_prob),
        randn(2, 4),
    ),
    "resampling": (
        lambda: nn.Sequential(nn.Conv2d(1, 4, 1), nn.PixelShuffle(2), nn.Upsample(5, mode="bicubic"), nn.Unfold(2)),
        randn(1, 1, 2, 2),
    ),
}


def head(outputs):
    return sum(output.sin().sum() for output in tree_leaves(outputs))


def per_example_gradients(module, **options):
    return func.vmap(func.grad(lambda p, inputs: head(func.functional_call(module, p, inputs))), (None, 0), **options)


@pytest.mark.parametrize("name", MODELS)
def test_per_example_gradients_equal_a_loop(name, finish):
    module, batch = (make() for make in MODELS[name])
    want = loop(lambda *inputs: parameter_gradients(module, head(module(*inputs))), *batch)
    close(finish(per_example_gradients(module))(detached_parameters(module), batch), want)
    close(loop(lambda *inputs: parameter_gradients(module, head(module(*inputs))), *batch), want)


def normalized():
    return nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Tanh())


def observed(make):
    return lambda: nn.Sequential(
        nn.Linear(3, 3), Using(make().float(), lambda observer, x: observer(x.float()).double())
    )


STATEFUL = {
    "spectral norm": lambda: parametrizations.spectral_norm(nn.Linear(3, 2)),
    "spectral norm by a hook": lambda: nn.utils.spectral_norm(nn.Linear(3, 2)),
    "instance norm": lambda: nn.InstanceNorm1d(4, affine=True, track_running_stats=True),
    "observer": observed(quantization.default_fake_quant),
    "observer for each channel": observed(quantization.default_per_channel_weight_fake_quant),
    "fused observer for each channel": observed(quantization.default_fused_per_channel_wt_fake_quant),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", STATEFUL)
def test_a_module_updates_its_state_as_it_would_outside(name):
    module, twin = (torch.manual_seed(0) and STATEFUL[name]() for _ in range(2))
    for x in torch.randn(2, 4, 3):
        close(func.grad(lambda t: head(module(t)))(x), jacobian(lambda t: head(twin(t)), x), rtol=1e-5, atol=1e-6)
        close(module.state_dict(), twin.state_dict(), rtol=1e-5, atol=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_a_compiled_observer_starts_only_once():
    module, twin = (torch.manual_seed(0) and STATEFUL["fused observer for each channel"]() for _ in range(2))
    compiled = func.compile(module)
    for x in torch.randn(3, 4, 3):
        close((compiled(x), module.state_dict()), (twin(x), twin.state_dict()), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "wrap",
    [
        func.checkpoint,
        lambda net: lambda x: checkpoint(net, x, use_reentrant=False),
        lambda net: lambda x: checkpoint(net, x, use_reentrant=True),
    ],
)
def test_batch_norm_trains_under_a_checkpoint(wrap, finish):
    net, x = normalized(), torch.randn(4, 3)
    twin, gradient = copy.deepcopy(net), finish(func.grad(lambda t: head(wrap(net)(t)) * net[1].running_var.sum()))
    for _ in range(2):
        close(gradient(x), jacobian(lambda t: head(twin(t)) * twin[1].running_var.sum(), x))
        close(net.state_dict(), twin.state_dict())


def test_derivatives_follow_a_write_out_of_a_checkpoint(finish):
    def f(x, wrap):
        total = x * 2
        return (wrap(lambda t: total[1:].mul_(t[:2]).sin())(x).sum() + total).square().sum()

    xs = torch.randn(2, 3)
    want = loop(lambda x: jacobian(lambda t: f(t, lambda g: g), x), xs)
    close(finish(func.vmap(func.grad(lambda x: f(x, func.checkpoint))))(xs), want)


def test_an_ensemble_trains_each_members_statistics(finish):
    models, x = [normalized() for _ in range(2)], torch.randn(4, 3)
    parameters, buffers = func.stack_module_state(models)
    got = finish(func.vmap(func.grad(lambda p, b: head(func.functional_call(models[0], (p, b), x)))))(
        parameters, buffers
    )
    close(got, loop(lambda model: parameter_gradients(model, head(model(x))), models))
    close(buffers, func.stack_module_state(models)[1])


def test_lazy_modules_are_initialised_once_as_they_would_be_outside(finish):
    make = lambda: nn.Sequential(nn.LazyConv1d(2, 2), nn.LazyBatchNorm1d().eval(), nn.Flatten(), nn.LazyLinear(1))
    net, twin, xs = make(), make(), torch.randn(2, 1, 3, 4)
    want = torch.manual_seed(1) and loop(lambda x: jacobian(lambda t: head(twin(t)), x), xs)
    gradients = finish(func.vmap(func.grad(lambda x: head(net(x)))))
    close([torch.manual_seed(1) and gradients(xs), gradients(xs)], [want, want])
    close(net.state_dict(), twin.state_dict())
    net[3].register_forward_pre_hook(lambda module, args: 0 * args[0])
    assert not gradients(xs).any()


@pytest.mark.parametrize("where", ["outside", "inside"])
def test_gradients_under_autocast(where, finish):
    net = nn.Sequential(nn.Conv1d(1, 2, 2), nn.LayerNorm(3), nn.GELU(), nn.Linear(3, 3)).float()
    xs, ys = torch.randn(2, 1, 4).float(), torch.tensor([[0, 1], [2, 1]])
    loss = torch.autocast("cpu", enabled=True)(lambda call, x, y: F.cross_entropy(call(x), y))
    want = loop(lambda x, y: parameter_gradients(net, loss(net, x, y)), xs, ys)
    inner = loss if where == "inside" else loss.__wrapped__
    f = func.vmap(func.grad(lambda p, x, y: inner(lambda t: func.functional_call(net, p, t), x, y)), (None, 0, 0))
    with torch.autocast("cpu", enabled=where == "outside"):
        close(finish(f)(detached_parameters(net), xs, ys), want, rtol=0.05, atol=0.05)


def test_autocast_leaves_nothing_of_a_transform_in_its_cache(finish):
    layer, x = nn.Linear(3, 2).float(), torch.randn(4, 3).float()
    with torch.autocast("cpu"):
        outputs = [finish(func.vmap(layer))(x), layer(x), finish(func.vmap(layer))(x)]
    gradients = [parameter_gradients(layer, y.sum()) for y in outputs]
    close(gradients, [gradients[1]] * 3, rtol=0.05, atol=0.05)


def test_transforms_work_in_inference_mode(finish):
    net, xs = normalized().eval(), torch.randn(2, 1, 3)
    want = loop(net, xs), loop(lambda x: jacobian(net, x), xs)
    with torch.inference_mode():
        got = finish(func.vmap(lambda x: (net(x), func.jacfwd(net)(x))))(xs.clone())
    close(got, want)
    assert not got[0].requires_grad


DISTRIBUTIONS = {
    "beta": lambda x: D.Beta(x.exp(), 2.0),
    "binomial": lambda x: D.Binomial(4, logits=x),
    "categorical": lambda x: D.Categorical(logits=x),
    "dirichlet": lambda x: D.Dirichlet(x.exp()),
    "gamma": lambda x: D.Independent(D.Gamma(x.exp(), 2.0), 1),
    "mixture": lambda x: D.MixtureSameFamily(D.Categorical(logits=x), D.Laplace(x, 1.0)),
    "multinomial": lambda x: D.Multinomial(3, logits=x),
    "multivariate normal": lambda x: D.MultivariateNormal(x, x.outer(x) + torch.eye(3)),
    "low rank normal": lambda x: D.LowRankMultivariateNormal(x, x[:, None], x.exp()),
    "negative binomial": lambda x: D.NegativeBinomial(3, logits=x),
    "geometric": lambda x: D.Geometric(x.sigmoid()),
    "poisson": lambda x: D.Poisson(x.exp()),
    "student": lambda x: D.StudentT(x.exp() + 1, x),
    "squashed normal": lambda x: D.TransformedDistribution(D.Normal(x, 0.5), [D.TanhTransform()]),
    "von mises": lambda x: D.VonMises(x, x.exp()),
    "wishart": lambda x: D.Wishart(4.0, x.outer(x) + torch.eye(3)),
}


@pytest.mark.filterwarnings("ignore:Singular sample")
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_scores_of_a_distribution(name):
    make, xs = DISTRIBUTIONS[name], torch.randn(2, 3)
    draws = loop(lambda x: make(x).sample(), xs)
    f = lambda x, draw: make(x).log_prob(draw).sum()
    close(func.vmap(func.grad(f))(xs, draws), loop(lambda x, draw: jacobian(lambda t: f(t, draw), x), xs, draws))


@pytest.mark.filterwarnings("ignore:plait.torch runs")
@pytest.mark.parametrize("name", ["beta", "gamma", "multivariate normal", "student"])
def test_reparameterized_gradients_are_unbiased(name):
    make, x = DISTRIBUTIONS[name], torch.tensor([0.5, 1.0, 1.5])
    slopes = func.vmap(func.grad(lambda t: make(t).rsample().sum()), randomness="different")(x.expand(400, 3))
    error = slopes.mean(0) - jacobian(lambda t: make(t).mean.sum(), x)
    assert (error.abs() < 5 * slopes.std(0) / 20).all()


def test_a_divergence_between_distributions(finish):
    make, xs = DISTRIBUTIONS["multivariate normal"], torch.randn(2, 3)
    f = lambda x: (
        D.kl_divergence(make(x), make(x.flip(0))) + D.kl_divergence(*map(DISTRIBUTIONS["categorical"], (x, -x)))
    )
    close(finish(func.vmap(func.grad(f)))(xs), loop(lambda x: jacobian(f, x), xs))
