"""Per-example gradients of torch.nn's layers, and of what models are made of, against a loop of backward passes."""

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune, rnn
from torch.utils.checkpoint import checkpoint_sequential

import plait.torch as func

from .models import Using, head
from .oracles import close, detached_parameters, loop, network, parameter_gradients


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


def encoder(depth=1, **options):
    layer = nn.TransformerEncoderLayer(4, 2, 4, 0.0, batch_first=True, **options)
    return nn.TransformerEncoder(layer, depth, enable_nested_tensor=not options)


def image_network():
    return nn.Sequential(nn.Conv2d(2, 4, 2, groups=2), nn.InstanceNorm2d(4, affine=True), nn.ReLU(True), nn.Flatten())


def vision_block():
    return nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1, padding_mode="reflect"),
        nn.GroupNorm(2, 4),
        nn.PReLU(4),
        nn.MaxPool2d(3, 2, 1),
        nn.ConvTranspose2d(4, 4, 2, stride=2, groups=2),
        nn.InstanceNorm2d(4, affine=True),
        nn.Upsample(scale_factor=1.5, mode="bilinear"),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
        nn.Linear(16, 3),
    )


CAUSAL = nn.Transformer.generate_square_subsequent_mask(4, dtype=torch.float64)
# For each, how to make the module and a batch of two examples of its inputs.
LAYERS = {
    "attention": (
        lambda: Using(
            nn.MultiheadAttention(4, 2, batch_first=True), lambda attention, x, mask: attention(x, x, x, mask)
        ),
        padded(1, 3, 4),
    ),
    "cross attention": (
        lambda: nn.MultiheadAttention(4, 2, kdim=3, vdim=2, add_bias_kv=True),
        lambda: (torch.randn(2, 3, 4), torch.randn(2, 5, 3), torch.randn(2, 5, 2)),
    ),
    "encoder with padding": (lambda: Using(encoder(2), lambda net, x, mask: net(x, None, mask)), padded(1, 3, 4)),
    "causal encoder": (
        lambda: Using(encoder(2, norm_first=True, activation="gelu"), lambda net, x: net(x, CAUSAL)),
        randn(1, 4, 4),
    ),
    "decoder": (
        lambda: nn.TransformerDecoderLayer(4, 2, 6, dropout=0.0),
        lambda: (torch.randn(2, 3, 4), torch.randn(2, 2, 4)),
    ),
    "gru": (lambda: nn.GRU(3, 2, bidirectional=True, batch_first=True), randn(2, 4, 3)),
    "lstm": (lambda: nn.LSTM(3, 4, 2, bidirectional=True, proj_size=2), randn(3, 3)),
    "lstm cell": (lambda: nn.LSTMCell(3, 2), randn(3)),
    "gru cell": (lambda: nn.GRUCell(3, 2), randn(2, 3)),
    "embedding": (lambda: nn.Sequential(nn.Embedding(5, 3, padding_idx=0), nn.RMSNorm(3)), ids(5)),
    "bags": (lambda: nn.EmbeddingBag(5, 3, padding_idx=1), ids(2, 3)),
    "vision": (vision_block, randn(1, 2, 6, 6)),
    "weight norm": (lambda: parametrizations.weight_norm(nn.Conv1d(2, 3, 2)), randn(2, 4)),
}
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


def check(module, batch, finish):
    expected = lambda: loop(lambda *inputs: parameter_gradients(module, head(module(*inputs))), *batch)
    before = expected()
    gradients = func.vmap(func.grad(lambda p, inputs: head(func.functional_call(module, p, inputs))), (None, 0))
    close(finish(gradients)(detached_parameters(module), batch), before)
    close(expected(), before)  # The module is as it was.


@pytest.mark.parametrize("training", [True, False], ids=["train", "eval"])
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_in_either_mode(name, training, finish):
    module, batch = (make() for make in LAYERS[name])
    check(module.train(training), batch, finish)


@pytest.mark.parametrize("name", MODELS)
def test_a_model(name, finish):
    check(*(make() for make in MODELS[name]), finish)
