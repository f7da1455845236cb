"""Networks as people write them, each with a way to draw inputs of any batch size and length."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn

NETWORKS = {}


@dataclass
class Network:
    module: nn.Module
    # From a batch size and a length. The inputs' leading dimensions are the first `varying` of those two.
    draw: Callable
    varying: int


def network(build):
    NETWORKS[build.__name__] = build
    return build


class Taking(nn.Module):
    """`inner`, with one tensor picked from its result."""

    def __init__(self, inner, pick):
        super().__init__()
        self.inner, self.pick = inner, pick

    def forward(self, *inputs):
        return self.pick(self.inner(*inputs))


class Residual(nn.Sequential):
    def forward(self, x):
        return (super().forward(x) + x).relu()


@network
def mlp(width):
    layers = nn.Linear(width, 4 * width), nn.ReLU(), nn.Linear(4 * width, 4 * width), nn.SiLU()
    return Network(nn.Sequential(*layers, nn.Linear(4 * width, 10)), lambda n, t: (torch.randn(n, t, width),), 2)


@network
def resnet(width):
    def normalized(before, after, *settings):
        return nn.Conv2d(before, after, *settings, bias=False), nn.BatchNorm2d(after)

    def block(size):
        return Residual(*normalized(size, size, 3, 1, 1), nn.ReLU(), *normalized(size, size, 3, 1, 1))

    narrow, wide = width // 4, width // 2
    module = nn.Sequential(
        *(*normalized(3, narrow, 7, 2, 3), nn.ReLU(), nn.MaxPool2d(3, 2, 1), block(narrow)),
        *(*normalized(narrow, wide, 3, 2, 1), nn.ReLU(), block(wide)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(wide, 10)),
    )
    return Network(module, lambda n, _: (torch.randn(n, 3, width // 2, width // 2),), 1)


@network
def transformer_encoder(width):
    layer = nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0, batch_first=True)
    return Network(nn.TransformerEncoder(layer, 2), lambda n, t: (torch.randn(n, t, width),), 2)


@network
def lstm(width):
    module = Taking(nn.LSTM(width, width, 2, batch_first=True), lambda result: result[0])
    return Network(module, lambda n, t: (torch.randn(n, t, width),), 2)


@network
def bert(width):
    from transformers import BertConfig, BertModel

    config = BertConfig(
        vocab_size=1000,
        hidden_size=width,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=4 * width,
        hidden_dropout_prob=0,
        attention_probs_dropout_prob=0,
    )

    def draw(n, t):
        return torch.randint(1000, (n, t)), (torch.arange(t) <= torch.randint(t, (n, 1))).long()

    return Network(Taking(BertModel(config, add_pooling_layer=False), lambda result: result[0]), draw, 2)
