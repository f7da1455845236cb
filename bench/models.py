#!/usr/bin/env python3
"""Time the sum of clipped per-example gradients of whole `nn.Module`s: plait beside torch.func and Opacus.

Each (model, library) pair runs in a process of its own, and has to agree with a loop of backward passes.
A peer's malloc is told to keep its pages, which spares it the faults on a gigabyte of temporaries in each step.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
import warnings

import torch
from run import KEEP_PAGES, TIMEOUT_SECONDS, describe, environment
from torch import nn
from torch.nn import functional as F

CLASSES, VOCABULARY = 10, 8000
CLIP = 1.0
OURS = "plait.compile"
PEERS = ("torch.func", "opacus", "opacus.ghost")


def normalized_convolution(inputs, outputs, size, stride=1):
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(min(32, outputs // 2), outputs))


class ResidualBlock(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.first = normalized_convolution(inputs, outputs, 3, stride)
        self.second = normalized_convolution(outputs, outputs, 3)
        self.shortcut = nn.Identity() if stride == 1 else normalized_convolution(inputs, outputs, 1, stride)

    def forward(self, x):
        return F.relu(self.second(F.relu(self.first(x))) + self.shortcut(x))


def resnet18(batch, shrink):
    """The ImageNet architecture with group norm, on CIFAR's images, as in Opacus's tutorial."""
    width = 64 // shrink
    layers = [normalized_convolution(3, width, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    for stride in 1, 2, 2, 2:
        layers += [ResidualBlock(width, width * stride, stride), ResidualBlock(width * stride, width * stride, 1)]
        width *= stride
    model = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, CLASSES))
    return model, torch.randn(batch, 3, 32, 32)


class BertLayer(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.feed = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x):
        q, k, v = (
            each(x).unflatten(2, (self.heads, -1)).transpose(1, 2) for each in (self.query, self.key, self.value)
        )
        x = self.attention_norm(x + self.mix(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)))
        return self.feed_norm(x + self.feed(x))


class Bert(nn.Module):
    def __init__(self, vocabulary, length, width, heads, depth):
        super().__init__()
        self.words, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(length, width)
        self.layers = nn.Sequential(nn.LayerNorm(width), *(BertLayer(width, heads) for _ in range(depth)))
        self.head = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, CLASSES))

    def forward(self, tokens):
        positions = torch.arange(tokens.shape[1]).repeat(len(tokens), 1)
        return self.head(self.layers(self.words(tokens) + self.positions(positions))[:, 0])


def bert(batch, shrink):
    """The sizes of BERT-Mini (Turc et al., 2019), with a smaller vocabulary."""
    vocabulary, length = VOCABULARY // shrink, 64 // shrink
    return Bert(vocabulary, length, 256 // shrink, heads=4, depth=4), torch.randint(vocabulary, (batch, length))


class LstmClassifier(nn.Module):
    def __init__(self, vocabulary, width):
        super().__init__()
        self.words = nn.Embedding(vocabulary, width)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.head = nn.Linear(width, CLASSES)

    def forward(self, tokens):
        return self.head(self.lstm(self.words(tokens))[0].mean(1))


def lstm(batch, shrink):
    vocabulary = VOCABULARY // shrink
    return LstmClassifier(vocabulary, 128 // shrink), torch.randint(vocabulary, (batch, 64 // shrink))


MODELS = {build.__name__: build for build in (resnet18, bert, lstm)}


def clip_factors(norms):
    return (CLIP / (norms + 1e-6)).clamp(max=1)


def by_loop(model):
    def step(xs, ys):
        totals = [torch.zeros_like(param) for param in model.parameters()]
        for x, y in zip(xs, ys, strict=True):
            gradients = torch.autograd.grad(F.cross_entropy(model(x[None])[0], y), list(model.parameters()))
            factor = clip_factors(nn.utils.get_total_norm(gradients))
            totals = [total + factor * gradient for total, gradient in zip(totals, gradients, strict=True)]
        return totals

    return step


def by_transforms(model, func):
    params = {name: param.detach() for name, param in model.named_parameters()}

    def loss(params, x, y):
        return F.cross_entropy(func.functional_call(model, params, x[None])[0], y)

    def step(xs, ys):
        gradients = func.vmap(func.grad(loss), in_dims=(None, 0, 0))(params, xs, ys).values()
        norms = torch.stack([gradient.flatten(1).norm(dim=1) for gradient in gradients]).norm(dim=0)
        factors = clip_factors(norms)
        return [torch.einsum("b,b...->...", factors, gradient) for gradient in gradients]

    return step


def with_opacus_layers(model):
    """Opacus has no rule for `nn.LSTM`, and offers a layer of its own, which any peer that needs it may use."""
    from opacus.validators import ModuleValidator

    return ModuleValidator.fix(model)


def by_opacus(model):
    from opacus import GradSampleModule
    from opacus.optimizers import DPOptimizer

    module = GradSampleModule(model, loss_reduction="sum")
    options = {"noise_multiplier": 0, "max_grad_norm": CLIP, "expected_batch_size": None, "loss_reduction": "sum"}
    optimizer = DPOptimizer(torch.optim.SGD(module.parameters()), **options)

    def step(xs, ys):
        optimizer.zero_grad(set_to_none=True)
        F.cross_entropy(module(xs), ys, reduction="sum").backward()
        optimizer.clip_and_accumulate()
        return [param.summed_grad for param in module.parameters()]

    return step


def by_ghost_clipping(model):
    from opacus.grad_sample import GradSampleModuleFastGradientClipping
    from opacus.optimizers import DPOptimizerFastGradientClipping
    from opacus.utils.fast_gradient_clipping_utils import DPLossFastGradientClipping

    module = GradSampleModuleFastGradientClipping(model, loss_reduction="sum", max_grad_norm=CLIP)
    options = {"noise_multiplier": 0, "max_grad_norm": CLIP, "expected_batch_size": None, "loss_reduction": "sum"}
    optimizer = DPOptimizerFastGradientClipping(torch.optim.SGD(module.parameters()), **options)
    loss = DPLossFastGradientClipping(module, optimizer, nn.CrossEntropyLoss(reduction="sum"), "sum")

    def step(xs, ys):
        optimizer.zero_grad(set_to_none=True)
        loss(module(xs), ys).backward()
        return [param.grad for param in module.parameters()]

    return step


def clipped_sum(library, model):
    """The function from a batch to the sum of its clipped gradients, for each of the parameters of `model`."""
    if library.startswith("plait"):
        import plait.torch

        step = by_transforms(model, plait.torch)
        return plait.torch.compile(step) if library == "plait.compile" else step
    if library == "torch.func":
        return by_transforms(model, torch.func)
    return by_ghost_clipping(model) if library == "opacus.ghost" else by_opacus(model)


def build(name, batch, shrink):
    torch.manual_seed(0)
    return *MODELS[name](batch, shrink), torch.randint(CLASSES, (batch,))


def relative_error(got, expected):
    got, expected = (torch.cat([leaf.flatten() for leaf in each]) for each in (got, expected))
    return ((got - expected).norm() / expected.norm()).item()


def measure(args, name, library):
    model, xs, ys = build(name, args.batch, args.shrink)
    if library in PEERS:
        warnings.simplefilter("ignore")
        model = with_opacus_layers(model)
    expected = by_loop(model)(xs, ys)
    step = clipped_sum(library, model)

    def timed():
        start = time.perf_counter()
        result = step(xs, ys)
        return time.perf_counter() - start, result

    first, result = timed()
    if (error := relative_error(result, expected)) > 2e-3:
        return {"failed": f"differs from a loop of backward passes by {error:.2g}"}
    times = []
    while len(times) < 3 or sum(times) < args.seconds:
        times.append(timed()[0])
    return {"first": first, "steady": statistics.median(times)}


def measure_apart(args, name, library, extra_env):
    options = [f"--{option}={getattr(args, option)}" for option in ("batch", "shrink", "seconds")]
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, __file__, name, f"--only={library}", *options]
        env = environment() | {"PLAIT_CACHE_DIR": cache} | extra_env
        done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=TIMEOUT_SECONDS)
    if done.returncode:
        return {"failed": (done.stderr.strip().splitlines() or [f"exit {done.returncode}"])[-1][:160]}
    return json.loads(done.stdout.splitlines()[-1])


def steady(cell):
    return cell.get("steady", float("inf"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=f"default: {' '.join(MODELS)}")
    parser.add_argument("--ours", default=OURS, choices=[OURS, "plait.torch"], help="with or without a compile call")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--shrink", type=int, default=1, help="divides the widths and the lengths")
    parser.add_argument("--seconds", type=float, default=1.0, help="timing budget per library")
    parser.add_argument("--worst", type=float, default=0.0, help="fail if any model is below this speed-up")
    parser.add_argument("--only", help="time one model on this library in this process, and print JSON")
    args = parser.parse_args()
    if args.only:
        print(json.dumps(measure(args, args.models[0], args.only)))
        return

    speedups = []
    for name in args.models:
        row = {peer: measure_apart(args, name, peer, KEEP_PAGES) for peer in PEERS}
        fastest_peer = min(map(steady, row.values()))
        row[args.ours] = measure_apart(args, name, args.ours, {})
        print(name, *(describe(*item) for item in row.items()), sep="\n")
        speedups.append(fastest_peer / steady(row[args.ours]))
        print(f"  speed-up over the fastest peer: {speedups[-1]:.2f}x", flush=True)
    sys.exit(not all(0 < speedup < float("inf") and speedup >= args.worst for speedup in speedups))


if __name__ == "__main__":
    main()
