"""Per-example gradients of torch.nn's modules equal a loop of backward passes."""

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations
from torch.utils._pytree import tree_leaves

import plait.torch as func

BATCH = 3


def floats(*shape):
    return lambda: torch.randn(BATCH, *shape, dtype=torch.float64)


def tokens(*shape):
    return lambda: torch.randint(7, (BATCH, *shape))


def padding_mask():
    return torch.arange(4) >= torch.randint(1, 5, (BATCH, 1, 1))


def encoder(**options):
    layer = nn.TransformerEncoderLayer(4, 2, 6, dropout=0.0, batch_first=True, **options)
    return nn.TransformerEncoder(layer, 2, enable_nested_tensor=not options)


class Calling(nn.Module):
    """`call(module, *inputs)`."""

    def __init__(self, module, call):
        super().__init__()
        self.module, self.call = module, call

    def forward(self, *inputs):
        return self.call(self.module, *inputs)


def self_attention(module, x, mask):
    return module(x, x, x, key_padding_mask=mask)


def packed(module, x):
    return module(nn.utils.rnn.pack_padded_sequence(x, [4, 2]))[0].data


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
CASES = {
    "attention": (
        lambda: Calling(nn.MultiheadAttention(4, 2, batch_first=True), self_attention),
        floats(1, 4, 4),
        padding_mask,
    ),
    "cross attention": (
        lambda: nn.MultiheadAttention(4, 2, kdim=3, vdim=2, add_bias_kv=True),
        *(floats(3, 4), floats(5, 3), floats(5, 2)),
    ),
    "encoder": (
        lambda: Calling(encoder(), lambda m, x, mask: m(x, src_key_padding_mask=mask)),
        floats(1, 4, 4),
        padding_mask,
    ),
    "causal encoder": (
        lambda: Calling(encoder(norm_first=True, activation="gelu"), lambda m, x: m(x, CAUSAL)),
        floats(1, 4, 4),
    ),
    "decoder": (lambda: nn.TransformerDecoderLayer(4, 2, 6, dropout=0.0), floats(3, 4), floats(2, 4)),
    "rnn": (lambda: nn.RNN(3, 2, 2, nonlinearity="relu"), floats(4, 3)),
    "gru": (lambda: nn.GRU(3, 2, bidirectional=True, batch_first=True), floats(2, 4, 3)),
    "lstm": (lambda: nn.LSTM(3, 4, 2, bidirectional=True, proj_size=2), floats(3, 3)),
    "packed lstm": (lambda: Calling(nn.LSTM(3, 2), packed), floats(4, 2, 3)),
    "lstm cell": (lambda: nn.LSTMCell(3, 2), floats(3)),
    "gru cell": (lambda: nn.GRUCell(3, 2), floats(2, 3)),
    "embedding": (lambda: nn.Sequential(nn.Embedding(7, 3, padding_idx=0), nn.RMSNorm(3)), tokens(5)),
    "bags": (lambda: nn.EmbeddingBag(7, 3, padding_idx=1), tokens(2, 3)),
    "ragged bags": (
        lambda: nn.EmbeddingBag(7, 3, mode="max"),
        tokens(5),
        lambda: torch.tensor([[0, 1], [0, 5], [0, 3]]),
    ),
    "vision": (vision_block, floats(1, 2, 6, 6)),
    "weight norm": (lambda: parametrizations.weight_norm(nn.Conv1d(2, 3, 2)), floats(2, 4)),
}


@pytest.mark.parametrize("training", [True, False], ids=["train", "eval"])
@pytest.mark.parametrize("case", CASES)
def test_per_example_gradients(case, training):
    torch.manual_seed(0)
    make_module, *draws = CASES[case]
    module = make_module().double().train(training)
    inputs = [draw() for draw in draws]
    parameters = dict(module.named_parameters())

    def score(outputs):
        return sum(y.sin().sum() for y in tree_leaves(outputs))

    def loss(parameters, *example):
        return score(func.functional_call(module, parameters, example))

    loop = [
        torch.autograd.grad(score(module(*example)), [*parameters.values()]) for example in zip(*inputs, strict=True)
    ]
    expected = dict(zip(parameters, map(torch.stack, zip(*loop, strict=True)), strict=True))
    per_example = func.vmap(func.grad(loss), in_dims=(None, *(0 for _ in inputs)))
    detached = {name: parameter.detach() for name, parameter in parameters.items()}
    torch.testing.assert_close(per_example(detached, *inputs), expected)
    if training:
        torch.testing.assert_close(func.compile(per_example)(detached, *inputs), expected)
